"""Define what a trace and a result hold of a rubric: its lines, their verdicts, and the questions for a listener."""

import re
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from tools.result import Check
from tools.scene.target import Strict

Line = Annotated[str, Field(min_length=1, max_length=300)]
Measure = Literal[
    "louder", "quieter", "as loud", "longer", "shorter", "as long", "higher", "lower", "as high", "said", "not said"
]
Standing = Literal["met", "unproven", "failed", "declined", "not done", "left out"]


class Requirement(BaseModel):
    id: str
    text: str
    kind: Literal["instruction following", "consistency"] = "instruction following"
    tool: str = ""  # the step's tool, where a saved plan stands in for a rubric


NOTHING_ELSE = Requirement(id="rest", text="Everything else should stay as it was", kind="consistency")


class Rubric(BaseModel):
    """This holds what it takes to measure a round's lines again."""

    round: int
    outcomes: list[tuple[str, dict[str, Any]]]  # the kind and the arguments of each
    has_steps: bool


class Verdict(BaseModel):
    requirement: Requirement
    standing: Standing
    checks: list[Check] = []
    rubric: Rubric | None = Field(None, exclude_if=lambda rubric: not rubric)  # of a line that has failed

    @property
    def carried_out(self) -> bool:
        return self.standing in ("met", "unproven", "failed")


class Question(Strict):
    about: str  # a line's id; "rest" makes it a question of consistency
    question: Line
    right: Line
    wrong: Annotated[list[Line], Field(min_length=1, max_length=4)]
    measure: Measure | None = None  # a measurement of the whole audio, if the right choice says no more than that
    words: Line | None = None  # the words that "said" or "not said" refers to

    @property
    def inputs(self) -> list[int]:
        """Return the numbers of the inputs that the question names."""
        text = " ".join([self.question, self.right, *self.wrong])
        return sorted({int(number) for number in re.findall(r"<audio input(\d+)", text)})
