"""Let workers share one slot of GPU memory. The worker that holds it keeps it until another asks."""

import fcntl
from pathlib import Path


class GpuSlot:
    """The slot is held through file locks, which the kernel releases however a worker ends."""

    def __init__(self, path: Path) -> None:
        self._slot, self._queue = path.open("a"), path.with_suffix(".queue").open("a")
        self.held = False

    def take(self) -> None:
        if not self.held:
            fcntl.flock(self._queue, fcntl.LOCK_EX)
            fcntl.flock(self._slot, fcntl.LOCK_EX)
            fcntl.flock(self._queue, fcntl.LOCK_UN)
            self.held = True

    def wanted(self) -> bool:
        try:
            fcntl.flock(self._queue, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        fcntl.flock(self._queue, fcntl.LOCK_UN)
        return False

    def leave(self) -> None:
        fcntl.flock(self._slot, fcntl.LOCK_UN)
        self.held = False
