"""Spread items over a Ray cluster. Each node starts servers of its own, since they listen on loopback only."""

import logging
import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import ActorUnschedulableError, RayActorError, RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from agent.batch.health import ADVICE
from agent.batch.machine import Assignment, Machine
from agent.config import Config
from agent.models.placement import needs_gb
from agent.runs.folder import ItemResult
from agent.runs.manifest import Item
from agent.runs.meta import merged
from tools.backends.llm.servers import Notify
from tools.errors import AgentError, BackendError, InputError

RESTARTS = 3  # how often each node's actor may be restarted
STOP_S = 15


class _Host:
    """This Ray actor runs one node. Its servers and item processes end with it, however it ends."""

    def __init__(self, assignment: Assignment, directory: Path) -> None:
        self._assignment, self._directory = assignment, directory
        self._stack, self._notices = ExitStack(), list[str]()
        self._machine: Machine | None = None

    def exchange(self, items: list[Item]) -> tuple[list[ItemResult], dict[str, Any], list[str]]:
        """Accept more items, and return the results since the last call, the models and any notices."""
        if not self._machine:
            if not (self._directory / self._assignment.folder.root / "run_meta.json").exists():
                raise InputError(f"it does not see {self._assignment.folder.root}, which all nodes must share")
            os.chdir(self._directory)
            self._machine = Machine(self._assignment, self._stack, self._notices.append)
        results, notices = list(self._machine.poll(items)), self._notices[:]
        del self._notices[: len(notices)]
        return results, self._machine.models, notices

    def stop(self) -> None:
        self._stack.close()


@dataclass
class _Node:
    id: str
    name: str
    gpus: float
    actor: Any = None
    deaths: int = 0
    has_started: bool = False
    held: dict[str, Item] = field(default_factory=dict)


def _suitable(nodes: list[_Node], config: Config, notify: Notify) -> list[_Node]:
    """Leave out the nodes with no card, such as a head node, if others have one that the config would use.

    With `auto` such a node could edit, but with the small models, which would lower the whole run's quality.
    """
    if not (any(node.gpus for node in nodes) and (config.is_automatic or needs_gb(config))):
        return nodes
    for node in nodes:
        if not node.gpus:
            notify(f"{node.name} has no GPU, so it is given no items.")
    return [node for node in nodes if node.gpus]


class Cluster:
    """A cluster stands in for a `Machine`, and spreads its items over Ray nodes."""

    def __init__(self, assignment: Assignment, stack: ExitStack, notify: Notify, address: str) -> None:
        try:
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, RayError, RuntimeError, ValueError) as error:
            raise BackendError(f"the Ray cluster at {address} cannot be joined: {error}") from error
        stack.callback(ray.shutdown)
        self._assignment, self._notify, self.models = assignment, notify, dict[str, Any]()
        nodes = [
            _Node(each["NodeID"], f"{each['NodeName']}-{each['NodeID'][:6]}", each["Resources"].get("GPU", 0))
            for each in ray.nodes()  # type: ignore[no-untyped-call]
            if each["Alive"] and each["Resources"].get("CPU")
        ]
        self._nodes = _suitable(nodes, assignment.config, notify)
        stack.callback(self._stop)

    def edit(self, items: Iterable[Item]) -> Iterator[ItemResult]:
        waiting = deque(items)
        calls = {self._begin(node): node for node in self._nodes}
        while waiting or any(node.held for node in self._nodes):
            if not calls:
                raise BackendError(f"the Ray cluster has no node with a CPU left.\n{ADVICE}.")
            for call in ray.wait(list(calls), timeout=1)[0]:
                node = calls.pop(call)
                try:
                    yield from self._received(node, call)
                except (RayActorError, ActorUnschedulableError):
                    waiting.extendleft(node.held.values())
                    node.held, node.deaths = {}, node.deaths + 1
                    again = node.deaths <= RESTARTS
                    self._notify(f"The Ray worker on {node.name} died{'' if again else ' for good'}. No item is lost.")
                    calls |= {self._begin(node): node} if again else {}
                    continue
                except BackendError as error:
                    if node.has_started or not calls:
                        raise
                    self._notify(f"Going on without {error}")
                    continue
                node.has_started = True
                given = [waiting.popleft() for _ in range(min(len(waiting), self._assignment.workers - len(node.held)))]
                node.held |= {item.id: item for item in given}
                calls[node.actor.exchange.remote(given)] = node

    def _begin(self, node: _Node) -> Any:
        """Start a node's actor, giving it no item yet, since that would have to wait for the models to load."""
        folder = self._assignment.folder
        own_folder = replace(folder, part=str(Path(folder.part, node.name)))
        assignment = replace(self._assignment, folder=own_folder, on_a_node=True)
        place = NodeAffinitySchedulingStrategy(node.id, soft=False)
        host: Any = ray.remote(_Host)
        # Ray may hide the GPUs from an actor that does not claim them.
        node.actor = host.options(num_cpus=1, num_gpus=node.gpus, scheduling_strategy=place).remote(
            assignment, Path.cwd()
        )
        return node.actor.exchange.remote([])

    def _received(self, node: _Node, call: Any) -> list[ItemResult]:
        try:
            results, models, notices = ray.get(call)
        except RayTaskError as error:
            if isinstance(error.cause, AgentError):
                raise BackendError(f"node {node.name}: {error.cause}") from error
            raise error.cause from error
        for notice in notices:
            self._notify(f"{node.name}: {notice}")
        self.models = merged(self.models, models)
        for result in results:
            del node.held[result.id]
        return list(results)

    def _stop(self) -> None:
        """Stop the actors before the run unlocks its folder. One that is still loading or waiting is killed."""
        actors = [node.actor for node in self._nodes if node.actor]
        ray.wait([actor.stop.remote() for actor in actors], num_returns=len(actors), timeout=STOP_S)
        for actor in actors:
            ray.kill(actor)
