"""--dry-run: the plan that would be tried first."""

import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from agent import loop
from agent.batch import runner
from agent.budget import Meter
from agent.config import Config
from agent.debug import views
from agent.debug.terminal import say
from agent.plan.steps import Plan
from agent.render import Renderer
from agent.runs.folder import RunFolder
from agent.runs.item import Job
from agent.runs.manifest import Item
from tools.audio import library, reading, writing
from tools.backends.client import Backends
from tools.backends.llm.chat import Chat
from tools.context import Context
from tools.errors import AgentError, InputError
from tools.storage import derive_seed


def dry_run(items: Sequence[Item], config: Config, plan: Plan | None, one_file: bool) -> int:
    """1 if an item could not be planned. One item's plan goes to a redirected stdout as JSON, ready for --plan."""
    as_json, failed = len(items) == 1 and not sys.stdout.isatty(), False
    with tempfile.TemporaryDirectory() as logs, ExitStack() as servers:
        if not plan:
            sounds = library.read(config.sound_library.expanduser()) if config.sound_library else None
            job, _ = runner.start(config, RunFolder(Path(logs)), servers, None, sounds)
        for item in items:
            try:
                if item.fault:
                    raise InputError(item.fault)
                shown = plan or _planned(item, job, one_file)
            except AgentError as error:
                say(f"{item.id}: no plan: {error}", to=sys.stderr)
                failed = True
                continue
            say(f"{item.id}:", *(f"  {line}" for line in views.plan(shown)), to=sys.stderr if as_json else None)
            if as_json:
                print(shown.model_dump_json(indent=1, ensure_ascii=True))
    return int(failed)


def _planned(item: Item, job: Job, one_file: bool) -> Plan:
    """A later round is planned on the audio that the earlier ones leave, so those are rendered, in memory."""
    assert job.planner
    renderer = _renderer(item, job, one_file)
    planner, plan = job.planner(renderer), Plan()
    for number in range(1, len(item.instructions) + 1):
        before = renderer.render(plan)
        if broken := next((run for run in before.runs if run.error), None):
            raise InputError(f"round {number} builds on {views.step(broken.step)}, which cannot run: {broken.summary}")
        observation = loop.observe(before, item.instructions[:number], planner, renderer)
        if (rubric := planner.expect(observation)).lines:
            plan = before.plan.patched(planner.plan(observation, rubric), number)
        else:
            say(f"{item.id}: {rubric.answer or rubric.refusal}", to=sys.stderr)
    return plan


def _renderer(item: Item, job: Job, one_file: bool) -> Renderer:
    """As a run's, but it checks, records and stores nothing."""
    config, inputs = job.config, {f"audio{n}": reading.read(path) for n, path in enumerate(item.paths, 1)}
    backends = Backends(
        job.workers,
        job.cache,
        seed=config.seed,
        captioner=Chat(job.captioner, "captioner", job.cache) if job.captioner else None,
        window_s=config.captioner.window_s,
        translator=Chat(job.translator, "translator", job.cache) if job.translator else None,
    )
    limit_s = reading.MAX_DURATION_S if one_file else writing.SUBMISSION_MAX_S
    context = Context(config.defaults, backends, derive_seed(config.seed, item.id), limit_s, not one_file, job.library)
    return Renderer(inputs, context, Meter(config.budgets), checking=False)
