"""Turn the planner's replies into rubrics, patches and inspections. What is wrong with one is raised."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import BaseModel, Field

from agent.planning import schemas, targets
from agent.planning.asking import compact, require_known
from agent.planning.brief import Brief
from agent.planning.directives import with_ids
from agent.planning.plan import Proposal
from agent.rubrics.lines import KINDS, Details, Line, Rubric
from tools.errors import ToolError
from tools.registry import Card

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


def rubric(reply: Any, brief: Brief) -> Rubric:
    given = Expectation.model_validate(reply)
    if sum(map(bool, (given.expect, given.answer, given.decline))) != 1:
        raise ToolError('give one of "expect", "answer" and "decline"')
    lines = (_line(f"r{brief.round}{chr(ord('a') + n)}", each, brief) for n, each in enumerate(given.expect))
    return Rubric(given.meaning, tuple(lines), given.answer, given.decline)


def _line(line_id: str, given: Mapping[str, Any], brief: Brief) -> Line:
    kind = next((key for key in given if key in KINDS), next(iter(given), "(none)"))
    require_known("kind of line", [kind], list(KINDS))
    details = {key: value for key, value in given.items() if key != kind and value is not None}
    require_known(f"detail of {kind} called", list(details), KINDS[kind].details)
    if missing := [key for key in KINDS[kind].required if key not in details]:
        raise ToolError(f"{kind} needs {missing[0]}")
    properties, subject = schemas.schema_of(Details)["properties"], given[kind]
    fields = {key: targets.held(value, properties[key], brief) for key, value in details.items()}
    if KINDS[kind].subject == "steps":
        fields["steps"] = [subject] if isinstance(subject, str) else subject
    elif KINDS[kind].subject == "new" and isinstance(subject, str) and subject not in brief.inputs:
        fields["new"] = subject
    else:
        fields["targets"] = targets.members(targets.held(subject, schemas.TARGET, brief))
    line = Line.model_validate({"id": line_id, "kind": kind, "written": compact(given), **fields})
    require_known("step", line.steps, brief.step_ids)
    if not (line.targets or line.new or line.steps):
        raise ToolError(f"{kind} names nothing")
    return line


def patch(reply: Any, brief: Brief) -> list[Proposal]:
    proposals = [proposal for step in Patch.model_validate(reply).steps for proposal in _proposals(step, brief)]
    brief.before.plan.patched(proposals, brief.round)
    return proposals


def _proposals(step: Mapping[str, Any], brief: Brief) -> list[Proposal]:
    """Each of several things that a step removes gets a step of its own, so that one of them can be brought back."""
    own = {key: value for key, value in step.items() if key in ("tool", "on", "replaces")}
    proposal = Proposal.model_validate({"meets": f"r{brief.round}", **own})
    require_known("tool", [proposal.tool], brief.choices)
    given = {key: value for key, value in step.items() if key not in own}
    several = proposal.tool == "remove" and isinstance(given.get("target"), list) and not proposal.replaces
    each_given = [given | {"target": target} for target in given["target"]] if several and given["target"] else [given]
    arguments = (_arguments(brief.cards[proposal.tool], each, brief, proposal.on) for each in each_given)
    steps = brief.before.plan.steps
    return [proposal.model_copy(update={"args": with_ids(proposal.tool, each, steps)}) for each in arguments]


def _arguments(card: Card, given: Mapping[str, Any], brief: Brief, on: str | None) -> dict[str, Any]:
    schema = schemas.arguments(card)
    values = {
        key: targets.held(value, schema["properties"].get(key, {}), brief, on)
        for key, value in given.items()
        if value is not None
    }
    if values.get("target") == {} and "target" not in schema["required"]:
        del values["target"]
    return card.arguments.model_validate(values).model_dump(mode="json", exclude_unset=True, exclude_none=True)


def inspections(reply: Any, brief: Brief) -> Sequence[tuple[str, str | None, dict[str, Any]]]:
    """The name, the track and the arguments of each."""
    calls = []
    for call in Inspect.model_validate(reply).inspect:
        name, track = str(call.pop("tool", None)), call.pop("on", None)
        require_known("inspection", [name], list(brief.inspections))
        calls.append((name, track and str(track), _arguments(brief.inspections[name], call, brief, None)))
    return calls
