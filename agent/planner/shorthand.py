"""Spell out the rubric lines that the planner writes for short, such as a fault that it names like a sound."""

from collections.abc import Mapping, Sequence
from typing import Any

from agent.planner.observation import Observation
from tools.errors import ToolError
from tools.scene import terms
from tools.scene.faults import Fault

Written = dict[str, Any]
POLISHED = "polished"
STEADY_FAULTS = ("dc offset", "hum", "hiss")


def lines(given: Sequence[Written], observation: Observation) -> list[tuple[Written, Written]]:
    """Return each line to measure, with the fields that the planner could not write itself."""
    found = [each for line in given if line.get("must_be") != POLISHED for each in _spelled(line, observation)]
    for line in [line for line in given if line.get("must_be") == POLISHED][:1]:
        loudness = {"standard": "podcast"} | {key: line[key] for key in ("standard", "lufs") if line.get(key)}
        implied: list[tuple[Written, Written]] = [
            *(({"part": "all", "must_be": "cleaned"}, {"fault": fault}) for fault in STEADY_FAULTS),
            ({"part": "pauses", "must_be": "removed"}, {}),
            ({"part": "all", "must_be": "levelled"}, {}),
            ({"part": "all", "must_be": "normalised", **loudness}, {}),
        ]
        stated = [_subject(*each) for each in found]
        found += [
            (own, more | {"implied": True, "from": line}) for own, more in implied if _subject(own, more) not in stated
        ]
    return found


def _subject(line: Written, more: Written) -> tuple[Any, ...]:
    return line.get("must_be"), more.get("fault"), line.get("must_be") == "removed" and _keys(line.get("part"))


def _spelled(line: Written, observation: Observation) -> list[tuple[Written, Written]]:
    kind, part = line.get("must_be"), line.get("part")
    parts = part if isinstance(part, list) else [part]
    sides = [_keys(each).get("channel") for each in parts if len(_keys(each)) == 1]
    if len(sides) == len(parts) and sides and all(sides):
        to = {"swapped": "swapped", "levelled": "balanced", "isolated": f"{sides[0]} on both"}.get(str(kind))
        if to:
            return [({"part": "all", "must_be": "routed", "to": to}, {})]
        if kind == "removed":
            return [({"part": part, "must_be": "muted"}, {})]
    if kind in ("levelled", "routed"):
        return [(line | {"part": "all"}, {})]
    if kind not in ("removed", "muted", "quieter") or len(line.keys() - {"close_gap"}) > 2:
        return [(line, {})]
    faults = [fault_named(each, observation) for each in parts]
    pauses = [each for each in parts if _keys(each) == {"each": "pause"}]
    others = [each for each, fault in zip(parts, faults, strict=True) if not fault and each not in pauses]
    if len(others) == len(parts):
        return [(line, {})]
    return [
        *(({"part": "all", "must_be": "cleaned"}, {"fault": fault, "from": line}) for fault in faults if fault),
        *(({"part": "pauses", "must_be": "removed"}, {}) for _ in pauses[:1]),
        *([(line | {"part": others}, {})] if others else []),
    ]


def require_able(step: Written, observation: Observation) -> None:
    """Refuse a step that cannot do what it says, so that the planner chooses again."""
    tool, target = step.get("tool"), step.get("target")
    if tool == "swap" and {_keys(step.get(key)).get("channel") for key in ("one", "other")} == {"left", "right"}:
        raise ToolError("swap exchanges stretches of time; channels can swap the sides")
    if tool in ("remove", "cut") and "clean" in observation.tools and (fault := fault_named(target, observation)):
        raise ToolError(f"{tool} cannot find {fault}; clean takes out such a fault")
    if tool in ("remove", "cut") and _keys(target) == {"each": "pause"}:
        raise ToolError(f"{tool} would run the words together; remove_silence shortens pauses")
    if step.get("standard") and step.get("lufs"):
        raise ToolError("a standard has its own loudness, so leave lufs out, unless the request states that number")
    closes = step.get("close_gap", not observation.context.defaults.keep_timeline)
    if tool == "remove" and closes and isinstance(target, Mapping) and "about" in target:
        raise ToolError("remove would leave a hole where the passage was; cut takes out its time too")


def fault_named(part: Any, observation: Observation) -> Fault | None:
    name = part.get("name") if isinstance(part, Mapping) and len(part) == 1 else part
    if not isinstance(name, str):
        return None
    take = observation.before.output
    return terms.fault_for(observation.context.scene(take.clip), name, observation.is_listed(take))


def _keys(part: Any) -> Mapping[str, Any]:
    return terms.keys_for(part) or {} if isinstance(part, str) else part if isinstance(part, Mapping) else {}
