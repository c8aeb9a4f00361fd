"""Remember the outputs that a run wrote, since only those may be taken for done, or written over unasked."""

import glob
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from tools.errors import readable
from tools.storage import digest, file_sha256, write_text


@dataclass(frozen=True)
class Ledger:
    """It has a file for each output, so that items can write at the same time."""

    folder: Path

    def note(self, output: Path, inputs: Sequence[Path]) -> None:
        entry = {"format": 1, "path": readable(str(output.absolute())), **_state(output, inputs)}
        write_text(self._entry(output), json.dumps(entry))

    def holds(self, output: Path, inputs: Sequence[Path]) -> bool:
        """Return whether the file is still what this run wrote from these inputs."""
        with suppress(OSError, ValueError):
            entry = json.loads(self._entry(output).read_bytes())
            return _state(output, inputs).items() <= dict(entry).items()
        return False

    def may_write(self, output: Path, inputs: Sequence[Path]) -> bool:
        """Return whether nothing would be lost by writing there."""
        if not output.exists():
            return not output.is_symlink()
        return self.holds(output, inputs) or (self._entry(output).exists() and not output.stat().st_size)

    def beside(self, output: Path, inputs: Sequence[Path]) -> list[Path]:
        """Return the files that this run put beside an output, with its other tracks or its parts."""
        found = output.parent.glob(f"{glob.escape(output.stem)}[.-]*") if self.folder.exists() else ()
        return [path for path in found if self.holds(path, inputs)]

    def _entry(self, output: Path) -> Path:
        return self.folder / f"{digest(readable(str(output.resolve())))[:32]}.json"


def hashes(paths: Sequence[Path]) -> list[str]:
    """Hash the files that can be read."""
    found = []
    for path in paths:
        with suppress(OSError, ValueError):
            if path.is_file():
                about = path.stat()
                found.append(_sha256(path.absolute(), about.st_ino, about.st_size, about.st_ctime_ns))
    return found


def _state(output: Path, inputs: Sequence[Path]) -> dict[str, object]:
    return {"inputs": hashes(inputs), "output": hashes([output])}


@lru_cache(maxsize=1 << 16)
def _sha256(path: Path, *stamp: int) -> str:
    """A file is hashed once for as long as its `stamp` stays the same."""
    return file_sha256(path)
