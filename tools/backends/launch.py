"""Start a worker for each capability that a config binds."""

import json
import os
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from pydantic import PositiveFloat

import tools
from tools.backends.client import Worker
from tools.backends.models import Model, Settings, fetch, resolved
from tools.backends.service import Service, free_port, request
from tools.errors import BackendError

RESTARTS = 20


class Binding(Settings):
    adapter: str  # module:Class
    models: list[Model] = []
    options: dict[str, Any] = {}
    python: str | None = None  # of an environment of its own
    timeout_s: PositiveFloat = 600


def launch(
    choices: Mapping[str, list[Binding]], logs: Path, stack: ExitStack, notify: Callable[[str], None]
) -> tuple[dict[str, Worker], dict[str, str]]:
    """The first choice that works for each capability, and the reason for each that has none."""
    workers, unavailable = {}, {}
    for capability, bindings in choices.items():
        for binding in bindings:
            try:
                workers[capability] = _start(capability, binding, logs / f"{capability}.log", stack)
                break
            except BackendError as error:
                last = binding is bindings[-1]
                notify(f"{error}\n{f'Going on without a {capability}.' if last else 'Using the second choice.'}")
                if last:
                    unavailable[capability] = str(error)
    return workers, unavailable


def _start(capability: str, binding: Binding, log: Path, stack: ExitStack) -> Worker:
    folders, port = [fetch(model) for model in binding.models], free_port()
    settings = binding.model_dump(include={"adapter", "options", "timeout_s"}) | {"folders": list(map(str, folders))}
    command = [binding.python or sys.executable, "-m", "tools.backends.worker", str(port), json.dumps(settings)]
    with ExitStack() as attempt:
        env = _sharing_our_code(attempt) if binding.python else {}
        service = attempt.enter_context(Service(f"the {capability}", command, port, log, RESTARTS, env))
        service.wait_until_ready(120)
        about = json.loads(request(port, "/about", timeout_s=60)[1])
        stack.enter_context(attempt.pop_all())
    models = [resolved(model, folder) for model, folder in zip(binding.models, folders, strict=True)]
    return Worker(port=port, models=models, **binding.model_dump(include={"adapter", "options", "timeout_s"}), **about)


def _sharing_our_code(stack: ExitStack) -> dict[str, str]:
    """Lets another environment import `tools`, and none of the packages that lie beside it in ours."""
    folder = stack.enter_context(tempfile.TemporaryDirectory())
    Path(folder, "tools").symlink_to(tools.__path__[0])
    return {"PYTHONPATH": os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))}
