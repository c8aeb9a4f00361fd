"""Write run_meta.json, which records what ran, with what, and what it cost."""

import json
import platform
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Any

from agent.budget import Totals
from agent.config import Config
from agent.runs import software
from agent.runs.folder import ItemResult, RunFolder, settings_hash
from agent.runs.manifest import Item
from agent.runs.masking import masked
from tools.backends.llm.chat import public_url
from tools.errors import InputError, readable
from tools.storage import write_text

NAME = "run_meta.json"
Listed = dict[str, Any] | None


def merged(earlier: dict[str, Any], models: dict[str, Any], used: Collection[str] | None = None) -> dict[str, Any]:
    """Add the `earlier` models to `models`: all of them, or only those that `used` names as having made an item."""
    models = dict(models)
    for key, entry in earlier.items():
        name, revisions = _identity(entry)
        if not name:
            models.setdefault(key, entry)
        elif (used is None or name in used) and not any(
            other.split("-")[0] == key.split("-")[0] and _identity(each) == (name, revisions)
            for other, each in models.items()
        ):
            keys = (f"{key.split('-')[0]}-earlier-{number}" for number in count(1))
            models[next(each for each in keys if each not in models) if key in models else key] = entry
    return models


def _identity(entry: dict[str, Any]) -> tuple[str | None, list[Any]]:
    """Return the name by which a trace knows the model, and its revisions."""
    weights = [entry] if "id" in entry else entry.get("models", [])
    return ", ".join(each["id"] for each in weights) or entry.get("adapter"), [each.get("revision") for each in weights]


def listed(manifest: Path | None, items: Sequence[Item]) -> Listed:
    return {"path": readable(str(manifest.absolute())), "ids": [item.id for item in items]} if manifest else None


def write(
    folder: RunFolder,
    config: Config,
    models: dict[str, Any],
    results: Sequence[ItemResult],
    started: datetime,
    manifest: Listed = None,
) -> None:
    known = results and all(result.models or not result.totals.model_calls for result in results)
    used = {call.model for result in results for call in result.models.values()} if known else None
    with suppress(InputError):
        models = merged(_read(folder)["models"], models, used)
    ended = datetime.now(UTC)
    meta = {
        "format": 1,
        "started": started.isoformat(timespec="seconds"),
        "ended": ended.isoformat(timespec="seconds"),
        "seed": config.seed,
        "config": recorded(config),
        "settings": settings_hash(config),
        "models": masked(models),
        "versions": software.packages() | {"platform": platform.platform()},
        "commit": software.commit(),
        "prompts": software.prompts(),
        "totals": _totals(results) | {"wall_seconds": (ended - started).total_seconds()},
        "manifest": manifest,
    }
    write_text(folder.root / NAME, json.dumps(meta, indent=1))


def recorded(config: Config) -> dict[str, Any]:
    """Return the config as JSON, without its secrets."""
    settings = config.model_dump(mode="json")
    for role, server in (("planner", config.planner), ("captioner", config.captioner)):
        settings[role]["base_url"] = server.base_url and public_url(server.base_url)
    return dict(masked(settings))


def recount(folder: RunFolder, results: Sequence[ItemResult], manifest: Listed) -> None:
    """Update only the totals and manifest, after a command that edited nothing."""
    meta = _read(folder)
    meta |= {"totals": meta["totals"] | _totals(results), "manifest": manifest}
    write_text(folder.root / NAME, json.dumps(meta, indent=1))


def _read(folder: RunFolder) -> dict[str, Any]:
    try:
        meta = dict(json.loads((folder.root / NAME).read_bytes()))
        return meta | {"models": dict(meta["models"]), "totals": dict(meta["totals"])}
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder.root / NAME} is damaged. Edit any item again, with --id, to write it") from error


def _totals(results: Sequence[ItemResult]) -> dict[str, Any]:
    counts = {"items": len(results), "statuses": Counter(result.status for result in results)}
    return counts | dict(sum((result.totals for result in results), Totals()))
