"""Read MMAE's records, with the labels and rubrics that the agent never sees."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from agent.runs import manifest
from agent.validation import decoded, explain
from tools.errors import InputError

FOLLOWING, CONSISTENCY = "Instruction Following", "Consistency"


class MmaeRubric(BaseModel):
    category: str
    question: str
    right_choice: str
    wrong_choices: list[str] = Field(min_length=1, max_length=25)


class Operation(BaseModel):
    granularity: str
    operation: str


class Record(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str
    modality: str = "unlabelled"
    complexity: str = "unlabelled"
    operations: list[Operation] = []
    rubrics: list[MmaeRubric]

    @property
    def numbered(self) -> dict[int, MmaeRubric]:
        """Return the rubrics to ask, by number. One of another category is skipped, but keeps its number."""
        return {n: each for n, each in enumerate(self.rubrics, 1) if each.category in (FOLLOWING, CONSISTENCY)}

    @property
    def groups(self) -> dict[str, list[str]]:
        """Return the item's labels for grouping scores. As in MMAE, only a single edit counts towards its operation."""
        operations = {f"{each.granularity} {each.operation}" for each in self.operations if self.complexity == "single"}
        return {"modality": [self.modality], "complexity": [self.complexity], "operation": sorted(operations)}


@dataclass(frozen=True)
class Task:
    record: Record
    inputs: tuple[Path, ...]


def read(path: Path, audio_root: Path | None = None) -> list[Task]:
    """Read the tasks, treating any fault as an error, since a score over part of a damaged file would mislead."""
    items, faults = manifest.read(path, audio_root)
    if faults:
        raise InputError(faults[0])
    tasks = []
    for item, values in zip(items, _objects(decoded(path)), strict=True):
        try:
            record = Record.model_validate(values)
        except ValidationError as error:
            raise InputError(f"{path}: item {item.id} cannot be scored: {explain(error)}") from error
        if record.numbered:
            tasks.append(Task(record, tuple(dict.fromkeys(item.paths))))
    if not tasks:
        raise InputError(f"{path} has no item with a rubric of {FOLLOWING} or {CONSISTENCY}")
    return tasks


def _objects(text: str) -> list[Any]:
    """Parse the JSON objects of a file that is known to hold nothing but records, in a list or not."""
    found, at, decoder = [], 0, json.JSONDecoder()
    while (at := text.find("{", at)) >= 0:
        values, at = decoder.raw_decode(text, at)
        found.append(values)
    return found
