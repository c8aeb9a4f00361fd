"""Keep what llama.cpp computed for a prompt's fixed prefix on disk. On a CPU, reading that prefix takes minutes."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tools.backends.service import request
from tools.storage import digest, replacing

MARK = "\u2063"  # marks where the variable text begins


@dataclass(frozen=True)
class Prefixes:
    port: int
    folder: Path
    limit_mb: int
    timeout_s: float

    @contextmanager
    def loaded(self, fixed: Sequence[Mapping[str, Any]], extra_body: Mapping[str, Any]) -> Iterator[None]:
        """Lock the server's only slot, and load exactly `fixed` into it, for the duration of the block.

        The match must be exact, because a recurrent model cannot wind its state back to a shorter prefix.
        """
        from filelock import FileLock

        with FileLock(self.folder / f"{self.port}.lock"):
            with suppress(OSError):  # only speed is lost, and the request itself reports a server that is down
                self._load(self._text(fixed, extra_body))
            yield

    def holds(self, fixed: Sequence[Mapping[str, Any]], extra_body: Mapping[str, Any]) -> bool:
        with suppress(OSError):
            return self._file(self._text(fixed, extra_body)).exists()
        return False

    def _text(self, fixed: Sequence[Mapping[str, Any]], extra_body: Mapping[str, Any]) -> str:
        messages = [*fixed, {"role": "user", "content": MARK}]
        return str(self._post("/apply-template", {"messages": messages, **extra_body})["prompt"].rpartition(MARK)[0])

    def _file(self, text: str) -> Path:
        return self.folder / f"{digest(text)[:32]}.bin"

    def _load(self, text: str) -> None:
        file = self._file(text)
        with suppress(OSError):
            os.utime(file)
            self._post("/slots/0?action=restore", {"filename": file.name})
            return
        self._post("/completion", {"prompt": text, "n_predict": 0})
        with replacing(file) as draft:
            self._post("/slots/0?action=save", {"filename": draft.name})
        self._make_room(file)

    def _make_room(self, file: Path) -> None:
        """Delete the states that were used longest ago. The new one stays, or each request would compute it again."""
        total_bytes = 0
        for path in sorted(self.folder.glob("*.bin"), key=lambda path: -path.stat().st_mtime):
            if (total_bytes := total_bytes + path.stat().st_size) > self.limit_mb * 1e6 and path != file:
                path.unlink()

    def _post(self, path: str, body: Mapping[str, Any]) -> Any:
        status, reply = request(self.port, path, json.dumps(body).encode(), self.timeout_s)
        if status != 200:
            raise ConnectionError(reply)
        return json.loads(reply)
