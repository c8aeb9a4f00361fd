"""Decide which GPU each model goes on."""

import os
import shutil
import subprocess
from collections.abc import Mapping

from agent.config import Config
from tools.errors import BackendError

IN_TURN = "the workers that take turns"
CONTEXT_GB = 0.5  # A worker keeps this much GPU memory while its model is unloaded.
VISIBLE = "CUDA_VISIBLE_DEVICES"


def needs_gb(config: Config) -> dict[str, float]:
    servers = {"planner": config.planner, "captioner": config.captioner}
    needs = {name: server.gpu_gb for name, server in servers.items() if not server.base_url}
    needs |= {owner: config.backends[owner][0].gpu_gb for owner in _owners(config).values()}
    if in_turn := [needs.pop(name) for name in _in_turn(config) if needs.get(name)]:
        needs[IN_TURN] = max(in_turn) + CONTEXT_GB * (len(in_turn) - 1)
    return {name: gb for name, gb in needs.items() if gb}


def _owners(config: Config) -> dict[str, str]:
    """Map each capability to the first one with the same binding, whose worker it shares."""
    bound = {name: choices[0] for name, choices in config.backends.items() if choices}
    return {name: next(other for other in bound if bound[other] == binding) for name, binding in bound.items()}


def _in_turn(config: Config) -> set[str]:
    return {owner for name, owner in _owners(config).items() if name in config.take_turns}


def cards_gb() -> dict[str, float]:
    """Return the memory of each GPU that this process may use, by UUID, which does not depend on device order."""
    if not shutil.which("nvidia-smi"):
        return {}
    query = ["nvidia-smi", "--query-gpu=index,uuid,memory.total", "--format=csv,noheader,nounits"]
    rows = [line.split(", ") for line in subprocess.run(query, capture_output=True, text=True).stdout.splitlines()]
    allowed = os.environ[VISIBLE].split(",") if VISIBLE in os.environ else None
    return {
        row[1]: int(row[2]) / 1024
        for row in rows
        if len(row) == 3 and row[2].isdecimal()
        if allowed is None or any(name == row[0] or (len(name) > 4 and row[1].startswith(name)) for name in allowed)
    }


def placed(config: Config, cards: Mapping[str, float]) -> Config:
    """Assign the models to GPUs, the largest first, each where there is most room. A GPU set by hand is kept."""
    needs, room, chosen = needs_gb(config), dict(cards), {}
    if not cards or not needs:
        return config
    for name in sorted(needs, key=lambda name: -needs[name]):
        chosen[name] = card = max(room, key=lambda card: room[card])
        room[card] -= needs[name]
    if min(room.values()) < 0:
        wanted = ", ".join(f"{name} {gb:g}" for name, gb in needs.items())
        have = ", ".join(f"{gb:.0f}" for gb in cards.values())
        raise BackendError(
            f"config {config.name} needs more GPU memory ({wanted} GiB) than the cards have ({have} GiB)"
        )

    def env(name: str, own: Mapping[str, str]) -> dict[str, dict[str, str]]:
        owner = _owners(config).get(name, name)
        card = chosen.get(IN_TURN if owner in _in_turn(config) else owner)
        return {"env": ({VISIBLE: card} if card else {}) | dict(own)}

    backends = {
        name: [each.model_copy(update=env(name, each.env)) for each in own] for name, own in config.backends.items()
    }
    servers = {"planner": config.planner, "captioner": config.captioner}
    updates = {name: server.model_copy(update=env(name, server.env)) for name, server in servers.items()}
    return config.model_copy(update={"backends": backends, **updates})
