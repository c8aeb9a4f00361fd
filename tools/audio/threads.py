"""Work on the blocks of a long clip with several cores. NumPy, hashlib and pedalboard let other threads run."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from tools import cancelling

Job = TypeVar("Job")
Done = TypeVar("Done")
MOST_THREADS = 4  # Each holds a block, so this bounds the memory.


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def mapped(work: Callable[[Job], Done], jobs: Iterable[Job], threaded: bool = True) -> Iterator[Done]:
    """Yield the result of each job in order, working only a few jobs ahead of the reader."""
    if not threaded:
        for job in jobs:
            cancelling.check()
            yield work(job)
        return
    with ThreadPoolExecutor(count := min(usable_cores(), MOST_THREADS)) as pool:
        pending = deque[Future[Done]]()
        for job in jobs:
            cancelling.check()
            pending.append(pool.submit(work, job))
            if len(pending) > count + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def ahead(results: Iterator[Done]) -> Iterator[Done]:
    """Yield the results, while another thread makes the next one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(list, islice(results, 1))
        while made := coming.result():
            cancelling.check()
            coming = pool.submit(list, islice(results, 1))
            yield made[0]


def alongside(background: Callable[[], object], work: Callable[[], Done]) -> Done:
    """Do `work` in this thread while another runs `background`, and wait for both."""
    with ThreadPoolExecutor(1) as pool:
        other, done = pool.submit(background), work()
        other.result()
    return done
