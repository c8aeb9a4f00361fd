"""Write a session into a folder from which it can be reopened, and read it again."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ValidationError, model_validator

from agent import migrations, privacy
from agent.migrations import Json
from agent.session import versions
from agent.session.history import History
from agent.session.transcript import Transcript
from agent.session.versions import Version
from agent.trace import reader
from agent.validation import decoded, explain
from tools.context import Defaults
from tools.errors import InputError, readable
from tools.storage import DRAFT, digest, link_or_copy, replacing, write_text

NAME = "session.json"
UNFINISHED = ".saving"  # This marks a folder as ours until its first save is whole.
MAX_MB = 200


class SavedSession(BaseModel):
    format: Literal[2] = 2
    seed: int
    versions: list[Any]  # as JSON; the first is the untouched audio
    follows: list[int | None]  # the number of the version before each
    position: int = 0
    track: int | None = None
    continues: str | None = None  # in a run's folder, the mark of the item from which it carried on
    originals: list[str] = []  # the user's own files, which a cut list names
    defaults: Defaults | None = None  # those that its steps rely on
    transcript: Transcript = Transcript()

    @model_validator(mode="after")
    def _is_a_history(self) -> Self:
        links = [before in range(number) for number, before in enumerate(self.follows)][1:]
        if not (0 <= self.position < len(self.versions) == len(self.follows) and all(links)):
            raise ValueError("its position or its links name no version")
        return self

    @property
    def history(self) -> History[Json]:
        return History(list(self.versions), list(self.follows), self.position)

    @property
    def current(self) -> Version:
        return Version.unpacked(self.versions[self.position])

    @property
    def input_hashes(self) -> dict[str, str]:
        """Return those of the first version, and those that later ones added."""
        first = Version.unpacked(self.versions[0]).plan.made_for
        added = {name: sha256 for each in self.versions for name, sha256 in each["plan"].get("made_for", {}).items()}
        return first | {name: sha256 for name, sha256 in added.items() if name not in first}

    def write(self, folder: Path) -> None:
        earlier: list[Json] = [{}, *(self.versions[before or 0] for before in self.follows[1:])]
        short = self.model_copy(update={"versions": list(map(versions.shortened, self.versions, earlier))})
        write_text(folder / NAME, short.model_dump_json())


def name_for(paths: Sequence[Path], *choices: object) -> str:
    """Name the work on some files, by which it is found again for as long as they are unchanged."""
    stamps = [(readable(str(path.resolve())), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
    return digest(stamps, *choices)[:16]


def read(folder: Path) -> SavedSession:
    if not (folder / NAME).is_file():
        raise InputError(f"{folder} is not a saved session: it has no {NAME}")
    try:
        saved = SavedSession.model_validate(migrations.session(json.loads(decoded(folder / NAME, MAX_MB)), folder))
        for number, before in enumerate(saved.follows[1:], 1):
            saved.versions[number] = versions.expanded(saved.versions[number], saved.versions[before or 0])
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        reason = explain(error) if isinstance(error, ValidationError) else f"it is damaged ({error})"
        raise InputError(f"{folder / NAME} cannot be opened: {reason}") from error
    return saved


def save(saved: SavedSession, working_folder: Path, folder: Path, inputs: list[Path]) -> None:
    """Copy what is new of the inputs, the trace and its audio. Only an earlier save of these inputs is written over."""
    if folder.exists() and not (folder.is_dir() and _may_replace(saved, folder)):
        raise InputError(f"{folder} holds something else than this session. Choose a new or an empty folder")
    if is_first := not (folder / NAME).exists():
        folder.mkdir(parents=True, exist_ok=True)
        privacy.protect_folder(folder, inputs)
        (folder / UNFINISHED).touch()
    for path in sorted(working_folder.iterdir()):
        if path.name == reader.NAME:  # It is the only file that changes.
            with replacing(folder / path.name) as draft:
                shutil.copy(path, draft)
        elif is_first or not _is_there(path, folder / path.name):
            link_or_copy(path, folder / path.name)
    write_text(folder / "plan.json", saved.current.plan.model_dump_json(indent=1))
    saved.write(folder)
    for path in (folder / UNFINISHED, *folder.glob(f"{DRAFT}*")):
        path.unlink(missing_ok=True)


def _is_there(path: Path, copy: Path) -> bool:
    return copy.exists() and copy.stat().st_size == path.stat().st_size


def _may_replace(saved: SavedSession, folder: Path) -> bool:
    if (folder / "result.json").exists():
        return False
    if (folder / NAME).exists():
        return read(folder).input_hashes.items() <= saved.input_hashes.items()
    return (folder / UNFINISHED).exists() or not any(folder.iterdir())
