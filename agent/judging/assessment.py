"""Collect the result of an edit, and derive its status."""

from dataclasses import dataclass, field, replace

from agent.judging.attempts import standing
from agent.outcomes.reading import Reading
from agent.plan.steps import CANNOT, Plan
from agent.render import Rendering
from agent.step import StepRun
from agent.trace.events import Status
from agent.trace.requirements import NOTHING_ELSE, Requirement, Verdict
from tools.result import Check
from tools.sources.leaks import NO_LEAK


@dataclass
class Assessment:
    """An assessment is the result of one round, or of all the rounds so far."""

    rendering: Rendering
    verdicts: list[Verdict] = field(default_factory=list)
    shortfalls: list[str] = field(default_factory=list)  # what went wrong outside the steps that are delivered
    cut_short: bool = False  # A model was unreachable or unavailable, so another try may do better.
    readings: list[Reading] = field(default_factory=list)  # one for each round that got one
    refusals: list[str] = field(default_factory=list)  # the replies to requests that were not audio edits
    by_round: dict[int, list[str]] = field(default_factory=dict)  # the shortfalls that go when that round is undone
    # These two are about the latest round, and are not stored.
    rivals: list[Reading] = field(default_factory=list)  # other readings, which a person may choose instead
    whole_attempt: "Assessment | None" = None  # the attempt from which something was left out

    @property
    def holds(self) -> list[str]:
        """Return what was measured to be as asked."""
        met = [each for each in self.verdicts if each.standing == "met" and each.requirement.kind != "consistency"]
        return [each.requirement.text for each in met]

    @property
    def doubts(self) -> list[str]:
        """Return the doubts about the steps as they finally ran, so a failure that a later round undid is gone."""
        checks = [check for run in self.rendering.runs if not run.error for check in self._unjudged(run)]
        told = "\n".join(self.shortfalls)
        more = [check.evidence for check in checks if not check.passed and check.evidence not in told]
        return list(dict.fromkeys([*self.shortfalls, *more]))

    @property
    def declined(self) -> list[str]:
        reasons = [f"cannot: {step.args.get('reason')}" for step in self.rendering.plan.steps if step.tool == CANNOT]
        return reasons + self.refusals

    @property
    def asks_no_edit(self) -> bool:
        return bool(self.readings) and not any(reading.outcomes for reading in self.readings)

    @property
    def status(self) -> Status:
        edits = [each for each in self.verdicts if each.requirement.kind == "instruction following"]
        did_harm = any(each.standing == "failed" for each in self.verdicts)
        if self.doubts and not did_harm and not any(each.carried_out or each.standing == "left out" for each in edits):
            return "failed"
        if self._is_lacking:
            return "incomplete"
        if self.declined:
            return "unsupported"
        return "unverified" if self.doubts else "answered" if self.asks_no_edit else "verified"

    @property
    def _is_lacking(self) -> bool:
        """Return whether a failure still stands. One that a later round undid is no longer among the doubts."""
        failures = [check for each in self.verdicts if each.standing != "declined" for check in each.checks]
        failures += [check for run in self.rendering.runs if not run.step.meets for check in run.checks]
        standing = "\n".join(self.doubts)
        errors = any(run.error and not run.step.meets for run in self.rendering.runs)
        return errors or any(check.passed is False and check.evidence in standing for check in failures)

    def _unjudged(self, run: StepRun) -> list[Check]:
        """Where there are outcomes, they carry the doubt about a leak, and a listener may settle it."""
        is_judged = bool(run.step.meets and self.readings)
        return [check for check in run.checks if not (is_judged and check.name == NO_LEAK and check.passed is None)]

    def followed_by(self, later: "Assessment", round: int) -> "Assessment":
        """Add a round's own assessment. The shortfalls of the rounds that it undid are dropped."""
        undone = _rounds_in(self.rendering.plan) - _rounds_in(later.rendering.plan)
        settled = {text for number in undone for text in self.by_round.get(number, [])}
        unsettled = [text for text in self.shortfalls if text not in settled]
        return Assessment(
            later.rendering,
            verdicts=[*self.verdicts, *later.verdicts],
            shortfalls=[*unsettled, *later.shortfalls],
            cut_short=self.cut_short or later.cut_short,
            readings=[*self.readings, *later.readings],
            refusals=[*self.refusals, *later.refusals],
            by_round=self.by_round | {round: later.shortfalls},
            rivals=later.rivals,
            whole_attempt=later.whole_attempt,
        )


def _rounds_in(plan: Plan) -> set[int]:
    return {step.round for step in plan.steps} | {each.round for each in plan.revisions}


def without_rubric(rendering: Rendering) -> Assessment:
    """Assess a plan that had no instruction, treating each step as its own requirement."""
    verdicts = [
        Verdict(
            requirement=Requirement(id=run.step.id, text=run.summary, tool=run.step.tool),
            standing="not done" if run.error else standing(run.checks),
            checks=run.checks,
        )
        for run in rendering.runs
    ]
    errors = [f"step {run.step.id}, {run.step.tool}: {run.summary}" for run in rendering.runs if run.error]
    return Assessment(rendering, verdicts, errors, cut_short=rendering.lacking)


def not_carried_out(round: int, reason: str) -> Verdict:
    check = Check(name="read", passed=False, evidence=f"round {round} was not carried out: {reason}")
    requirement = Requirement(id=f"r{round}", text="The request should be carried out")
    return Verdict(requirement=requirement, standing="not done", checks=[check])


def with_left_out(whole: Assessment, part: Assessment) -> Assessment:
    """Add to what is delivered the outcomes of the whole attempt that it lacks, each with what was wrong."""
    delivered = {each.requirement.id for each in part.verdicts}
    harm = [check for each in whole.verdicts if each.requirement == NOTHING_ELSE for check in each.checks]
    verdicts, shortfalls = [], []
    for verdict in whole.verdicts:
        if verdict.requirement.id in delivered or verdict.requirement == NOTHING_ELSE:
            continue
        failed = [c for c in verdict.checks if c.passed is False] or [c for c in harm if c.passed is False]
        if verdict.carried_out:
            why = " ".join(check.evidence for check in failed) or "It came with a part that was wrong."
            why = why if why.startswith(verdict.requirement.text) else f"{verdict.requirement.text}. {why}"
            failed = [Check(name="left out", passed=False, evidence=f"Left out: {why}")]
            verdict = Verdict(requirement=verdict.requirement, standing="left out", checks=failed)
        verdicts.append(verdict)
        shortfalls += [check.evidence for check in failed]
    return replace(
        part, verdicts=[*verdicts, *part.verdicts], shortfalls=[*shortfalls, *part.shortfalls], whole_attempt=whole
    )
