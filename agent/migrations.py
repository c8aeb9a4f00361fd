"""Bring what earlier releases stored into today's form, as it is read. No other module knows an earlier format.

These functions take and return plain JSON values, and never change a file.
"""

from collections.abc import Mapping
from typing import Any

Json = dict[str, Any]

RETIRED_GUIDANCE = {"staged", "narrow", "scene_first"}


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
