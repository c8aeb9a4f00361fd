"""Read a sound library: a folder of sounds that are labelled by their file names or by a label file."""

import csv
import io
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from tools.errors import InputError
from tools.storage import digest

SUFFIXES = {".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".m4a", ".aac", ".aif", ".aiff", ".wma", ".caf"}
TABLES = {".csv", ".tsv", ".jsonl", ".json"}
MAX_FILES = 200_000
MAX_TABLE_MB = 100
FILE_KEYS = ("path", "file", "filename", "file_name", "fname", "audio")
LABEL_KEYS = ("label", "labels", "category", "class", "caption", "description", "name", "title", "tags")
PLAIN_FOLDERS = re.compile(r"(?:audio|sounds?|sfx|files|clips|samples|wavs?|data|fold|train|test|dev|eval|master| )*")


@dataclass(frozen=True)
class Sound:
    path: str  # relative to the library's folder
    label: str
    source: str | None = None
    licence: str | None = None


@dataclass(frozen=True)
class Library:
    folder: Path
    sounds: tuple[Sound, ...]

    @property
    def digest(self) -> str:
        return digest([(sound.path, sound.label) for sound in self.sounds])


def read(folder: Path) -> Library:
    """Read the library, with any label files in or beside its folder. Unlisted sounds are labelled by file name."""
    if not folder.is_dir():
        raise InputError(f"the sound library {folder} is not a folder")
    folder, files = folder.resolve(), list[Path]()
    tables = [path for path in folder.parent.glob("*") if path.is_file()]
    for count, path in enumerate(folder.rglob("*")):
        if count >= MAX_FILES:
            raise InputError(f"the sound library {folder} has more than {MAX_FILES} files")
        if not any(part.startswith(".") for part in path.relative_to(folder).parts) and path.is_file():
            (files if path.suffix.lower() in SUFFIXES else tables).append(path)
    if not files:
        raise InputError(f"the sound library {folder} holds no audio files")
    rows: dict[str, Mapping[str, Any]] = {}
    for table in sorted(path for path in tables if path.suffix.lower() in TABLES):
        for row in _rows(table):
            if (name := _first(row, FILE_KEYS)) and _first(row, LABEL_KEYS):
                written = PureWindowsPath(name)
                # A label file that lies beside the folder counts only for paths that lead into the folder.
                if table.is_relative_to(folder) or folder.name in written.parts:
                    rows[table.parent.joinpath(*written.parts).as_posix().lower()] = rows[written.name.lower()] = row
    return Library(folder, tuple(_sound(path, folder, rows) for path in sorted(files)))


def _sound(path: Path, folder: Path, rows: Mapping[str, Mapping[str, Any]]) -> Sound:
    keys, relative = (path.as_posix(), path.name, path.stem), path.relative_to(folder)
    row = next((rows[key.lower()] for key in keys if key.lower() in rows), {})
    parent = _words(relative.parent.name)
    named = f"{'' if PLAIN_FOLDERS.fullmatch(parent) else parent} {_words(path.stem)}"
    label = _words(_first(row, LABEL_KEYS) or "") or " ".join(dict.fromkeys(named.split()))
    return Sound(
        relative.as_posix(), label, _first(row, ("source", "url", "credit")), _first(row, ("licence", "license"))
    )


def _words(name: str) -> str:
    """Return the words of a name in lower case, without serial numbers and codes."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z]{3})(?=\d)", " ", name))
    return " ".join(word.lower() for word in words if word.isalpha() and (len(word) > 1 or not word.isascii()))


def _first(row: Mapping[str, Any], keys: tuple[str, ...]) -> str | None:
    value = next((row[key] for key in keys if row.get(key)), None)
    return None if value is None else ", ".join(map(str, value)) if isinstance(value, list) else str(value).strip()


def _rows(table: Path) -> Iterator[dict[str, Any]]:
    """Yield the rows of a label file, or nothing if the file turns out not to be one."""
    try:
        data = table.read_bytes() if table.stat().st_size < MAX_TABLE_MB * 1e6 else b""
        try:
            text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        except UnicodeDecodeError:
            text = data.decode("cp1252", "replace")
        rows: Any
        if table.suffix.lower() == ".json":
            rows = json.loads(text)
        elif table.suffix.lower() == ".jsonl":
            rows = [json.loads(line) for line in text.splitlines() if line.strip()]
        else:
            text = re.sub(r"\Asep=.\r?\n", "", text.lstrip())
            delimiter = max(",;\t", key=text.partition("\n")[0].count)
            rows = list(csv.DictReader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True))
    except (OSError, ValueError, csv.Error, RecursionError):
        return
    for row in rows if isinstance(rows, list) else []:
        if isinstance(row, dict):
            yield {str(key).strip().lower(): value for key, value in row.items()}
