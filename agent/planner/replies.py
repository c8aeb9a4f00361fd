"""Turn the planner's replies into rubrics, patches and inspections. An invalid reply raises an error."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import BaseModel, Field

from agent.plan.steps import Proposal
from agent.planner import schemas, shorthand, targets
from agent.planner.conversation import compact, require_known
from agent.planner.directives import with_ids
from agent.planner.observation import Observation
from agent.rubrics.lines import ADDING, AS_IT_IS, KINDS, UNWRITTEN, Details, Line, Rubric
from tools.errors import ToolError
from tools.registry import ToolSpec
from tools.scene.target import Target
from tools.text.descriptions import core, word_stems

Objects = list[dict[str, Any]]
Sentences = Annotated[str, Field(max_length=2000)]


class Expectation(BaseModel):
    meaning: Sentences
    expect: Annotated[Objects, Field(max_length=schemas.MAX_LINES)] = []
    answer: Sentences | None = None
    decline: Sentences | None = None


class Patch(BaseModel):
    steps: Annotated[Objects, Field(min_length=1, max_length=schemas.MAX_PROPOSALS)]


class Inspect(BaseModel):
    inspect: Annotated[Objects, Field(min_length=1, max_length=schemas.MAX_INSPECTIONS)]


class Review(BaseModel):
    reason: Sentences
    right: bool


def rubric(reply: Any, observation: Observation) -> Rubric:
    given = Expectation.model_validate(reply)
    if sum(map(bool, (given.expect, given.answer, given.decline))) != 1:
        raise ToolError('give one of "expect", "answer" and "decline"')
    changes = [each for each in given.expect if each.get("must_be") != AS_IT_IS and each.get("db") != 0]
    # A rubric that only lists parts to keep asks for the others to go.
    kept = [each for each in given.expect if each.get("must_be") == AS_IT_IS and each.get("part") != "all"]
    changes = changes or [each | {"must_be": "isolated"} for each in kept]
    if given.expect and not changes:
        raise ToolError("no line says what must change")
    require_known("must_be", [str(each.get("must_be")) for each in changes], [k for k in KINDS if k != UNWRITTEN])
    lines = []
    for number, (each, more) in enumerate(shorthand.lines(changes, observation)):
        line = _line(f"r{observation.round}{chr(ord('a') + number)}", each, observation)
        lines.append(line.model_copy(update={"written": compact(more.pop("from", each)), **more}))
    return Rubric(given.meaning, tuple(lines), given.answer, given.decline)


def _line(line_id: str, given: Mapping[str, Any], observation: Observation) -> Line:
    kind, part = str(given.get("must_be")), given.get("part")
    details = {key: value for key, value in given.items() if key not in ("part", "must_be") and value is not None}
    require_known(f"detail of {kind} called", list(details), KINDS[kind].details)
    if missing := [key for key in ("part", *KINDS[kind].required) if not given.get(key)]:
        raise ToolError(f"{kind} needs {missing[0]}")
    properties = schemas.schema_of(Details)["properties"]
    fields = {key: targets.held(value, properties[key], observation) for key, value in details.items()}
    if kind == "added" and isinstance(part, Mapping) and list(part) == ["words"]:
        fields |= {"new": part["words"], "spoken": True}
    elif kind in ADDING and isinstance(part, str) and part not in observation.inputs:
        fields["new"] = part
    else:
        members = targets.members(targets.held(part, schemas.TARGET, observation))
        fields |= {"steps": _steps_on(members, observation)} if kind == "undone" else {"targets": members}
    line = Line.model_validate({"id": line_id, "kind": kind, "written": compact(given), **fields})
    # The amount says which way it goes: louder by -6 dB is quieter.
    if (kind == "louder" and (line.db or 0) < 0) or (kind == "higher" and (line.semitones or 0) < 0):
        line = line.model_copy(update={"kind": "quieter" if kind == "louder" else "lower"})
    return line


def _steps_on(members: Sequence[Target], observation: Observation) -> list[str]:
    """Return the steps that are named, or that changed a part that is named."""
    found, steps = [], observation.before.plan.changes
    for member in members:
        words = word_stems(core(member.name or member.sound or member.words or ""))
        own = [step.id for step in steps if words and words <= word_stems(compact(step.args))]
        if not (own := [step.id for step in steps if step.id == member.step or member == Target()] or own):
            raise ToolError(
                f"no step changed {member.described}; name one of {', '.join(observation.step_ids) or 'none'}"
            )
        found += own
    return found


def patch(reply: Any, observation: Observation) -> list[Proposal]:
    steps = [each for step in Patch.model_validate(reply).steps for each in _split(step)]
    for step in steps:
        shorthand.require_able(step, observation)
    proposals = [_proposal(step, observation) for step in steps]
    observation.before.plan.patched(proposals, observation.round)
    return proposals


def _split(step: dict[str, Any]) -> Objects:
    """Return a step for each thing that the step removes, so that each can be brought back alone."""
    several = step.get("tool") == "remove" and isinstance(step.get("target"), list) and not step.get("replaces")
    return [step | {"target": target} for target in step["target"]] if several and step["target"] else [step]


def _proposal(step: Mapping[str, Any], observation: Observation) -> Proposal:
    own = {key: value for key, value in step.items() if key in ("tool", "on", "replaces")}
    proposal = Proposal.model_validate({"meets": f"r{observation.round}", **own})
    require_known("tool", [proposal.tool], observation.choices)
    given = {key: value for key, value in step.items() if key not in own}
    arguments = _arguments(observation.specs[proposal.tool], given, observation, proposal.on)
    return proposal.model_copy(update={"args": with_ids(proposal.tool, arguments, observation.before.plan.changes)})


def _arguments(spec: ToolSpec, given: Mapping[str, Any], observation: Observation, on: str | None) -> dict[str, Any]:
    schema = schemas.arguments(spec)
    values = {
        key: targets.held(value, schema["properties"].get(key, {}), observation, on)
        for key, value in given.items()
        if value is not None
    }
    if values.get("target") == {} and "target" not in schema["required"]:
        del values["target"]
    return spec.arguments.model_validate(values).model_dump(mode="json", exclude_unset=True, exclude_none=True)


def inspections(reply: Any, observation: Observation) -> Sequence[tuple[str, str | None, dict[str, Any]]]:
    """Return the name, the track and the arguments of each inspection in the reply."""
    calls = []
    for call in Inspect.model_validate(reply).inspect:
        name, track = str(call.pop("tool", None)), call.pop("on", None)
        require_known("inspection", [name], list(observation.inspections))
        calls.append((name, track and str(track), _arguments(observation.inspections[name], call, observation, None)))
    return calls
