"""Own the processes that serve a config's models."""

from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from agent.config import Config
from agent.models import downloads, placement, startup
from agent.models.clients import Models, ServedPlanner
from tools.backends.client import WITH_WEIGHTS, Worker
from tools.backends.llm.chat import Endpoint, public_url
from tools.backends.llm.dialect import Dialect
from tools.backends.llm.servers import Notify
from tools.backends.workers.launch import launch, promised
from tools.media.sound_library import Library


class Servers:
    """The servers start only when needed, and most saved plans need none. `close` stops whatever was started."""

    def __init__(self, config: Config, sounds: Library | None, logs: Path, notify: Notify) -> None:
        self._config, self._logs, self._notify = config, logs, notify
        self._running = ExitStack()
        self._placed: Config | None = None  # with the cards shared out, once the planner has its share
        self._workers: dict[str, Worker] = {}
        self._unavailable: dict[str, str] = {}  # the reason, by role
        bound = frozenset(name for name, bindings in config.backends.items() if bindings)
        self.models = Models(cache=startup.reply_cache(config), library=sounds, on_demand=bound)

    def start_all(self) -> Models:
        """Start the planner, the captioner and the workers, unless that is done already.

        Unless the config is strict, a worker that has weights to download waits until a request needs it.
        """
        if self.models.planner:
            return self.models
        self.close()  # Workers that started alone were placed on the GPUs as if there were no planner.
        logs, notify = self._logs, self._notify
        placed = placement.placed(self._config, placement.cards_gb())
        later = frozenset(
            name for name, own in placed.backends.items() if not placed.strict and downloads.can_wait(own)
        )
        now = {name: own for name, own in placed.backends.items() if name not in later}
        config, missing = startup.obtainable(placed.model_copy(update={"backends": now}), notify)
        downloads.fetch_all(config, notify)
        with ExitStack() as stack:
            planner = startup.start_planner(config, logs / "planner.log", stack, notify)
            captioner = startup.start_captioner(config, logs / "captioner.log", stack, notify)
            workers, failed = startup.start_workers(config, logs, stack, notify)
            planner.read_prompts({*workers, *later}, bool(captioner), notify)
            self._running = stack.pop_all()
        self._placed, self._workers, self._unavailable = placed, dict(workers), missing | failed
        self.models = replace(
            self.models,
            planner=planner,
            workers=workers,
            captioner=captioner,
            translator=planner.endpoint,
            on_demand=later,
            start_worker=self.worker,
        )
        return self.models

    def worker(self, name: str) -> Worker | None:
        """Return a capability's worker, starting it if needed, or None if it is unavailable.

        Weights are downloaded only if the name ends in `WITH_WEIGHTS`, so asking what a worker can do costs none.
        """
        capability, is_called = name.removesuffix(WITH_WEIGHTS), name.endswith(WITH_WEIGHTS)
        known = self._workers.get(capability)
        is_wanted = (is_called and known.awaits_weights) if known else capability not in self._unavailable
        if is_wanted and capability in self.models.on_demand:
            self._start_alone(capability, is_called)
        return self._workers.get(capability)

    def describe(self) -> dict[str, Any]:
        """Describe each model that was started or could not be, for the run's record."""
        models = self.models
        record = {name: worker.model_dump(mode="json", exclude={"port"}) for name, worker in self._workers.items()}
        if isinstance(models.planner, ServedPlanner):
            record["planner"] = _served(models.planner.endpoint) | {"guidance": dict(models.planner.guidance)}
        if models.library:
            record["sound_library"] = {"sounds": len(models.library.sounds), "digest": models.library.digest}
        if models.captioner:
            record["captioner"] = _served(models.captioner)
        return record | {name: {"unavailable": reason} for name, reason in self._unavailable.items()}

    def close(self) -> None:
        self._running.close()
        self._workers, self._unavailable = {}, {}

    def _start_alone(self, capability: str, is_called: bool) -> None:
        """Start a capability's worker, together with the capabilities that share its binding and so its process."""
        idle, logs, notify = {"models": [], "gpu_gb": 0}, self._logs, self._notify
        unserved = {role: getattr(self._config, role).model_copy(update=idle) for role in ("planner", "captioner")}
        config = (self._placed or self._config).model_copy(update=unserved)
        if not self._placed:
            config = placement.placed(config, placement.cards_gb())
        if not is_called and (binding := downloads.awaited(config.backends[capability])):
            self._workers[capability] = promised(binding)
            return
        alike = {name: own for name, own in config.backends.items() if own[:1] == config.backends[capability][:1]}
        take_turns = self._config.take_turns  # Placed alone, the worker would seem to have the whole card.
        config, missing = startup.obtainable(config.model_copy(update={"backends": alike}), notify)
        started, failed = launch(
            config.backends, logs, self._running, notify, take_turns, config.strict, logs / ".slot"
        )
        self._workers = {name: each for name, each in self._workers.items() if name not in alike} | started
        self._unavailable |= missing | failed


def _served(endpoint: Endpoint) -> dict[str, Any]:
    weights = endpoint.model.model_dump(mode="json") if endpoint.model else {"id": endpoint.name}
    dialect = {} if endpoint.dialect == Dialect() else {"dialect": asdict(endpoint.dialect)}
    unseeded = {"unseeded": True} if "seed" in endpoint.dialect.refused else {}
    build = {"build": endpoint.build} if endpoint.build else {}
    return weights | {"base_url": public_url(endpoint.base_url)} | build | dialect | unseeded
