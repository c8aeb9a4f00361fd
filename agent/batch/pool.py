"""Run items in processes that can be killed, so that a crash or a hang costs one item."""

import faulthandler
import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from multiprocessing.connection import Connection, wait

from agent.batch import forking
from agent.batch.on_demand import WorkerWanted
from agent.budget import Meter
from agent.runs.folder import ItemResult
from agent.runs.item import Job, give_up, process
from agent.runs.manifest import Item
from agent.trace.writer import Trace

GRACE_S = 60  # for an item to finish its last call and deliver, once its budget has run out


class ItemProcess:
    """One process, which takes an item at a time."""

    def __init__(self, job: Job, item: Item) -> None:
        self.job, (self.pipe, theirs) = job, multiprocessing.Pipe()
        self.process = forking.prepare().Process(target=_serve, args=(theirs, job, dict(os.environ)), daemon=True)
        self.process.start()
        theirs.close()
        self.begin(item)

    def begin(self, item: Item) -> None:
        self.item, self.started = item, time.monotonic()
        with suppress(ConnectionError):  # the next poll finds it dead
            self.pipe.send(item)

    def poll(self) -> ItemResult | None:
        try:
            if self.pipe.poll():
                if isinstance(answer := self.pipe.recv(), OSError | WorkerWanted):
                    raise answer from None
                assert isinstance(answer, ItemResult)
                return answer
        except (EOFError, ConnectionError):
            self.process.join(1)
            return self._abandon(f"the process that edited it died (exit code {self.process.exitcode})")
        if time.monotonic() - self.started > self.job.config.budgets.seconds + GRACE_S:
            return self._abandon(f"it was stopped after the budget of {self.job.config.budgets.seconds:g} seconds")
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
    def __init__(self, job: Job, workers: int, items: Iterable[Item] = ()) -> None:
        self.job, self.workers, self.waiting = job, workers, deque(items)
        self._busy, self._idle = list[ItemProcess](), list[ItemProcess]()

    def __len__(self) -> int:
        return len(self.waiting) + len(self._busy)

    def poll(self) -> Iterator[ItemResult]:
        """The items that end within half a second. No other is begun until the next poll."""
        while self.waiting and len(self._busy) < self.workers:
            if not self._idle:
                self._busy.append(ItemProcess(self.job, self.waiting.popleft()))
            elif self._idle[-1].process.is_alive():
                self._busy.append(worker := self._idle.pop())
                worker.begin(self.waiting.popleft())
            else:
                self._idle.pop().stop()
        wait([worker.pipe for worker in self._busy], timeout=0.5)
        for worker in list(self._busy):
            if result := worker.poll():
                self._busy.remove(worker)
                self._idle.append(worker)
                yield result

    def close(self) -> None:
        """The items under way wait again."""
        for worker in [*self._busy, *self._idle]:
            worker.stop()
        self.waiting.extendleft(worker.item for worker in reversed(self._busy))
        self._busy, self._idle = [], []


def run(items: Sequence[Item], job: Job, workers: int) -> Generator[ItemResult]:
    """Results in the order in which they finish."""
    with closing(Pool(job, workers, items)) as pool:
        while pool:
            yield from pool.poll()


def _serve(pipe: Connection, job: Job, environment: dict[str, str]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    os.environ.clear()
    os.environ.update(environment)  # the fork server's is that of its own start
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            item = pipe.recv()
            # Native code that hangs keeps that thread from running, and the parent may be gone.
            faulthandler.dump_traceback_later(min(job.config.budgets.seconds + 2 * GRACE_S, 1e7), exit=True)
            try:
                answer: object = process(item, job)
            except (OSError, WorkerWanted) as error:  # for the run to deal with
                answer = error
            faulthandler.cancel_dump_traceback_later()
            pipe.send(answer)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
