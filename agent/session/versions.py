"""A version is one state of a session. A history holds it as JSON, of which it shares most with the one before."""

from typing import Any, Self

from pydantic import BaseModel, ValidationError

from agent.judging.assessment import Assessment
from agent.migrations import Json
from agent.plan.steps import Plan
from agent.render import Rendering
from agent.session.sheet import Sheet
from agent.trace.requirements import Verdict
from agent.validation import explain
from tools.errors import InputError

FAILED_ITEM = 0  # This stands for the round of an item that failed, which left no instruction and no step.
_KEPT, _ADDED = "$kept", "$added"
_NESTED = ("plan", "sheet")


class Version(BaseModel):
    instructions: tuple[str, ...]
    plan: Plan
    output: str  # the hash of its samples, which lie beside the trace
    verdicts: list[Verdict] = []
    shortfalls: list[str] = []
    refusals: list[str] = []
    by_round: dict[int, list[str]] = {}
    sheet: Sheet | None = None  # once the editor has shown it

    @classmethod
    def of(cls, outcome: Assessment, instructions: tuple[str, ...]) -> Self:
        return cls(
            instructions=instructions,
            plan=outcome.rendering.saved_plan,
            output=outcome.rendering.output.clip.sha256,
            verdicts=outcome.verdicts,
            shortfalls=list(outcome.shortfalls),
            refusals=outcome.refusals,
            by_round=outcome.by_round,
        )

    @classmethod
    def unpacked(cls, values: Json) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError(f"the saved history is damaged: {explain(error)}") from error

    def packed(self, before: Json) -> Json:
        """Return the JSON, made of the objects of `before` where they are equal, so that it takes little memory."""
        return expanded(shortened(self.model_dump(mode="json"), before), before)

    def outcome(self, rendering: Rendering) -> Assessment:
        """Rebuild the outcome, with a doubt if the samples are no longer those that the verdicts were reached on."""
        shortfalls = list(self.shortfalls)
        if rendering.output.clip.sha256 != self.output and self.plan.steps:
            shortfalls.append("this audio was not stored, and its plan now gives other samples than were checked")
            shortfalls += [run.summary for run in rendering.runs if run.error]
        return Assessment(rendering, self.verdicts, shortfalls, refusals=self.refusals, by_round=self.by_round)


def shortened(values: Json, before: Json) -> Json:
    """Write each list that begins like its namesake in `before` as the number of entries kept, and those added."""
    changes = dict(values)
    for key, value in values.items():
        if key in _NESTED and value and before.get(key):
            changes[key] = shortened(value, before[key])
        elif isinstance(value, list) and (kept := _leading_in_common(value, before.get(key) or [])):
            changes[key] = {_KEPT: kept, _ADDED: value[kept:]}
    return changes


def expanded(changes: Json, before: Json) -> Json:
    values = dict(changes)
    for key, change in changes.items():
        if key in _NESTED and change and before.get(key):
            values[key] = expanded(change, before[key])
        elif isinstance(change, dict) and _KEPT in change:
            values[key] = [*before[key][: change[_KEPT]], *change[_ADDED]]
    return values


def _leading_in_common(one: list[Any], other: list[Any]) -> int:
    unlike = (number for number, (a, b) in enumerate(zip(one, other, strict=False)) if a is not b and a != b)
    return next(unlike, min(len(one), len(other)))
