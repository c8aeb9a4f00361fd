"""Process one item, from its files to its result."""

import shutil
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from agent import privacy
from agent.budget import Meter, OverBudget
from agent.config import Config
from agent.judging.assessment import Assessment
from agent.models.clients import Models
from agent.plan.steps import Plan
from agent.render import Rendering
from agent.runs import hardware, journal, provenance
from agent.runs.folder import ItemResult, RunFolder, fingerprint, settings_hash
from agent.runs.journal import Try
from agent.runs.manifest import Item, Outputs
from agent.runs.provenance import MadeWith
from agent.session import subtitles
from agent.session.inputs import Inputs, read_inputs
from agent.session.results import Result, result_of
from agent.session.session import Session
from agent.trace import inputs as kept_inputs
from agent.trace.events import Author, ItemBegan, ItemEnded
from agent.trace.requirements import Requirement, Verdict
from agent.trace.writer import Trace
from tools.audio import threads
from tools.audio.clip import Clip
from tools.backends.capabilities import TRANSCRIBER
from tools.checks.harm import exported_cleanly
from tools.context import Context
from tools.errors import AgentError, InputError, readable, shortened
from tools.media import film, picture, reading, writing
from tools.media.export_checks import Delivered, clipping_fault, silence_fault
from tools.result import Check
from tools.storage import derive_seed, is_disk_full, write_text

MOST_NOTE_CHARACTERS = 2000
AS_CHECKED = Requirement(id="file", text="The file should hold the audio that was checked", kind="consistency")
DELIVERY_S_PER_S = 60  # Encoding a picture or transcribing may take this long for each second, besides the budget.
Driver = Callable[[Session, Sequence[str]], None]  # It takes the session and the instructions.
Ask = Callable[[Sequence[str]], int]  # It takes what was understood and its rivals, and returns the number of one.
Draw = Callable[[RunFolder, Item, Mapping[str, Clip]], object]


@dataclass(frozen=True)
class Job:
    """A job holds what every item of a run shares. It is sent to the item processes."""

    config: Config
    folder: RunFolder
    models: Models = field(default_factory=Models)
    output: Path | None = None  # the audio to write for an item that names no outputs of its own
    plan: Plan | None = None  # a saved plan to apply in place of the instructions
    author: Author = "agent"
    driver: Driver | None = None  # leads the session in place of the agent, as the debugger does
    draw: Draw | None = None  # makes the item's part of the report, while its audio is in memory
    allow: Callable[[float], object] | None = None  # gives the item that many seconds more before it is killed
    ask: Ask | None = None  # lets a person at a terminal choose among readings
    compact: bool = False  # whether the traces save room, as is worth it for many items
    made_with: MadeWith = field(default_factory=dict)


def process(item: Item, job: Job) -> ItemResult:
    """Edit an item, ending with a result and an output whatever goes wrong with it. A full disk raises instead."""
    own = job.folder.item(item.id)
    with suppress(FileNotFoundError):
        (own / "result.json").unlink(missing_ok=True)
        shutil.rmtree(own)
    try:
        with privacy.as_private_as(item.paths):
            return _traced(item, job)
    except OSError as error:
        if is_disk_full(error):
            if job.author != "person":  # A person's work cannot be made again.
                shutil.rmtree(own, ignore_errors=True)  # This leaves room for the submission of the other items.
            raise OSError(error.errno, error.strerror, error.filename or str(own)) from error
        raise


def _traced(item: Item, job: Job) -> ItemResult:
    meter, earlier = Meter(job.config.budgets, on_more_time=job.allow), item.earlier
    seed = earlier.session.seed if earlier else derive_seed(job.config.seed, item.id)
    with Trace(job.folder.item(item.id), meter, job.compact) as trace:
        paths = [readable(str(path)) for path in (earlier.originals if earlier else item.paths)]
        trace.emit(
            ItemBegan(
                format=4,
                id=item.id,
                instructions=[*item.instructions],
                paths=paths,
                seed=seed,
                author=job.author,
                one_file=bool(item.outputs or job.output),
            )
        )
        try:
            return _edit(item, job, trace, seed)
        except AgentError as error:
            return give_up(item, job, trace, str(error))
        except Exception as error:
            if is_disk_full(error):
                raise
            return give_up(item, job, trace, f"{type(error).__name__}: {error}", traceback.format_exc())


def give_up(
    item: Item,
    job: Job,
    trace: Trace,
    reason: str,
    details: str | None = None,
    read: bool = True,
    remarks: Sequence[str] = (),
) -> ItemResult:
    """End the item as failed, with its input as the output, or a second of silence if that cannot be read."""
    clip = Clip(np.zeros((1, writing.SUBMISSION_RATE_HZ)), writing.SUBMISSION_RATE_HZ)
    if item.paths and read:
        with suppress(InputError, OSError, ValueError):
            clip = reading.read(item.paths[0], item.track)
    writing.write_submission(clip, job.folder.audio(item.id))
    notes = [shortened(readable(text), MOST_NOTE_CHARACTERS) for text in (reason, *remarks)]
    return _end(
        item, job, trace, Plan(), ItemEnded(status="failed", notes=notes, traceback=details and readable(details))
    )


def _edit(item: Item, job: Job, trace: Trace, seed: int) -> ItemResult:
    if item.fault:
        raise InputError(item.fault)
    # Take the fingerprint first, so that a file that changes meanwhile is edited again.
    stamp = fingerprint(item, job.config, job.plan)
    earlier, outputs = item.earlier, item.outputs or (Outputs(job.output) if job.output else None)
    inputs = read_inputs(item.paths, trace, item.track, earlier.originals if earlier else ())
    context = job.models.context(job.config, seed, trace, for_submission=not outputs)
    context = context.transcribed(inputs.clips["audio1"], item.transcript)
    kept_inputs.keep_transcript(trace.folder, item.transcript, item.paths[0])
    if outputs:
        _refuse_early(outputs, inputs, context)
    for_person = bool(outputs) and not (job.config.keep_attempt or job.driver)
    session = Session(inputs.clips, context, trace.meter, job.models.planner, trace, inputs, for_person)
    before = session.outcome.rendering
    if job.driver:
        job.driver(session, item.instructions)
    elif earlier:
        session.take_over(earlier.folder, earlier.session)
        before = session.outcome.rendering if len(item.instructions) > len(earlier.instructions) else before
        for instruction in item.instructions[len(earlier.instructions) :]:
            if (result := _round(session, instruction, job)).status == "failed":
                return give_up(item, job, trace, "; ".join(result.notes), remarks=inputs.notes)
    elif job.plan:
        session.follow(job.plan)
    else:
        for instruction in item.instructions:
            _round(session, instruction, job)
    outcome = session.outcome
    if outcome.status == "failed":
        return give_up(item, job, trace, "; ".join(outcome.doubts), remarks=inputs.notes)
    take = outcome.rendering.output
    delivered = _submit(take.clip, job.folder.audio(item.id))
    written: list[Path] = []
    if outputs:
        is_all_left_out = outcome.whole_attempt and outcome.rendering.mark == before.mark
        wanted = replace(outputs, audio=None) if outcome.asks_no_edit or is_all_left_out else outputs
        delivered, written = _deliver(session, wanted, item, job)
    elif take.clip.duration_s > context.max_output_s:
        delivered.faults.append(f"the output was cut to the submission's limit of {context.max_output_s} s")
    elif delivered.clipped_samples and not (check := exported_cleanly(take.clip, [*inputs.clips.values()])).passed:
        delivered.faults.append(check.evidence)
    if delivered.faults and outcome.status not in ("answered", "unsupported"):  # Those already claim less.
        checks = [Check(name="written", passed=False, evidence=text) for text in delivered.faults]
        outcome.verdicts = [*outcome.verdicts, Verdict(requirement=AS_CHECKED, standing="failed", checks=checks)]
        outcome.shortfalls += delivered.faults
    notes = list(
        dict.fromkeys([*outcome.declined, *outcome.doubts, *delivered.faults, *inputs.notes, *delivered.notes])
    )
    ended = ItemEnded(
        status=outcome.status, notes=notes, output=take.clip.sha256, clipped_samples=delivered.clipped_samples
    )
    cut_short = outcome.cut_short or any(call.error for call in trace.meter.models.values())
    if earlier or ((outputs or len(item.instructions) > 1) and not (job.driver or job.plan)):
        session.keep_history(earlier.mark if earlier else None)
    plan = outcome.rendering.saved_plan
    return _end(item, job, trace, plan, ended, outcome, "" if cut_short else stamp, inputs.clips, written, before)


def _round(session: Session, instruction: str, job: Job) -> Result:
    result = session.advance(instruction)
    if result.rivals and job.ask:
        with session.renderer.meter.paused():
            chosen = job.ask([result.meaning, *result.rivals])
        return session.advance_otherwise(chosen - 1) if chosen else result
    return result


def _refuse_early(outputs: Outputs, inputs: Inputs, context: Context) -> None:
    """Refuse what can be known not to work, before the edit is paid for."""
    if outputs.subtitles and not context.backends.has(TRANSCRIBER):
        raise InputError(subtitles.NO_TRANSCRIBER)
    if outputs.audio and outputs.audio.suffix.lower() in film.WITH_PICTURE:
        for source in inputs.sources.values():
            picture.check(source)


def _deliver(session: Session, outputs: Outputs, item: Item, job: Job) -> tuple[Delivered, list[Path]]:
    """Write the outputs, and return those that were written. Subtitles that fail do not cost the edit."""
    if job.allow:
        clips = [session.outcome.rendering.output.clip, *session.renderer.inputs.values()]
        job.allow(DELIVERY_S_PER_S * max(clip.duration_s for clip in clips))
    delivered, written, ledger, exports = Delivered(), [], job.folder.ledger, session.exports

    def keep_result() -> None:
        if not job.compact:  # The long results of a whole folder would fill the disk.
            with suppress(OverBudget, OSError):
                session.keep_audio()

    if outputs.audio:
        export = partial(exports.media, outputs.audio, replaceable=ledger.beside(outputs.audio, item.paths))
        delivered = threads.alongside(keep_result, export) if _has_room_for_both(session, job) else export()
        written += delivered.paths if session.outcome.rendering.extras.files else [outputs.audio]
    for paths, write in ((outputs.cut_lists, exports.cut_list), (outputs.subtitles, exports.subtitles)):
        for path in paths:
            try:
                delivered.notes += write(path)
                written.append(path)
            except (AgentError, OSError) as error:
                if is_disk_full(error):
                    raise
                delivered.notes.append(readable(f"{path} was not written: {error}"))
    # A file that the user named may be written over anyway, so it need not be hashed.
    for path in {*delivered.paths, *written} - (set() if job.compact else {*outputs.paths}):
        ledger.note(path, item.paths)
    keep_result()
    return delivered, written


def _has_room_for_both(session: Session, job: Job) -> bool:
    """Return whether to store a large result while it is exported. If the disk is short, the export goes first."""
    clip = session.outcome.rendering.output.clip
    return clip.is_large and shutil.disk_usage(job.folder.root).free > 4 * (4 * clip.channels * clip.frames)


def _submit(clip: Clip, path: Path) -> Delivered:
    clip = clip.fitted(min(clip.frames, clip.to_frames(writing.SUBMISSION_MAX_S)))
    export = writing.for_submission(clip)
    faults = [silence_fault(clip, export), clipping_fault(export)]
    return Delivered(writing.write_submission(export, path), faults=list(filter(None, faults)))


def _end(
    item: Item,
    job: Job,
    trace: Trace,
    plan: Plan,
    ended: ItemEnded,
    outcome: Assessment | None = None,
    stamp: str = "",
    inputs: Mapping[str, Clip] = {},
    written: Sequence[Path] = (),
    before: Rendering | None = None,
) -> ItemResult:
    exported = reading.read(job.folder.audio(item.id))
    trace.emit(ended := ended.model_copy(update={"exported": exported.sha256}))
    write_text(trace.folder / "plan.json", plan.model_dump_json(indent=1))
    totals, readings = trace.meter.final(), outcome.readings if outcome else []
    notes = list(ended.notes)
    if ended.clipped_samples:
        notes.append(f"{ended.clipped_samples} samples clipped on export")
    told = result_of(outcome, before) if outcome and before else Result(ended.status)
    result = ItemResult(
        id=item.id,
        status=ended.status,
        seconds=totals.seconds,
        meanings=[reading.meaning for reading in readings],
        answers=[reading.answer for reading in readings if reading.answer],
        changes=list(told.changes),
        rivals=list(told.rivals),
        notes=notes,
        requirements=outcome.verdicts if outcome else [],
        totals=totals,
        fingerprint=stamp,
        made_with=job.made_with | {provenance.CODE: provenance.code()},
        author=job.author,
        models=trace.meter.models,
        written=[readable(str(path)) for path in written],
        is_split=bool(written and outcome and outcome.rendering.extras.files_only),
    )
    if not (item.outputs or job.output):
        facts: dict[str, Any] = {
            "finished": bool(stamp),
            "settings": settings_hash(job.config),
            "exported": ended.exported,
        }
        journal.append(job.folder.root, Try(id=item.id, status=ended.status, hardware=hardware.described(), **facts))
    job.folder.save(result)
    if job.draw and outcome:
        with suppress(Exception):  # the run's end draws what is missing, and reports what is wrong
            job.draw(job.folder, item, {**inputs, "output": exported})
    return result
