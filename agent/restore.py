"""Go on from the audio that earlier work stored, so that no later change to a tool or a model can alter it."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, field, fields, replace
from functools import cache, partial

from agent.plan.steps import CANNOT, Plan, Step
from agent.render import Renderer, Rendering, StepDone, snapshot
from agent.step import StepRun, run_step
from agent.trace import audio, recording
from agent.trace.events import ToolCall
from agent.trace.files import Differs, Files
from agent.trace.lazy_clip import LazyClip
from agent.trace.playback import Playback, RecordedFirst
from agent.trace.products import ExtrasRecord, ProductRecord, Shape, StemRecord
from agent.trace.recording import Called, Recording, step_key
from tools.audio.clip import Clip
from tools.audio.spans import intersection
from tools.audio.take import Hidden, Take
from tools.errors import AgentError, InputError, ToolError
from tools.media.extras import Extras, OutputFile
from tools.registry import all_tools
from tools.scene.workspace import Layer, Product, Workspace

STEPS_IN_MEMORY = 8  # The results of earlier steps are read from the disk again if they are needed.
Rerun = Callable[[], StepRun]
Pick = Callable[[Product], Take | Layer | OutputFile | None]


@dataclass(kw_only=True)
class RestoringRenderer(Renderer):
    """This renderer takes the steps of settled rounds from the trace's folder, and runs only the others."""

    files: Files
    _recording: Recording = field(default_factory=Recording)
    _records: dict[str, Called] = field(default_factory=dict)
    _restorable: set[str] = field(default_factory=set)  # the keys of the plan under way that need not run

    def read_records(self) -> None:
        """Learn of the steps that the folder had before this renderer was made."""
        self._recording = recording.read(self.files.folder)
        self._records = self._recording.results()

    def steps(self, plan: Plan) -> Generator[StepDone, None, Rendering]:
        keys = [""]
        for step in (step for step in plan.steps if step.tool != CANNOT):
            keys.append(step_key(keys[-1], step))
        # A result that was not stored can wait until it is needed, if a later one was stored.
        last_stored = next((n for n, key in reversed(list(enumerate(keys))) if self._is_stored(key)), 0)
        self._restorable = set(keys[1 : last_stored + 1])
        for number, key in enumerate(keys):
            if (done := self._done.get(key)) and done[0].product:
                clip, is_old = done[0].product.take.clip, number < len(keys) - STEPS_IN_MEMORY
                is_lazy = isinstance(clip, LazyClip)
                if key not in self._restorable if is_lazy else is_old and not clip.is_long and self._is_stored(key):
                    del self._done[key]
        return super().steps(plan)

    def result(self, key: str, step: Step, workspace: Workspace) -> tuple[StepRun, ToolCall]:
        if step.round > self.settled_rounds or not (called := self._records.get(key)):
            run, call = super().result(key, step, workspace)
        else:
            run, call = self._restored(key, called, step, snapshot(workspace))
        if call.output and not call.cached:
            self._records[key] = Called(call, range(2**62))
        return run, call

    def _restored(self, key: str, called: Called, step: Step, workspace: Workspace) -> tuple[StepRun, ToolCall]:
        old, rerun = called.call, cache(partial(self._rerun, called, step, workspace))
        given = workspace.track(step.on)
        if old.product and key in self._restorable:
            return restored(old, self.files, rerun, given), old.model_copy(update={"cached": True, "restored": True})
        run = restored(old, self.files, rerun, given) if self._holds(old.output) else rerun()
        if run.product:
            run = replace(run, summary=old.summary, checks=old.checks)
        return run, self.recorded(run, old.inputs, workspace).model_copy(update={"restored": True})

    def _rerun(self, called: Called, step: Step, workspace: Workspace) -> StepRun:
        """Run a step again with the replies that its models gave then. It was checked then, and costs no budget."""
        playback, live = Playback(self._recording, self.files, called), self.context.backends
        backends = RecordedFirst(**{each.name: getattr(live, each.name) for each in fields(live)}, playback=playback)
        context = replace(self.context, backends=backends, _scenes={})
        if any(chosen.seed == called.call.seed for _, chosen in self._recording.choices):
            context = replace(context, recorded_sounds=playback.sound)
        try:
            return run_step(step, workspace, context)[0]
        except AgentError as error:
            return StepRun(step, str(error), [])

    def _is_stored(self, key: str) -> bool:
        call = self._records[key].call if key in self._records else None
        return bool(call and call.product and self._holds(call.output))

    def _holds(self, sha256: str | None) -> bool:
        return bool(sha256 and audio.find(self.files.folder, sha256))


def restored(call: ToolCall, files: Files, rerun: Rerun, given: Take) -> StepRun:
    """Return a step as it was recorded. `rerun` is called only for what the folder does not have."""
    product = (
        _product(call, call.product, files, rerun) if call.product else _of_audio_alone(call, files, rerun(), given)
    )
    checks_with_room = call.product.checks_with_room if call.product else None
    return StepRun(call.step, call.summary, call.checks, product, checks_with_room=checks_with_room)


def _product(call: ToolCall, record: ProductRecord, files: Files, rerun: Rerun) -> Product:
    def lazy(shape: Shape, pick: Pick, sha256: str | None = None) -> Clip:
        def load() -> Clip:
            if sha256 and audio.find(files.folder, sha256):
                return _stored(call, files, sha256, shape.interleaved)
            if not ((run := rerun()).product and (made := pick(run.product)) and made.clip):
                raise ToolError(f"that audio of step {call.step.id} was not stored, and cannot be made: {run.summary}")
            return made.clip.converted(shape.rate_hz, shape.channels).fitted(shape.frames)

        return LazyClip(load, shape, sha256)

    def stem(own: StemRecord | None, pick: Callable[[Product], Take | None]) -> Take | None:
        return Take(lazy(own.shape, pick), own.pieces, own.footprint) if own else None

    def layer(name: str, start: int, shape: Shape) -> Layer:
        return Layer(start, lazy(shape, lambda made: made.layers.get(name)))

    def extras(own: ExtrasRecord) -> Extras:
        clips = {file.name: lazy(file.shape, partial(_file, file.name)) for file in own.files if file.shape}
        files = tuple(OutputFile(file.name, file.spans, clips.get(file.name), file.tags) for file in own.files)
        return Extras(files, own.files_only, own.chapters, own.tags, own.turns)

    clip = lazy(record.shape, lambda made: made.take, call.output)
    take = Take(clip, call.time_map, call.footprint, record.erased, record.hidden, record.promise, record.allowed_peak)
    if record.unlimited:
        sha256, promise = record.unlimited
        clip = clip if sha256 == call.output else lazy(record.shape, lambda made: made.take.with_headroom, sha256)
        take = replace(take, unlimited=replace(take, clip=clip, promise=promise))
    layers = {name: layer(name, *own) for name, own in record.layers.items()}
    removed, added = stem(record.removed, lambda made: made.removed), stem(record.added, lambda made: made.added)
    return Product(take, record.changed, removed, added, layers, extras(record.extras) if record.extras else None)


def _file(name: str, product: Product) -> OutputFile | None:
    return next((file for file in product.extras.files if file.name == name), None) if product.extras else None


def _of_audio_alone(call: ToolCall, files: Files, again: StepRun, given: Take) -> Product:
    """Complete a record that has only audio, a time map and a footprint, with what running the step again gave."""
    assert call.output
    take = Take(_stored(call, files, call.output), call.time_map, call.footprint).settled()
    if made := again.product:
        take = replace(take, erased=made.take.erased, hidden=made.take.hidden)
        return replace(made, take=take, changed=tuple(intersection(made.changed, [take.clip.whole])))
    tool = all_tools().get(call.step.tool)
    erased = tuple(anchor for own in call.step.anchors.values() for anchor in own) if tool and tool.erases else ()
    return Product(
        replace(take, erased=(*given.erased, *erased), hidden=(*given.hidden, *(Hidden(each) for each in erased))),
        call.footprint,
    )


def _stored(call: ToolCall, files: Files, sha256: str, interleaved: bool = False) -> Clip:
    try:
        return files.artifact(sha256, f"the result of step {call.step.id}", interleaved)
    except Differs as error:
        raise InputError(f"the saved work is damaged: {error}. Delete that file to have the step run again") from error
