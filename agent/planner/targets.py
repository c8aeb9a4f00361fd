"""Convert targets between the form that the planner writes, mostly names, and the form that a plan holds."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from agent.planner.observation import Observation
from agent.planner.schemas import RELATIONS, Schema, definition_of
from tools.errors import ToolError
from tools.scene import lookup, terms
from tools.scene.finder import Finder
from tools.scene.target import Target

WHOLE = ("all", "everything")


def held(value: Any, schema: Schema, observation: Observation, on: str | None = None) -> Any:
    """Return an argument with the targets in it resolved."""
    kind = definition_of(schema)
    if kind == "Target":
        return _target(value, observation, on)
    if kind == "Place" and isinstance(value, Mapping):
        return {key: _landmark(each, observation, on) if key in RELATIONS else each for key, each in value.items()}
    if "items" in schema and isinstance(value, list):
        return [held(each, schema["items"], observation, on) for each in value]
    return value


def _landmark(value: Any, observation: Observation, on: str | None) -> Any:
    """Resolve what a place lies beside. Only here may a name mean a spoken word, as "dog" may be said but not heard."""
    target = _target(value, observation, on)
    if isinstance(value, str) and target == {"name": value} and not observation.step_ids:
        for take in observation.before.workspace.originals.values():
            with suppress(ToolError):
                if Finder(observation.context.scene(take.clip)).phrase(value):
                    return {"words": value}
    return target


def _target(value: Any, observation: Observation, on: str | None) -> Any:
    if isinstance(value, list):
        members = [_target(each, observation, on) for number, each in enumerate(value) if each not in value[:number]]
        return members[0] if len(members) == 1 else {"any_of": members}
    if isinstance(value, str):
        value = {"name": value}
    if not isinstance(value, Mapping):
        return value
    keys = {key: each for key, each in value.items() if each is not None}
    track = keys.get("input") if isinstance(keys.get("input"), str) else on
    keys |= {key: _target(keys[key], observation, track) for key in RELATIONS if key in keys}
    if isinstance(keys.get("any_of"), list):
        keys["any_of"] = [_target(each, observation, track) for each in keys["any_of"]]
    name = keys.pop("name", None) or keys.pop("sound", None)
    keys.pop("sound", None)
    # Where nothing is said, a quoted name can only be that of a sound.
    is_misquoted = name is None and isinstance(keys.get("words"), str) and _is_wordless(observation)
    if is_misquoted and "sound" in (named := _named(keys["words"], observation, track)):
        return named | {key: each for key, each in keys.items() if key != "words"}
    return keys if name is None else _named(name, observation, track) | keys


def _is_wordless(observation: Observation) -> bool:
    takes = observation.before.workspace.originals.values()
    if observation.step_ids or not all(map(observation.is_listed, takes)):
        return False
    return not any(observation.context.scene(take.clip).parts.speakers for take in takes)


def _named(name: Any, observation: Observation, on: str | None) -> dict[str, Any]:
    """Resolve a name to a target's keys. A name that fits nothing stays a bare name, which is then not found."""
    if not isinstance(name, str):
        return {"name": name}
    if name.strip().lower() in WHOLE:
        return {}
    if name in observation.inputs:
        return {"input": name}
    if name in observation.step_ids or (name[:1] == "s" and name[1:].isdigit()):
        return {"step": name}
    if keys := terms.keys_for(name):
        return keys
    originals = observation.before.workspace.originals
    music = originals.get(on or "", observation.before.output)
    if keys := terms.section_for(observation.context.scene(music.clip), name):
        return keys
    for track in sorted(originals, key=lambda each: each != on):
        with suppress(ToolError):
            if found := lookup.target_for(observation.context.scene(originals[track].clip), name):
                elsewhere = len(originals) > 1 and not observation.step_ids and track != on
                return found.model_dump(exclude_none=True) | ({"input": track} if elsewhere and found.name else {})
    # An earlier round may have added it.
    scene = observation.context.scene(observation.before.output.clip)
    return {"sound": name} if observation.step_ids and lookup.is_heard(scene, name) else {"name": name}


def written(value: Any) -> Any:
    """Shorten a plan's arguments to the form that the planner would write."""
    if isinstance(value, list):
        return [written(each) for each in value]
    if not isinstance(value, dict):
        return value
    keys = {key: written(each) for key, each in value.items()}
    if "name" in keys:
        keys = {key: each for key, each in keys.items() if key not in ("sound", "each")}
    if list(keys) == ["channel"]:
        return f"{keys['channel']} channel"
    if keys == {"each": "speech"}:
        return "speech"
    if len(keys) == 1 and next(iter(keys)) in ("name", "sound", "input", "step", "any_of"):
        return next(iter(keys.values()))
    return keys or WHOLE[0]


def members(value: Any) -> list[Target]:
    """Split a target that is only an `any_of` list into its members. Any other target is returned alone."""
    target = Target.model_validate(value)
    return list(target.any_of) if target.any_of and target == Target(any_of=target.any_of) else [target]
