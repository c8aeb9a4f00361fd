"""Find out what a config still has to download, and whether it can, before any download begins."""

import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from agent.config import CaptionerSettings, Config, PlannerSettings
from tools.backends.models import Model, download_gb
from tools.backends.workers.environments import Environment
from tools.errors import BackendError

SPARE_GB = 2
Choice = tuple[Sequence[Model], Environment | None]


def choices(config: Config) -> dict[str, list[Choice]]:
    servers: dict[str, PlannerSettings | CaptionerSettings] = {"planner": config.planner, "captioner": config.captioner}
    found: dict[str, list[Choice]] = {
        name: [([model], None) for model in server.models] for name, server in servers.items() if not server.base_url
    }
    found |= {name: [(each.models, each.environment) for each in own] for name, own in config.backends.items()}
    return {name: own for name, own in found.items() if own}


def faults(config: Config) -> dict[str, str]:
    """Return why each part with no obtainable choice is unavailable. Earlier parts get the disk space first."""
    from huggingface_hub.constants import HF_HUB_CACHE

    found, planned = {}, dict[object, tuple[Path, float]]()
    for name, own in choices(config).items():
        reasons = []
        for models, environment in own:
            try:
                needs: dict[object, tuple[Path, float]] = {m.id: (Path(HF_HUB_CACHE), download_gb(m)) for m in models}
                if environment and not environment.installed:
                    environment.interpreter()
                    needs[environment.folder] = environment.folder, environment.disk_gb
                if any(gb for _, gb in needs.values()):
                    _require_space((planned | needs).values())
            except BackendError as error:
                reasons.append(str(error))
                continue
            planned |= needs
            break
        else:
            found[name] = "; ".join(reasons)
    return found


def require_room(model: Model) -> None:
    """Raise unless this one model is here, or can be downloaded and has room."""
    from huggingface_hub.constants import HF_HUB_CACHE

    _require_space([(Path(HF_HUB_CACHE), download_gb(model))])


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
