"""Replay one item: its files, its steps, its output and its export."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from agent.plan.steps import CANNOT, Plan
from agent.render import Rendering
from agent.reproduce import distances, other_inputs
from agent.reproduce.distances import Edited
from agent.reproduce.run import Run
from agent.reproduce.steps import Steps, footprint_s
from agent.session.inputs import Inputs
from agent.trace import recording
from agent.trace.events import Author, ItemEnded
from agent.trace.files import Differs, Files, NotKept
from agent.trace.recording import Damaged, Recording, essence
from tools.audio.clip import Clip
from tools.backends.client import LONG_S, Worker
from tools.errors import InputError
from tools.media import reading, writing
from tools.storage import file_name


@dataclass(frozen=True)
class ReplayJob:
    """This holds what all the items of a replay share."""

    run: Run
    live: Mapping[str, Worker] | None = None
    paths: Mapping[str, Sequence[Path]] = field(default_factory=dict)  # the paths of inputs that the run has no copy of
    output_dir: Path | None = None


@dataclass
class Replayed:
    id: str
    differences: list[str] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)  # what could not be replayed
    notes: list[str] = field(default_factory=list)
    models: dict[str, set[str]] = field(default_factory=dict)  # the model names in its trace, by role
    author: Author = "agent"
    steps: int = 0
    from_storage: int = 0  # how many of those could only be checked against their stored audio
    approximate: bool = False
    unfinished: bool = False

    @property
    def verdict(self) -> str:
        if self.differences or self.gaps:
            return "different" if self.differences else "not replayable"
        if self.from_storage:
            return "intact"
        return "unfinished" if self.unfinished else "within tolerance" if self.approximate else "identical"

    @contextmanager
    def noting(self) -> Iterator[None]:
        """Record a difference or gap that ends one comparison, and let the others go on."""
        try:
            yield
        except (Differs, Damaged) as error:
            self.differences.append(str(error))
        except NotKept as error:
            self.gaps.append(str(error))


def replay(task: ReplayJob, item_id: str) -> Replayed:
    result = Replayed(item_id)
    try:
        with result.noting():
            recorded = recording.read(task.run.folder.item(item_id))
            _replay(task, recorded, result)
    except Exception as error:  # a reply that was edited can break a tool in any way, and the other items still count
        result.differences.append(f"the replay broke off: {type(error).__name__}: {error}")
    return result


def _replay(task: ReplayJob, recorded: Recording, result: Replayed) -> None:
    run, own = task.run, task.run.folder.item(result.id)
    result.models, result.author = dict(recorded.models), recorded.began.author if recorded.began else "agent"
    if not (ended := recorded.ended):
        if result.id in run.listed:
            raise Differs("it is submitted, but its trace stops before its end")
        result.unfinished = True
        return
    originals = task.paths.get(result.id) or [
        Path(file_name(p)) for p in (recorded.began.paths if recorded.began else ())
    ]
    files = Files(own, originals, _has_long_audio(recorded))
    exported = None
    with result.noting():
        exported = _export(run, result.id, ended)
    for sha256, what in recorded.artifacts().items():
        with result.noting(), suppress(NotKept):
            files.artifact(sha256, what)
    if not recorded.inputs:
        _check_stand_in(files, ended, exported, result)
        return
    inputs, is_ours = Inputs(), run.is_of_this_version(result.id)
    for name, read in recorded.inputs.items():
        with result.noting():
            clip, source = files.input(read, copied=bool(ended.exported), may_differ=not is_ours)
            inputs.clips[name], inputs.sources[name] = clip, source
            if clip.sha256 != read.sha256:
                result.notes.append(other_inputs.checked(name, clip, recorded, files))
    if len(inputs.clips) == len(recorded.inputs) and recorded.began:
        steps = Steps(run, recorded, files, inputs, task.live)
        try:
            rendering = steps.delivered()
        finally:
            result.notes += [*steps.measured, *steps.from_storage]
            result.steps, result.approximate = steps.compared, bool(steps.measured)
            result.from_storage = len(steps.from_storage)
        with result.noting():
            _check_plan(own, rendering.plan if ended.output else Plan(), recorded)
        now = _exported(rendering.output.clip if ended.output else inputs.clips["audio1"], task.output_dir, result.id)
        if not is_ours and ended.exported and ended.exported != now.sha256 and task.live is None:
            _check_samples(rendering, ended)
            result.notes.append("this version exports it otherwise. Its file has the recorded hash")
            result.from_storage += 1
        elif task.live is None or not ended.output or rendering.output.clip.sha256 == ended.output:
            _check_output(rendering, now, ended, exported)
        elif exported:
            _measure_output(rendering, now, recorded, exported, steps.drawn, result)


def _has_long_audio(recorded: Recording) -> bool:
    calls = (call for each in recorded.passes for call, _ in each.calls)
    long_input = any(each.frames > LONG_S * each.rate_hz for each in recorded.inputs.values())
    return long_input or any(call.output != call.stored for call in calls)


def _export(run: Run, item_id: str, ended: ItemEnded) -> Clip:
    name = f"audio/{item_id}.wav"
    if run.listed.get(item_id, name) != name:
        raise Differs(f"changed output: submission.jsonl names {run.listed[item_id]}, not {name}")
    if not run.folder.audio(item_id).is_file():
        raise Differs(f"missing output: {name}")
    try:
        clip = reading.read(run.folder.audio(item_id))
    except InputError as error:
        raise Differs(f"changed output: {error}") from error
    if ended.exported not in (None, clip.sha256):
        raise Differs(f"changed output: {name}")
    return clip


def _exported(clip: Clip, folder: Path | None = None, item_id: str = "output") -> Clip:
    with tempfile.TemporaryDirectory() as scratch:
        writing.write_submission(clip, path := Path(folder or scratch, file_name(f"{item_id}.wav")))
        return reading.read(path)


def _check_stand_in(files: Files, ended: ItemEnded, exported: Clip | None, result: Replayed) -> None:
    """Check the output of an item that failed before reading its inputs: the first input, or a second of silence."""
    if not exported or not exported.peak:
        return
    if path := files.input_path("audio1"):
        with suppress(InputError):
            if _exported(reading.read(path)).sha256 == exported.sha256:
                return
        if not ended.exported:
            raise Differs(f"changed input or output: the item failed, but its output is not {path}")
    if not ended.exported:
        raise NotKept("it failed before its input was recorded, and that has moved. Give its manifest as --input")
    result.notes.append("it failed before its input was kept, so its output was only compared with its recorded hash")


def _check_plan(own: Path, plan: Plan, recorded: Recording) -> None:
    try:
        saved = Plan.model_validate_json((own / "plan.json").read_bytes())
    except (OSError, ValueError) as error:
        raise Differs("changed artifact: plan.json is missing or cannot be read") from error
    ran = [(essence(call.step), call.step.anchors) for each in recorded.passes for call, _ in each.calls]
    was, now = ([step for step in each.steps if step.tool != CANNOT] for each in (saved, plan))
    same = (saved.output, list(map(essence, was))) == (plan.output, list(map(essence, now)))
    if not same or any((essence(step), step.anchors) not in ran for step in was):
        raise Differs("changed artifact: plan.json is not the plan that the trace leads to")


def _check_samples(rendering: Rendering, ended: ItemEnded) -> None:
    if ended.output not in (None, sha256 := rendering.output.clip.sha256):
        raise Differs(f"first difference at the output: it hashes to {sha256[:16]}, not to {str(ended.output)[:16]}")


def _check_output(rendering: Rendering, now: Clip, ended: ItemEnded, exported: Clip | None) -> None:
    _check_samples(rendering, ended)
    if ended.exported not in (None, now.sha256):
        raise Differs("first difference at the export: the same samples convert to another 16 kHz file")
    if exported and exported.sha256 != now.sha256:
        raise Differs("changed output: its file is not the export of what was rendered")


def _measure_output(
    rendering: Rendering, now: Clip, recorded: Recording, exported: Clip, drawn: bool, result: Replayed
) -> None:
    calls = (call for each in recorded.passes for call, _ in each.calls)
    old_s = next((footprint_s(call) for call in calls if recorded.ended and call.output == recorded.ended.output), [])
    rate_hz = rendering.output.clip.rate_hz
    new_s = [(span.start / rate_hz, span.end / rate_hz) for span in rendering.output.footprint]
    distance = distances.between(Edited(exported, old_s), Edited(now, new_s), drawn)
    if distance.excesses:
        raise Differs(f"first difference at the output: {distance}")
    result.notes.append(f"the output: {distance}")
    result.approximate = True
