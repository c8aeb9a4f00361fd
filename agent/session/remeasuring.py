"""Measure a line that failed again on each later version, so that the status is that of the audio as it stands."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from pydantic import ValidationError

from agent.judging.assessment import Assessment
from agent.judging.attempts import REST, judge, standing
from agent.outcomes.comparison import Comparison
from agent.outcomes.kind import Outcome, all_kinds
from agent.outcomes.reading import Reading
from agent.planner.observation import Observation
from agent.render import Rendering
from agent.trace.requirements import Rubric, Verdict
from tools.context import Context
from tools.errors import AgentError
from tools.result import Check

FAULTY = ("failed", "not done", "left out")
MEASUREMENTS = ("measured", "left out")  # The other checks are a listener's, or a tool's own.


def with_rubric(own: Assessment, round: int, before: Rendering) -> Assessment:
    """Keep a round's outcomes with its faulty lines.

    A round that changed earlier steps gets none, since the audio that it started from is no longer in the plan.
    """
    steps = own.rendering.plan.steps
    if not own.readings or steps[: len(before.plan.steps)] != before.plan.steps:
        return own
    outcomes = [(each.name, each.model_dump(mode="json")) for each in own.readings[-1].outcomes]
    rubric = Rubric(round=round, outcomes=outcomes, has_steps=len(steps) > len(before.plan.steps))
    verdicts = [
        each.model_copy(update={"rubric": rubric}) if each.standing in FAULTY else each for each in own.verdicts
    ]
    return replace(own, verdicts=verdicts)


def remeasured(outcome: Assessment, earlier: Assessment, context: Context) -> Assessment:
    """Return the outcome with the lines of `earlier` rounds as they now stand.

    A line that was mended stays so while steps are only added, since a later step may undo it on purpose.
    """
    plan, old_steps = outcome.rendering.plan, earlier.rendering.plan.steps
    was_extended, rounds = plan.steps[: len(old_steps)] == old_steps, {step.round for step in plan.steps}
    for number, verdict in enumerate(outcome.verdicts):
        if not (rubric := verdict.rubric) or verdict not in earlier.verdicts:
            continue
        is_withdrawn = rubric.has_steps and rubric.round not in rounds
        if not is_withdrawn and (verdict.standing in FAULTY or not was_extended):
            with suppress(AgentError, ValidationError, KeyError):  # What cannot be measured again stands as it did.
                if check := _measured(verdict, rubric, outcome.rendering, context):
                    outcome = _with_check(outcome, number, rubric.round, check)
    return outcome


def _measured(verdict: Verdict, rubric: Rubric, now: Rendering, context: Context) -> Check | None:
    line = verdict.requirement
    outcomes = [all_kinds()[name].model_validate(values) for name, values in rubric.outcomes]
    rounds = [run.step.round for run in now.runs]
    if rounds != sorted(rounds):
        return None
    before = _up_to(now, rubric.round)
    # Later steps count towards a line, but what they change besides is no harm done by its round.
    after = _up_to(now, rubric.round + 1) if line.id == REST else _as_one_round(now, rubric.round)
    compared = Comparison(outcomes, rubric.round, before, after, context)
    parts = Observation(("",), before, {}, context).parts(compared.tracks) if line.id == REST else {}
    check = judge((), Reading("", tuple(outcomes)), compared, parts).measured[line.id]
    if check.passed is None and not _was_tried(line.id, outcomes, compared):
        return None
    evidence = f"{line.text}, {'but' if check.passed is False else 'and'} {check.evidence}."
    return check.model_copy(update={"name": "measured", "evidence": evidence})


def _was_tried(line_id: str, outcomes: Sequence[Outcome], compared: Comparison) -> bool:
    """Where only a listener could tell, a change by an unrelated tool must not pass for the one that was asked for."""
    tools = {tool for outcome in outcomes if outcome.id == line_id for tool in outcome.tools}
    return any(run.step.tool in tools for run in compared.runs)


def _up_to(rendering: Rendering, round: int) -> Rendering:
    """Return the rendering as it stood when that round began."""
    if not (first := next((run.step for run in rendering.runs if run.step.round >= round), None)):
        return rendering
    part = rendering.before_step(first.id)
    output = part.plan.steps[-1].writes if part.plan.steps else "audio1"
    return replace(part, plan=part.plan.model_copy(update={"output": output}))


def _as_one_round(rendering: Rendering, round: int) -> Rendering:
    steps = (run.step.model_copy(update={"round": min(run.step.round, round)}) for run in rendering.runs)
    return replace(rendering, runs=[replace(run, step=step) for run, step in zip(rendering.runs, steps, strict=True)])


def _with_check(outcome: Assessment, number: int, round: int, measured: Check) -> Assessment:
    """Put a new measurement in the place of a line's old one. The tools' checks of steps that have changed go too."""
    old, own = outcome.verdicts[number], [check for run in outcome.rendering.runs for check in run.checks]
    if measured.passed is False and old.standing in ("not done", "left out"):
        return outcome  # The reason why it was not done says more than that it is not.
    others = [c for c in old.checks if c.name not in MEASUREMENTS and (c in own or c.name not in {e.name for e in own})]
    checks = [measured, *others]
    gone = {check.evidence for check in old.checks}
    doubts = [check.evidence for check in checks if not check.passed]

    def renewed(texts: Sequence[str]) -> list[str]:
        return [*(text for text in texts if text not in gone), *doubts]

    verdicts = list(outcome.verdicts)
    verdicts[number] = old.model_copy(update={"standing": standing(checks), "checks": checks})
    by_round = outcome.by_round | {round: renewed(outcome.by_round.get(round, []))}
    return replace(outcome, verdicts=verdicts, shortfalls=renewed(outcome.shortfalls), by_round=by_round)
