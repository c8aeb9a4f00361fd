"""Keep a run's history: each command that edited its items, and each try at an item. Lines are only ever added."""

import fcntl
import hashlib
import mmap
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from agent.trace.events import Status
from tools.errors import InputError

NAME = "history.jsonl"


class _Line(BaseModel):
    format: Literal[1] = 1
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))
    previous: str = ""  # the hash of the line before, so that a line that is taken out or changed is missed
    hardware: str


class Command(_Line):
    event: Literal["command"] = "command"
    arguments: list[str]
    config: dict[str, Any]
    commit: str | None
    code: str
    items: int  # how many it set out to edit
    named: list[str]  # the items that it was told to edit even if they were done
    replaces: list[str]  # the items whose results it moved
    moved_to: str | None


class Try(_Line):
    event: Literal["try"] = "try"
    id: str
    status: Status
    finished: bool  # whether resuming would keep it, which it does not for one that failed or was cut short
    settings: str  # their hash
    exported: str | None  # the hash of the output's samples


_ENTRY: TypeAdapter[Command | Try] = TypeAdapter(Annotated[Command | Try, Field(discriminator="event")])


def append(root: Path, entry: Command | Try) -> None:
    with (root / NAME).open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        last = _last_whole_line(file)
        file.write(entry.model_copy(update={"previous": _hash(last)}).model_dump_json().encode() + b"\n")


def read(root: Path) -> list[Command | Try]:
    """Return the entries, or raise if one was changed or taken out. A run of an earlier release has none."""
    entries, last = [], b""
    *lines, _ = (root / NAME).read_bytes().split(b"\n") if (root / NAME).is_file() else [b""]
    for number, line in enumerate(lines, 1):
        try:
            entries.append(_ENTRY.validate_json(line))
        except ValidationError as error:
            raise InputError(f"{NAME} is damaged at line {number}") from error
        if entries[-1].previous != _hash(last):
            raise InputError(f"{NAME} was changed before line {number}")
        last = line
    return entries


def _last_whole_line(file: IO[bytes]) -> bytes:
    """Drop what a crash left of an unfinished line."""
    if not os.fstat(file.fileno()).st_size:
        return b""
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        end = data.rfind(b"\n")
        last = data[data.rfind(b"\n", 0, max(0, end)) + 1 : max(0, end)]
    file.truncate(end + 1)
    return last


def _hash(line: bytes) -> str:
    return hashlib.sha256(line).hexdigest() if line else ""
