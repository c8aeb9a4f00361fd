"""Find and redirect the references to inputs and steps that a step's arguments hold."""

from collections.abc import Mapping
from typing import Any


class Dangling(Exception):
    """The reference is to audio that exists only because of the step."""


def names_in(value: Any) -> set[str]:
    if isinstance(value, dict):
        return {str(value[key]) for key in ("input", "step") if key in value} | names_in(list(value.values()))
    return {name for each in value for name in names_in(each)} if isinstance(value, list) else set()


def redirected(value: Any, step_id: str, own_target: Mapping[str, Any] | None) -> Any:
    """Point what pointed at a step at that step's own target instead, which is None if it made new audio."""
    if isinstance(value, list):
        return [redirected(each, step_id, own_target) for each in value]
    if not isinstance(value, dict):
        return value
    keys = {key: redirected(each, step_id, own_target) for key, each in value.items()}
    if keys.get("step") != step_id:
        return keys
    del keys["step"]
    if (part := keys.pop("part", None)) in ("result", "original"):
        return keys
    if part == "added" or own_target is None:
        raise Dangling
    return keys | {"during": own_target} if keys and own_target else keys or dict(own_target)
