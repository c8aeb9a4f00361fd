"""Cache model replies on disk, keyed by everything that went into them."""

import hashlib
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tools.storage import is_disk_full, replacing

_HEADER = struct.Struct("<d32s")  # An entry begins with the seconds that its reply took, and a SHA-256 of both.


@dataclass(frozen=True)
class ReplyCache:
    folder: Path | None = None

    def get_or_ask(self, key: str | None, ask: Callable[[], bytes]) -> tuple[bytes, bool]:
        """Return the reply, and whether it came from the cache. Nothing is stored without a key."""
        if self.folder is None or key is None:
            return ask(), False
        path = self.folder / key[:2] / key
        with suppress(
            OSError, ValueError, struct.error
        ):  # An entry that is missing, unreadable or damaged in any way is a miss.
            return _checked(path.read_bytes()), True
        started, reply = time.monotonic(), ask()
        seconds = time.monotonic() - started
        try:
            with replacing(path) as draft, draft.open("wb") as file:
                file.writelines([_HEADER.pack(seconds, _checksum(seconds, reply)), reply])
        except OSError as error:
            if is_disk_full(error):
                raise
        return reply, False

    def original_seconds(self, key: str | None) -> float | None:
        """Return how long the model took over a reply that `get_or_ask` has just found in the cache."""
        if self.folder and key:
            with suppress(OSError, struct.error), (self.folder / key[:2] / key).open("rb") as file:
                return float(_HEADER.unpack(file.read(_HEADER.size))[0])
        return None


def _checksum(seconds: float, reply: bytes) -> bytes:
    checksum = hashlib.sha256(seconds.hex().encode())
    checksum.update(reply)
    return checksum.digest()


def _checked(entry: bytes) -> bytes:
    """Return the entry's reply, or raise if it is damaged."""
    (seconds, checksum), reply = _HEADER.unpack_from(entry), entry[_HEADER.size :]
    if _checksum(seconds, reply) != checksum:
        raise ValueError("the checksum differs")
    return reply
