"""Item processes are forked from one that has done their imports, so each starts in milliseconds."""

import multiprocessing
import signal
from multiprocessing import forkserver, resource_tracker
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
        forkserver.ensure_running()
    except OSError:  # This happens when TMPDIR is too long for a socket's name, for example.
        return multiprocessing.get_context("spawn")
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return multiprocessing.get_context("forkserver")
