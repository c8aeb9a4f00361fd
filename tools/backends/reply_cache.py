"""Cache model replies on disk, keyed by everything that went into them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tools.storage import replacing


@dataclass(frozen=True)
class ReplyCache:
    folder: Path | None = None

    def get_or_ask(self, key: str | None, ask: Callable[[], bytes]) -> tuple[bytes, bool]:
        """Return the reply, and whether it came from the cache. Nothing is stored without a key."""
        if self.folder is None or key is None:
            return ask(), False
        path = self.folder / key[:2] / key
        if path.exists():
            return path.read_bytes(), True
        reply = ask()
        with replacing(path) as draft:
            draft.write_bytes(reply)
        return reply, False
