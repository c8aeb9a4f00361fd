"""Distinguish an item that failed from a model that is down, which would fail all the items after it."""

import time
from collections import Counter
from dataclasses import dataclass, field

from agent.models.clients import ServedPlanner
from agent.planner.grammar import obj, one_of
from agent.runs.folder import ItemResult
from agent.runs.item import Job
from tools.backends.llm.chat import Chat, Prompt, said
from tools.backends.llm.servers import Notify
from tools.backends.workers.launch import load
from tools.errors import BackendError

MOST_IN_A_ROW = 10
PROCESS = "item process"
ADVICE = "The run stops here. What is done is kept, and the same command goes on from there"


@dataclass
class HealthCheck:
    notify: Notify
    _in_a_row: Counter[str] = field(default_factory=Counter)

    def check(self, result: ItemResult, job: Job) -> None:
        """Wait for any model that failed this item to answer again, and raise if the run should stop."""
        errors = {role: call.error for role, call in result.models.items()}
        for role, error in errors.items():
            if error:
                self._wait_for(role, job)
        if result.seconds >= job.config.budgets.seconds:
            errors = {}  # its last request ran into the budget
        errors[PROCESS] = result.notes[0] if result.abandoned else None
        for role, error in errors.items():
            self._in_a_row[role] = self._in_a_row[role] + 1 if error else 0
            if self._in_a_row[role] >= MOST_IN_A_ROW:
                raise BackendError(f"the {role} failed on {MOST_IN_A_ROW} items in a row: {error}\n{ADVICE}.")

    def _wait_for(self, role: str, job: Job) -> None:
        patience_s = job.config.patience_s
        deadline, told = time.monotonic() + patience_s, False
        while True:
            try:
                return _try(role, job)
            except BackendError as error:
                if (left_s := deadline - time.monotonic()) <= 0:
                    raise BackendError(f"the {role} is down: {error}\n{ADVICE}.") from error
                if not told:
                    self.notify(f"The {role} does not answer. No item is begun until it does, for {patience_s:g} s.")
                told = True
                time.sleep(min(left_s, 1))


def _try(role: str, job: Job) -> None:
    """Send the model a test request that does not depend on any item."""
    planner = job.models.planner.endpoint if isinstance(job.models.planner, ServedPlanner) else None
    if endpoint := {"planner": planner, "captioner": job.models.captioner, "translator": job.models.translator}.get(
        role
    ):
        prompt = Prompt([said("system", "Be brief.")], [said("user", "Say hello.")])
        Chat(endpoint, role).ask(prompt, obj({"ready": one_of(["yes"])}), seed=0, max_tokens=8, emit=lambda _: None)
    elif role in job.models.workers:
        load(role, job.models.workers[role])
