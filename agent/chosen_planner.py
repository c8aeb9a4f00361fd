"""Keep the planner that the user chose once, which the config `auto` then takes in place of a local one."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tools.errors import InputError


def path() -> Path:
    from platformdirs import user_config_path

    return user_config_path("audio-editing-agent") / "planner.json"


def save(base_url: str, model_name: str) -> None:
    from tools.storage import replacing

    with replacing(path()) as draft:
        draft.touch(0o600)  # An address may hold a login.
        draft.write_text(json.dumps({"format": 1, "base_url": base_url, "model_name": model_name}))


def added(config_name: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings with the chosen planner, unless they name a config or an address of their own."""
    own = settings.get("planner", {})
    if config_name != "auto" or own.get("base_url") or not path().is_file():
        return dict(settings)
    try:
        chosen = json.loads(path().read_bytes())
        return {**settings, "planner": {key: chosen[key] for key in ("base_url", "model_name")} | dict(own)}
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"{path()} is damaged. Choose a planner again with the command `use`") from error
