"""Run the page's jobs one after another on one thread, since a session does one thing at a time."""

import logging
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from agent.session.results import Cancelled
from tools import cancelling
from tools.audio import progress
from tools.errors import AgentError, readable

IDLE_S = 2


@dataclass
class QueuedJob:
    title: str
    run: Callable[["QueuedJob"], None]
    is_instruction: bool = False
    stages: list[tuple[str, str]] = field(default_factory=list)  # each stage's name and what it found
    notice: str = ""  # the latest word from the models, such as that one is being fetched
    began: float = field(default_factory=time.monotonic)
    watch: cancelling.Watch = field(default_factory=cancelling.Watch)
    reached: progress.Reached = field(default_factory=progress.Reached)
    done: Future[None] = field(default_factory=Future)

    @property
    def cancelled(self) -> bool:
        return self.watch.cancelled.is_set()

    def stop_if_cancelled(self) -> None:
        if self.cancelled:
            raise Cancelled("it was cancelled")


class Jobs(logging.Handler):
    """`publish` is called after each job, with its error if it had one. As a handler, this takes the notices.

    `when_idle` is called now and then between jobs, and returns whether there is something new to publish.
    """

    def __init__(self, publish: Callable[[str | None], None], when_idle: Callable[[], bool]) -> None:
        super().__init__()
        self._publish, self._when_idle, self._revision = publish, when_idle, 0
        self.notice = ""  # the latest one, whether or not a job was under way
        self._unfinished: list[QueuedJob] = []
        self._queue: queue.SimpleQueue[QueuedJob | None] = queue.SimpleQueue()
        # As a daemon, a model call of several minutes does not keep Ctrl+C from ending the program.
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def add(self, title: str, run: Callable[[QueuedJob], None], is_instruction: bool = False) -> QueuedJob:
        self._unfinished.append(job := QueuedJob(title, run, is_instruction))
        self._queue.put(job)
        return job

    def cancel(self) -> None:
        for job in list(self._unfinished):
            job.watch.cancelled.set()

    def stop(self) -> None:
        self._queue.put(None)
        self._thread.join(5)

    def emit(self, record: logging.LogRecord) -> None:
        self.notice = readable(record.getMessage())
        for job in self._unfinished[:1]:
            job.notice = self.notice

    def progress(self) -> dict[str, Any]:
        """Describe the job under way. The revision rises whenever there is a new view to fetch."""
        job = next(iter(self._unfinished[:1]), None)
        described = job and {
            "title": job.title,
            "is_instruction": job.is_instruction,
            "stages": list(job.stages),
            "notice": job.reached.doing if job.reached.share is not None and job.reached.stages else job.notice,
            "seconds": int(time.monotonic() - job.began),
            "cancelled": job.cancelled,
        }
        waiting = [each.title for each in self._unfinished[1:] if not each.cancelled]
        return {"job": described, "waiting": waiting, "revision": self._revision}

    @property
    def is_busy(self) -> bool:
        return bool(self._unfinished)

    def _next(self) -> QueuedJob | None:
        while True:
            with suppress(queue.Empty):
                return self._queue.get(timeout=IDLE_S)
            if self._when_idle():
                self._publish(None)
                self._revision += 1

    def _work(self) -> None:
        while job := self._next():
            job.began, failure = time.monotonic(), None
            try:
                job.stop_if_cancelled()
                with progress.noted_in(job.reached):
                    job.run(job)
            except Exception as error:
                failure = error
            try:
                self._publish(explained(failure, job.title) if failure else None)
            except Exception:  # The thread must live on, or the page would wait for ever.
                logging.getLogger(__name__).exception("The page could not be brought up to date.")
            self._revision += 1
            self._unfinished.pop(0)
            job.done.set_exception(failure) if failure else job.done.set_result(None)


def explained(error: Exception, title: str) -> str:
    if isinstance(error, Cancelled):
        return f"Cancelled, and not done: {title}."
    if isinstance(error, AgentError | OSError):
        return readable(str(error))
    logging.getLogger(__name__).error("A job failed.", exc_info=error)
    return readable(f"The editor has a bug: {error!r}. The terminal has the details.")
