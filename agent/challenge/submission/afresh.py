"""Write what it takes to make a run again from its bundle alone: a manifest, a config and the commands."""

import json
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from agent.challenge.submission.rules import Checked
from agent.runs.masking import MASK
from agent.runs.record import Role
from agent.trace import inputs

_LEFT_OUT = ("name", "sound_library")  # The first is the file's, and the second a folder on another machine.


def files(root: Path, checked: Checked) -> dict[str, bytes]:
    commands = [
        f"# {each.time:%Y-%m-%d %H:%M} UTC\nrun {shlex.join(each.arguments)}\n" for each in checked.story.commands
    ]
    texts = {
        "manifest.jsonl": _manifest(root, checked),
        "config.toml": _config(checked),
        "commands.txt": "".join(commands),
    }
    return {name: text.encode() for name, text in texts.items()}


def _manifest(root: Path, checked: Checked) -> str:
    """Name the run's own copies of the inputs. An item that had none fails again."""
    lines = []
    for item_id in checked.paths:
        began, read = checked.work.began.get(item_id), checked.work.inputs[item_id]
        copies = (inputs.kept(root / "items" / item_id, each.name) for each in read)
        audio = [f"run/items/{item_id}/{copy.name}" for copy in copies if copy]
        track = next(({"audio_track": each.track} for each in read if each.track), {})
        record = {"id": item_id, "audio": audio, "instruction": began.instructions if began else [], **track}
        lines.append(json.dumps(record, ensure_ascii=False) + "\n")
    return "".join(lines)


def _config(checked: Checked) -> str:
    """Keep only the models that ran, at their revisions, since another machine may be able to start other choices."""
    values, used = {key: each for key, each in checked.run.config.items() if key not in _LEFT_OUT}, checked.run.models
    for role in ("planner", "captioner"):
        if role in values and not (role in used and used[role].name_only):
            ran = _as_they_ran(values[role]["models"], used.get(role, Role()))
            values[role] = values[role] | {"models": ran or (values[role]["models"] if role == "planner" else [])}
    backends = {}
    for role, choices in values.get("backends", {}).items():
        worker = used.get(role, Role())
        alike = [each | {"models": _as_they_ran(each["models"], worker)} for each in choices]
        ran = [now for now, was in zip(alike, choices, strict=True) if len(now["models"]) == len(was["models"])]
        backends[role] = [each for each in ran if each["adapter"] == worker.adapter][:1]
    return tomli_w.dumps({"extends": "base", **_written(values | {"backends": backends})})


def _as_they_ran(models: list[dict[str, Any]], role: Role) -> list[dict[str, Any]]:
    revisions = {each.id: each.revision for each in role.weights}
    return [each | {"revision": revisions[each["id"]]} for each in models if each["id"] in revisions]


def _written(value: Any) -> Any:
    """Leave out what is unset, which TOML cannot say, and the secrets, which then come from the environment."""
    if isinstance(value, Mapping):
        return {key: _written(each) for key, each in value.items() if each not in (None, MASK)}
    return [_written(each) for each in value] if isinstance(value, list) else value
