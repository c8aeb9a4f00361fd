"""Build the JSON schemas of the planner's replies from the kinds of outcome, the scene and the request.

A constrained decoder makes a model write keys in the schema's order, so the prompts show them in that order.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, get_args

from pydantic import BaseModel

from agent.judging.questions import MAX_QUESTIONS
from agent.outcomes.amounts import AMOUNTS, VAGUE
from agent.outcomes.kind import Outcome
from agent.outcomes.others import Other
from agent.plan.steps import ADJUST, UNDO
from agent.planner import answers
from agent.planner.observation import Observation
from agent.trace.requirements import Question
from tools.registry import Tool, ToolSpec
from tools.scene.target import Unit
from tools.text.times import seconds

Schema = dict[str, Any]
MAX_OUTCOMES, MAX_STEPS, MAX_INSPECTIONS = 12, 16, 4
QUOTED_TOKENS, MOST_TOKENS = 5, 120  # A quotation has this many words. In a longer request than that, it is free text.
DESCRIBING_TOKENS = 10
REFERENCE = "#/$defs/"
TEXT: Schema = {"type": "string"}
NUMBER: Schema = {"type": "number"}
# A token is a number or a clock time, a word, or any other single character, such as one of Chinese.
_TOKEN = re.compile(r"\d+(?:[.,:]\d+)*|[^\W\d\u2e80-\ud7ff]+|\S")


def obj(properties: Mapping[str, Schema], required: Iterable[str] | None = None) -> Schema:
    needed = [key for key in properties if required is None or key in list(required)]
    return {"type": "object", "properties": dict(properties), "required": needed, "additionalProperties": False}


def array(items: Schema, most: int | None = None, least: int = 1) -> Schema:
    return {"type": "array", "items": items, "minItems": least} | ({"maxItems": most} if most else {})


def one_of(values: Iterable[Any]) -> Schema:
    return {"enum": list(dict.fromkeys(values))}


def ref(name: str) -> Schema:
    return {"$ref": REFERENCE + name}


def definition_of(schema: Mapping[str, Any]) -> str:
    return str(schema.get("$ref", "")).removeprefix(REFERENCE)


def arguments(spec: ToolSpec) -> Schema:
    """Return the schema of a tool's arguments, target first as in a sentence. Optional ones are omitted, never null."""
    schema = schema_of(spec.arguments)
    properties = dict(sorted(schema["properties"].items(), key=lambda each: each[0] != "target"))
    return obj(properties, schema.get("required", []))


def written(kind: type[Outcome]) -> Schema:
    """Return the schema of a kind as the planner writes it, with its first argument under its own name."""
    schema, (first, *others) = schema_of(kind), kind.arguments()
    properties = {kind.name: schema["properties"][first], **{key: schema["properties"][key] for key in others}}
    return obj(properties, [kind.name, *schema.get("required", [])])


@cache
def schema_of(model: type[BaseModel]) -> Any:
    return _plain(model.model_json_schema())


def reading(observation: Observation, may_inspect: bool = False, openings: Sequence[str] = ()) -> Schema:
    """A small model makes a kind of the verb in its own sentence, so that must begin with one of `openings`."""
    meaning = TEXT | ({"pattern": f'^({"|".join(openings)})[^"\\\\]*$'} if openings else {})
    measures = array({"anyOf": [obj({name: ref("Target")}) for name in answers.MEASURES]}, MAX_INSPECTIONS)
    choices = {"outcomes": ref("Outcomes"), "measure": measures, "answer": TEXT, "decline": TEXT}
    return _reply(observation, [obj({"meaning": meaning, key: own}) for key, own in choices.items()], may_inspect)


def revision(observation: Observation, may_inspect: bool, may_correct: bool) -> Schema:
    replies = [obj({"reason": TEXT, "meaning": TEXT, "outcomes": ref("Outcomes")})] if may_correct else []
    if observation.guidance.full_manual:
        replies += [obj({"steps": ref("Steps")}), obj({"keep": TEXT})]
    return _reply(observation, replies, may_inspect)


def review(observation: Observation, may_inspect: bool) -> Schema:
    return _reply(observation, [obj({"reason": TEXT, "right": {"type": "boolean"}})], may_inspect)


def with_outcomes(schema: Schema, least: int) -> Schema:
    outcomes = schema["$defs"]["Outcomes"]
    return _redefined(schema, "Outcomes", outcomes | {"minItems": min(least, outcomes["maxItems"])})


def with_quoted_descriptions(schema: Schema, instruction: str, names: Sequence[str]) -> Schema:
    """Let those parts be described only in words that the request has. Another part would be chosen to fit them."""
    own = {"said": _quotations([instruction], DESCRIBING_TOKENS), "is": array(one_of(names))}
    forms = [
        each | {"properties": each["properties"] | own} if "said" in each.get("properties", ()) else each
        for each in schema["$defs"]["Target"]["anyOf"]
    ]
    return _redefined(schema, "Target", {"anyOf": forms})


def with_only_kind(schema: Schema, name: str) -> Schema:
    kinds = [each for each in schema["$defs"]["Outcomes"]["items"]["anyOf"] if each["required"][0] == name]
    return _redefined(schema, "Outcomes", array({"anyOf": kinds}, 1))


def without_the_whole(schema: Schema) -> Schema:
    names, *forms = schema["$defs"]["Target"]["anyOf"]
    names = one_of(name for name in names["enum"] if name != "all") if "enum" in names else names
    return _redefined(schema, "Target", {"anyOf": [names, *forms]})


def without_times(schema: Schema) -> Schema:
    forms = schema["$defs"]["Target"]["anyOf"]
    forms = [each for each in forms if ref("Extent") not in each.get("properties", {}).values()]
    return _redefined(schema, "Target", {"anyOf": forms})


def without_narrowing(schema: Schema) -> Schema:
    """Leave each form of target only the keys that it needs, and the input that it is in."""
    forms = [
        obj({key: own for key, own in each["properties"].items() if key in (*each["required"], "in")}, each["required"])
        if "properties" in each
        else each
        for each in schema["$defs"]["Target"]["anyOf"]
    ]
    return _redefined(schema, "Target", {"anyOf": forms})


def _redefined(schema: Schema, name: str, definition: Schema) -> Schema:
    return schema | {"$defs": schema["$defs"] | {name: definition}}


def second_opinion(names: Sequence[str]) -> Schema:
    return obj({"fits": array(one_of(names), least=0)})


def questions(outcome_ids: Sequence[str]) -> Schema:
    own = schema_of(Question)
    question = obj(own["properties"] | {"about": one_of(outcome_ids)}, own["required"])
    return obj({"questions": array(question, MAX_QUESTIONS, 0)})


def _reply(observation: Observation, replies: list[Schema], may_inspect: bool) -> Schema:
    specs = [*observation.specs.values(), *observation.inspections.values()]
    definitions = {name: own for spec in specs for name, own in schema_of(spec.arguments).get("$defs", {}).items()}
    if may_inspect and observation.inspections:
        calls = []
        for name, spec in observation.inspections.items():
            own = arguments(spec)
            calls.append(obj({"tool": one_of([name]), **own["properties"], "on": TEXT}, ["tool", *own["required"]]))
        replies = [*replies, obj({"inspect": array({"anyOf": calls}, MAX_INSPECTIONS)})]
    definitions |= _targets(observation) | _amounts(observation)
    definitions |= {"Outcomes": _outcomes(observation), "Steps": _steps(observation)}
    return (replies[0] if len(replies) == 1 else {"anyOf": replies}) | {"$defs": definitions}


def _outcomes(observation: Observation) -> Schema:
    """A planner that is not shown the tools would only stumble into `steps`, so it has them in one kind alone."""
    choices = []
    for kind in observation.kinds:
        own = written(kind)
        steps = {"steps": ref("Steps")} if observation.guidance.full_manual or kind is Other else {}
        choices.append(obj(own["properties"] | steps, [*own["required"], *(steps if kind is Other else ())]))
    # A small model that begins to repeat itself goes on to the limit.
    return array({"anyOf": choices}, MAX_OUTCOMES if observation.guidance.full_manual else MAX_OUTCOMES // 2)


def _steps(observation: Observation) -> Schema:
    choices = []
    for name in observation.choices:
        schema = arguments(spec := observation.specs[name])
        fields = {"tool": one_of([name]), **schema["properties"]}
        if name == UNDO:
            fields["steps"] = array(one_of(observation.step_ids))
        elif name == ADJUST:
            fields["step"] = one_of(observation.step_ids)
        elif isinstance(spec, Tool):
            fields |= {"on": TEXT, "as": TEXT} | ({"replaces": TEXT} if observation.step_ids else {})
        choices.append(obj(fields | {"for": TEXT}, ["tool", *schema["required"]]))
    return array({"anyOf": choices}, MAX_STEPS, 0)


def _amounts(observation: Observation) -> dict[str, Schema]:
    definitions = {"Quote": TEXT if observation.guidance.full_manual else _quotations(observation.instructions)}
    for name, kind in AMOUNTS.items():
        forms = [[NUMBER, one_of(kind.units)], *([[one_of(VAGUE)]] if kind.may_be_vague else [])]
        definitions[name] = {"anyOf": [_row(ref("Quote"), *form) for form in forms]}
    return definitions


def _row(*items: Schema) -> Schema:
    return {"type": "array", "prefixItems": list(items), "minItems": len(items), "maxItems": len(items)}


def _quotations(instructions: Sequence[str], longest: int = QUOTED_TOKENS) -> Schema:
    """Return every short run of words in the request and in the two before it, which it may refer to."""
    texts = [(text, list(_TOKEN.finditer(text))) for text in instructions[-3:]]
    if not 0 < sum(len(tokens) for _, tokens in texts) <= MOST_TOKENS:
        return TEXT
    runs = (
        text[first.start() : last.end()]
        for text, tokens in texts
        for index, first in enumerate(tokens)
        for last in tokens[index : index + longest]
    )
    found = [run for run in runs if run.isprintable() and not set(run) & set('"\\')]
    return one_of(found) if found else TEXT


def _targets(observation: Observation) -> dict[str, Schema]:
    """Each form of target is an alternative of its own, so that no two can be mixed."""
    target, time, in_full = ref("Target"), ref("Time"), observation.guidance.full_manual
    tracks = [*observation.inputs, *observation.step_ids]
    source = {"in": TEXT if in_full else one_of(tracks)} if in_full or len(observation.inputs) > 1 else {}
    source |= {"version": one_of(["original", "result", "removed", "added"])} if in_full else {}
    # A model that begins a time as a string would otherwise be left with a name, such as "start".
    quotations = [] if in_full else _quotations(observation.instructions).get("enum", [])
    stated = [each for each in quotations if seconds(each) is not None]
    edge = {"anyOf": [target, time]}
    end = {"anyOf": [target, time, one_of(stated)]} if stated else edge
    narrowing = {"nth": array({"type": "integer"}), "after": edge, "before": edge, "during": target, **source}
    narrowing |= {"without": target} if in_full else {}
    heard: list[dict[str, Schema]] = [{"sound": TEXT}, {"each": one_of(get_args(Unit))}]
    # Where parts are not listed, a model still begins with "said", and would be forced into another form without it.
    if observation.names or not observation.lists_everything:
        heard.append({"said": TEXT, "is": array(one_of(observation.names) if observation.lists_everything else TEXT)})
    if in_full or observation.may_have_words:
        heard += [{"words": TEXT}, {"about": TEXT}, {"language": TEXT}]
    if in_full or not observation.lists_everything:
        heard += [{"speaker": {"anyOf": [one_of(["man", "woman", "child"]), {"type": "integer"}]}}, {"says": TEXT}]
    if observation.sections:
        heard.append({"section": one_of(observation.sections)})
    stretches: list[dict[str, Schema]] = [{"from": ref("Extent"), "to": ref("Extent")}, {"from": time, "for": time}]
    stretches += [{key: ref("Extent")} for key in ("from", "to", "first", "last", "middle")]
    # No key begins like "all", since a model that tries that as a key would be led into it.
    relations = [{"after": edge}, {"before": edge}, {"starting_with": target}, {"except": target}]
    forms = [
        TEXT if in_full else one_of(observation.plain_names),
        array(target, least=1 if in_full else 2),
        *(obj(own | narrowing, own) for own in heard),
        *(obj(own | source, own) for own in stretches),
        *map(obj, [*relations, {"between": _row(end, end)}, *([source] if in_full else [])]),
    ]
    series = {"times": {"type": "integer"}, "every": time}
    points = [obj({key: own} | series, [key]) for key, own in (("after", target), ("before", target), ("from", time))]
    named = one_of(["start", "middle", "end", *stated])
    return {"Target": {"anyOf": forms}, "Place": {"anyOf": [named, time, *points]}}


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
