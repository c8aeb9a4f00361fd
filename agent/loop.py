"""The whole control flow for one item: plan, render, check, revise."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from agent.audit.events import Attempted, RoundBegan, RoundEnded, Status
from agent.budget import OverBudget
from agent.planning.asking import NoValidReply
from agent.planning.brief import Brief
from agent.planning.plan import CANNOT, Plan
from agent.planning.planner import Planner
from agent.render import Renderer, Rendering
from agent.rubrics.attempts import Attempt, Verdict, judge
from agent.rubrics.requirements import NOTHING_ELSE
from tools.errors import ToolError
from tools.registry import offered


@dataclass
class Outcome:
    rendering: Rendering
    verdicts: list[Verdict] = field(default_factory=list)
    shortfalls: list[str] = field(default_factory=list)  # what went wrong outside the steps that are delivered

    @property
    def doubts(self) -> list[str]:
        """The steps are judged as they finally ran, so a failure that a later round undid is gone."""
        checks = [check for run in self.rendering.runs if not run.error for check in run.checks]
        return list(dict.fromkeys([*self.shortfalls, *(check.evidence for check in checks if not check.passed)]))

    @property
    def declined(self) -> list[str]:
        return [f"cannot: {step.args.get('reason')}" for step in self.rendering.plan.steps if step.tool == CANNOT]

    @property
    def status(self) -> Status:
        if not self.doubts:
            return "unsupported" if self.declined else "verified"
        edits = [verdict for verdict in self.verdicts if verdict.requirement.kind == "instruction following"]
        return "unverified" if any(verdict.carried_out for verdict in edits) else "failed"


def edit(instructions: Sequence[str], planner: Planner, renderer: Renderer) -> Outcome:
    """Each round patches the plan that the one before it left."""
    outcome, tools = Outcome(renderer.render(Plan())), offered(renderer.context.backends.workers)
    for number in range(1, len(instructions) + 1):
        brief = Brief(tuple(instructions[:number]), outcome.rendering, tools)
        best, reason = _round(brief, planner, renderer)
        if best is None:
            outcome.shortfalls.append(f"round {number} was not carried out: {reason}")
            continue
        outcome.rendering = best.rendering
        outcome.verdicts += best.verdicts
        outcome.shortfalls += best.shortfalls
    return outcome


def _round(brief: Brief, planner: Planner, renderer: Renderer) -> tuple[Attempt | None, str]:
    """The best attempt, of which the earlier wins a tie, and why there were no more."""
    emit, meter = renderer.context.backends.emit, renderer.meter
    attempts: list[Attempt] = []
    best: Attempt | None = None
    try:
        requirements = planner.requirements(brief)
        emit(RoundBegan(round=brief.round, requirements=[*requirements, NOTHING_ELSE]))
        while best is None or best.faults():
            if len(attempts) == meter.budgets.attempts:
                raise OverBudget("attempts", meter.budgets.attempts)
            patch = planner.propose(brief, requirements, attempts[-1] if attempts and attempts[-1].faults() else best)
            if any(patch == attempt.patch for attempt in attempts):
                reason = "the planner had nothing new to try"
                break
            rendering = renderer.render(brief.before.plan.patched(patch, brief.round), brief.before)
            attempts.append(attempt := judge(brief.instruction, requirements, patch, brief.before, rendering))
            meter.totals.attempts += 1
            emit(_record(brief.round, len(attempts), attempt))
            best = max(attempts, key=lambda each: each.rank)
        else:
            reason = "no check failed"
    except OverBudget as error:
        emit(error.event)
        reason = str(error)
    except (NoValidReply, ToolError) as error:
        reason = str(error)
    chosen = next((number for number, attempt in enumerate(attempts, 1) if attempt is best), None)
    emit(RoundEnded(round=brief.round, chosen=chosen, reason=reason))
    return best, reason


def _record(round: int, number: int, attempt: Attempt) -> Attempted:
    return Attempted(
        round=round,
        attempt=number,
        patch=list(attempt.patch),
        standings={verdict.requirement.id: verdict.standing for verdict in attempt.verdicts},
        faults=attempt.faults(),
        rank=attempt.rank,
        output=attempt.rendering.output.clip.sha256,
    )
