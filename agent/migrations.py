"""Bring what earlier releases stored into today's form, as it is read. No other module knows an earlier format.

These functions work on plain JSON values and names, and never change a file.
"""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

Json = dict[str, Any]

RETIRED_GUIDANCE = {"staged", "narrow", "scene_first", "plan_sees_rubric"}
# Traces of formats 2 and 3 stored audio as what lies between the first `head` and the last `tail` frames of a base.
AUDIO_PATCH = re.compile(r"[0-9a-f]{16}\.(?P<base>[0-9a-f]{16})-(?P<head>[0-9]+)-(?P<tail>[0-9]+)\.wav")


def config(values: Mapping[str, Any]) -> Json:
    """Drop the keys that no longer do anything, from a config file or from the copy in run_meta.json."""

    def cleaned(value: Any, key: str) -> Any:
        if isinstance(value, list):
            return [cleaned(each, key) for each in value]
        if not isinstance(value, Mapping) or key not in ("planner", "models", "guidance"):
            return value
        retired = RETIRED_GUIDANCE if key == "guidance" else set()
        return {name: cleaned(each, name) for name, each in value.items() if name not in retired}

    return {key: cleaned(value, key) for key, value in values.items()}


def session(values: Json, folder: Path) -> Json:
    """Format 1 had no branches, and the editor kept its sheets and some of the session's facts in its own files."""
    if values.get("format", 1) != 1:
        return values
    versions = [dict(each) for each in values["versions"]]
    for version, sheet in zip(versions, _beside(folder, "sheets.json").get("sheets", []), strict=False):
        # The Python API may have gone on with the session since, and it kept no sheets.
        shown = {row["step"]["id"]: _asked(row["step"]) for row in sheet["rows"] if row["on"]}
        if all(shown.get(step["id"]) == _asked(step) for step in version["plan"]["steps"]):
            version["sheet"] = sheet
    record = _beside(folder, "editor.json")
    origin = record.get("origin", {})
    facts = {key: values.get(key) or origin.get(key) for key in ("originals", "defaults")}
    facts["transcript"] = record.get("scene") and {"scenes": {"audio1": record["scene"]}}
    links = {"follows": [None, *range(len(versions) - 1)], "continues": values.get("follows")}
    return values | {key: value for key, value in facts.items() if value} | links | {"format": 2, "versions": versions}


def _beside(folder: Path, name: str) -> Json:
    return dict(json.loads((folder / name).read_bytes())) if (folder / name).is_file() else {}


def _asked(step: Json) -> tuple[object, ...]:
    return step["tool"], step["scale"]


def is_one_file(began: Json, meta: Json) -> bool:
    """Say whether an item was edited for a person's own file. The first runs show that by their id and defaults."""
    if "one_file" in began:
        return bool(began["one_file"])
    own, defaults = meta["config"].get("one_file", {}), meta["config"].get("defaults", {})
    return began["id"] == "edit" and not meta.get("manifest") and own.items() <= defaults.items()


def may_decode_otherwise(path: Path) -> bool:
    """Say whether another release may have read other samples from the file, as of its gaps, padding or channels."""
    return path.suffix.lower() not in (".wav", ".aif", ".aiff", ".flac")
