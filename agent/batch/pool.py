"""Run items in processes that can be killed, so that a crash or a hang costs one item."""

import faulthandler
import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cache
from multiprocessing.connection import Connection, wait
from typing import Any

from agent.batch import forking
from agent.budget import Meter
from agent.runs.folder import ItemResult
from agent.runs.item import Job, give_up, process
from agent.runs.manifest import Item
from agent.trace.writer import Trace
from tools.audio import heap, progress
from tools.backends.client import Worker

GRACE_S = 60  # An item gets this long after its budget runs out, to finish its last call and deliver.

StartWorker = Callable[[str], Worker | None]


@dataclass(frozen=True)
class WorkerRequest:
    """An item process asks for a worker that starts on demand, and waits for the answer."""

    capability: str


@dataclass(frozen=True)
class Readings:
    """An item process has no terminal. It asks for one of these to be chosen, and waits for the answer."""

    meanings: Sequence[str]


@dataclass(frozen=True)
class MoreTime:
    """An item process says how much longer it may take, for a long recording or to write the outputs."""

    seconds: float


class ItemProcess:
    """This is one process that edits one item at a time."""

    def __init__(self, job: Job, item: Item, context: forking.Context) -> None:
        self.job, (self.pipe, theirs) = job, multiprocessing.Pipe()
        self.process = context.Process(target=_serve, args=(theirs, job, dict(os.environ)), daemon=True)
        with forking.holding_interrupts():
            self.process.start()
        theirs.close()
        self.begin(item)

    def begin(self, item: Item) -> None:
        self.item, self.started, self._more_s = item, time.monotonic(), 0.0
        with suppress(ConnectionError):  # the next poll finds it dead
            self.pipe.send(item)

    def poll(self) -> ItemResult | WorkerRequest | Readings | None:
        try:
            if self.pipe.poll():
                if isinstance(answer := self.pipe.recv(), OSError):
                    raise answer from None
                if isinstance(answer, MoreTime):
                    self._more_s += answer.seconds
                    return None
                assert isinstance(answer, ItemResult | WorkerRequest | Readings)
                return answer
        except (EOFError, ConnectionError):
            self.process.join(1)
            return self._abandon(f"the process that edited it died (exit code {self.process.exitcode})")
        if time.monotonic() - self.started > (budget_s := self.job.config.budgets.seconds + self._more_s) + GRACE_S:
            return self._abandon(f"it was stopped after the budget of {budget_s:g} seconds")
        return None

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        self.pipe.close()

    def _abandon(self, reason: str) -> ItemResult:
        self.stop()
        folder = self.job.folder.item(self.item.id)
        with Trace(folder, Meter(started=self.started)) as trace:
            # If the process never got past reading the input, reading it here could end the whole run.
            result = give_up(self.item, self.job, trace, reason, read=trace.resume())
        self.job.folder.save(result := result.model_copy(update={"abandoned": True}))
        return result


class Pool:
    def __init__(self, job: Job, workers: int, start_worker: StartWorker, context: forking.Context) -> None:
        self.job, self.workers, self._start_worker, self._context = job, workers, start_worker, context
        self.waiting = deque[Item]()
        self._busy, self._idle = list[ItemProcess](), list[ItemProcess]()

    def __len__(self) -> int:
        return len(self.waiting) + len(self._busy)

    def poll(self) -> Iterator[ItemResult]:
        """Start waiting items, and yield those that end within half a second. No more start until the next poll."""
        while self.waiting and len(self._busy) < self.workers:
            if not self._idle:
                self._busy.append(ItemProcess(self.job, self.waiting.popleft(), self._context))
            elif self._idle[-1].process.is_alive():
                self._busy.append(worker := self._idle.pop())
                worker.begin(self.waiting.popleft())
            else:
                self._idle.pop().stop()
        wait([worker.pipe for worker in self._busy], timeout=0.5)
        for worker in list(self._busy):
            answer = worker.poll()
            if isinstance(answer, WorkerRequest | Readings):
                self._grant(answer, worker)
            elif answer:
                self._busy.remove(worker)
                self._idle.append(worker)
                yield answer

    def _grant(self, request: WorkerRequest | Readings, asker: ItemProcess) -> None:
        """Start a worker or ask the person, pausing every item's clock, since any of them may be waiting for that."""
        asked_at = time.monotonic()
        if isinstance(request, Readings):
            answer: object = self.job.ask(request.meanings) if self.job.ask else 0
        else:
            answer = self._start_worker(request.capability)
        for each in self._busy:
            each.started += time.monotonic() - asked_at
        with suppress(ConnectionError):  # The next poll finds it dead.
            asker.pipe.send(answer)

    def close(self) -> None:
        """Stop the processes, and put the unfinished items back in the queue."""
        for worker in [*self._busy, *self._idle]:
            worker.stop()
        self.waiting.extendleft(worker.item for worker in reversed(self._busy))
        self._busy, self._idle = [], []


def run(items: Sequence[Item], job: Job, workers: int) -> Generator[ItemResult]:
    """Edit the items, and yield the results in the order in which they finish."""
    with closing(Pool(job, workers, job.models.start_worker, forking.prepare())) as pool:
        pool.waiting.extend(items)
        while pool:
            yield from pool.poll()


def _serve(pipe: Connection, job: Job, environment: dict[str, str]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    os.environ.clear()
    os.environ.update(environment)  # The fork server's environment dates from its own start.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    heap.reuse_freed_memory()

    more_s = 0.0

    def allow(seconds: float) -> None:
        nonlocal more_s
        more_s += seconds
        pipe.send(MoreTime(seconds))
        _end_if_hung(job, more_s)

    def ask_parent(request: WorkerRequest | Readings) -> Any:
        faulthandler.cancel_dump_traceback_later()
        pipe.send(request)
        answer = pipe.recv()
        _end_if_hung(job, more_s)
        return answer

    models = replace(job.models, start_worker=cache(lambda capability: ask_parent(WorkerRequest(capability))))
    job = replace(job, models=models, allow=allow, ask=job.ask and (lambda meanings: ask_parent(Readings(meanings))))
    with suppress(EOFError, ConnectionError):
        while True:
            item, more_s = pipe.recv(), 0
            _end_if_hung(job)
            try:
                with progress.logged(item.id):
                    answer: object = process(item, job)
            except OSError as error:  # The run deals with a full disk.
                answer = error
            faulthandler.cancel_dump_traceback_later()
            pipe.send(answer)


def _end_if_hung(job: Job, more_s: float = 0) -> None:
    """Set a watchdog that ends the process, since hung native code blocks Python threads and the parent may be gone."""
    timeout_s = min(job.config.budgets.seconds + 2 * GRACE_S + more_s, 1e7)
    faulthandler.dump_traceback_later(timeout_s, exit=True, file=2)  # In a fork, `sys.stderr` may be no file.


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
