"""Start a run's audio models again. No language model is started, and no reply is cached.

The folder may be a stranger's. So it only chooses among the bindings of this machine's configs, and among the
revisions that their models' makers published.
"""

import re
import sys
from contextlib import ExitStack

from agent import config
from agent.config import Config
from agent.models import placement
from agent.reproduce.run import Run
from agent.resources import shipped
from tools.backends.client import Worker
from tools.backends.models import Model, is_here, is_published
from tools.backends.workers.launch import Binding, launch
from tools.errors import InputError
from tools.storage import temporary_folder

COMMIT = re.compile("[0-9a-f]{40}")


def start(run: Run, name: str | None, stack: ExitStack) -> dict[str, Worker]:
    """Start workers only for the capabilities that the run had, since another one would change what the tools do."""
    settings = _from_named(run, name) if name else _from_shipped(run)
    unused = {role: getattr(settings, role).model_copy(update={"gpu_gb": 0}) for role in ("planner", "captioner")}
    settings = placement.placed(settings.model_copy(update=unused), placement.cards_gb())
    logs = stack.enter_context(temporary_folder())
    return launch(settings.backends, logs, stack, lambda text: print(text, file=sys.stderr), settings.take_turns)[0]


def _from_named(run: Run, name: str) -> Config:
    """The user may be trying other models, so the run's revisions apply only where this config pins none."""
    settings, backends = config.load(name)[0], {}
    for role, own in settings.backends.items():
        if worker := run.workers.get(role):
            backends[role] = [_pinned(each, worker, keep_pins=True) for each in _like(worker, own) or own]
    return settings.model_copy(update={"backends": backends})


def _from_shipped(run: Run) -> Config:
    """Every shipped config is searched, since a user's config extends them, and each Ray node chooses its own."""
    names = sorted(path.stem for path in shipped("configs").glob("*.toml") if path.stem != "base")
    first = run.meta.config.get("name")
    configs, backends = [config.load(name)[0] for name in (first if first in names else "auto", *names)], {}
    for role, worker in run.workers.items():
        if not (alike := _like(worker, [each for settings in configs for each in settings.backends.get(role, [])])):
            raise InputError(
                f"the run's {role!r} was {worker.adapter!r} with {[model.id for model in worker.models]}, which no "
                "shipped config has. Nothing is started on a folder's word: give --config, with a file that you trust"
            )
        backends[role] = [_pinned(alike[0], worker, keep_pins=False)]
    return configs[0].model_copy(update={"backends": backends})


def _like(worker: Worker, choices: list[Binding]) -> list[Binding]:
    """Return the bindings that have the worker's adapter and models, and first those that also have its options."""
    ids = {model.id for model in worker.models}
    alike = [each for each in choices if each.adapter == worker.adapter and all(m.id in ids for m in each.models)]
    return sorted(alike, key=lambda each: each.options != worker.options)


def _pinned(binding: Binding, worker: Worker, keep_pins: bool) -> Binding:
    revisions = {model.id: model.revision for model in worker.models}
    models = [
        model if keep_pins and COMMIT.fullmatch(model.revision or "") else _at(model, revisions.get(model.id))
        for model in binding.models
    ]
    return binding.model_copy(update={"models": models})


def _at(model: Model, revision: str | None) -> Model:
    if model.local or model.on_web or revision in (None, model.revision):
        return model
    pinned = model.model_copy(update={"revision": revision})
    # Anybody can add a commit to a repository on the hub, by opening a pull request.
    if not (COMMIT.fullmatch(revision or "") and (is_here(pinned) or is_published(pinned))):
        raise InputError(
            f"the run had {model.id} at {revision!r}, which is no commit of its main branch. "
            "Give --config, with a file that pins a revision that you trust"
        )
    return pinned
