"""Run an assistant's calls one after another, without ever making its client wait for long."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from itertools import count

from agent.assistant.calls import Calls, Reply
from agent.session.background import Background
from agent.session.results import Progress
from tools import cancelling
from tools.audio import progress
from tools.errors import InputError

PATIENCE_S = 40  # Clients give up after 60 s, and many do so whatever progress they are told of.
PULSE_S = 5
POLL_S = 0.05
Report = Callable[[str], Awaitable[object]]


@dataclass
class CallUnderWay:
    name: str
    done: Future[Reply] = field(default_factory=Future)
    news: list[str] = field(default_factory=list)  # the stages that it has passed, and the models' notices
    watch: cancelling.Watch = field(default_factory=cancelling.Watch)
    reached: progress.Reached = field(default_factory=progress.Reached)

    @property
    def doing(self) -> str:
        if not self.done.running():
            return f"{self.name} is waiting for an earlier call"
        return f"{self.name} is running" + (f": {self.reached.doing}" if self.reached.stages else "")


class Jobs(logging.Handler):
    """As a handler, this takes the notices that models are being fetched or started."""

    def __init__(self, calls: Calls) -> None:
        super().__init__()
        self._calls, self._thread, self._numbers = calls, Background(), count(1)
        self._unanswered: dict[int, CallUnderWay] = {}
        self._current: CallUnderWay | None = None
        calls.on_progress = self._note

    def emit(self, record: logging.LogRecord) -> None:
        if self._current:
            self._current.news.append(record.getMessage())

    def add(self, name: str, run: Callable[[], Reply]) -> int:
        def begin() -> Reply:
            self._current, self._calls.watch = job, job.watch
            with progress.noted_in(job.reached):
                return run()

        self._unanswered[number := next(self._numbers)] = job = CallUnderWay(name)
        job.done = self._thread.submit(begin)
        return number

    async def wait(self, number: int, report: Report) -> Reply:
        """Return the call's reply, or else in good time that it is still running. Progress is reported meanwhile."""
        if not (job := self._unanswered.get(number)):
            raise InputError(f"there is no job {number}, or its reply was given already")
        began = reported_at = time.monotonic()
        told = 0
        try:
            while True:
                is_done, doing = job.done.done(), job.doing
                is_due = not is_done and time.monotonic() - reported_at > PULSE_S
                for text in (fresh := job.news[told:]) or [doing] * is_due:
                    await report(text)
                    reported_at = time.monotonic()
                told += len(fresh)
                if is_done:
                    break
                if time.monotonic() - began > PATIENCE_S:
                    return {"job": number, "unfinished": f"{doing}. Call wait, or cancel", "news": job.news[-3:]}
                await asyncio.sleep(POLL_S)
        except asyncio.CancelledError:
            self.cancel(number)
            raise
        self._unanswered.pop(number, None)
        return job.done.result()

    def cancel(self, number: int) -> Reply:
        if not (job := self._unanswered.get(number)):
            raise InputError(f"there is no job {number}, or its reply was given already")
        if job.done.cancel():
            del self._unanswered[number]
            return {"cancelled": True}
        if job.done.running():
            job.watch.cancelled.set()
            self._calls.cancel()
        return {"job": number, "unfinished": "It stops within a second, unless it has ended. Call wait to see which"}

    def _note(self, passed: Progress) -> None:
        if self._current:
            self._current.news.append(f"{passed.stage}: {passed.text}")
