"""Decide which GPU each model goes on, and how much of it a server may take."""

from collections.abc import Mapping

from agent.config import Config
from tools.backends.cards import VISIBLE, cards_gb
from tools.backends.llm.servers import Server
from tools.backends.workers.gpu_memory import CONTEXT_GB, recorded_gb
from tools.backends.workers.launch import Binding
from tools.errors import BackendError

__all__ = ["cards_gb", "needs_gb", "placed"]

IN_TURN = "the workers that take turns"
SHARE_FLAG = "--gpu-memory-utilization"
LARGEST_SHARE = 0.95


def needs_gb(config: Config, measured: bool = False) -> dict[str, float]:
    """Return what each part needs. With `measured`, a worker's recorded peak counts if it is above the config's figure.

    A lower peak does not count, since it may come from short clips alone.
    """

    def worker_gb(binding: Binding) -> float:
        return max(binding.gpu_gb, recorded_gb(binding.peak_file)) if measured and binding.gpu_gb else binding.gpu_gb

    needs = {name: server.gpu_gb for name, server in _servers(config).items() if not server.base_url}
    needs |= {owner: worker_gb(config.backends[owner][0]) for owner in _owners(config).values()}
    if in_turn := [needs.pop(name) for name in _in_turn(config) if needs.get(name)]:
        needs[IN_TURN] = max(in_turn) + CONTEXT_GB * (len(in_turn) - 1)
    return {name: gb for name, gb in needs.items() if gb}


def placed(config: Config, cards: Mapping[str, float]) -> Config:
    """Assign the models to GPUs. A GPU or a share of one that is set by hand is kept."""
    if not cards or not needs_gb(config):
        # `auto` falls back to `cpu` when the card is too small, too old or taken, so the workers must leave it alone.
        return _on_cards(config, {}, hide=True) if cards and config.is_automatic and config.name == "cpu" else config
    if not _fits(needs_gb(config), cards):
        wanted = ", ".join(f"{name} {gb:g}" for name, gb in needs_gb(config).items())
        have = ", ".join(f"{gb:.0f}" for gb in cards.values())
        raise BackendError(
            f"config {config.name} needs more GPU memory ({wanted} GiB) than the cards have ({have} GiB). "
            "--config auto chooses one that fits"
        )
    config = _with_fewest_turns(config, cards)
    # A peak must never stop a run that began: if the peaks do not fit, the workers shorten their windows instead.
    needs = needs_gb(config, measured=_fits(needs_gb(config, measured=True), cards))
    chosen, room = _packed(needs, cards)
    servers = {}
    for name, server in _servers(config).items():
        if card := chosen.get(name):
            # Half of what is left on the card goes to its servers' caches, and half stays free for long clips.
            share_gb = needs[name] + room[card] / 2 / sum(chosen.get(other) == card for other in _servers(config))
            servers[name] = _given(server, share_gb, card, cards)
    return _on_cards(config, chosen, config.hide_gpus).model_copy(update=servers)


def _servers(config: Config) -> dict[str, Server]:
    return {"planner": config.planner, "captioner": config.captioner}


def _owners(config: Config) -> dict[str, str]:
    """Map each capability to the first one with the same binding, whose worker it shares."""
    bound = {name: choices[0] for name, choices in config.backends.items() if choices}
    return {name: next(other for other in bound if bound[other] == binding) for name, binding in bound.items()}


def _in_turn(config: Config) -> set[str]:
    return {owner for name, owner in _owners(config).items() if name in config.take_turns}


def _packed(needs: Mapping[str, float], cards: Mapping[str, float]) -> tuple[dict[str, str], dict[str, float]]:
    """Put the largest part first, each where there is most room. Return each part's card, and the room that is left."""
    room, chosen = dict(cards), {}
    for name in sorted(needs, key=lambda name: -needs[name]):
        chosen[name] = card = max(room, key=lambda card: room[card])
        room[card] -= needs[name]
    return chosen, room


def _fits(needs: Mapping[str, float], cards: Mapping[str, float]) -> bool:
    return min(_packed(needs, cards)[1].values()) >= 0


def _with_fewest_turns(config: Config, cards: Mapping[str, float]) -> Config:
    """Keep loaded each worker that there is room for, in the order of `take_turns`."""
    owners = _owners(config)
    for owner in [owners[name] for name in config.take_turns if name in owners and config.backends[name][0].gpu_gb]:
        fewer = config.model_copy(
            update={"take_turns": [name for name in config.take_turns if owners.get(name) != owner]}
        )
        if _fits(needs_gb(fewer, measured=True), cards):
            config = fewer
    return config


def _on_cards(config: Config, chosen: Mapping[str, str], hide: bool) -> Config:
    """Show each worker its own card. With `hide`, one that has none is shown none, and so runs on the CPU."""
    owners, in_turn, backends = _owners(config), _in_turn(config), {}
    for name, own in config.backends.items():
        card = chosen.get(IN_TURN if owners.get(name) in in_turn else owners.get(name, name))
        envs = ({VISIBLE: ""} if hide and not each.gpu_gb else {VISIBLE: card} if card else {} for each in own)
        backends[name] = [each.model_copy(update={"env": env | each.env}) for each, env in zip(own, envs, strict=True)]
    return config.model_copy(update={"backends": backends})


def _given(server: Server, share_gb: float, card: str, cards: Mapping[str, float]) -> Server:
    """Give a server its card. vLLM counts in fractions of a card, so its flag follows from that card's size."""
    env, flags = {VISIBLE: card} | server.env, server.flags
    if server.kind == "vllm" and not any(flag.replace("_", "-").startswith(SHARE_FLAG) for flag in flags):
        # A card that is named by hand may be any of them, so the server gets enough even on the smallest.
        share = share_gb / cards[card] if env[VISIBLE] == card else server.gpu_gb / min(cards.values())
        flags = [*flags, SHARE_FLAG, f"{min(share, LARGEST_SHARE):.3f}"]
    return server.model_copy(update={"env": env, "flags": flags})
