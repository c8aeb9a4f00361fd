"""A place where the session stopped, with all that is needed to look at it or to go on from it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from agent.plan.steps import Plan
from agent.render import Rendering
from agent.rubrics.outcome import Outcome


@dataclass(frozen=True, eq=False)
class Stop:
    title: str
    outcome: Outcome
    plan: Plan = field(default_factory=Plan)  # to show and edit: also steps that could not run, or have not yet
    rendered: Plan = field(default_factory=Plan)  # what the audio was made from
    told: tuple[str, ...] = ()  # an instruction for each round so far
    waiting: tuple[str, ...] = ()
    midway: bool = False  # the latest round has no result yet
    details: tuple[str, ...] = ()
    origin: "Stop | None" = None  # where the planner's latest round began
    previous: "Stop | None" = None
    number: int = 0
    events: int = 0  # in the trace by then

    @property
    def rendering(self) -> Rendering:
        return self.outcome.rendering

    @property
    def complete(self) -> bool:
        return not (self.midway or self.waiting)

    @property
    def final(self) -> Outcome:
        """If the session ended here."""
        undone = [*self.told[-1:] * self.midway, *self.waiting]
        notes = [f"the session ended before this was done: {text}" for text in undone]
        return replace(self.outcome, shortfalls=[*self.outcome.shortfalls, *notes])


def anchored(plan: Plan, rendering: Rendering) -> Plan:
    """So that a step keeps its content when a person revises an earlier one."""
    anchors = {run.step.id: run.step.anchors for run in rendering.runs if not run.error}
    steps = (step.model_copy(update={"anchors": anchors.get(step.id, step.anchors)}) for step in plan.steps)
    return plan.model_copy(update={"steps": tuple(steps)})


def adopted(plan: Plan, hashes: Mapping[str, str]) -> tuple[Plan, tuple[str, ...]]:
    """A saved plan, fit for more rounds even if it was written by hand, and words to stand for each of its own."""
    rounds = sorted({step.round for step in plan.steps})
    plan = plan.for_inputs(hashes)
    steps = tuple(step.model_copy(update={"round": rounds.index(step.round) + 1}) for step in plan.steps)
    used = [int(found[1]) for step in steps if (found := re.fullmatch("s([0-9]{1,9})", step.id))]
    told = tuple(", ".join(step.tool for step in plan.steps if step.round == number) for number in rounds)
    return plan.model_copy(update={"steps": steps, "ids_used": max([plan.ids_used, *used])}), told
