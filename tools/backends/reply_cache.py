"""Cache model replies on disk, keyed by everything that went into them."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tools.storage import is_disk_full, replacing

CHECKSUM_BYTES = 32  # An entry is the SHA-256 of the reply, and then the reply.


@dataclass(frozen=True)
class ReplyCache:
    folder: Path | None = None

    def get_or_ask(self, key: str | None, ask: Callable[[], bytes]) -> tuple[bytes, bool]:
        """Return the reply, and whether it came from the cache. Nothing is stored without a key."""
        if self.folder is None or key is None:
            return ask(), False
        path = self.folder / key[:2] / key
        with suppress(OSError, ValueError):  # An entry that is missing, unreadable or damaged in any way is a miss.
            return _checked(path.read_bytes()), True
        reply = ask()
        try:
            with replacing(path) as draft, draft.open("wb") as file:
                file.writelines([hashlib.sha256(reply).digest(), reply])
        except OSError as error:
            if is_disk_full(error):
                raise
        return reply, False


def _checked(entry: bytes) -> bytes:
    """Return the entry's reply, or raise if it is damaged."""
    checksum, reply = entry[:CHECKSUM_BYTES], entry[CHECKSUM_BYTES:]
    if hashlib.sha256(reply).digest() != checksum:
        raise ValueError("the checksum differs")
    return reply
