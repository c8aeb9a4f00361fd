"""Do work in order on one other thread, which never keeps the program from ending."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

Returned = TypeVar("Returned")


class Background:
    """The standard executor would wait at exit for a download that has an hour to go."""

    def __init__(self) -> None:
        self._queue: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, daemon=True)

    def submit(self, work: Callable[[], Returned]) -> Future[Returned]:
        if not self._thread.ident:
            self._thread.start()
        self._queue.put((work, done := Future[Returned]()))
        return done

    def stop(self) -> None:
        self._queue.put(None)

    def _work(self) -> None:
        for work, done in iter(self._queue.get, None):
            if done.set_running_or_notify_cancel():
                try:
                    done.set_result(work())
                except BaseException as error:
                    done.set_exception(error)
