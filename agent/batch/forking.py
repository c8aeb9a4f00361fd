"""Item processes are forked from one that has done their imports, so each starts in milliseconds."""

import gc
import importlib
import multiprocessing
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import forkserver, resource_tracker, util
from multiprocessing.context import ForkContext, ForkServerContext, SpawnContext
from pathlib import Path

from tools.cleanup import remove_at_exit

Context = ForkContext | ForkServerContext | SpawnContext
FOR_PLANNING = ["openai.resources.chat"]
SLOW = ["av", "pyloudnorm", "scipy.ndimage", "scipy.signal"]  # every caption needs these, but a saved plan may not


def prepare(planning: bool = False, workers: int = 1) -> Context:
    """Start the fork server without waiting for its imports, which the first call decides, and return its context."""
    modules = ["agent.batch"]  # It decides how NumPy is loaded, so it comes before anything that would load it.
    if planning:
        modules += FOR_PLANNING
    if planning or workers > 2:
        modules += SLOW
    forkserver.set_forkserver_preload([*modules, "agent.batch.preloaded"])
    resource_tracker.ensure_running()
    try:
        with holding_interrupts():
            remove_at_exit(Path(util.get_temp_dir()))
            forkserver.ensure_running()
    except OSError:  # This happens when TMPDIR is too long for a socket's name, for example.
        return multiprocessing.get_context("spawn")
    return multiprocessing.get_context("forkserver")


def from_here() -> Context:
    """Do an item's imports in this process, and return a context that forks it.

    A fork server would import everything a second time, which takes longer than a short saved plan. This suits only a
    process that has started no server yet, since the item's process would inherit its pipes.
    """
    if threading.active_count() > 1:  # A lock that another thread holds would never be released in the fork.
        return prepare()
    gc.disable()  # Imports leave little garbage, and collections would take a tenth of their time.
    try:
        for name in ("jinja2", "agent.batch.preloaded"):
            importlib.import_module(name)
    finally:
        gc.enable()
    return multiprocessing.get_context("fork")


@contextmanager
def holding_interrupts() -> Iterator[None]:
    """A process that is started inside inherits the mask, and so prints no traceback if Ctrl-C comes as it starts."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
