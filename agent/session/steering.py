"""Let a person change a session's steps by hand, with the same undo history as its instructions.

Each change enters the trace as a given plan, which a submission refuses.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from agent.budget import UNLIMITED
from agent.judging.assessment import Assessment, without_rubric
from agent.plan.steps import Plan
from agent.render import Rendering
from agent.session import amounts, places
from agent.session.places import StepSpan
from agent.session.results import Result
from agent.session.session import OnProgress, Session
from agent.session.sheet import Row, Sheet
from agent.session.versions import Version
from agent.validation import explain
from tools.audio import timemap
from tools.audio.spans import Span, hull
from tools.audio.take import Take
from tools.errors import InputError
from tools.media.reading import Source
from tools.registry import all_tools


class Steering:
    def __init__(self, session: Session) -> None:
        self.session = session
        self._refresh()

    @property
    def sheet(self) -> Sheet:
        return self.session.version.sheet or Sheet.of(self.session.version.plan)

    @property
    def rendering(self) -> Rendering:
        return self.session.outcome.rendering

    @property
    def folder(self) -> Path:
        """Return the folder that holds the session's trace and audio while it is open."""
        assert self.session.trace
        return self.session.trace.folder

    @property
    def source(self) -> Source:
        return self.session.files.sources["audio1"]

    @property
    def can_undo(self) -> bool:
        return self.session.history.back is not None

    @property
    def can_redo(self) -> bool:
        return self.session.history.forward is not None

    def tell(self, instruction: str, on_progress: OnProgress | None = None) -> Result:
        return self._followed(lambda: self.session.tell(instruction, on_progress=on_progress), by_hand=False)

    def choose(self, rival: int, on_progress: OnProgress | None = None) -> Result:
        return self._followed(lambda: self.session.choose(rival, on_progress=on_progress), by_hand=False)

    def keep_attempt(self) -> Result:
        return self._followed(self.session.keep_attempt, by_hand=False)

    def apply(self, tool: str, /, **arguments: Any) -> Result:
        return self._followed(lambda: self.session.apply(tool, **arguments), by_hand=True)

    def undo(self) -> None:
        if self.session.undo():
            self._refresh()

    def redo(self) -> None:
        if self.session.redo():
            self._refresh()

    def switch(self, step_id: str, on: bool) -> None:
        sheet, row = self._draft(step_id)
        row.on = on
        if on and row.places and not any(place.on for place in row.places):
            _choose(row, [place.model_copy(update={"on": True}) for place in row.places])
        self._commit(sheet)

    def switch_place(self, step_id: str, number: int, on: bool) -> None:
        """Switch one of a step's places, counted from 0. The step goes off with its last place."""
        sheet, row = self._draft(step_id)
        _place(row, number).on = on
        _choose(row, row.places)
        self._commit(sheet)

    def move_place(self, step_id: str, number: int, seen_in: Take, span: Span) -> None:
        """Make one of a step's places the content that lies at `span` of `seen_in`, an input or the output."""
        sheet, row = self._draft(step_id)
        if not (_place(row, number).on and (given := places.given_audio(self.rendering).get(step_id))):
            raise InputError("switch it on before you move its edges")
        anchors = timemap.anchors_of(seen_in.pieces, span)
        parts = [part for anchor in anchors for part in timemap.spans_of(given.pieces, [anchor])]
        if not parts:
            raise InputError("none of that is in the audio that this step works on")
        if parts != sorted(parts):
            raise InputError("another step has put that stretch into a different order. Choose a shorter one")
        row.places[number] = StepSpan.of(given, hull(parts))
        _choose(row, row.places)
        self._commit(sheet)

    def set_amount(self, step_id: str, name: str, value: float) -> None:
        sheet, row = self._draft(step_id)
        row.step = amounts.changed(row, name, value)
        try:
            all_tools()[row.step.tool].arguments.model_validate(row.step.args)
        except ValidationError as error:
            raise InputError(explain(error)) from error
        self._commit(sheet)

    def _refresh(self) -> None:
        self._follow(self.sheet)

    def _followed(self, call: Callable[[], Result], by_hand: bool) -> Result:
        count, result = len(self.session.history.states), call()
        if len(self.session.history.states) > count:
            before = Version.unpacked(self.session.history.states[self.session.history.back or 0])
            self._follow(before.sheet or Sheet.of(before.plan), by_hand)
        return result

    def _follow(self, sheet: Sheet, by_hand: bool = False) -> None:
        self.session.describe(sheet.following(self.rendering, self.session.renderer.context, by_hand))

    def _draft(self, step_id: str) -> tuple[Sheet, Row]:
        sheet = self.sheet.model_copy(deep=True)
        row = sheet.row(step_id)
        row.by_hand = True
        return sheet, row

    def _commit(self, sheet: Sheet) -> None:
        """Render the sheet, and make it the next version. If a step can no longer run, nothing changes."""
        session, plan = self.session, sheet.plan()
        if len(plan.unheard()) > len(self.rendering.plan.unheard()):
            raise InputError(f"step {plan.unheard()[0].id} would no longer be heard. Undo back to it instead")
        with session.call(UNLIMITED):
            session.adopt(_steered(session.outcome, session.render(plan)), session.instructions, always=True)
        self._follow(sheet)


def _steered(before: Assessment, rendering: Rendering) -> Assessment:
    """Judge each step by its own checks. A round's shortfalls go while it is off, and come back with it."""

    def of_rounds(plan: Plan) -> list[str]:
        return [text for step in plan.steps for text in before.by_round.get(step.round, [])]

    outcome, gone = without_rubric(rendering), of_rounds(before.rendering.plan)
    # A round that only changed earlier steps has none to switch off, so its shortfalls stay.
    kept = [text for text in before.shortfalls if text not in gone]
    outcome.shortfalls = list(dict.fromkeys([*kept, *of_rounds(rendering.plan)]))
    # These say whether a shortfall that stays was measured to be wrong, or only could not be measured.
    outcome.verdicts += [
        each for each in before.verdicts if each.rubric or not (each.requirement.tool or each.standing == "met")
    ]
    outcome.by_round, outcome.refusals = before.by_round, before.refusals
    return outcome


def _place(row: Row, number: int) -> StepSpan:
    if not (places.can_choose(row.step) and 0 <= number < len(row.places)):
        raise InputError(f"step {row.step.id} has no such place to change")
    return row.places[number]


def _choose(row: Row, chosen: list[StepSpan]) -> None:
    left = [place for place in chosen if place.on]
    row.places, row.places_chosen, row.on = chosen, True, bool(left)
    if left:
        row.step = places.held_to(row.step, left)
