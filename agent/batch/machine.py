"""One machine's part of a run: its servers and its item processes."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from agent.batch import forking
from agent.batch.health import HealthCheck
from agent.batch.on_demand import OnDemand, WorkerWanted
from agent.batch.pool import Pool
from agent.config import Config
from agent.models.startup import prepared, reply_cache, start_captioner, start_planner, start_wanted, start_workers
from agent.plan.plan_file import SavedPlan
from agent.plan.steps import Plan
from agent.runs import meta
from agent.runs.folder import ItemResult, RunFolder
from agent.runs.item import Job
from agent.runs.manifest import Item
from tools.audio.library import Library
from tools.backends.llm.servers import Notify


@dataclass(frozen=True)
class Assignment:
    """What a machine needs to know to start its part."""

    config: Config
    folder: RunFolder
    workers: int = 1
    output: Path | None = None
    sounds: Library | None = None
    plan: Plan | None = None


def start(assignment: Assignment, servers: ExitStack, notify: Notify) -> tuple[Job, dict[str, Any]]:
    """The job, with its servers up for as long as `servers` is open, and the record of its models."""
    config, folder = assignment.config, assignment.folder
    job = Job(config, folder, None, cache=reply_cache(config), output=assignment.output, library=assignment.sounds)
    if assignment.plan:
        unstarted = OnDemand(frozenset(name for name, own in config.backends.items() if own))
        job = replace(job, workers=unstarted, editor=SavedPlan(assignment.plan), author="saved plan")
        return job, meta.describe_models(job, {})
    (placed, missing), log = prepared(config, notify), folder.server_log("planner")
    planner = start_planner(placed, log, servers, notify)
    captioner = start_captioner(placed, folder.server_log("captioner"), servers, notify)
    backends, unavailable = start_workers(placed, log.parent, servers, notify)
    planner.read_prompts(backends, notify)
    job = replace(job, planner=planner, workers=backends, captioner=captioner, translator=planner.endpoint)
    return job, meta.describe_models(job, missing | unavailable)


class Machine:
    """All that it starts ends with `stack`."""

    def __init__(self, assignment: Assignment, stack: ExitStack, notify: Notify) -> None:
        forking.prepare(not assignment.plan, assignment.workers)
        self._servers, self._notify, self._health = stack.enter_context(ExitStack()), notify, HealthCheck(notify)
        job, self.models = start(assignment, self._servers, notify)
        self._pool = Pool(replace(job, draws=True), assignment.workers)
        stack.callback(self._pool.close)

    def edit(self, items: Iterable[Item]) -> Iterator[ItemResult]:
        self._pool.waiting.extend(items)
        while self._pool:
            yield from self.poll()

    def poll(self, more: Iterable[Item] = ()) -> Iterator[ItemResult]:
        self._pool.waiting.extend(more)
        try:
            for result in self._pool.poll():
                yield result
                if not self._pool.job.output:  # one file has no items after it to spare
                    self._health.check(result, self._pool.job)
        except WorkerWanted as wanted:
            self._pool.close()
            job = self._pool.job
            assert isinstance(job.workers, OnDemand)
            logs = job.folder.server_log(str(wanted)).parent
            workers, unavailable = start_wanted(str(wanted), job.workers, job.config, logs, self._servers, self._notify)
            self._pool.job = replace(job, workers=workers)
            self.models |= meta.describe_models(self._pool.job, unavailable)
