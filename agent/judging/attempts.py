"""Judge an attempt against the outcomes, and rank it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from agent.judging import nothing_else
from agent.outcomes import overlaps, stages
from agent.outcomes.comparison import Comparison
from agent.outcomes.kind import Outcome, credit, seen, worst
from agent.outcomes.reading import Reading
from agent.plan.steps import ADDING_KEYS, CANNOT, Proposal
from agent.render import Rendering
from agent.step import StepRun
from agent.trace.requirements import NOTHING_ELSE, Requirement, Standing, Verdict
from tools.errors import ToolError
from tools.result import Check
from tools.scene.target import Place
from tools.sources.leaks import REST_KEPT

REST = NOTHING_ELSE.id


@dataclass(frozen=True)
class Attempt:
    patch: Sequence[Proposal]
    rendering: Rendering
    reading: Reading
    measured: Mapping[str, Check]  # by the id of the outcome
    runs: Sequence[StepRun]  # the runs of the steps that the patch made, changed or broke
    acted: bool  # whether the patch changed the audio
    refusals: Sequence[tuple[str, str]] = ()  # what each of this round's `cannot` steps meets, and its reason
    opinions: Sequence[tuple[str, Check]] = ()  # a listener's or reviewer's checks, each with the id of its outcome
    kept: str | None = None  # the planner's reason for keeping it against a check

    @property
    def rank(self) -> tuple[float, ...]:
        """Return a sort key from the outcomes alone, so that another tool can win and dropping a hard step cannot.

        Any use beats none. Then an attempt that nothing speaks against wins, and then one that did no harm.
        """
        score = sum(credit(self.measured[outcome.id]) for outcome in self.reading.outcomes)
        objections = sum(check.passed is False for _, check in self.opinions)
        is_harmless = self.measured[REST].passed is not False
        # Where an outcome fails anyway, another tool must not win merely by having checks that are easier to pass.
        holds = all(check.passed is not False for check in self.measured.values())
        failures = sum(check.passed is False for run in self.runs for check in run.checks) if holds else 0
        is_accepted = bool(self.kept) or (holds and not objections and not failures)
        return bool(score or self.kept), is_accepted, bool(self.kept), is_harmless, score, -objections, -failures

    @cached_property
    def verdicts(self) -> list[Verdict]:
        return [self._verdict(requirement) for requirement in self.reading.requirements]

    @property
    def shortfalls(self) -> list[str]:
        """Return why the attempt is not verified."""
        checks = [check for each in self.verdicts if each.standing != "declined" for check in each.checks]
        return list(dict.fromkeys(check.evidence for check in checks if not check.passed))

    def faults(self) -> list[str]:
        """Return the evidence of each failure, for a revision to act on. What was declined is no mistake."""
        checks = [check for each in self.verdicts if each.standing != "declined" for check in each.checks]
        unavailable = [reason for _, reason in self.refusals] if self.rendering.lacking else []
        return list(dict.fromkeys([*(check.evidence for check in checks if check.passed is False), *unavailable]))

    def is_absent(self, outcome_id: str) -> bool:
        return self.measured[outcome_id].passed is False and self.measured[outcome_id].blames == "target"

    @property
    def is_rejected(self) -> bool:
        """Return whether there is an opinion against the whole, which does not say which part is at fault."""
        return any(about == REST and check.passed is False for about, check in self.opinions)

    @property
    def rejected_guesses(self) -> set[str]:
        """Return the ids of the outcomes whose target was a guess, if the attempt was rejected."""
        if self.kept or not self.is_rejected:
            return set()
        return {key for key, check in self.measured.items() if check.passed is None and check.blames == "target"}

    @property
    def slipped(self) -> bool:
        """Return whether an outcome about something that is there could not be carried out as it was written."""
        return any(each.standing == "not done" and not self.is_absent(each.requirement.id) for each in self.verdicts)

    @property
    def wrong(self) -> list[str]:
        """Return the ids of the outcomes that were carried out wrongly. Falling short of an amount does no harm."""
        return [
            each.requirement.id
            for each in self.verdicts
            if each.standing == "failed"
            and self.measured[each.requirement.id].blames != "amount"
            and any(check.passed is False and check.blames != "amount" for check in each.checks)
        ]

    @property
    def stray(self) -> list[Proposal]:
        """Return the steps that changed the audio for the sake of an outcome that was then declined."""
        declined = {each.requirement.id for each in self.verdicts if each.standing == "declined"}
        acted = {(run.step.meets, run.step.tool) for run in self.runs if _had_effect(run)}
        # What stands in for a declined sound or sentence may be past measuring, and is still not what was asked for.
        unproven = {meets for meets, _ in self.refusals if meets in self.measured and not self.measured[meets].passed}
        steps = (each for each in self.patch if (each.meets, each.tool) in acted)
        return [s for s in steps if s.meets in declined or (s.meets in unproven and ADDING_KEYS & set(s.args))]

    def _verdict(self, requirement: Requirement) -> Verdict:
        measured, own = self.measured[requirement.id], requirement.id
        evidence = f"{requirement.text}, {'but' if measured.passed is False else 'and'} {measured.evidence}."
        checks = [measured.model_copy(update={"name": "measured", "evidence": evidence})]
        runs = [run for run in self.runs if own != REST and self._serves(run.step.meets, own, run.step.tool)]
        if own != REST and measured.passed is False:
            if any(self._serves(meets, own) for meets, _ in self.refusals):
                return Verdict(requirement=requirement, standing="declined", checks=checks)
            if not self.acted or self.is_absent(own) or (runs and not any(map(_had_effect, runs))):
                errors = [run.summary.rstrip(".") for run in runs if run.error and not self.is_absent(own)]
                why = (
                    checks[0].model_copy(update={"evidence": f"{requirement.text}, but {errors[0]}."})
                    if errors
                    else None
                )
                return Verdict(requirement=requirement, standing="not done", checks=[why or checks[0]])
        opinions = [check for about, check in self.opinions if about == own]
        if measured.passed is None and opinions and all(check.passed for check in opinions):
            checks = []  # A listener settles what cannot be measured.
        claims = [check for run in runs if _had_effect(run) for check in run.checks if _stands(check)]
        checks += [*(check for check in claims if check.evidence != measured.evidence), *opinions]
        if self.kept:
            checks = [_overruled(check, self.kept) if check.passed is False else check for check in checks]
        return Verdict(requirement=requirement, standing=standing(checks), checks=checks)

    def _serves(self, meets: str, outcome_id: str, tool: str = "") -> bool:
        """A step that names no outcome serves those that usually take its tool, or else all of them."""
        outcomes = self.reading.outcomes
        served = [each for each in outcomes if each.id == meets] or [each for each in outcomes if tool in each.tools]
        return any(each.id == outcome_id for each in served or outcomes)


def _had_effect(run: StepRun) -> bool:
    return not run.error and all(check.passed for check in run.checks if check.name == "changed")


def _stands(claim: Check) -> bool:
    """An outcome's measure settles what a tool left undecided, except whether the bed under the target was kept."""
    return claim.passed is False or (claim.passed is None and claim.name == REST_KEPT)


def _overruled(check: Check, reason: str) -> Check:
    return check.model_copy(update={"passed": None, "evidence": f"{check.evidence} It was kept anyway: {reason}"})


def judge(patch: Sequence[Proposal], reading: Reading, compared: Comparison, parts: nothing_else.Parts) -> Attempt:
    before, after = compared.before, compared.after
    by_side: dict[str, list[Check]] = {}
    is_own = any(each.chosen_by == "planner" for each in patch)
    for stage in stages.split(compared):
        for side in stage.sides():
            for outcome in side.outcomes:
                check = _measured(outcome, side)
                is_in_doubt = check.passed is False and check.blames != "target" and not is_own
                by_side.setdefault(outcome.id, []).append((is_in_doubt and _apart(outcome, side)) or check)
            by_side.setdefault(REST, []).append(nothing_else.measure(side, parts if stage.before is before else {}))
    measured = {key: worst(own) for key, own in by_side.items()}
    # An effect on audio that should be stretched or shifted anyway does not show in the measurements.
    if (
        measured[REST].passed
        and is_own
        and len(compared.runs) > sum(len(each.targets) or 1 for each in reading.outcomes)
    ):
        measured[REST] = seen(None, "more steps were taken than the request seemed to need")
    known = {run.step.id: run.checks for run in before.runs}
    runs = [run for run in after.runs if run.checks != known.get(run.step.id)]
    declined = [step for step in after.plan.steps if step.tool == CANNOT and step not in before.plan.steps]
    acted = after.mark != before.mark
    refusals = [(step.meets, str(step.args.get("reason"))) for step in declined]
    return Attempt(patch, after, reading, measured, runs, acted, refusals)


def _apart(outcome: Outcome, compared: Comparison) -> Check | None:
    """Return a check that the outcome held after its own steps. Two changes of volume add up, which may be unmeant."""
    if not (alone := stages.alone(outcome, compared)) or (check := _measured(outcome, alone)).passed is False:
        return None
    levels = [each for each in compared.outcomes if each.sets_level or (each.level_sign and each.presence == "stays")]
    if outcome.sets_level or (outcome in levels and len(levels) > 1):
        return seen(None, "that was done, but another edit changes the level there too")
    return check


def _measured(outcome: Outcome, compared: Comparison) -> Check:
    try:
        parts = compared.located(outcome)
    except ToolError as error:
        # A time that does not exist is the planner's slip, and no sign that a part is absent.
        is_absent = any(target.listens for target in outcome.targets)
        return seen(False, str(error).rstrip("."), "target" if is_absent else "plan")
    try:
        is_hidden = any(overlaps.is_hidden(outcome, part, compared) for part in parts)
        check = overlaps.separated(outcome, compared) if is_hidden else outcome.measure(compared)
    except ToolError as error:
        is_absent = any(isinstance(value, Place) and (value.before or value.after) for _, value in outcome)
        return seen(False, str(error).rstrip("."), "target" if is_absent else "plan")
    if check.passed and (guesses := [part.doubt for part in parts if part.doubt]):
        return seen(None, guesses[0], "target")
    doubts = [doubt for part in parts if (doubt := overlaps.loose_edges(outcome, part, compared))]
    return seen(None, doubts[0]) if check.passed and doubts else check


def standing(checks: Sequence[Check]) -> Standing:
    passes = {check.passed for check in checks}
    return "failed" if False in passes else "unproven" if None in passes else "met"
