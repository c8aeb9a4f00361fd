"""Own the processes that serve a config's models."""

from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from agent.config import Config
from agent.models import downloads, placement, startup
from agent.models.clients import Models, ServedPlanner
from tools.backends.client import Worker
from tools.backends.llm.chat import Endpoint, public_url
from tools.backends.llm.dialect import Dialect
from tools.backends.llm.servers import Notify
from tools.backends.workers.launch import launch
from tools.media.sound_library import Library


class Servers:
    """The servers start only when needed, and most saved plans need none. `close` stops whatever was started."""

    def __init__(self, config: Config, sounds: Library | None, logs: Path, notify: Notify) -> None:
        self._config, self._logs, self._notify = config, logs, notify
        self._running = ExitStack()
        self._workers: dict[str, Worker] = {}
        self._unavailable: dict[str, str] = {}  # the reason, by role
        bound = frozenset(name for name, bindings in config.backends.items() if bindings)
        self.models = Models(cache=startup.reply_cache(config), library=sounds, on_demand=bound)

    def start_all(self) -> Models:
        """Start the planner, the captioner and every worker, unless that is done already."""
        if self.models.planner:
            return self.models
        self.close()  # Workers that started alone were placed on the GPUs as if there were no planner.
        logs, notify = self._logs, self._notify
        config, missing = startup.prepared(self._config, notify)
        downloads.fetch_all(config, notify)
        with ExitStack() as stack:
            planner = startup.start_planner(config, logs / "planner.log", stack, notify)
            captioner = startup.start_captioner(config, logs / "captioner.log", stack, notify)
            workers, failed = startup.start_workers(config, logs, stack, notify)
            planner.read_prompts(workers, bool(captioner), notify)
            self._running = stack.pop_all()
        self._workers, self._unavailable = workers, missing | failed
        self.models = replace(
            self.models,
            planner=planner,
            workers=workers,
            captioner=captioner,
            translator=planner.endpoint,
            on_demand=frozenset(),
        )
        return self.models

    def worker(self, capability: str) -> Worker | None:
        """Return the capability's worker, starting it if needed, or None if it is unavailable."""
        if capability in self.models.on_demand and capability not in self._workers | self._unavailable:
            self._start_alone(capability)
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

    def _start_alone(self, capability: str) -> None:
        """Start a capability's worker, together with the capabilities that share its binding and so its process."""
        config, idle = self._config, {"models": [], "gpu_gb": 0}
        unserved = {role: getattr(config, role).model_copy(update=idle) for role in ("planner", "captioner")}
        config = placement.placed(config.model_copy(update=unserved), placement.cards_gb())
        alike = {name: own for name, own in config.backends.items() if own[:1] == config.backends[capability][:1]}
        take_turns = config.take_turns  # Placed alone, the worker would seem to have the whole card.
        config, missing = startup.prepared(config.model_copy(update={"backends": alike}), self._notify)
        slot = self._logs / ".slot"
        started, failed = launch(
            config.backends, self._logs, self._running, self._notify, take_turns, config.strict, slot
        )
        self._workers |= started
        self._unavailable |= missing | failed


def _served(endpoint: Endpoint) -> dict[str, Any]:
    weights = endpoint.model.model_dump(mode="json") if endpoint.model else {"id": endpoint.name}
    dialect = {} if endpoint.dialect == Dialect() else {"dialect": asdict(endpoint.dialect)}
    unseeded = {"unseeded": True} if "seed" in endpoint.dialect.refused else {}
    build = {"build": endpoint.build} if endpoint.build else {}
    return weights | {"base_url": public_url(endpoint.base_url)} | build | dialect | unseeded
