"""Turn the planner's replies into readings, patches and inspections. An invalid reply raises an error."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError

from agent.outcomes import stages
from agent.outcomes.kind import ALL, Call, Outcome, all_kinds, call, listed
from agent.outcomes.located import Resolver
from agent.outcomes.others import Cannot, KeepUnchanged
from agent.outcomes.presence import KeepOnly
from agent.outcomes.reading import Reading
from agent.plan.steps import CANNOT, Proposal
from agent.planner import answers, grammar, slips
from agent.planner.conversation import Preventable, compact, require_known
from agent.planner.directives import with_ids
from agent.planner.observation import Observation
from agent.planner.targets import Converter, Mention
from agent.validation import explain
from tools.errors import ToolError
from tools.registry import ToolSpec, all_tools
from tools.scene.target import Target

Objects = list[dict[str, Any]]
Sentences = Annotated[str, Field(max_length=2000)]
Steps = Annotated[Objects, Field(max_length=grammar.MAX_STEPS)]


class WrittenReading(BaseModel):
    meaning: Sentences
    outcomes: Annotated[Objects, Field(max_length=grammar.MAX_OUTCOMES)] = []
    measure: Annotated[Objects, Field(max_length=grammar.MAX_OUTCOMES)] = []
    answer: Sentences | None = None
    decline: Sentences | None = None


class Patch(BaseModel):
    steps: Steps


class Inspect(BaseModel):
    inspect: Annotated[Objects, Field(min_length=1, max_length=grammar.MAX_INSPECTIONS)]


class Review(BaseModel):
    reason: Sentences
    right: bool


def reading(reply: Any, converter: Converter, lenient: bool = False) -> Reading:
    """With `lenient`, an outcome that is not valid is declined, so that it does not cost the others."""
    observation, given = converter.observation, WrittenReading.model_validate(reply)
    if sum(map(bool, (given.outcomes, given.measure, given.answer, given.decline))) != 1:
        raise ToolError('give one of "outcomes", "measure", "answer" and "decline"')
    audio, read = Resolver.of(observation.before, observation.context), Reading(given.meaning, written=compact(reply))
    if not given.outcomes:
        return replace(read, answer=_answer(given, converter, audio, lenient), refusal=given.decline)
    converter.meaning, is_trusted = given.meaning, observation.guidance.review  # A review would find its slips too.
    written = given.outcomes if is_trusted else slips.mended(given.outcomes, given.meaning)
    outcomes, patch = _routed(_wanted(written, converter, audio, lenient), converter, audio)
    doubts = [] if is_trusted else slips.doubts(given.outcomes, outcomes, converter, lenient)
    return replace(read, outcomes=tuple(outcomes), patch=tuple(patch), doubts=tuple(doubts))


def _wanted(outcomes: slips.Written, converter: Converter, audio: Resolver, lenient: bool) -> list[tuple[Outcome, Any]]:
    """Return each outcome with the planner's own steps for it, if it wrote any."""
    wanted: list[tuple[Outcome, Any]] = []
    mentioned: list[tuple[type[Outcome], Mention]] = []
    for written in outcomes:
        earlier = len(converter.mentions)
        try:
            spelled = _outcome(written, converter).spelled_out(audio)
        except (ToolError, ValidationError) as error:
            if not lenient:
                raise
            reason = str(error) if isinstance(error, ToolError) else explain(error).rpartition(", ")[2]
            wanted.append((Cannot(reason=f"A part of the request was not understood: {reason}"[:300]), None))
            continue
        mentioned += [(type(each), mention) for each in spelled for mention in converter.mentions[earlier:]]
        # The planner's own steps stand for all that the outcome was spelled out into.
        steps = written.get("steps")
        wanted += [(each, steps if steps is None or not number else []) for number, each in enumerate(spelled)]
    wanted = _consistent(wanted)
    if not lenient and all(each.needs_part and each.targets == [ALL] for each, _ in wanted):
        raise Preventable(f'{wanted[0][0].name} needs a part, and not "all"', grammar.without_the_whole)
    kinds = {type(each) for each, _ in wanted}  # It does not matter how a dropped outcome described its part.
    converter.mentions = [mention for kind, mention in mentioned if kind in kinds or KeepOnly in kinds]
    return wanted


def _routed(
    wanted: list[tuple[Outcome, Any]], converter: Converter, audio: Resolver
) -> tuple[list[Outcome], list[Proposal]]:
    """Number the outcomes, and return them with the steps of the first attempt."""
    observation, outcomes, patch = converter.observation, list[Outcome](), list[Proposal]()
    if all(steps is None for _, steps in wanted):
        wanted = [(each, None) for each in stages.in_order([each for each, _ in wanted])]
    for number, (outcome, steps) in enumerate(wanted):
        outcomes.append(outcome := outcome.model_copy(update={"id": _id(observation.round, number)}))
        if steps is None:
            patch += [_proposal(each, outcome.id, "route") for each in _route(outcome, audio, observation)]
        else:
            patch += _own_steps(Patch(steps=steps).steps, converter, outcome.id, len(patch))
    # Steps that stand for several outcomes serve them all.
    if any(steps == [] for _, steps in wanted):
        shared = {"meets": f"r{observation.round}"}
        patch = [each.model_copy(update=shared) if each.chosen_by == "planner" else each for each in patch]
    observation.before.plan.patched(patch, observation.round)
    return outcomes, patch


def forgets(reply: Any) -> bool:
    with suppress(ValidationError):
        given = WrittenReading.model_validate(reply)
        return bool(given.outcomes and slips.forgotten(given.outcomes, given.meaning))
    return False


def _answer(given: WrittenReading, converter: Converter, audio: Resolver, lenient: bool) -> str | None:
    observation = converter.observation
    if given.measure:
        asked = [each for measure in given.measure for each in measure.items()]
        require_known("measure", [name for name, _ in asked], list(answers.MEASURES))
        return answers.measured([(name, Target.model_validate(converter.target(of))) for name, of in asked], audio)
    shown = "\n".join([observation.scene, *observation.heard, *observation.instructions])
    if figures := answers.unmeasured(given.answer or "", shown):
        if lenient:
            return f"That was not measured. This is what is heard.\n{observation.scene}"
        raise ToolError(f'{figures[0]} was not measured. Give "measure" for a figure, and write a count in words')
    return given.answer


def _outcome(written: Mapping[str, Any], converter: Converter) -> Outcome:
    kinds = all_kinds()
    if not (name := next((key for key in written if key in kinds), None)):
        require_known("kind of outcome", [next(iter(written), "{}")], list(kinds))
    kind, given = (
        kinds[str(name)],
        {key: value for key, value in written.items() if value is not None and key != "steps"},
    )
    properties = grammar.written(kind)["properties"]
    require_known(f"argument of {name} called", list(given), list(properties))
    values = {key: converter.value(value, properties[key]) for key, value in given.items()}
    return kind.model_validate({kind.arguments()[0] if key == name else key: each for key, each in values.items()})


def _consistent(wanted: list[tuple[Outcome, Any]]) -> list[tuple[Outcome, Any]]:
    """Drop what is said twice or goes without saying, and make one outcome of all the parts that are to be left."""
    changes = [
        each for n, each in enumerate(wanted) if not isinstance(each[0], KeepUnchanged) and each not in wanted[:n]
    ]
    if not changes:  # A reading that only lists parts to keep asks for the others to go.
        changes = [(KeepOnly(target=listed(each.targets)), steps) for each, steps in wanted if each.targets != [ALL]]
    if not changes:
        raise ToolError("no outcome says what must change")
    # "Remove this and keep that" says one thing twice, and the first way of saying it counts.
    routed = [each for each, steps in changes if steps is None]
    echoes = [each for n, each in enumerate(routed) if any(_implies(other, each) for other in routed[:n])]
    changes = [(each, steps) for each, steps in changes if each not in echoes]
    alone = [each for each, steps in changes if isinstance(each, KeepOnly) and steps is None and each.target.listens]
    if len(alone) < 2:
        return changes
    together = alone[0].model_copy(update={"target": listed([part for each in alone for part in each.targets])})
    return [(together if each is alone[0] else each, steps) for each, steps in changes if each not in alone[1:]]


def _implies(first: Outcome, later: Outcome) -> bool:
    """Return whether one keeps whole sources, and the other removes the rest or other whole sources."""
    if {first.presence, later.presence} != {"alone", "goes"}:
        return False
    are_whole = all(each.content == each and not each.words for each in (*first.targets, *later.targets))
    return later.targets == [ALL] or (are_whole and not any(each in first.targets for each in later.targets))


def _id(round: int, number: int) -> str:
    return f"r{round}{chr(ord('a') + number) if number < 26 else f'.{number}'}"


def _route(outcome: Outcome, audio: Resolver, observation: Observation) -> list[Call]:
    try:
        calls = outcome.route(audio)
    except ToolError:  # The measure meets the same error, and reports it.
        return []
    if any(each.tool in all_tools() and each.tool not in observation.tools for each in calls):
        return call(CANNOT, reason=f"{outcome.text}, but no model for that is set up.")
    return calls


def _proposal(step: Call, meets: str, chosen_by: Literal["route", "planner"]) -> Proposal:
    return Proposal(meets=meets, tool=step.tool, args=step.args, on=step.on, chosen_by=chosen_by)


def patch(reply: Any, observation: Observation, outcome_ids: Sequence[str]) -> list[Proposal]:
    meets = outcome_ids[0] if len(outcome_ids) == 1 else f"r{observation.round}"
    proposals = _own_steps(Patch.model_validate(reply).steps, Converter(observation), meets, 0)
    observation.before.plan.patched(proposals, observation.round)
    return proposals


def _own_steps(steps: Objects, converter: Converter, meets: str, earlier: int) -> list[Proposal]:
    """`earlier` counts the steps that come before these in the patch, from which their ids follow."""
    observation, proposals = converter.observation, list[Proposal]()
    converter = replace(converter, in_step=True)
    for step in steps:
        own = {key: step[key] for key in ("tool", "on", "replaces") if key in step}
        proposal = Proposal.model_validate({"meets": step.get("for") or meets, **own})
        require_known("tool", [proposal.tool], observation.choices)
        on = converter.labels.get(proposal.on or "", proposal.on)
        given = {key: value for key, value in step.items() if key not in (*own, "as", "for")}
        arguments = _arguments(observation.specs[proposal.tool], given, converter, on)
        arguments = with_ids(proposal.tool, arguments, observation.before.plan.changes)
        proposals.append(proposal.model_copy(update={"args": arguments, "on": on}))
        if label := step.get("as"):
            converter.labels[str(label)] = f"s{observation.before.plan.ids_used + earlier + len(proposals)}"
    return proposals


def _arguments(spec: ToolSpec, given: Mapping[str, Any], converter: Converter, on: str | None) -> dict[str, Any]:
    schema = grammar.arguments(spec)
    properties = schema["properties"]
    values = {
        key: converter.value(each, properties.get(key, {}), on) for key, each in given.items() if each is not None
    }
    if values.get("target") == {} and "target" not in schema["required"]:
        del values["target"]
    return spec.arguments.model_validate(values).model_dump(mode="json", exclude_unset=True, exclude_none=True)


def inspections(reply: Any, observation: Observation) -> Sequence[tuple[str, str | None, dict[str, Any]]]:
    """Return the name, the track and the arguments of each inspection in the reply."""
    calls, converter = [], Converter(observation, in_step=True)
    for each in Inspect.model_validate(reply).inspect:
        name, track = str(each.pop("tool", None)), each.pop("on", None)
        require_known("inspection", [name], list(observation.inspections))
        calls.append((name, track and str(track), _arguments(observation.inspections[name], each, converter, None)))
    return calls
