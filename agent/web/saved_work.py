"""Keep each piece of work in a folder of its own: a saved session, and what the page showed beside it."""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from filelock import BaseFileLock, FileLock, Timeout
from pydantic import BaseModel, ValidationError

from agent.runs.folder import RunFolder
from agent.session import saved
from agent.session.session import Session
from agent.trace import reader
from agent.trace.events import Status
from agent.validation import decoded, explain
from tools.errors import InputError

NAME = "editor.json"


class Exchange(BaseModel):
    """It holds what was asked and what came of it. The status holds for the audio whose hash is `output`."""

    asked: str
    status: Status
    output: str
    version: int | None = None  # its number in the history, if it changed the audio
    meaning: str = ""
    changes: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    answer: str | None = None
    holds: tuple[str, ...] = ()
    left_out: bool = False
    rivals: tuple[str, ...] = ()


class Origin(BaseModel):
    item: str | None = None  # the folder of the run's item from which it carried on


class WorkRecord(BaseModel):
    format: Literal[1] = 1
    title: str
    origin: Origin
    exchanges: list[Exchange] = []


def read(folder: Path) -> WorkRecord:
    try:
        return WorkRecord.model_validate_json(decoded(folder / NAME, saved.MAX_MB))
    except ValidationError as error:
        raise InputError(f"{folder / NAME} cannot be opened: {explain(error)}") from error


def of_item(folder: Path, session: Session) -> list[Exchange]:
    """Return what a run's item was asked and what came of it, with which the conversation begins."""
    result = RunFolder(folder.parent.parent).result(folder.name)
    asked = " ".join(next(reader.entries(folder), {}).get("instructions", ()))
    if not (result and asked):
        return []
    told = {"meaning": " ".join(result.meanings), "changes": tuple(result.changes), "notes": tuple(result.notes)}
    made = {"output": session.version.output, "version": session.history.position if result.changes else None}
    return [Exchange.model_validate({"asked": asked, "status": result.status, **made, **told})]


class SavedWorks:
    def __init__(self, root: Path) -> None:
        self.root = root
        root.mkdir(mode=0o700, parents=True, exist_ok=True)

    def names(self) -> list[str]:
        """Return the names of the folders, with the one that was saved last first."""
        records = sorted(self.root.glob(f"*/{NAME}"), key=lambda path: -path.stat().st_mtime)
        return [path.parent.name for path in records]

    def listing(self) -> list[dict[str, Any]]:
        found = []
        for name in self.names():
            title, last = f"{name} (damaged)", ""
            with suppress(InputError):
                record = read(self.root / name)
                asked = [exchange.asked for exchange in record.exchanges]
                earlier = f" (and {len(asked) - 1} more)" if len(asked) > 1 else ""
                title, last = record.title, asked[-1] + earlier if asked else "No edits"
            saved_at = (self.root / name / NAME).stat().st_mtime
            found.append({"name": name, "title": title, "last": last, "saved": saved_at})
        return found

    def folder(self, name: str) -> Path:
        if name not in self.names():
            raise InputError("there is no such saved work")
        return self.root / name

    def take(self, name: str) -> BaseFileLock:
        """Lock a folder, since two editors would save over each other."""
        lock = FileLock(self.root / f"{name}.lock", thread_local=False)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise InputError("that work is open in an editor already") from None
        return lock

    def delete(self, name: str) -> None:
        folder, lock = self.folder(name), self.take(name)
        try:
            shutil.rmtree(folder)
        finally:
            lock.release()
