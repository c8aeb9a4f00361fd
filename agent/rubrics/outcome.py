"""Collect the result of an edit, and derive its status."""

from dataclasses import dataclass, field

from agent.plan.steps import CANNOT, Plan
from agent.render import Rendering
from agent.rubrics.attempts import standing
from agent.rubrics.lines import Rubric
from agent.trace.events import Status
from agent.trace.requirements import Requirement, Verdict
from tools.sources.leaks import NO_LEAK


@dataclass
class Outcome:
    """An outcome is the result of one round, or of all the rounds so far."""

    rendering: Rendering
    verdicts: list[Verdict] = field(default_factory=list)
    shortfalls: list[str] = field(default_factory=list)  # what went wrong outside the steps that are delivered
    cut_short: bool = False  # A model was unreachable or unavailable, so another try may do better.
    rubrics: list[Rubric] = field(default_factory=list)  # one for each round that got one
    refusals: list[str] = field(default_factory=list)  # the replies to requests that were not audio edits
    by_round: dict[int, list[str]] = field(default_factory=dict)  # the shortfalls that go when that round is undone

    @property
    def doubts(self) -> list[str]:
        """Return the doubts about the steps as they finally ran, so a failure that a later round undid is gone."""
        checks = [
            check
            for run in self.rendering.runs
            for check in (run.checks if not run.error else ())
            # Where there is a rubric, its line carries this doubt, and a listener may settle it.
            if not (check.name == NO_LEAK and check.passed is None and run.step.meets and self.rubrics)
        ]
        return list(dict.fromkeys([*self.shortfalls, *(check.evidence for check in checks if not check.passed)]))

    @property
    def declined(self) -> list[str]:
        reasons = [f"cannot: {step.args.get('reason')}" for step in self.rendering.plan.steps if step.tool == CANNOT]
        return reasons + self.refusals

    @property
    def asks_no_edit(self) -> bool:
        return bool(self.rubrics) and not any(rubric.lines for rubric in self.rubrics)

    @property
    def status(self) -> Status:
        if self.doubts:
            edits = [verdict for verdict in self.verdicts if verdict.requirement.kind == "instruction following"]
            return "unverified" if any(verdict.carried_out for verdict in edits) else "failed"
        if self.declined:
            return "unsupported"
        return "answered" if self.asks_no_edit else "verified"

    def followed_by(self, later: "Outcome", round: int) -> "Outcome":
        """Add a round's own outcome. The shortfalls of the rounds that it undid are dropped."""
        undone = _rounds_in(self.rendering.plan) - _rounds_in(later.rendering.plan)
        settled = {text for number in undone for text in self.by_round.get(number, [])}
        unsettled = [text for text in self.shortfalls if text not in settled]
        return Outcome(
            later.rendering,
            verdicts=[*self.verdicts, *later.verdicts],
            shortfalls=[*unsettled, *later.shortfalls],
            cut_short=self.cut_short or later.cut_short,
            rubrics=[*self.rubrics, *later.rubrics],
            refusals=[*self.refusals, *later.refusals],
            by_round=self.by_round | {round: later.shortfalls},
        )


def _rounds_in(plan: Plan) -> set[int]:
    return {step.round for step in plan.steps} | {each.round for each in plan.revisions}


def without_rubric(rendering: Rendering) -> Outcome:
    """Build the outcome of a plan that had no instruction, treating each step as its own requirement."""
    verdicts = [
        Verdict(
            requirement=Requirement(id=run.step.id, text=run.summary, tool=run.step.tool),
            standing="not done" if run.error else standing(run.checks),
            checks=run.checks,
        )
        for run in rendering.runs
    ]
    errors = [f"step {run.step.id}, {run.step.tool}: {run.summary}" for run in rendering.runs if run.error]
    return Outcome(rendering, verdicts, errors, cut_short=rendering.lacking)
