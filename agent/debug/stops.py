"""A stop is a place where the session paused, with all that is needed to look at it or to go on from it."""

from dataclasses import dataclass, field, replace

from agent.judging.assessment import Assessment
from agent.plan.steps import Plan
from agent.render import Rendering


@dataclass(frozen=True, eq=False)
class Stop:
    title: str
    outcome: Assessment
    # This plan is shown and edited, so it includes steps that could not run, or have not run yet.
    plan: Plan = field(default_factory=Plan)
    rendered: Plan = field(default_factory=Plan)  # what the audio was made from
    told: tuple[str, ...] = ()  # an instruction for each round so far
    waiting: tuple[str, ...] = ()
    midway: bool = False  # the latest round has no result yet
    details: tuple[str, ...] = ()
    origin: "Stop | None" = None  # where the planner's latest round began
    number: int = 0
    events: int = 0  # how many events the trace held by then

    @property
    def rendering(self) -> Rendering:
        return self.outcome.rendering

    @property
    def complete(self) -> bool:
        return not (self.midway or self.waiting)

    @property
    def final(self) -> Assessment:
        """Return the outcome that the session would have if it ended here."""
        undone = [*self.told[-1:] * self.midway, *self.waiting]
        notes = [f"the session ended before this was done: {text}" for text in undone]
        return replace(self.outcome, shortfalls=[*self.outcome.shortfalls, *notes])


def anchored(plan: Plan, rendering: Rendering) -> Plan:
    """Copy the rendered anchors into the plan, so that a step keeps its content when an earlier one is revised."""
    anchors = {run.step.id: run.step.anchors for run in rendering.runs if not run.error}
    steps = (step.model_copy(update={"anchors": anchors.get(step.id, step.anchors)}) for step in plan.steps)
    return plan.model_copy(update={"steps": tuple(steps)})
