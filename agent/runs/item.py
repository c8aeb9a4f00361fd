"""One item, from its files to its result."""

import shutil
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from agent import loop, report
from agent.batch.on_demand import WorkerWanted
from agent.budget import Meter
from agent.config import Config
from agent.plan import plan_file
from agent.plan.steps import Plan
from agent.planner.planner import Planner
from agent.render import Renderer
from agent.runs.folder import ItemResult, RunFolder, fingerprint
from agent.runs.manifest import Item
from agent.trace import inputs as kept_inputs
from agent.trace.events import Author, InputRead, ItemBegan, ItemEnded
from agent.trace.writer import Trace
from tools.audio import reading, writing
from tools.audio.clip import Clip
from tools.audio.library import Library
from tools.backends.client import Backends, Worker
from tools.backends.llm.chat import Chat, Endpoint
from tools.backends.reply_cache import ReplyCache
from tools.checks.harm import exported_cleanly
from tools.context import Context
from tools.errors import AgentError, InputError
from tools.storage import derive_seed, is_disk_full, write_text

Editor = Callable[[Sequence[str], Renderer], loop.Outcome]  # given the instructions


@dataclass(frozen=True)
class Job:
    """What every item of a run shares. It is sent to the item processes."""

    config: Config
    folder: RunFolder
    planner: Callable[[Renderer], Planner] | None
    workers: Mapping[str, Worker] = field(default_factory=dict)
    cache: ReplyCache = field(default_factory=ReplyCache)
    output: Path | None = None  # in the one-file form
    captioner: Endpoint | None = None
    library: Library | None = None
    translator: Endpoint | None = None
    editor: Editor | None = None  # in place of the loop
    author: Author = "agent"
    draws: bool = False  # each item's part of the report, while its audio is in memory

    @cached_property
    def _chats(self) -> dict[str, Chat]:
        """All the items of one process share these connections."""
        endpoints = {"captioner": self.captioner, "translator": self.translator}
        return {role: Chat(endpoint, role, self.cache) for role, endpoint in endpoints.items() if endpoint}

    @property
    def plan(self) -> Plan | None:
        return self.editor.plan if isinstance(self.editor, plan_file.SavedPlan) else None


def process(item: Item, job: Job) -> ItemResult:
    """Whatever goes wrong with the item, it ends with a result and an output. A full disk is not its fault."""
    own = job.folder.item(item.id)
    with suppress(FileNotFoundError):
        (own / "result.json").unlink(missing_ok=True)
        shutil.rmtree(own)
    try:
        return _traced(item, job)
    except OSError as error:
        if is_disk_full(error):
            if job.author != "person":  # whose work cannot be made again
                shutil.rmtree(own, ignore_errors=True)  # which leaves room for the submission of the others
            raise OSError(error.errno, error.strerror, error.filename or str(own)) from error
        raise


def _traced(item: Item, job: Job) -> ItemResult:
    meter, seed = Meter(job.config.budgets), derive_seed(job.config.seed, item.id)
    with Trace(job.folder.item(item.id), meter) as trace:
        paths = list(map(str, item.paths))
        trace.emit(ItemBegan(id=item.id, instructions=[*item.instructions], paths=paths, seed=seed, author=job.author))
        try:
            return _edit(item, job, trace, seed)
        except AgentError as error:
            return give_up(item, job, trace, str(error))
        except Exception as error:
            if isinstance(error, WorkerWanted) or is_disk_full(error):
                raise
            return give_up(item, job, trace, f"{type(error).__name__}: {error}", traceback.format_exc())


def give_up(
    item: Item, job: Job, trace: Trace, reason: str, details: str | None = None, read: bool = True
) -> ItemResult:
    """The input stands in for the output, or a second of silence for an input that cannot be read."""
    clip = Clip(np.zeros((1, writing.SUBMISSION_RATE_HZ)), writing.SUBMISSION_RATE_HZ)
    if item.paths and read:
        with suppress(InputError, OSError, ValueError):
            clip = reading.read(item.paths[0])
    writing.write_submission(clip, job.folder.audio(item.id))
    return _end(item, job, trace, Plan(), ItemEnded(status="failed", notes=[reason], traceback=details))


def _edit(item: Item, job: Job, trace: Trace, seed: int) -> ItemResult:
    if item.fault:
        raise InputError(item.fault)
    stamp = fingerprint(item, job.config, job.plan)  # first, so that a file that changes meanwhile is edited again
    paths = {f"audio{number}": path for number, path in enumerate(item.paths, 1)}
    inputs = {name: reading.read(path) for name, path in paths.items()}
    for name, clip in inputs.items():
        kept_inputs.keep(trace.folder, name, paths[name])
        trace.emit(
            InputRead(name=name, sha256=clip.sha256, rate_hz=clip.rate_hz, channels=clip.channels, frames=clip.frames)
        )
    limit_s = reading.MAX_DURATION_S if job.output else writing.SUBMISSION_MAX_S
    captioner, translator = job._chats.get("captioner"), job._chats.get("translator")
    window_s = job.config.captioner.window_s
    backends = Backends(
        job.workers, job.cache, trace.emit, trace.keep, job.config.seed, captioner, window_s, translator
    )
    renderer = Renderer(
        inputs, Context(job.config.defaults, backends, seed, limit_s, not job.output, job.library), trace.meter
    )
    if job.editor:
        outcome = job.editor(item.instructions, renderer)
    else:
        assert job.planner
        outcome = loop.edit(item.instructions, job.planner(renderer), renderer)
    if outcome.status == "failed":
        return give_up(item, job, trace, "; ".join(outcome.doubts))
    take = outcome.rendering.output
    clipped = writing.write_submission(take.clip, job.folder.audio(item.id))
    if job.output and not outcome.asks_no_edit:
        original = next((paths[p.origin.source] for p in take.pieces if p.origin.source in paths), item.paths[0])
        clipped = writing.write_like(take.clip, job.output, original)
    elif take.clip.duration_s > limit_s:
        outcome.shortfalls.append(f"the output was cut to the submission's limit of {limit_s} s")
    elif clipped and not (check := exported_cleanly(take.clip, list(inputs.values()))).passed:
        outcome.shortfalls.append(check.evidence)
    notes = [*outcome.declined, *outcome.doubts]
    ended = ItemEnded(status=outcome.status, notes=notes, output=take.clip.sha256, clipped_samples=clipped)
    cut_short = outcome.cut_short or any(call.error for call in trace.meter.models.values())
    return _end(item, job, trace, plan_file.of(outcome.rendering), ended, outcome, "" if cut_short else stamp, inputs)


def _end(
    item: Item,
    job: Job,
    trace: Trace,
    plan: Plan,
    ended: ItemEnded,
    outcome: loop.Outcome | None = None,
    stamp: str = "",
    inputs: Mapping[str, Clip] = {},
) -> ItemResult:
    exported = reading.read(job.folder.audio(item.id))
    trace.emit(ended := ended.model_copy(update={"exported": exported.sha256}))
    write_text(trace.folder / "plan.json", plan.model_dump_json(indent=1))
    totals, rubrics = trace.meter.final(), outcome.rubrics if outcome else []
    result = ItemResult(
        id=item.id,
        status=ended.status,
        seconds=totals.seconds,
        meanings=[rubric.meaning for rubric in rubrics],
        answers=[rubric.answer for rubric in rubrics if rubric.answer],
        changes=[run.summary for run in outcome.rendering.runs if not run.error] if outcome else [],
        notes=ended.notes + [f"{ended.clipped_samples} samples clipped on export"] * bool(ended.clipped_samples),
        requirements=outcome.verdicts if outcome else [],
        totals=totals,
        fingerprint=stamp,
        author=job.author,
        models=trace.meter.models,
    )
    job.folder.save(result)
    if job.draws and outcome:
        with suppress(Exception):  # the run's end draws what is missing, and reports what is wrong
            report.write_item(job.folder, item, {**inputs, "output": exported})
    return result
