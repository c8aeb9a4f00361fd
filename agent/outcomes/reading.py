"""A reading is what the planner made of a request. Its outcomes are the rubric, and whatever they leave out stays."""

from dataclasses import dataclass

from agent.outcomes.kind import Outcome
from agent.plan.steps import Proposal
from agent.trace.requirements import NOTHING_ELSE, Requirement


@dataclass(frozen=True)
class Reading:
    """A question has an `answer` in place of outcomes, and a request that is no audio edit has a `refusal`."""

    meaning: str
    outcomes: tuple[Outcome, ...] = ()
    patch: tuple[Proposal, ...] = ()  # the first attempt at them
    answer: str | None = None
    refusal: str | None = None
    doubts: tuple[str, ...] = ()  # why it may not be what was meant
    rivals: tuple["Reading", ...] = ()
    written: str = ""  # the planner's reply

    @property
    def requirements(self) -> list[Requirement]:
        own = [Requirement(id=outcome.id, text=outcome.text) for outcome in self.outcomes]
        return [*own, NOTHING_ELSE] if own else []
