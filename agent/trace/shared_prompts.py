"""Store once for a run what its items repeat in their requests to the planner: the manual, examples and schemas.

In a trace, `{"$shared": NAME}` then stands for a request's first messages, or for a part of its schema.
"""

import errno
import hashlib
import json
from pathlib import Path
from typing import Any

from tools.storage import write_text

FOLDER, MARK = "shared_prompts", "$shared"
_LEAST_CHARACTERS = 2000  # A shorter text would take more room in a file of its own.
Entry = dict[str, Any]


class Sharer:
    def __init__(self, item_folder: Path) -> None:
        self._item_folder = item_folder
        self._openings: list[list[Entry]] = []

    def shortened(self, entry: Entry) -> Entry:
        """Move the repeated parts of a request to the planner out of the entry, which is changed in place."""
        if not _asks_planner(entry):
            return entry
        messages, schema = entry["request"]["messages"], _schema(entry)
        opening = self._opening(messages)
        if mark := self._stored(opening):
            messages[: len(opening)] = [mark]
        # An item's own names are among the definitions, so those are shared one by one.
        for own in (schema.get("$defs", {}), schema):
            own |= {key: self._stored(value) or value for key, value in own.items() if key != "$defs"}
        return entry

    def _opening(self, messages: list[Entry]) -> list[Entry]:
        """Return the manual and the examples. They end at the last reply of the first request that has them."""
        for known in self._openings:
            if messages[: len(known)] == known:
                return known
        count = max((n for n, each in enumerate(messages, 1) if each["role"] != "user"), default=0)
        self._openings += [messages[:count]] if count else []
        return messages[:count]

    def _stored(self, value: object) -> Entry | None:
        if len(text := json.dumps(value, ensure_ascii=False)) < _LEAST_CHARACTERS:
            return None
        file = path(self._item_folder, name := _name(data := text.encode()))
        if not file.is_file() or file.read_bytes() != data:  # Editing any item again mends a damaged file.
            write_text(file, text)
        return {MARK: name}


def path(item_folder: Path, name: str) -> Path:
    return item_folder.parent.parent / FOLDER / f"{name}.json"


def name_in(value: object) -> str | None:
    """Return the name of the file that a value stands for, if it is a mark."""
    name = value.get(MARK) if isinstance(value, dict) else None
    return name if isinstance(name, str) and name.isalnum() else None


def load(item_folder: Path, name: str) -> Any:
    file = path(item_folder, name)
    if not file.is_file() or _name(data := file.read_bytes()) != name:
        raise FileNotFoundError(errno.ENOENT, "a prompt that the run's items share is missing or changed", str(file))
    return json.loads(data)


def restored(entry: Entry, item_folder: Path) -> Entry:
    """Put the shared parts back into the entry, which is changed in place."""
    if _asks_planner(entry):
        messages, schema = entry["request"]["messages"], _schema(entry)
        if name := name_in(messages[0]):
            messages[:1] = load(item_folder, name)
        schema |= {key: load(item_folder, name) for key, value in schema.items() if (name := name_in(value))}
        own = schema.get("$defs", {})
        own |= {key: load(item_folder, name) for key, value in own.items() if (name := name_in(value))}
    return entry


def _asks_planner(entry: Entry) -> bool:
    return entry["event"] == "model_call" and entry["role"] == "planner" and bool(entry["request"].get("messages"))


def _schema(entry: Entry) -> Entry:
    schema: Entry = entry["request"].get("response_format", {}).get("json_schema", {}).get("schema", {})
    return schema


def _name(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
