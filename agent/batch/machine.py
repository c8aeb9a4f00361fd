"""Run one machine's part of a run: its servers and its item processes."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace

from agent import report
from agent.batch import forking
from agent.batch.health import HealthCheck
from agent.batch.pool import Pool
from agent.config import Config
from agent.models.clients import no_worker
from agent.models.servers import Servers
from agent.plan.steps import Plan
from agent.runs import provenance
from agent.runs.folder import ItemResult, RunFolder
from agent.runs.item import Job
from agent.runs.manifest import Item
from agent.trace.events import Author
from tools.backends.client import WITH_WEIGHTS, Worker
from tools.backends.llm.servers import Notify
from tools.media.sound_library import Library


@dataclass(frozen=True)
class Assignment:
    """An assignment holds what a machine needs to know to start its part."""

    config: Config
    folder: RunFolder
    workers: int = 1
    one_file: bool = False
    sounds: Library | None = None
    plan: Plan | None = None
    on_a_node: bool = False  # whether the config was chosen on another machine


class Machine:
    """A machine edits items with its own servers and processes, which all end when `stack` closes."""

    def __init__(self, assignment: Assignment, stack: ExitStack, notify: Notify) -> None:
        config, folder, plan = assignment.config, assignment.folder, assignment.plan
        context = forking.from_here() if plan and assignment.one_file else forking.prepare(not plan, assignment.workers)
        self._health, self._one_file = HealthCheck(notify), assignment.one_file
        # The job keeps the run's config, by which a resumed run knows what is done. Only the models are the node's.
        own, why = config.chosen_again() if assignment.on_a_node else (config, "")
        if why:
            notify(f"Config: {own.name}, since {why}.")
        self._servers = stack.enter_context(closing(Servers(own, assignment.sounds, folder.server_logs, notify)))
        if not plan:
            self._servers.start_all()
        author: Author = "saved plan" if plan else "agent"
        self._job = Job(
            config,
            folder,
            replace(self._servers.models, start_worker=no_worker),  # An item's process asks the pool.
            plan=plan,
            author=author,
            draw=report.write_item,
            ask=_ask_at_the_terminal if self._one_file and _has_terminal() else None,
            compact=not self._one_file,
            made_with={} if self._one_file else provenance.of(config, assignment.sounds, planning=not plan),
        )
        self._pool = stack.enter_context(closing(Pool(self._job, assignment.workers, self._start_worker, context)))
        self.models = self._servers.describe()

    def edit(self, items: Iterable[Item]) -> Iterator[ItemResult]:
        self._pool.waiting.extend(items)
        while self._pool:
            yield from self.poll()

    def poll(self, more: Iterable[Item] = ()) -> Iterator[ItemResult]:
        self._pool.waiting.extend(more)
        for result in self._pool.poll():
            yield result
            if not self._one_file:  # A one-file run has no later items to protect.
                self._health.check(result, self._job)

    def _start_worker(self, name: str) -> Worker | None:
        worker, capability = self._servers.worker(name), name.removesuffix(WITH_WEIGHTS)
        self.models = self._servers.describe()
        if worker and not worker.awaits_weights:  # The health check watches it from now on.
            models = self._job.models
            self._job = replace(self._job, models=replace(models, workers={**models.workers, capability: worker}))
        return worker


def _has_terminal() -> bool:
    return os.isatty(0) and os.isatty(1)


def _ask_at_the_terminal(meanings: Sequence[str]) -> int:
    """Return the number, from 0, of the reading that the person wants. Any other answer keeps the first."""
    print("This can be read in more than one way:")
    for number, meaning in enumerate(meanings, 1):
        print(f"  {number}. {meaning if meaning.isprintable() else ascii(meaning)}")
    try:
        answer = input("Which did you mean? [1] ").strip()
    except EOFError:
        return 0
    return int(answer) - 1 if answer in map(str, range(1, len(meanings) + 1)) else 0
