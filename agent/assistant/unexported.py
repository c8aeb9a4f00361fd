"""Keep an assistant's edits on the disk until they are exported, so that they outlive the server."""

import shutil
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from agent.session import saved
from agent.session.session import Session


class Unexported:
    """This is the place for the edits of some files. A second server that opens them meanwhile gets another."""

    def __init__(self, root: Path, paths: Sequence[Path], track: int | None) -> None:
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        for number in count(1):
            self.folder = root / f"{saved.name_for(paths, track)}-{number}"
            self._lock = FileLock(f"{self.folder}.lock", thread_local=False)
            try:
                self._lock.acquire(timeout=0)
            except Timeout:
                continue
            return

    @property
    def exists(self) -> bool:
        return (self.folder / saved.NAME).is_file()

    def save(self, session: Session) -> None:
        if len(session.history.states) > 1:
            session.save(self.folder)

    def drop(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def release(self) -> None:
        self._lock.release()
