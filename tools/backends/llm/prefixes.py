"""Keep what llama.cpp computed for a prompt's fixed prefix on disk. On a CPU, reading that prefix takes minutes."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tools.backends.service import request
from tools.storage import digest, replacing

MARK = "\u2063"  # marks where the variable text begins
STRIDE_TOKENS = 256  # A prefix is read in pieces of this length, so that its progress can be shown.
NO_TASK = -1
ONE_LETTER = 'root ::= "a"'  # The server draws a token even if none is wanted, and some fail on half a character.


@dataclass(frozen=True)
class Prefixes:
    """A slot is where the server keeps one prompt's state. It has several only for a model that can rewind."""

    port: int
    folder: Path
    limit_mb: int
    timeout_s: float
    token: str = field(default="", repr=False)

    @contextmanager
    def loaded(self, fixed: Sequence[Mapping[str, Any]], extra_body: Mapping[str, Any]) -> Iterator[int]:
        """Lock the server for the duration of the block, and yield a slot that holds `fixed`."""
        from filelock import FileLock

        with FileLock(self.folder / f"{self.port}.lock"):
            slot, text = 0, None
            with suppress(OSError):  # only speed is lost, and the request itself reports a server that is down
                wanted = self._text(fixed, extra_body)
                slot, text = self._slot_with(wanted), wanted
            yield slot
            with suppress(OSError):
                if text:
                    self._label_file(slot).write_text(digest(text, self._last_tasks()[slot]))

    def holds(self, fixed: Sequence[Mapping[str, Any]], extra_body: Mapping[str, Any]) -> bool:
        with suppress(OSError):
            return self._file(self._text(fixed, extra_body)).exists()
        return False

    def forget_slots(self) -> None:
        """Delete the files about a server that has stopped."""
        for path in self.folder.glob(f"{self.port}.*"):
            path.unlink(missing_ok=True)

    def _text(self, fixed: Sequence[Mapping[str, Any]], extra_body: Mapping[str, Any]) -> str:
        messages = [*fixed, {"role": "user", "content": MARK}]
        return str(self._ask("/apply-template", {"messages": messages, **extra_body})["prompt"].rpartition(MARK)[0])

    def _file(self, text: str) -> Path:
        return self.folder / f"{digest(text)[:32]}.bin"

    def _label_file(self, slot: int) -> Path:
        return self.folder / f"{self.port}.slot{slot}"

    def _last_tasks(self) -> list[int]:
        """Return the number of each slot's last request, which shows a restart or somebody else's request."""
        return [slot.get("id_task", NO_TASK) for slot in self._ask("/slots")]

    def _slot_with(self, text: str) -> int:
        """Prefer a slot whose last request began with the text, since the next one often has the same scene too.

        A recurrent model cannot wind its state back to the text, so its only slot is loaded afresh each time.
        """
        tasks = self._last_tasks()
        for slot, task in enumerate(tasks):
            label = self._label_file(slot)
            if len(tasks) > 1 and task != NO_TASK and label.exists() and label.read_text() == digest(text, task):
                return slot
        oldest = tasks.index(min(tasks))
        self._label_file(oldest).unlink(missing_ok=True)
        self._load(text, oldest)
        return oldest

    def _load(self, text: str, slot: int) -> None:
        file = self._file(text)
        with suppress(OSError):
            os.utime(file)
            self._ask(f"/slots/{slot}?action=restore", {"filename": file.name})
            return
        self._read(text, slot)
        with replacing(file) as draft:
            self._ask(f"/slots/{slot}?action=save", {"filename": draft.name})
        self._make_room(file)

    def _read(self, text: str, slot: int) -> None:
        from tqdm import tqdm

        tokens = self._ask("/tokenize", {"content": text, "add_special": True})["tokens"]
        with tqdm(desc="Reading the prompt", total=len(tokens), unit=" tokens", leave=False, disable=None) as bar:
            for start in range(0, len(tokens), STRIDE_TOKENS):
                so_far = tokens[: start + STRIDE_TOKENS]
                self._ask("/completion", {"prompt": so_far, "n_predict": 0, "id_slot": slot, "grammar": ONE_LETTER})
                bar.update(len(so_far) - start)

    def _make_room(self, file: Path) -> None:
        """Delete the states that were used longest ago. The new one stays, or each request would compute it again."""
        total_bytes = 0
        for path in sorted(self.folder.glob("*.bin"), key=lambda path: -path.stat().st_mtime):
            if (total_bytes := total_bytes + path.stat().st_size) > self.limit_mb * 1e6 and path != file:
                path.unlink()

    def _ask(self, path: str, body: Mapping[str, Any] | None = None) -> Any:
        sent = json.dumps(body).encode() if body else None
        status, reply = request(self.port, path, sent, self.timeout_s, self.token)
        if status != 200:
            raise ConnectionError(reply)
        return json.loads(reply)
