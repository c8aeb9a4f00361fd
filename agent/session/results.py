"""Define what a session returns to its caller."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

from agent import loop
from agent.judging.assessment import Assessment
from agent.render import Rendering, StepDone
from agent.trace.events import Status
from tools import cancelling
from tools.errors import AgentError

Returned = TypeVar("Returned")


class Cancelled(AgentError):
    """The call was stopped by `Session.cancel`, and the audio is as it was before the call."""


def unless_cancelled(watch: cancelling.Watch, work: Callable[[], Returned]) -> Returned:
    """The work may be left behind, so it must change nothing that is in use."""
    try:
        return watch.run(work)
    except cancelling.Stopped:
        raise Cancelled("it was cancelled") from None


@dataclass(frozen=True)
class Result:
    """A result says what one instruction or one tool did. `notes` says why the status is not "verified"."""

    status: Status
    meaning: str = ""
    changes: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    answer: str | None = None
    holds: tuple[str, ...] = ()  # what was measured to be as asked
    left_out: bool = False  # whether a part was left out, which `Session.keep_attempt` puts back
    rivals: tuple[str, ...] = ()  # what else the instruction could mean, among which `Session.choose` picks


@dataclass(frozen=True)
class Progress:
    stage: Literal["understood", "planned", "edited", "checked"]
    text: str


def progress_of(stage: loop.Stage) -> Progress | None:
    """Turn a stage into a progress report, or None for a step whose result was already known."""
    match stage:
        case loop.Expected():
            return Progress("understood", stage.reading.meaning)
        case loop.Proposed():
            return Progress("planned", ", ".join(step.tool for step in stage.plan.steps))
        case StepDone():
            return None if stage.call.cached else Progress("edited", stage.call.summary)
        case loop.Judged():
            return Progress("checked", "; ".join(stage.event.faults) or "no check failed")


def result_of(own: Assessment, before: Rendering) -> Result:
    """Judge a round by the steps that it added or altered. The earlier steps had their own results."""
    after = own.rendering
    earlier = {run.step.id: (run.step.args, run.step.scale, run.checks) for run in before.runs}
    runs = [run for run in after.runs if earlier.get(run.step.id) != (run.step.args, run.step.scale, run.checks)]
    planned = {step.id: step for step in before.plan.steps}
    steps = tuple(step for step in after.plan.steps if step != planned.get(step.id))
    own = replace(own, rendering=replace(after, runs=runs, plan=after.plan.model_copy(update={"steps": steps})))
    # A step that was revised keeps its id, though it may have become another edit, or one of another part.
    kept = {(step.id, step.tool, str(step.args.get("target"))) for step in after.plan.steps}
    gone = (run for run in before.runs if (run.step.id, run.step.tool, str(run.step.args.get("target"))) not in kept)
    changes = [f"undid: {run.summary}" for run in gone if not run.error]
    changes += [run.summary for run in runs if not run.error]
    reading = own.readings[-1] if own.readings else None
    return Result(
        own.status,
        meaning=reading.meaning if reading else "",
        changes=tuple(changes),
        notes=(*own.declined, *own.doubts),
        answer=reading.answer if reading else None,
        holds=tuple(own.holds),
        left_out=own.whole_attempt is not None,
        rivals=tuple(rival.meaning for rival in own.rivals),
    )
