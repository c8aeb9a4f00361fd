"""Item processes are forked from one that has done their imports, so each starts in milliseconds."""

import multiprocessing
import signal
import subprocess
from functools import cache
from multiprocessing import forkserver, resource_tracker, util
from multiprocessing.context import ForkServerContext, SpawnContext

FOR_PLANNING = ["openai.resources.chat"]
SLOW = ["av", "pyloudnorm", "scipy.ndimage", "scipy.signal"]  # every caption needs these, but a saved plan may not


def prepare(planning: bool = False, workers: int = 1) -> ForkServerContext | SpawnContext:
    """Start the fork server without waiting for its imports, which the first call decides, and return its context."""
    modules = ["agent.batch"]  # It decides how NumPy is loaded, so it comes before anything that would load it.
    if planning:
        modules += FOR_PLANNING
    if planning or workers > 2:
        modules += SLOW
    forkserver.set_forkserver_preload([*modules, "agent.batch.preloaded"])
    resource_tracker.ensure_running()
    # The server inherits the mask, and so prints no traceback if Ctrl-C comes during its imports.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        _remove_after_exit(util.get_temp_dir())
        forkserver.ensure_running()
    except OSError:  # This happens when TMPDIR is too long for a socket's name, for example.
        return multiprocessing.get_context("spawn")
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return multiprocessing.get_context("forkserver")


@cache
def _remove_after_exit(folder: str) -> "subprocess.Popen[bytes]":
    """Have the folder of the server's socket removed even if the run is killed, by a shell that waits for its end."""
    command = ["/bin/sh", "-c", 'read -r _; rm -rf -- "$0"', folder]
    quiet = subprocess.DEVNULL
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True)
