"""Find out what a config still has to download, and whether it can, and only then download it."""

import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agent.config import CaptionerSettings, Config, PlannerSettings
from tools.backends import progress
from tools.backends.models import Model, hub_cache, is_here
from tools.backends.workers.environments import Environment
from tools.backends.workers.launch import Binding
from tools.errors import BackendError

SPARE_GB = 2


class Choice(NamedTuple):
    models: Sequence[Model]
    environment: Environment | None = None
    require_runnable: Callable[[], None] = lambda: None


def choices(config: Config) -> dict[str, list[Choice]]:
    servers: dict[str, PlannerSettings | CaptionerSettings] = {"planner": config.planner, "captioner": config.captioner}
    started = {name: each.models for name, each in servers.items() if not each.base_url}
    found = {name: [Choice([each], None, each.require_runnable) for each in own] for name, own in started.items()}
    for name, own in config.backends.items():
        found[name] = [Choice(each.models, each.environment, each.require_runnable) for each in own]
    return {name: own for name, own in found.items() if own}


def faults(config: Config) -> dict[str, str]:
    """Return why each part with no obtainable choice is unavailable. Earlier parts get the disk space first."""
    return _planned(choices(config))[1]


def can_wait(bindings: Sequence[Binding]) -> bool:
    """Return whether the first choice has weights to download, which can be left until a request needs them.

    A card's memory is shared out at the start, and only a running worker knows an adapter of another environment.
    """
    if not bindings or any(
        each.gpu_gb or each.python or each.environment or "PYTHONPATH" in each.env for each in bindings
    ):
        return False
    return not all(model.local or is_here(model) for model in bindings[0].models)


def awaited(bindings: Sequence[Binding]) -> Binding | None:
    """Return the first choice that can be had, if it still has weights to download."""
    for binding in bindings if can_wait(bindings) else ():
        with suppress(BackendError):
            binding.require_runnable()
            return binding if any(gb for _, gb in progress.sized(binding.models)) else None
    return None


def fetch_all(config: Config, notify: Callable[[str], None]) -> None:
    """Download, under one progress bar, the first obtainable choice of each part that has no weights here yet.

    What fails is left to the part's own start, which tries again and then goes on to the next choice.
    """
    lacking = {
        name: own
        for name, own in choices(config).items()
        if not any(each.models and all(map(is_here, each.models)) for each in own)
    }
    with suppress(BackendError):
        progress.download(_planned(lacking)[0], notify)


def _planned(parts: Mapping[str, list[Choice]]) -> tuple[list[tuple[Model, float]], dict[str, str]]:
    """Return the models to download, with their gigabytes, and the faults."""
    wanted, found, planned = list[tuple[Model, float]](), {}, dict[object, tuple[Path, float]]()
    for name, own in parts.items():
        reasons = []
        for models, environment, require_runnable in own:
            try:
                require_runnable()
                sizes = progress.sized(models)
                needs: dict[object, tuple[Path, float]] = {model.id: (hub_cache(), gb) for model, gb in sizes}
                if environment and not environment.installed:
                    environment.interpreter()
                    needs[environment.folder] = environment.folder, environment.disk_gb
                if any(gb for _, gb in needs.values()):
                    _require_space((planned | needs).values())
            except BackendError as error:
                reasons.append(str(error))
                continue
            wanted += [(model, gb) for model, gb in sizes if model.id not in planned]
            planned |= needs
            break
        else:
            found[name] = "; ".join(dict.fromkeys(reasons))
    return wanted, found


def require_room(model: Model) -> None:
    """Raise unless this one model is here, or can be downloaded and has room."""
    _require_space((hub_cache(), gb) for _, gb in progress.sized([model]))


def _require_space(needs_gb: Iterable[tuple[Path, float]]) -> None:
    disks: dict[int, tuple[Path, float]] = {}
    for folder, gb in needs_gb:
        there = next(path for path in (folder, *folder.parents) if path.exists())
        first, earlier_gb = disks.get(there.stat().st_dev, (there, 0))
        disks[there.stat().st_dev] = first, earlier_gb + gb
    for folder, gb in disks.values():
        if gb and (free_gb := shutil.disk_usage(folder).free / 1e9) < gb + SPARE_GB:
            raise BackendError(
                f"with it, {gb:.0f} GB are still to be downloaded, and the disk of {folder} has {free_gb:.0f} GB free. "
                "Make room, or point HF_HOME and AGENT_CACHE_DIR at another disk"
            )
