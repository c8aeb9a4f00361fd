"""Remove this process's temporary files when it ends, even if it is killed."""

import os
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

# The watcher reads paths until the pipe closes, which the system does however the process ends.
_WATCHER = """
import os, sys
for path in set(filter(os.path.lexists, sys.stdin.buffer.read().split(b"\\0")[:-1])):
    import contextlib, shutil
    with contextlib.suppress(OSError):
        shutil.rmtree(path) if os.path.isdir(path) else os.unlink(path)
"""


def remove_at_exit(path: Path) -> None:
    """The name must be one that nothing else will ever have, since it may be removed long after it was given up."""
    with suppress(OSError):  # Work goes on without a watcher, as on a machine that allows no more processes.
        os.write(_pipe(os.getpid()), os.fsencode(path.absolute()) + b"\0")


@cache
def _pipe(process_id: int) -> int:
    """Start a watcher for this process. A fork has another id, and so gets its own."""
    reading, writing = os.pipe()
    # The shell leaves the watcher behind in a session of its own, where no signal to this program reaches it.
    command = ["/bin/sh", "-c", 'exec 3<&0; "$@" <&3 &', "sh", sys.executable, "-I", "-S", "-c", _WATCHER]
    quiet = subprocess.DEVNULL
    subprocess.run(command, stdin=reading, stdout=quiet, stderr=quiet, cwd="/", start_new_session=True)
    os.close(reading)
    return writing
