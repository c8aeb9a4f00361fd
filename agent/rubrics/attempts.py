"""Judge an attempt against the rubric, and rank it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from agent.plan.steps import CANNOT, PLACE_KEYS, TARGET_KEYS, Proposal
from agent.render import Rendering
from agent.rubrics import channels, measures, nothing_else
from agent.rubrics.comparison import Comparison
from agent.rubrics.findings import Finding, worst
from agent.rubrics.lines import Rubric, requirements
from agent.step import StepRun
from agent.trace.requirements import NOTHING_ELSE, Requirement, Standing, Verdict
from tools.result import Check
from tools.scene.target import Target


@dataclass(frozen=True)
class Attempt:
    patch: Sequence[Proposal]
    rendering: Rendering
    rubric: Rubric
    findings: Mapping[str, Finding]  # by the id of their line
    runs: Sequence[StepRun]  # the runs of the steps that the patch made, changed or broke
    acted: bool  # whether the patch changed the audio
    refusals: Sequence[str] = ()  # the reasons for this round's `cannot` steps
    opinions: Sequence[tuple[str, Check]] = ()  # a listener's or reviewer's checks, each with the id of its line

    @property
    def rank(self) -> tuple[float, ...]:
        """Return a sort key based on the rubric, so that another tool can win and dropping the hard step cannot.

        What was measured counts before what was heard, and the tools' own checks only settle a tie.
        """
        lines = sum(self.findings[line.id].score for line in self.rubric.lines)
        objections = sum(check.passed is False for _, check in self.opinions)
        checks = sum(check.passed is False for run in self.runs if not run.error for check in run.checks)
        if not lines and all(finding.found for finding in self.findings.values()):
            return 0, self.acted  # Nothing meets the rubric, which may itself be wrong. So the first reading stands.
        stays = self.findings[NOTHING_ELSE.id].passed is not False
        # Where a line fails anyway, another tool must not win merely by having checks that are easier to pass.
        holds = lines == len(self.rubric.lines)
        return round(lines, 1), stays, -checks if holds else 0, -objections, holds and not self.refusals

    @property
    def verdicts(self) -> list[Verdict]:
        return [self._verdict(requirement) for requirement in requirements(self.rubric)]

    @property
    def shortfalls(self) -> list[str]:
        """Return why the attempt is not verified, apart from the checks of the steps that ran."""
        checks = [check for each in self.verdicts if each.standing != "declined" for check in each.checks]
        doubts = [check.evidence for check in checks if not check.passed]
        return doubts + [
            run.summary for run in self.runs if run.error and not any(run.summary[:40] in d for d in doubts)
        ]

    @property
    def disagrees(self) -> bool:
        """Return whether the attempt does something other than the rubric says, rather than the same thing badly."""
        return self.acted and any(each.passed is False and not each.progress for each in self.findings.values())

    def rivals(self, other: "Attempt") -> bool:
        """Return whether this is another reading of the request than `other`, which follows the rubric.

        It is if it breaks the rubric, fails it by aiming at other parts, times or places, or edits something that is
        heard where neither of those names anything.
        """
        targets = [target for line in self.rubric.lines for target in line.targets if target.each != "pause"]
        is_named = other._names_a_part or any(target.listens for target in targets)
        fails = any(self.findings[line.id].passed is False for line in self.rubric.lines)
        return self.disagrees or (fails and self._aims != other._aims) or (self._names_a_part and not is_named)

    @property
    def _aims(self) -> set[str]:
        """Return what the patch works on and where, however that is ordered or divided among its steps."""
        targets = [part for target in self._targets for part in target.any_of or [target]]
        places = [each.args[key] for each in self.patch for key in PLACE_KEYS if each.args.get(key)]
        return set(map(repr, [*targets, *places]))

    @property
    def _targets(self) -> list[Target]:
        given = (each.args[key] for each in self.patch for key in TARGET_KEYS if each.args.get(key))
        return [Target.model_validate(target) for target in given]

    @property
    def _names_a_part(self) -> bool:
        return any(target.listens for target in self._targets)

    @property
    def finds_nothing(self) -> bool:
        """Return whether all that the rubric names is absent, and the audio was rightly left alone."""
        return not self.acted and not any(self.findings[line.id].found for line in self.rubric.lines)

    def faults(self) -> list[str]:
        """Return the evidence of each failure, for a revision to act on."""
        lines = [check.evidence for each in self.verdicts for check in each.checks if check.passed is False]
        steps = [check.evidence for run in self.runs for check in run.checks if check.passed is False]
        return list(dict.fromkeys([*lines, *steps, *(self.refusals if self.rendering.lacking else ())]))

    def _verdict(self, requirement: Requirement) -> Verdict:
        finding = self.findings[requirement.id]
        opinions = [check for about, check in self.opinions if about == requirement.id]
        joint = {True: ", and", False: ", but", None: ", and"}[finding.passed]
        evidence = f"{requirement.text}{joint} {finding.seen}."
        checks = [Check(name="measured", passed=finding.passed, evidence=evidence, blames="plan"), *opinions]
        if finding.passed is None and opinions and all(check.passed for check in opinions):
            checks = opinions  # A listener settles what cannot be measured.
        if requirement is not NOTHING_ELSE and finding.passed is False:
            if self.refusals and not finding.progress:
                return Verdict(requirement=requirement, standing="declined", checks=checks[:1])
            if not self.acted:
                return Verdict(requirement=requirement, standing="not done", checks=checks[:1])
        return Verdict(requirement=requirement, standing=standing(checks), checks=checks)


def judge(patch: Sequence[Proposal], compared: Comparison, parts: nothing_else.Parts) -> Attempt:
    before, after = compared.before, compared.after
    by_side: dict[str, list[Finding]] = {}
    for side in channels.sides(compared):
        for line in side.rubric.lines:
            by_side.setdefault(line.id, []).append(measures.measure(line, side))
        by_side.setdefault(NOTHING_ELSE.id, []).append(nothing_else.measure(side, parts))
    findings = {key: worst(own) if len(own) > 1 else own[0] for key, own in by_side.items()}
    known = {run.step.id: run.checks for run in before.runs}
    runs = [run for run in after.runs if run.checks != known.get(run.step.id)]
    refusals = [step for step in after.plan.steps if step.tool == CANNOT and step not in before.plan.steps]
    acted = after.output.clip.sha256 != before.output.clip.sha256
    reasons = [str(step.args.get("reason")) for step in refusals]
    return Attempt(patch, after, compared.rubric, findings, runs, acted, reasons)


def standing(checks: Sequence[Check]) -> Standing:
    outcomes = {check.passed for check in checks}
    return "failed" if False in outcomes else "unproven" if None in outcomes else "met"
