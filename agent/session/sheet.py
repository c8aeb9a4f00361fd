"""A sheet lists a version's steps as a person sees them, with those that are switched off."""

from typing import Self

from pydantic import BaseModel

from agent.plan.steps import Plan, Step
from agent.render import Rendering
from agent.session import places
from agent.session.places import StepSpan
from tools.context import Context
from tools.errors import InputError


class Row(BaseModel):
    step: Step
    on: bool = True
    summary: str = ""
    made_s: float = 0  # how long the first stretch that it changed lasts
    places: list[StepSpan] = []
    places_chosen: bool = False  # A person changed the places, so they are no longer looked up.
    by_hand: bool = False


class Sheet(BaseModel):
    rows: list[Row] = []
    output: str = "audio1"
    ids_used: int = 0

    @classmethod
    def of(cls, plan: Plan) -> Self:
        return cls(rows=[Row(step=step) for step in plan.steps], output=plan.output, ids_used=plan.ids_used)

    def row(self, step_id: str) -> Row:
        if found := next((row for row in self.rows if row.step.id == step_id), None):
            return found
        raise InputError(f"there is no step {step_id!r}")

    def plan(self) -> Plan:
        """Return the plan that is heard. A step that edits only what another one added goes off with that one."""
        plan = Plan(steps=tuple(row.step for row in self.rows), output=self.output, ids_used=self.ids_used)
        for row in self.rows:
            if not row.on and any(step.id == row.step.id for step in plan.steps):
                plan = plan.undone(row.step.id)
        return plan

    def following(self, rendering: Rendering, context: Context, by_hand: bool = False) -> "Sheet":
        """Return the sheet of a rendering whose plan came from this sheet's. What was off keeps its row."""
        heard, plan = self.plan(), rendering.plan
        earlier = {step.id: step for step in heard.steps}
        given, runs = places.given_audio(rendering), {run.step.id: run for run in rendering.runs}
        rows = []
        for step in plan.steps:
            row, old = Row(step=step, by_hand=by_hand), earlier.get(step.id)
            if old and (old.tool, old.args, old.on) == (step.tool, step.args, step.on):
                row = self.row(step.id).model_copy()
                row.step = row.step.model_copy(update={"scale": step.scale, "anchors": step.anchors})
            if step.id in given:
                row.summary, product = runs[step.id].summary, runs[step.id].product
                row.made_s = product.changed[0].frames / product.take.clip.rate_hz if product and product.changed else 0
                if not row.places_chosen:
                    row.places = places.found(runs[step.id], given[step.id], rendering, context)
            rows.append(row)
        for number, row in enumerate(self.rows):
            if row.step.id not in earlier:
                leading = {each.step.id for each in self.rows[:number]}
                rows.insert(max((n + 1 for n, each in enumerate(rows) if each.step.id in leading), default=0), row)
        output = self.output if plan.output == heard.output else plan.output
        return Sheet(rows=rows, output=output, ids_used=plan.ids_used)
