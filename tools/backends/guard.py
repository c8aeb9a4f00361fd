"""Run a command for as long as standard input stays open: `python guard.py RESTARTS COMMAND...`.

The kernel closes that pipe however its owner ends, `kill -9` included, so nothing is left behind. Once the owner has
written to it, to say that the command came up, a command that ends is started again.
"""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

GRACE_S = 10


def _stop(child: "subprocess.Popen[bytes]") -> None:
    with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
        os.killpg(child.pid, signal.SIGTERM)
        child.wait(GRACE_S)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)  # Also kill whatever the command started.


def main() -> None:
    restarts, command = int(sys.argv[1]), sys.argv[2:]
    came_up, ending = threading.Event(), threading.Event()

    def watch_owner() -> None:
        while os.read(0, 1):
            came_up.set()
        ending.set()

    threading.Thread(target=watch_owner, daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: ending.set())
    for _ in range(restarts + 1):
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
        while child.poll() is None and not ending.wait(0.1):
            pass
        _stop(child)
        if ending.is_set():
            return
        if not came_up.is_set():
            break
    sys.exit(child.returncode)


if __name__ == "__main__":
    main()
