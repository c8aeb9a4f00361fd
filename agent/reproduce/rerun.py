"""Start a run's audio models again. No language model is started, and no reply is cached."""

import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from pydantic import ValidationError

from agent import config
from agent.config import Config
from agent.models import placement
from agent.reproduce.run import Run
from agent.runs.masking import MASK
from agent.validation import explain
from tools.backends.client import Worker
from tools.backends.workers.launch import Binding, launch
from tools.errors import InputError


def start(run: Run, name: str | None, stack: ExitStack) -> dict[str, Worker]:
    """Start workers only for the capabilities that the run had, since another one would change what the tools do."""
    settings = config.load(name)[0] if name else _recorded(run)
    backends = {role: own for role, own in settings.backends.items() if role in run.workers}
    unused = {role: getattr(settings, role).model_copy(update={"gpu_gb": 0}) for role in ("planner", "captioner")}
    settings = placement.placed(settings.model_copy(update={"backends": backends, **unused}), placement.cards_gb())
    logs = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    return launch(settings.backends, logs, stack, lambda text: print(text, file=sys.stderr), settings.take_turns)[0]


def _recorded(run: Run) -> Config:
    try:
        settings = Config.model_validate(run.meta.config)
    except ValidationError as error:
        raise InputError(f"the run's config cannot be used ({explain(error)}). Give --config") from error
    backends = {role: _as_it_ran(own, run.workers.get(role)) for role, own in settings.backends.items()}
    return settings.model_copy(update={"backends": backends})


def _as_it_ran(choices: list[Binding], worker: Worker | None) -> list[Binding]:
    """Return the binding that the run used, at the revisions it fetched, leaving its secrets to the environment."""
    if not worker:
        return []
    revisions = {model.id: model.revision for model in worker.models}
    taken = [each for each in choices if each.adapter == worker.adapter and all(m.id in revisions for m in each.models)]
    return [
        each.model_copy(
            update={
                "models": [m.model_copy(update={"revision": revisions.get(m.id, m.revision)}) for m in each.models],
                "env": {name: value for name, value in each.env.items() if value != MASK},
                "options": {name: value for name, value in each.options.items() if value != MASK},
            }
        )
        for each in taken or choices
    ]
