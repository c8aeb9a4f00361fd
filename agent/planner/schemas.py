"""Build the JSON schemas for the planner's replies.

A constrained decoder makes a model write keys in the schema's order, so the prompts show them in that order.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

from pydantic import BaseModel

from agent.plan.steps import ADJUST, UNDO
from agent.planner.observation import Observation
from agent.rubrics.lines import AS_IT_IS, KINDS, UNWRITTEN, Details
from agent.rubrics.questions import MAX_QUESTIONS
from agent.trace.requirements import Question
from tools.registry import Tool, ToolSpec
from tools.scene.target import Place, Target

Schema = dict[str, Any]
MAX_LINES, MAX_PROPOSALS, MAX_INSPECTIONS = 12, 16, 4
REFERENCE = "#/$defs/"
TEXT: Schema = {"type": "string"}
TIME: Schema = {"anyOf": [{"type": "number"}, TEXT]}  # A time may be copied out as it was written.
TARGET: Schema = {"$ref": f"{REFERENCE}Target"}
RELATIONS = ("after", "before", "during", "without")
TARGET_KEYS = (
    *("name", "sound", "each", "words", "about", "speaker", "says", "language", "any_of", "nth"),
    *("input", "step", "part", "start_s", "end_s", "for_s", "first_s", "last_s", "portion", "channel", *RELATIONS),
)
# Only the full manual explains these.
RARE_KEYS = ("sound", "each", "speaker", "says", "any_of", "step", "part", "during")


def obj(properties: Mapping[str, Schema], required: Iterable[str] | None = None) -> Schema:
    needed = [key for key in properties if required is None or key in list(required)]
    return {"type": "object", "properties": dict(properties), "required": needed, "additionalProperties": False}


def array(items: Schema, most: int, least: int = 1) -> Schema:
    return {"type": "array", "items": items, "minItems": least, "maxItems": most}


def one_of(values: Iterable[Any]) -> Schema:
    return {"enum": list(values)}


def definition_of(schema: Mapping[str, Any]) -> str:
    return str(schema.get("$ref", "")).removeprefix(REFERENCE)


def arguments(spec: ToolSpec) -> Schema:
    """Return the schema of a tool's arguments, target first as in a sentence. Optional ones are omitted, never null."""
    schema = schema_of(spec.arguments)
    properties = dict(sorted(schema["properties"].items(), key=lambda each: each[0] != "target"))
    return obj(properties, schema.get("required", []))


@cache
def schema_of(model: type[BaseModel]) -> Any:
    return _plain(model.model_json_schema())


def rubric(observation: Observation, may_inspect: bool) -> Schema:
    replies = [
        obj({"meaning": TEXT, key: own})
        for key, own in (("expect", _lines(observation)), ("answer", TEXT), ("decline", TEXT))
    ]
    return _reply(observation, replies, may_inspect)


def patch(observation: Observation, may_inspect: bool = False, may_correct: bool = False) -> Schema:
    """Return the schema of a patch, which allows several steps, each with any tool."""
    replies = [
        obj({"steps": array({"anyOf": [_step(observation, name) for name in observation.choices]}, MAX_PROPOSALS)})
    ]
    if may_correct:
        replies.append(obj({"reason": TEXT, "meaning": TEXT, "expect": _lines(observation)}))
    return _reply(observation, replies, may_inspect)


def review(observation: Observation, may_inspect: bool) -> Schema:
    return _reply(observation, [obj({"reason": TEXT, "right": {"type": "boolean"}})], may_inspect)


def questions(line_ids: Sequence[str]) -> Schema:
    own = schema_of(Question)
    question = obj(own["properties"] | {"about": one_of(line_ids)}, own["required"])
    return obj({"questions": array(question, MAX_QUESTIONS, 0)})


def _step(observation: Observation, name: str) -> Schema:
    schema = arguments(spec := observation.specs[name])
    fields, required = {"tool": one_of([name]), **schema["properties"]}, ["tool", *schema["required"]]
    if name == UNDO:
        fields["steps"] = array(one_of(observation.step_ids), len(observation.step_ids))
    elif name == ADJUST:
        fields["step"] = one_of(observation.step_ids)
    elif isinstance(spec, Tool):
        if "under" in fields and not observation.guidance.full_manual:
            # A small model that skips the target cannot go back to it, and puts nonsense into this argument instead.
            required.append("target")
        if observation.guidance.full_manual or len(observation.inputs) > 1:
            fields["on"] = (
                TEXT if observation.guidance.full_manual else one_of([*observation.inputs, *observation.step_ids])
            )
        fields |= {"replaces": one_of(observation.step_ids)} if observation.step_ids else {}
    return obj(fields, required)


def _lines(observation: Observation) -> Schema:
    """Return the schema of rubric lines. Kinds with the same details share an entry, to keep the grammar small."""
    details = schema_of(Details)["properties"]
    kinds: dict[tuple[tuple[str, ...], ...], list[str]] = {((), ()): [AS_IT_IS]}
    for name, kind in KINDS.items():
        if name != UNWRITTEN and (name != "undone" or observation.step_ids):
            kinds.setdefault((kind.details, kind.required), []).append(name)
    lines = [
        obj({"part": TARGET, "must_be": one_of(names)} | {k: details[k] for k in keys}, ["part", "must_be", *required])
        for (keys, required), names in kinds.items()
    ]
    return array({"anyOf": lines}, MAX_LINES)


def _reply(observation: Observation, replies: list[Schema], may_inspect: bool) -> Schema:
    specs = [*observation.specs.values(), *observation.inspections.values()]
    definitions = {name: own for spec in specs for name, own in schema_of(spec.arguments).get("$defs", {}).items()}
    if may_inspect and observation.inspections:
        calls = []
        for name, spec in observation.inspections.items():
            own = arguments(spec)
            calls.append(obj({"tool": one_of([name]), **own["properties"], "on": TEXT}, ["tool", *own["required"]]))
        replies = [*replies, obj({"inspect": array({"anyOf": calls}, MAX_INSPECTIONS)})]
    whole = replies[0] if len(replies) == 1 else {"anyOf": replies}
    return whole | {"$defs": definitions | _targets(observation.guidance.full_manual)}


@cache
def _targets(in_full: bool) -> dict[str, Schema]:
    """A target's keys may come in the stated order or in its reverse, so that any two can be written either way."""
    keys = schema_of(Target)["$defs"]["Target"]["properties"] | {"start_s": TIME, "end_s": TIME}
    taught = [key for key in TARGET_KEYS if in_full or key not in RARE_KEYS]
    orders = [obj({key: keys[key] for key in order}, []) for order in (taught, taught[::-1])]
    return {
        "Target": {"anyOf": [TEXT, {"type": "array", "items": TARGET, "minItems": 1}, *orders]},
        "Place": obj(schema_of(Place)["properties"] | {"at_s": TIME}, []),
    }


def _plain(schema: Any) -> Any:
    """Strip a schema of what costs tokens or trips a grammar engine. Replies are still validated against all of it.

    This removes titles, defaults, nulls, bounds on fractions, and lengths of text, with which xgrammar forbids a quote.
    """
    if isinstance(schema, list):
        return [_plain(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    if len(options := [each for each in schema.get("anyOf", []) if each != {"type": "null"}]) == 1:
        return _plain(options[0])
    if schema.get("type") == "number":
        return {"type": "number"}
    return {
        key: {name: _plain(each) for name, each in value.items()} if key in ("properties", "$defs") else _plain(value)
        for key, value in schema.items()
        if key not in ("title", "default", "description", "minLength", "maxLength")
    }
