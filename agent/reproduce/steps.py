"""Render each pass of a recording again, and compare every step with its record."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from agent import migrations
from agent.budget import UNLIMITED, Meter
from agent.plan.steps import CANNOT, Plan, Step
from agent.render import Renderer, Rendering
from agent.reproduce import distances
from agent.reproduce.distances import Distance, Edited
from agent.reproduce.run import Run
from agent.restore import restored
from agent.session.inputs import Inputs
from agent.step import StepRun
from agent.trace import audio
from agent.trace.events import Attempted, PlanGiven, ToolCall
from agent.trace.files import Differs, Files, NotKept
from agent.trace.inputs import kept_transcript
from agent.trace.playback import LiveBackends, Playback, RecordedBackends, RecordedChat
from agent.trace.recording import Called, Pass, Recording, essence
from tools.audio import heap
from tools.audio.clip import Clip
from tools.backends.client import Backends, Worker
from tools.context import Context
from tools.errors import BackendError, ToolError
from tools.events import Event, ModelCall
from tools.media import reading, writing
from tools.scene.workspace import Workspace

Ran = tuple[StepRun, ToolCall]


@dataclass(kw_only=True)
class _Comparing(Renderer):
    """This renderer hands each step to `compare`, with the means to run it, and goes on from what that returns."""

    compare: Callable[[Step, Workspace, Callable[[], Ran]], Ran]

    def result(self, key: str, step: Step, workspace: Workspace) -> Ran:
        return self.compare(step, workspace, partial(super().result, key, step, workspace))


class Steps:
    """This replays an item's steps.

    With `live` workers the models run again, and a step may differ within tolerance. A step that another version
    made may differ in any way, and its stored result then stands in for it.
    """

    def __init__(
        self,
        run: Run,
        recording: Recording,
        files: Files,
        inputs: Inputs,
        live: Mapping[str, Worker] | None,
    ) -> None:
        self.compared = 0
        self.measured: list[str] = []  # a line for each step that gave different samples this time
        self.from_storage: list[str] = []  # a line for each step whose stored result stood in
        self.drawn, self.is_of_this_version = (
            False,
            run.is_of_this_version(recording.began.id if recording.began else ""),
        )
        self._recording, self._files, self._live = recording, files, live
        self._playback, self._waiting = Playback(recording, files), list[Called]()
        self._pass, self._kept = Pass(), dict[str, Clip]()
        self._results = {called.call.output: called for called in recording.results().values()}
        self._renderer = _Comparing(
            inputs.clips,
            inputs.informing(self._context(run)).transcribed(inputs.clips["audio1"], kept_transcript(files.folder)),
            Meter(UNLIMITED),
            checking=False,
            captioning=False,
            compare=self._compared,
        )
        heap.reuse_freed_memory()

    def delivered(self) -> Rendering:
        """Replay every pass and return the delivered rendering. Raise at the first step that differs."""
        current = base = self._renderer.render(Plan())
        round = None
        for each in self._recording.passes:
            if isinstance(made := each.decision, PlanGiven):
                current = base = self._rendered(made.plan, each, self._renderer)
            elif isinstance(made, Attempted) and (each.chosen or self._live is None):
                base, round = base if made.round == round else current, made.round
                rendering = self._rendered(self._patched(base.plan, made, each), each, self._renderer)
                if self._live is None and rendering.output.clip.sha256 != made.output:
                    raise Differs(f"{_name(each)} gives other samples, though none of its steps does")
                current = rendering if each.chosen else current
            elif self._live is None:  # what it rendered was dropped, so nothing later may reuse it
                self._rendered(Plan(steps=tuple(call.step for call, _ in each.calls)), each, copy(self._renderer))
        return current

    def _context(self, run: Run) -> Context:
        recording, playback, live = self._recording, self._playback, self._live
        assert recording.began
        captioner = "captioner" in recording.models
        shared: dict[str, Any] = {
            "emit": self._observe,
            "keep": self._keep,
            "seed": run.meta.seed,
            "window_s": run.window_s,
            "hears": run.hears,
            "captioner": RecordedChat("captioner", playback, optional=live is not None) if captioner else None,
            "translator": RecordedChat("translator", playback) if "translator" in recording.models else None,
        }
        if live is None:
            backends: Backends = RecordedBackends(run.workers_for(recording.models), playback=playback, **shared)
        else:
            backends = LiveBackends({**run.idle, **live}, idle=set(run.idle), **shared)
        one_file = migrations.is_one_file(recording.began.model_dump(exclude_unset=True), run.meta.model_dump())
        limit_s = reading.MAX_DURATION_S if one_file else writing.SUBMISSION_MAX_S
        context = Context(run.defaults, backends, recording.began.seed, limit_s, not one_file)
        if recording.used_library or (live is None and "sound_library" in run.meta.models):
            return replace(context, recorded_sounds=playback.sound)
        return context

    def _patched(self, plan: Plan, made: Attempted, own: Pass) -> Plan:
        try:
            plan = plan.patched(made.patch, made.round)
        except (ToolError, ValueError, LookupError) as error:
            raise Differs(f"{_name(own)}: its patch does not fit the plan ({error})") from error
        ran = tuple(call.step for call, _ in own.calls)
        if not self.is_of_this_version and _ids(plan) != [step.id for step in ran]:
            return plan.model_copy(update={"steps": ran})  # What an undo takes with it has changed between versions.
        if _ids(plan) != [step.id for step in ran]:
            raise Differs(f"{_name(own)}: its patch does not give the steps that were recorded")
        return plan

    def _rendered(self, plan: Plan, own: Pass, renderer: Renderer) -> Rendering:
        ran = [call.step.id for call, _ in own.calls]
        if len(ran) < len(ids := _ids(plan)) and self._recording.ended and self._recording.ended.output is None:
            plan = plan.model_copy(update={"steps": tuple(map(plan.step, ids[: len(ran)]))})  # a budget ended it there
        self._pass, self._waiting = own, list(own.calls)
        self._playback.begin(self._made(self._waiting[0]) if self._waiting else None)
        try:
            return renderer.render(plan)
        except (Differs, NotKept, BackendError) as error:
            where = _name(own, self._playback.step.call.step) if self._playback.step else _name(own)
            if isinstance(error, NotKept):
                raise NotKept(f"{where}: {error}") from error
            raise Differs(f"first difference at {where}: {error}") from error

    def _keep(self, clip: Clip) -> str:
        self._kept[clip.sha256] = clip
        return clip.sha256

    def _observe(self, event: Event) -> None:
        if isinstance(event, ModelCall):
            self.drawn |= distances.draws(event.role, self._live or {})
        elif isinstance(event, ToolCall) and self._waiting:
            old = self._waiting.pop(0).call
            self.compared += not old.cached
            if essence(old.step) != essence(event.step):
                raise Differs(f"the recorded plan has another step there: {event.step.tool} {event.step.args}")
            if self._live is None and old.output != event.output:
                self._compare(old, event)
            self._playback.begin(self._made(self._waiting[0]) if self._waiting else None)
            self._kept.clear()

    def _made(self, called: Called) -> Called:
        """Return the record of a step's making, which is elsewhere for one that was only reused here."""
        return self._results.get(called.call.output, called) if called.call.cached else called

    def _compared(self, step: Step, workspace: Workspace, run: Callable[[], Ran]) -> Ran:
        if not self._waiting:
            return run()
        may_differ = not self.is_of_this_version or self._waiting[0].call.restored
        old = self._made(self._waiting[0]).call
        try:
            again, new = run()
        except (Differs, NotKept, BackendError) as error:
            if not may_differ:
                raise
            again, new = StepRun(step, str(error), []), old.model_copy(update={"output": None, "summary": str(error)})
        if new.output == old.output or not may_differ:
            if self._live is not None:
                self._compare(old, new)
            return again, new
        if not old.output:
            return StepRun(step, old.summary, old.checks), old
        if not audio.find(self._files.folder, old.output):
            raise NotKept("this version renders it otherwise, and the run did not store its result of over 300 s")
        distance = self._distance(old, new) if new.output else None
        how = f"it renders otherwise{f' ({distance.figures} apart)' if distance else ''}" if new.output else new.summary
        self.from_storage.append(f"{_name(self._pass, step)}: {how}. Its stored result has the recorded hash")
        self._files.artifact(old.output, f"the result of step {step.id}")
        stored = restored(old, self._files, lambda: again, workspace.track(step.on))
        return replace(stored, step=step), old.model_copy(update={"step": step})

    def _compare(self, old: ToolCall, new: ToolCall) -> None:
        if old.output == new.output:
            return
        if not new.output:
            raise Differs(f"it ran then, and cannot now: {new.summary}")
        if not old.output:
            raise Differs(f"it runs now, and could not then: {old.summary}")
        distance = self._distance(old, new)
        if self._live is None:
            apart = f" ({distance.figures} apart)" if distance else ""
            said = f". It now says {new.summary!r}, and said {old.summary!r}" if new.summary != old.summary else ""
            raise Differs(f"its samples hash to {new.output[:16]}, not to {old.output[:16]}{apart}{said}")
        if distance and distance.excesses:
            raise Differs(str(distance))
        if not new.cached:
            unmeasured = "other samples, which were not stored, so only the output is measured"
            self.measured.append(f"{_name(self._pass, old.step)}: {distance or unmeasured}")

    def _distance(self, old: ToolCall, new: ToolCall) -> Distance | None:
        if not old.stored or not new.stored or new.stored not in self._kept:
            return None
        try:
            was = self._files.artifact(old.stored, f"the result of step {old.step.id}")
        except Differs:  # The check of the item's files already reports this.
            return None
        return distances.between(_edited(was, old), _edited(self._kept[new.stored], new), self.drawn)


def footprint_s(call: ToolCall) -> list[tuple[float, float]]:
    return [(span.start / call.rate_hz, span.end / call.rate_hz) for span in call.footprint] if call.rate_hz else []


def _edited(stored: Clip, call: ToolCall) -> Edited:
    """Pair stored audio with its edited spans. Of long audio only the changed part is stored, so all of it counts."""
    return Edited(stored, footprint_s(call) if call.stored == call.output else ())


def _ids(plan: Plan) -> list[str]:
    return [step.id for step in plan.steps if step.tool != CANNOT]


def _name(own: Pass, step: Step | None = None) -> str:
    if isinstance(made := own.decision, Attempted):
        name = f"round {made.round}, attempt {made.attempt}"
    else:
        name = "a given plan" if made else "a rendering that was not delivered"
    return f"step {step.id} ({step.tool}) of {name}" if step else name
