"""Define scores.json, which records how each item was judged, and the rates."""

import hashlib
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError, computed_field

from agent.challenge.scoring.records import CONSISTENCY, FOLLOWING, MmaeRubric
from agent.validation import decoded, explain
from tools.errors import InputError
from tools.storage import write_text

METRICS = ("IFR", "CR", "EMR")
VOTES_TO_PASS = 2


class Vote(BaseModel):
    attempt: int
    choice: str
    right: bool
    reason: str
    reduced: bool = Field(False, exclude_if=lambda value: not value)  # whether the judge was sent smaller files


class JudgedRubric(BaseModel):
    number: int
    rubric: MmaeRubric
    votes: list[Vote]
    refusal: str | None = Field(None, exclude_if=lambda value: not value)  # why the judge's server would not take it

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return sum(vote.right for vote in self.votes) >= VOTES_TO_PASS


class ItemScore(BaseModel):
    id: str
    output: str | None  # the hash of the file that was judged
    groups: dict[str, list[str]]
    rubrics: list[JudgedRubric]

    @property
    def failed(self) -> list[JudgedRubric]:
        return [each for each in self.rubrics if not each.passed]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def rates(self) -> dict[str, float]:
        """Return the item's rates in percent, leaving out a category in which it has no rubric."""
        rates = {}
        for metric, category in (("IFR", FOLLOWING), ("CR", CONSISTENCY)):
            if passes := [each.passed for each in self.rubrics if each.rubric.category == category]:
                rates[metric] = 100 * sum(passes) / len(passes)
        return rates | {"EMR": 0.0 if self.failed else 100.0}


class Estimate(BaseModel):
    """A mean over items, with its 95% interval."""

    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.mean:.1f} [{self.low:.1f}, {self.high:.1f}]"


class Rates(BaseModel):
    items: int
    rates: dict[str, Estimate]


class Scores(BaseModel):
    format: Literal[1] = 1
    judge: dict[str, str | int]
    overall: Rates
    by: dict[str, dict[str, Rates]]
    items: list[ItemScore]

    def save(self, place: Path) -> None:
        write_text(place / "scores.json", self.model_dump_json(indent=1))
        write_text(place / "failed.txt", "".join(f"{item.id}\n" for item in self.items if item.failed))


def place(run: Path, baseline: str | None = None) -> Path:
    return run / "evaluation" / (baseline or "")


def load(place: Path) -> Scores:
    if not (path := place / "scores.json").is_file():
        raise InputError(f"there is no {path}: score it first, with --meta and --judge-url")
    try:
        return Scores.model_validate_json(decoded(path))
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}. Score it again") from error


def file_hash(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
