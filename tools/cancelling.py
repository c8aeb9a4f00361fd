"""Let a person cancel long work at once, and see how far it has got.

A model's call or a native filter cannot be interrupted. So the work runs in a thread that its caller can leave behind,
and that ends at its next `check`. Whatever would leave something lasting, such as a file, checks first.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from typing import TypeVar

Done = TypeVar("Done")
POLL_S = 0.05
GRACE_S = 0.5  # Work that has passed its last check gets this long to end, so that its caller learns that it did.


class Stopped(BaseException):
    """Like `KeyboardInterrupt`, this passes every handler that would take it for a failure and try something else."""


@dataclass
class Watch:
    """A watch belongs to one piece of work. Any thread may cancel it, or read how much of it is done."""

    cancelled: threading.Event = field(default_factory=threading.Event)
    share_done: float | None = None

    def run(self, work: Callable[[], Done]) -> Done:
        """Return the work's result, or raise `Stopped` soon after it is cancelled."""
        done = Future[Done]()

        def watched() -> None:
            _WATCH.set(self)
            try:
                check()
                done.set_result(work())
            except BaseException as error:
                done.set_exception(error)

        threading.Thread(target=copy_context().run, args=(watched,), daemon=True).start()
        try:
            while not wait([done], POLL_S).done:
                if self.cancelled.is_set() and not wait([done], GRACE_S).done:
                    raise Stopped
        except KeyboardInterrupt:
            self.cancelled.set()
            raise
        return done.result()


_WATCH: ContextVar[Watch | None] = ContextVar("watch", default=None)


def check() -> None:
    """Raise `Stopped` if this thread's work has been cancelled."""
    if (watch := _WATCH.get()) and watch.cancelled.is_set():
        raise Stopped


def counted(parts: Iterable[Done], total: float) -> Iterator[Done]:
    """Yield the parts of a long job, noting what share of them is done, and stopping if it is cancelled."""
    watch = _WATCH.get() or Watch()
    for number, part in enumerate(parts):
        check()
        watch.share_done = min(1, number / total)
        yield part
