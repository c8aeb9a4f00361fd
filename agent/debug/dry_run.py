"""Implement --dry-run, which shows the plan that would be tried first."""

import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from agent import loop
from agent.batch import runner
from agent.budget import Meter
from agent.config import Config
from agent.debug import views
from agent.debug.terminal import say
from agent.models.clients import Models
from agent.models.servers import Servers
from agent.models.startup import read_sound_library
from agent.plan.steps import Plan
from agent.runs.manifest import Item
from agent.session.inputs import read_inputs
from agent.session.session import Session
from tools.errors import AgentError, InputError
from tools.storage import derive_seed


def dry_run(items: Sequence[Item], config: Config, plan: Plan | None, one_file: bool) -> int:
    """Show each item's plan, and return 1 if one could not be planned.

    A single item's plan goes to a redirected stdout as JSON, ready for --plan.
    """
    as_json, failed = len(items) == 1 and not sys.stdout.isatty(), False
    with tempfile.TemporaryDirectory() as logs, ExitStack() as stack:
        models = Models()
        if not plan:
            servers = Servers(config, read_sound_library(config), Path(logs), runner.notify)
            models = stack.enter_context(closing(servers)).start_all()
        for item in items:
            try:
                if item.fault:
                    raise InputError(item.fault)
                shown = plan or _planned(item, config, models, one_file)
            except AgentError as error:
                say(f"{item.id}: no plan: {error}", to=sys.stderr)
                failed = True
                continue
            say(f"{item.id}:", *(f"  {line}" for line in views.plan(shown)), to=sys.stderr if as_json else None)
            if as_json:
                print(shown.model_dump_json(indent=1, ensure_ascii=True))
    return int(failed)


def _planned(item: Item, config: Config, models: Models, one_file: bool) -> Plan:
    """Plan every round of an item, rendering the earlier rounds in memory, since later ones build on their audio."""
    context = models.context(config, derive_seed(config.seed, item.id), trace=None, for_submission=not one_file)
    inputs = read_inputs(item.paths, trace=None, track=item.track)
    for note in inputs.notes:
        say(f"{item.id}: {note}", to=sys.stderr)
    session = Session(inputs.clips, context, Meter(config.budgets), models.planner)
    session.renderer.checking = False
    plan = Plan()
    for number in range(1, len(item.instructions) + 1):
        before = session.renderer.render(plan)
        if broken := next((run for run in before.runs if run.error), None):
            raise InputError(f"round {number} builds on {views.step(broken.step)}, which cannot run: {broken.summary}")
        planner = session.planner()
        observation = loop.observe(before, item.instructions[:number], planner, session.renderer)
        if (reading := planner.read(observation)).outcomes:
            plan = before.plan.patched(reading.patch, number)
        else:
            say(f"{item.id}: {reading.answer or reading.refusal}", to=sys.stderr)
    return plan
