"""Read a sound library: a folder of sounds that are labelled by their file names or by a label file."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path, PureWindowsPath
from typing import Any

from tools.errors import InputError, readable
from tools.media import plain_text
from tools.storage import digest

SUFFIXES = {".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".m4a", ".m4b", ".aac", ".aif", ".aiff", ".wma", ".caf"}
TABLES = {".csv", ".tsv", ".txt", ".jsonl", ".json"}
MAX_FILES = 200_000
MAX_TABLE_MB = 100
MAX_HEADER_ROWS = 30
FILE_KEYS = ("path", "file", "filename", "file_name", "fname", "audio")
LABEL_KEYS = ("label", "labels", "category", "class", "caption", "description", "name", "title", "tags")
SOURCE_KEYS, LICENCE_KEYS = ("source", "url", "credit"), ("licence", "license")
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
    digest: str  # of each sound's path, label, size and time of change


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
                    whole = table.parent.joinpath(*written.parts).as_posix()
                    rows[_folded(whole)] = rows[_folded(written.name)] = row
    sounds = tuple(_sound(path, folder, rows) for path in sorted(files))
    states = ((sound, (folder / sound.path).stat()) for sound in sounds)
    return Library(folder, sounds, digest([(s.path, s.label, state.st_size, state.st_mtime_ns) for s, state in states]))


def _sound(path: Path, folder: Path, rows: Mapping[str, Mapping[str, Any]]) -> Sound:
    keys, relative = (path.as_posix(), path.name, path.stem), path.relative_to(folder)
    row = next((rows[key] for key in map(_folded, keys) if key in rows), {})
    parent = _words(relative.parent.name)
    named = f"{'' if PLAIN_FOLDERS.fullmatch(parent) else parent} {_words(path.stem)}"
    label = _words(_first(row, LABEL_KEYS) or "") or " ".join(dict.fromkeys(named.split()))
    return Sound(relative.as_posix(), label, _first(row, SOURCE_KEYS), _first(row, LICENCE_KEYS))


def _folded(name: str) -> str:
    """Spell a name in one way, since macOS stores an accent apart from its letter and Windows ignores case."""
    return unicodedata.normalize("NFC", readable(name)).lower()


def _words(name: str) -> str:
    """Return the words of a name in lower case, without serial numbers and codes."""
    spaced = _folded(re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z]{3})(?=\d)", " ", name))
    runs = groupby(spaced, lambda each: unicodedata.category(each)[0] in "LMN")  # letters, their marks and digits
    words = ("".join(run) for is_word, run in runs if is_word)
    return " ".join(word for word in words if not re.search(r"\d", word) and (len(word) > 1 or not word.isascii()))


def _first(row: Mapping[str, Any], keys: tuple[str, ...]) -> str | None:
    value = next((row[key] for key in keys if row.get(key)), None)
    return None if value is None else ", ".join(map(str, value)) if isinstance(value, list) else str(value).strip()


def _rows(table: Path) -> list[dict[str, Any]]:
    """Return the rows of a label file, or none if the file turns out not to be one."""
    try:
        text = plain_text.decoded(table.read_bytes()) if table.stat().st_size < MAX_TABLE_MB * 1e6 else ""
        if table.suffix.lower() == ".json":
            rows = json.loads(text)
        elif table.suffix.lower() == ".jsonl":
            rows = [json.loads(line) for line in text.split("\n") if line.strip()]
        else:
            return next(filter(None, (_spreadsheet(text, delimiter) for delimiter in ",;\t|")), [])
    except (OSError, ValueError, csv.Error, RecursionError):
        return []
    objects = (row for row in rows if isinstance(row, dict)) if isinstance(rows, list) else ()
    return [{_key(name): value for name, value in row.items()} for row in objects]


def _spreadsheet(text: str, delimiter: str) -> list[dict[str, Any]]:
    """Return the rows under the header, which may follow a title, and may be spread over several rows."""
    rows = list(csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True))
    heads = [{_key(cell): number for number, cell in enumerate(row)} for row in rows[:MAX_HEADER_ROWS]]
    # A title can look like a header, so the last row that is a whole one counts.
    whole = (at for at, named in enumerate(heads) if named.keys() & FILE_KEYS and named.keys() & LABEL_KEYS)
    first, columns = max(whole, default=0), dict[str, int]()
    for after, named in enumerate(heads[first:], first + 1):
        columns |= {key: named[key] for key in (*FILE_KEYS, *LABEL_KEYS, *SOURCE_KEYS, *LICENCE_KEYS) if key in named}
        files = {columns[key] for key in FILE_KEYS if key in columns}
        columns = {key: number for key, number in columns.items() if key in FILE_KEYS or number not in files}
        if files and columns.keys() & LABEL_KEYS:
            return [{key: row[number] for key, number in columns.items() if number < len(row)} for row in rows[after:]]
    return []


def _key(heading: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", heading.lower()))
