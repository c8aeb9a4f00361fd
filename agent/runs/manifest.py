"""Read manifests. An item is its id, the user's words and the audio: labels and rubrics never get past here."""

import json
import os
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from agent.validation import MAX_INSTRUCTION_CHARACTERS, decoded
from tools.errors import InputError, readable, shortened
from tools.storage import file_name

if TYPE_CHECKING:
    from agent.session.finished_item import FinishedItem

MAX_ROUNDS = 20
MAX_INPUTS = 16
MAX_ID_BYTES = 200
MAX_MANIFEST_MB = 200
MAX_BAD_RECORDS = 1000
MAX_PATH_CHARACTERS = 4096
_NOT_UTF8 = "this is not UTF-8 text. Save the file as UTF-8"
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_CONTROLS = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x1f\x7f]")  # This includes a terminal's colour codes.
_BLANK = r"\s|\ufeff|(?:#|//|```)[^\n]*"  # This includes comments, and the fence of a pasted block.
_BETWEEN = re.compile(rf"(?:{_BLANK}|[,\[\]])*+")
# The challenge refuses a path that has one of these.
_NOT_IN_ID = re.compile(r"[/\\:\x00-\x1f\x7f-\x9f\ud800-\udfff]|\.\.|^\.|\.$|^\s*$")


@dataclass(frozen=True)
class Outputs:
    """These are the files that a person asked for. An item of a manifest has only its place in the submission."""

    audio: Path | None = None
    subtitles: tuple[Path, ...] = ()
    cut_lists: tuple[Path, ...] = ()

    @property
    def paths(self) -> list[Path]:
        return [*filter(None, [self.audio]), *self.subtitles, *self.cut_lists]


@dataclass(frozen=True)
class Item:
    """An item with a `fault` cannot be edited, but still gets its place in the submission."""

    id: str
    paths: tuple[Path, ...]
    instructions: tuple[str, ...]
    fault: str | None = None
    track: int | None = None  # which audio track to edit, where a file has several
    transcript: str | None = None  # the corrected words of the first input
    outputs: Outputs | None = None
    earlier: "FinishedItem | None" = None  # the item that this carries on from, whose instructions come first


def read(path: Path, audio_root: Path | None = None, instructed: bool = True) -> tuple[list[Item], list[str]]:
    """Return the items, and the fault of each line that could not become one. A saved plan needs no instruction."""
    items: dict[str, Item] = {}
    lines: dict[str, int] = {}
    faults = []
    for line, record in _records(path):
        try:
            if isinstance(record, InputError):
                raise record
            item_id = _id(record)
            if (key := item_id.casefold()) in items:  # some file systems do not tell cases apart
                raise InputError(f"the id {item_id} was already used on line {lines[key]}")
        except InputError as error:
            faults.append(readable(f"{path}, line {line}: {error}"))
            if len(faults) > MAX_BAD_RECORDS:
                raise InputError(
                    f"{faults[0]}\nOver {MAX_BAD_RECORDS} records are unusable, so none was read"
                ) from error
            continue
        item = _item(item_id, record, audio_root or path.parent, instructed)
        fault = item.fault and readable(f"{path}, line {line}: {item.fault}")
        items[key], lines[key] = replace(item, fault=fault), line
    if not items and faults and faults[0].endswith(_NOT_UTF8):
        raise InputError(faults[0])
    return list(items.values()), faults


def read_ids(path: Path) -> list[str]:
    """Read a file that has one id on each line."""
    return [line.strip() for line in decoded(path, MAX_MANIFEST_MB).split("\n") if line.strip()]


def single_step_ids(path: Path) -> set[str]:
    """Return the ids whose complexity is "single", which is how the challenge's baseline chooses items."""
    records = (record for _, record in _records(path) if isinstance(record, dict))
    return {str(record.get("id")) for record in records if record.get("complexity") == "single"}


def checked(
    item_id: str, paths: list[Path], instructions: list[str], instructed: bool = True, track: int | None = None
) -> Item:
    instructions = [" ".join(_CONTROLS.sub(" ", readable(text)).split()) for text in instructions]
    instructions = instructions if instructed else list(filter(None, instructions))
    if not paths:
        fault = "there is no audio"
    elif len(paths) > MAX_INPUTS or len(instructions) > MAX_ROUNDS:
        fault = f"the limits are {MAX_INPUTS} audio files and {MAX_ROUNDS} rounds"
    elif missing := [path for path in paths if not os.path.isfile(path)]:  # noqa: PTH113 (never raises)
        fault = f"{shortened(readable(str(missing[0])), 500)}: no such file"
    elif instructed and not (instructions and all(instructions)):
        fault = "there is no instruction"
    elif max(map(len, instructions), default=0) > MAX_INSTRUCTION_CHARACTERS:
        fault = f"an instruction is longer than the limit of {MAX_INSTRUCTION_CHARACTERS} characters"
    else:
        fault = None
    # A refused item is still traced and shown, so it is cut down to the limits.
    shown = (shortened(text, MAX_INSTRUCTION_CHARACTERS) for text in instructions[:MAX_ROUNDS])
    return Item(item_id, tuple(path.absolute() for path in paths[:MAX_INPUTS]), tuple(shown), fault, track)


def _records(path: Path) -> Iterator[tuple[int, Any]]:
    """Yield each JSON record with its line number. Records may span lines, with or without a list around them."""
    text, decoder, at, line, counted = decoded(path, MAX_MANIFEST_MB, "surrogateescape"), json.JSONDecoder(), 0, 1, 0
    listed = re.match(rf"(?:{_BLANK})*+\[", text)
    while (skipped := _BETWEEN.match(text, at)) and (start := skipped.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            record, at = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            if listed:  # there is no telling where the next record begins
                raise InputError(f"{path}, line {line}: this is not valid JSON ({error})") from error
            at = _next_record(text, start)
            further = text[start:at].rstrip().count("\n")
            lost = f", so the lines up to {line + further} are left out" if further else ""
            record = InputError(f"this is not valid JSON ({getattr(error, 'msg', 'it is too deep or long')}){lost}")
        else:
            if _SURROGATE.search(text, start, at):
                record = InputError(_NOT_UTF8)
        yield line, record


def _next_record(text: str, start: int) -> int:
    """Find the record after an invalid one. What is indented further belongs to that, unless it is an item."""
    indent = start - text.rfind("\n", 0, start) - 1
    for found in re.compile(r"^((?:[^\S\n]|[,\ufeff])*+)(\{.*)", re.MULTILINE).finditer(text, start + 1):
        if len(found[1]) <= indent or ('"id"' in found[2] and re.search('"(?:audio|messages)"', found[2])):
            return found.start(2)
    return len(text)


def _id(record: Any) -> str:
    if not isinstance(record, dict) or type(record.get("id")) not in (str, int):
        raise InputError('a record is an object with an "id", which is text or a whole number')
    item_id = str(record["id"])
    if _NOT_IN_ID.search(item_id) or len(item_id.encode()) > MAX_ID_BYTES:
        rule = f"no / \\ : .. or control character, no dot at either end, and {MAX_ID_BYTES} bytes at most"
        raise InputError(f"the id {item_id[:60]!r} cannot be a file name: {rule}")
    return item_id


def _item(item_id: str, record: dict[str, Any], root: Path, instructed: bool) -> Item:
    names: list[str] = []
    try:
        if "messages" in record:
            names, instructions = _from_messages(record["messages"])
        else:
            names = _texts(record, "audio")
            instructions = _texts(record, "instruction")
        track = _track(record.get("audio_track"))
    except InputError as error:
        return Item(item_id, tuple(_located(name, root).absolute() for name in names[:MAX_INPUTS]), (), str(error))
    return checked(item_id, [_located(name, root) for name in names[: MAX_INPUTS + 1]], instructions, instructed, track)


def _track(value: Any) -> int | None:
    """A table that was exported may spell the number as "2" or as 2.0."""
    if value is None:
        return None
    if not (found := re.fullmatch(r"([1-9][0-9]{0,8})(?:\.0)?", str(value).strip())):
        raise InputError('"audio_track" must be a whole number, counted from 1')
    return int(found[1])


def _texts(record: dict[str, Any], key: str) -> list[str]:
    values = value if isinstance(value := record.get(key, []), list) else [value]
    if not all(isinstance(each, str) for each in values):
        raise InputError(f'"{key}" must be text, or a list of texts')
    return values


def _from_messages(messages: Any) -> tuple[list[str], list[str]]:
    """Return the files and instructions of a chat. Later turns repeat the first's audio, so a file is listed once."""
    names: list[str] = []
    instructions = []
    try:
        for turn in (turn for turn in messages if turn.get("role", "user") == "user"):
            parts = [{"text": turn["content"]}] if isinstance(turn["content"], str) else turn["content"]
            instructions.append(" ".join(part["text"] for part in parts if part.get("text") is not None))
            urls = [url for part in parts if (url := part.get("audio_url") or part.get("audio"))]
            files = [url["url"] if isinstance(url, dict) else url for url in urls]
            names += [name for name in files if name not in names][: MAX_INPUTS + 1 - len(names)]
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError('"messages" must be a list of turns, each with a "content" of text and audio parts') from error
    return _texts({"audio": names}, "audio"), instructions


def _located(name: str, root: Path) -> Path:
    """Find a file as it is named, or as Windows, macOS or a file: address would have spelled that."""
    name = re.sub("^file://(?:localhost(?=/))?", "", shortened(name, MAX_PATH_CHARACTERS))
    plain = name.strip().replace("\\", "/")
    accented = (unicodedata.normalize(form, each) for each in (plain, unquote(plain)) for form in ("NFC", "NFD"))
    paths = (root / file_name(each) for each in dict.fromkeys([name, plain, *accented]))
    return next(filter(os.path.isfile, paths), root / file_name(plain))
