"""Start a worker for each capability that a config binds. Those whose bindings are equal share one."""

import importlib.util
import json
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic import Field, NonNegativeFloat, PositiveFloat

from tools.backends import memory, missing_models, progress, telemetry, tokens
from tools.backends.client import Backends, Worker
from tools.backends.models import Model, Settings, fetch, is_here, local_stamp, resolved
from tools.backends.service import Service, free_port, request, sharing_our_code
from tools.backends.worker import LOAD, SETTINGS_VARIABLE, load_adapter
from tools.backends.workers.environments import Environment, ensure
from tools.errors import BackendError
from tools.storage import cache_folder, digest, temporary_folder, write_text

RESTARTS = 20
EXTRAS = {"demucs": "torch", "torch": "torch", "transformers": "torch", "diffusers": "gpu", "torchaudio": "gpu"}


class Binding(Settings):
    adapter: str  # module:Class, or file.py:Class
    models: list[Model] = []
    bundled: list[Model] = []  # weights that come inside its packages, for the record
    options: dict[str, Any] = {}
    python: str | None = None  # the interpreter of an existing separate environment
    environment: Environment | None = None  # a separate environment to install instead
    env: dict[str, str] = {}
    gpu_gb: NonNegativeFloat = 0
    timeout_s: PositiveFloat = 600
    least_memory_gb: NonNegativeFloat = Field(0, exclude_if=lambda gb: not gb)  # that the machine must have

    @property
    def peak_file(self) -> Path:
        """This file records the most GPU memory that the model has used on this machine."""
        identity = self.model_dump(mode="json", include={"adapter", "models", "options", "environment"})
        return cache_folder("gpu-peaks") / f"{digest(identity)[:16]}.json"

    def require_runnable(self) -> None:
        """Raise if the adapter lacks the memory, or the packages for weights that would be downloaded in vain."""
        memory.require(self.least_memory_gb, self.models[0].id if self.models else self.adapter)
        if self.python or self.environment or "PYTHONPATH" in self.env or all(map(is_here, self.models)):
            return
        telemetry.switch_off()
        try:
            packages = load_adapter(self.adapter)[1].packages
        except Exception as error:  # An adapter may be anybody's code.
            raise BackendError(f"{self.adapter} could not be imported ({type(error).__name__}: {error})") from error
        if missing := [package for package in packages if not importlib.util.find_spec(package)]:
            extra = min((EXTRAS[package] for package in missing if package in EXTRAS), default="")
            remedy = f'. Run `scripts/setup {extra}`, or `pip install ".[{extra}]"`' if extra else ""
            raise BackendError(f"{missing_models.NOT_INSTALLED}{', '.join(missing)}{remedy}")


def anchor_adapters(backends: object, folder: Path) -> None:
    """Resolve the adapters' files in a config's `backends` table from its folder. The table is not yet validated."""
    for choices in backends.values() if isinstance(backends, dict) else ():
        for binding in choices if isinstance(choices, list) else ():
            file, _, name = str(isinstance(binding, dict) and binding.get("adapter")).rpartition(":")
            if file.endswith(".py"):
                binding["adapter"] = f"{(folder / Path(file).expanduser()).resolve()}:{name}"


def launch(
    choices: Mapping[str, list[Binding]],
    logs: Path,
    stack: ExitStack,
    notify: Callable[[str], None],
    take_turns: Collection[str] = (),
    strict: bool = False,
    slot: Path | None = None,
) -> tuple[dict[str, Worker], dict[str, str]]:
    """Start the first binding that works for each capability. Return the workers, and why any are missing.

    Workers of separate calls take turns if they are given the same `slot`.
    """
    workers, unavailable, running = {}, {}, list[tuple[Binding, Worker]]()
    slot = slot or stack.enter_context(temporary_folder()) / "slot"
    for capability, bindings in choices.items():
        reasons: list[str] = []
        for binding in bindings:
            try:
                own_slot = slot if any(binding in choices.get(name, []) for name in take_turns) else None
                worker = next((worker for other, worker in running if other == binding), None) or _served(binding)
                workers[capability] = worker or _start(capability, binding, logs, stack, notify, own_slot)
                running.append((binding, workers[capability]))
                if reasons:
                    notify(missing_models.replaced(capability, reasons, binding.adapter))
                break
            except BackendError as error:
                if (last := binding is bindings[-1]) and strict:
                    raise
                reasons.append(str(error))
                if last:
                    notify(missing_models.lost(capability, reasons))
                    unavailable[capability] = str(error)
    return workers, unavailable


def promised(binding: Binding) -> Worker:
    """Describe the worker that the binding will start, once a call needs its weights."""
    adapter = load_adapter(binding.adapter)[1]
    own = binding.model_dump(include={"adapter", "options", "timeout_s"})
    about = {"modes": adapter.modes, "languages": adapter.spoken_languages(binding.options)}
    return Worker(port=0, models=[*binding.models, *binding.bundled], awaits_weights=True, **own, **about)


def load(capability: str, worker: Worker) -> None:
    """Load the worker's model now, instead of on its first call."""
    Backends({capability: worker}).call(capability, LOAD)


@contextmanager
def shared(worker: Worker) -> Iterator[None]:
    """Advertise this worker, so that runs with the same binding use it instead of starting their own."""
    write_text(path := cache_folder("serving") / f"{worker.binding}.json", worker.model_dump_json())
    try:
        yield
    finally:
        path.unlink(missing_ok=True)


def _served(binding: Binding) -> Worker | None:
    # The file may outlive its server, whose port may then belong to another process.
    with suppress(OSError, ValueError, KeyError):
        worker = Worker.model_validate_json((cache_folder("serving") / f"{_name(binding)}.json").read_bytes())
        if (token := tokens.known(worker.port)) and _about(worker.port, token)["code"] == worker.code:
            return worker.model_copy(update={"token": token})
    return None


def _about(port: int, token: str) -> dict[str, Any]:
    return dict(json.loads(request(port, "/about", timeout_s=60, token=token)[1]))


def _name(binding: Binding) -> str:
    return digest(binding.model_dump(mode="json", exclude={"env"}))[:16]


def _start(
    capability: str, binding: Binding, logs: Path, stack: ExitStack, notify: Callable[[str], None], slot: Path | None
) -> Worker:
    binding.require_runnable()
    progress.download(progress.sized(binding.models), notify)
    with progress.hub_silenced():
        folders = [fetch(model) for model in binding.models]
    python = binding.python or (binding.environment and ensure(binding.environment, capability, notify))
    own, port = binding.model_dump(include={"adapter", "options", "timeout_s"}), free_port()
    settings = own | {
        "folders": list(map(str, folders)),
        "slot": slot and str(slot),
        "peak_file": str(binding.peak_file),
    }
    command = [str(python or sys.executable), "-m", "tools.backends.worker", str(port)]
    with ExitStack() as attempt:
        token, log = attempt.enter_context(tokens.issued(port)), logs / f"{capability}.log"
        env = binding.env | (sharing_our_code(attempt, binding.env) if python else {})
        env |= {tokens.VARIABLE: token, SETTINGS_VARIABLE: json.dumps(settings)}
        service = attempt.enter_context(Service(f"the {capability}", command, port, log, RESTARTS, env))
        service.wait_until_ready(120)
        about = _about(port, token) | {"local_weights": local_stamp(*binding.models)}
        stack.enter_context(attempt.pop_all())
    models = [resolved(model, folder) for model, folder in zip(binding.models, folders, strict=True)]
    return Worker(port=port, token=token, models=[*models, *binding.bundled], binding=_name(binding), **own, **about)
