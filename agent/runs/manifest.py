"""Read manifests. An item is its id, the user's words and the audio: labels and rubrics never get past here."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from agent.validation import MAX_INSTRUCTION_CHARACTERS, decoded
from tools.errors import InputError

MAX_ROUNDS = 20
MAX_INPUTS = 16
MAX_ID_BYTES = 200
MAX_MANIFEST_MB = 200
_CONTROLS = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x1f\x7f]")  # This includes a terminal's colour codes.
_BLANK = r"\s|\ufeff|(?:#|//|```)[^\n]*"  # This includes comments, and the fence of a pasted block.


@dataclass(frozen=True)
class Item:
    """An item with a `fault` cannot be edited, but still gets its place in the submission."""

    id: str
    paths: tuple[Path, ...]
    instructions: tuple[str, ...]
    fault: str | None = None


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
            faults.append(f"{path}, line {line}: {error}")
            continue
        item = _item(item_id, record, audio_root or path.parent, instructed)
        items[key], lines[key] = replace(item, fault=item.fault and f"{path}, line {line}: {item.fault}"), line
    return list(items.values()), faults


def read_ids(path: Path) -> list[str]:
    """Read a file that has one id on each line."""
    return [line.strip() for line in decoded(path, MAX_MANIFEST_MB).split("\n") if line.strip()]


def single_step_ids(path: Path) -> set[str]:
    """Return the ids whose complexity is "single", which is how the challenge's baseline chooses items."""
    records = (record for _, record in _records(path) if isinstance(record, dict))
    return {str(record.get("id")) for record in records if record.get("complexity") == "single"}


def checked(item_id: str, paths: list[Path], instructions: list[str], instructed: bool = True) -> Item:
    instructions = [
        " ".join(_CONTROLS.sub(" ", text.encode(errors="replace").decode()).split()) for text in instructions
    ]
    instructions = instructions if instructed else list(filter(None, instructions))
    if not paths:
        fault = "there is no audio"
    elif missing := [path for path in paths if not os.path.isfile(path)]:  # noqa: PTH113 (never raises)
        fault = f"{missing[0]}: no such file"
    elif len(paths) > MAX_INPUTS or len(instructions) > MAX_ROUNDS:
        fault = f"the limits are {MAX_INPUTS} audio files and {MAX_ROUNDS} rounds"
    elif instructed and not (instructions and all(instructions)):
        fault = "there is no instruction"
    elif max(map(len, instructions), default=0) > MAX_INSTRUCTION_CHARACTERS:
        fault = f"an instruction is longer than the limit of {MAX_INSTRUCTION_CHARACTERS} characters"
    else:
        fault = None
    return Item(item_id, tuple(path.absolute() for path in paths), tuple(instructions), fault)


def _records(path: Path) -> Iterator[tuple[int, Any]]:
    """Yield each JSON record with its line number. Records may span lines, with or without a list around them."""
    text, decoder, at, line, counted = decoded(path, MAX_MANIFEST_MB), json.JSONDecoder(), 0, 1, 0
    between, next_record = re.compile(rf"(?:{_BLANK}|[,\[\]])*+"), re.compile(r"^\{|\Z", re.MULTILINE)
    listed = re.match(rf"(?:{_BLANK})*+\[", text)
    while (skipped := between.match(text, at)) and (at := skipped.end()) < len(text):
        line, counted = line + text.count("\n", counted, at), at
        try:
            record, at = decoder.raw_decode(text, at)
        except (ValueError, RecursionError) as error:
            if listed:  # there is no telling where the next record begins
                raise InputError(f"{path}, line {line}: this is not valid JSON ({error})") from error
            record = InputError(f"this is not valid JSON ({getattr(error, 'msg', 'it is nested too deeply')})")
            at = found.start() if (found := next_record.search(text, at + 1)) else len(text)
        yield line, record


def _id(record: Any) -> str:
    if not isinstance(record, dict) or type(record.get("id")) not in (str, int):
        raise InputError('a record is an object with an "id", which is text or a whole number')
    item_id = str(record["id"])
    if (
        not item_id.isprintable()
        or re.search(r"[/\\:]|\.\.|^\.|\.$|^\s*$", item_id)
        or len(item_id.encode()) > MAX_ID_BYTES
    ):
        raise InputError(
            f"the id {item_id[:60]!r} cannot be a file name: no / \\ : or .., and {MAX_ID_BYTES} bytes at most"
        )
    return item_id


def _item(item_id: str, record: dict[str, Any], root: Path, instructed: bool) -> Item:
    names: list[str] = []
    try:
        if "messages" in record:
            names, instructions = _from_messages(record["messages"])
        else:
            names = _texts(record, "audio")
            instructions = _texts(record, "instruction")
    except InputError as error:
        return Item(item_id, tuple(_located(name, root).absolute() for name in names), (), str(error))
    return checked(item_id, [_located(name, root) for name in names], instructions, instructed)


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
            files = [(url["url"] if isinstance(url, dict) else url).removeprefix("file://") for url in urls]
            names += [name for name in files if name not in names]
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError('"messages" must be a list of turns, each with a "content" of text and audio parts') from error
    return names, instructions


def _located(name: str, root: Path) -> Path:
    path = root / name
    return path if os.path.isfile(path) else root / name.strip().replace("\\", "/")  # noqa: PTH113
