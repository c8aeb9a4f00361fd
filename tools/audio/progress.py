"""Show how far the work on a long recording has got: in one line on a terminal, or now and then in a log."""

import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeVar

from tools import cancelling

Part = TypeVar("Part")
LONG_RECORDING_S = 120
QUIET_S = 2  # Work that ends sooner shows no progress.
TERMINAL_EVERY_S, LOG_EVERY_S = 0.5, 10


@dataclass
class Reached:
    """Only the thread that does the work changes this. Another reads it, since the work may be in native code."""

    stages: list[str] = field(default_factory=list)
    share: float | None = None  # of the present pass through the recording
    passes: int = 0
    is_long: bool = False
    started: float = field(default_factory=time.monotonic)

    @property
    def doing(self) -> str:
        number = f" of pass {self.passes}" if self.passes > 1 else ""
        share = "" if (done := self.share) is None else f", {done:.0%}{number}"
        return f"{': '.join(self.stages) or 'working'}{share}"

    def __str__(self) -> str:
        return f"{self.doing} ({time.monotonic() - self.started:.0f} s so far)"


_PROGRESS: ContextVar[Reached | None] = ContextVar("progress", default=None)


@contextmanager
def logged(name: str) -> Iterator[object]:
    """Where nobody watches a terminal, write a line now and then, once the work has met a long recording."""
    progress = Reached()

    def write() -> None:
        if progress.is_long:
            print(f"{name}: {progress}", file=sys.stderr, flush=True)

    with nullcontext() if _is_terminal() else _showing(progress, write, LOG_EVERY_S, LOG_EVERY_S):
        yield progress


@contextmanager
def noted_in(progress: Reached) -> Iterator[None]:
    """Write nothing, for a caller that shows the progress itself."""
    token = _PROGRESS.set(progress)
    try:
        yield
    finally:
        _PROGRESS.reset(token)


@contextmanager
def stage(doing: str, duration_s: float) -> Iterator[None]:
    """Name the work on a recording of that length. Stages can lie within one another."""
    if duration_s <= LONG_RECORDING_S or not (_PROGRESS.get() or _is_terminal()):
        yield
        return
    with nullcontext(known) if (known := _PROGRESS.get()) else _on_terminal() as progress:
        outer = progress.share, progress.passes
        progress.stages.append(doing)
        progress.share, progress.passes, progress.is_long = None, 0, True
        try:
            yield
        finally:
            progress.stages.pop()
            progress.share, progress.passes = outer


def counted(parts: Iterable[Part], total: int) -> Iterator[Part]:
    """Yield the parts of one pass through a recording, and stop if the work is cancelled."""
    progress = _PROGRESS.get()
    if not progress or progress.share is not None:  # A pass within a part of another is not counted.
        progress = Reached()
    progress.passes += 1
    try:
        for number, part in enumerate(parts):
            cancelling.check()
            progress.share = min(1, number / max(1, total))
            yield part
    finally:
        progress.share = None


def _is_terminal() -> bool:
    return bool(sys.stderr and sys.stderr.isatty())


@contextmanager
def _on_terminal() -> Iterator[Reached]:
    progress, width = Reached(), 0

    def write() -> None:
        nonlocal width
        text = str(progress)[: shutil.get_terminal_size().columns - 1]
        print(f"\r{text:{width}}", end="", file=sys.stderr, flush=True)
        width = len(text)

    try:
        with _showing(progress, write, QUIET_S, TERMINAL_EVERY_S):
            yield progress
    finally:
        if width:
            print(f"\r{'':{width}}\r", end="", file=sys.stderr, flush=True)


@contextmanager
def _showing(progress: Reached, write: Callable[[], None], first_s: float, every_s: float) -> Iterator[None]:
    ended = threading.Event()

    def repeat() -> None:
        wait_s = first_s
        with suppress(OSError):  # The work goes on if whoever read the log has gone.
            while not ended.wait(wait_s):
                write()
                wait_s = every_s

    token, thread = _PROGRESS.set(progress), threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        _PROGRESS.reset(token)
