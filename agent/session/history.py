"""Keep a session's versions, between which undo and redo move, and save them in a folder."""

import shutil
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ValidationError, model_validator

from agent.plan.steps import Plan
from agent.render import Rendering
from agent.rubrics.outcome import Outcome
from agent.trace.requirements import Verdict
from agent.validation import decoded, explain
from tools.context import Defaults
from tools.errors import InputError
from tools.storage import replacing, write_text

NAME = "session.json"
MAX_MB = 200


class Version(BaseModel):
    """It holds no audio, since its plan makes that again."""

    instructions: tuple[str, ...]
    plan: Plan
    output: str  # the hash of its samples
    verdicts: list[Verdict] = []
    shortfalls: list[str] = []
    refusals: list[str] = []
    by_round: dict[int, list[str]] = {}

    @classmethod
    def of(cls, outcome: Outcome, instructions: tuple[str, ...]) -> Self:
        return cls(
            instructions=instructions,
            plan=outcome.rendering.saved_plan,
            output=outcome.rendering.output.clip.sha256,
            verdicts=outcome.verdicts,
            shortfalls=list(outcome.shortfalls),
            refusals=outcome.refusals,
            by_round=outcome.by_round,
        )

    def outcome(self, rendering: Rendering) -> Outcome:
        """Rebuild the outcome, with a doubt if the samples are no longer those that the verdicts were reached on."""
        shortfalls = list(self.shortfalls)
        if rendering.output.clip.sha256 != self.output:
            shortfalls.append("the plan now gives other samples than those that were checked")
            shortfalls += [run.summary for run in rendering.runs if run.error]
        return Outcome(rendering, self.verdicts, shortfalls, refusals=self.refusals, by_round=self.by_round)


class History(BaseModel):
    format: Literal[1] = 1
    seed: int
    versions: list[Version]  # the first is the untouched audio
    position: int = 0
    track: int | None = None
    follows: str | None = None  # in a run's folder, the mark of the item from which it carried on
    originals: list[str] = []  # in a saved session, the user's own files, which a cut list names
    defaults: Defaults | None = None  # in a saved session, those that its steps rely on

    @model_validator(mode="after")
    def _points_at_a_version(self) -> Self:
        if not 0 <= self.position < len(self.versions):
            raise ValueError("position names no version")
        return self

    def add(self, version: Version) -> None:
        """Add a version. Whatever was undone before can no longer be redone."""
        self.position += 1
        self.versions[self.position :] = [version]


def read(folder: Path) -> History:
    if not (folder / NAME).is_file():
        raise InputError(f"{folder} is not a saved session: it has no {NAME}")
    try:
        return History.model_validate_json(decoded(folder / NAME, MAX_MB))
    except ValidationError as error:
        raise InputError(f"{folder / NAME} cannot be opened: {explain(error)}") from error


def save(history: History, working_folder: Path, folder: Path) -> None:
    """Copy the inputs, the trace and its audio. Only an earlier save of the same inputs is written over."""
    if folder.exists() and not (folder.is_dir() and _may_replace(history, folder)):
        raise InputError(f"{folder} holds something else than this session. Choose a new or an empty folder")
    for path in working_folder.iterdir():
        with replacing(folder / path.name) as draft:
            shutil.copyfile(path, draft)
    write_text(folder / "plan.json", history.versions[history.position].plan.model_dump_json(indent=1))
    write_text(folder / NAME, history.model_dump_json(indent=1))


def _may_replace(history: History, folder: Path) -> bool:
    if (folder / NAME).exists():
        return read(folder).versions[0].plan.made_for == history.versions[0].plan.made_for
    return not any(folder.iterdir())
