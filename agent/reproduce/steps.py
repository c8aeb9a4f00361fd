"""Render each pass of a recording again, and compare every step with its record."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any

from agent.budget import Meter
from agent.config import Budgets
from agent.plan.steps import CANNOT, Plan, Step
from agent.render import Renderer, Rendering
from agent.reproduce import distances
from agent.reproduce.distances import Distance, Edited
from agent.reproduce.files import Differs, Files, NotKept
from agent.reproduce.playback import LiveBackends, Playback, RecordedBackends, RecordedChat
from agent.reproduce.recording import Called, Pass, Recording
from agent.reproduce.run import Run
from agent.session.session import Session
from agent.trace.events import Attempted, PlanGiven, ToolCall
from tools.audio import heap
from tools.audio.clip import Clip
from tools.backends.client import Backends, Worker
from tools.context import Context
from tools.errors import BackendError, ToolError
from tools.events import Event, ModelCall
from tools.media import reading, writing

UNLIMITED = Budgets(tool_calls=2**62, seconds=1e18, storage_mb=1e18)


class Steps:
    """This replays an item's steps.

    With `live` workers the models run again, and a step may differ within tolerance.
    """

    def __init__(
        self,
        run: Run,
        recording: Recording,
        files: Files,
        inputs: Mapping[str, Clip],
        live: Mapping[str, Worker] | None,
    ) -> None:
        self.compared = 0
        self.measured: list[str] = []  # a line for each step that gave different samples this time
        self.drawn = False
        self._recording, self._files, self._live = recording, files, live
        self._playback, self._waiting = Playback(recording, files), list[Called]()
        self._pass, self._kept = Pass(), dict[str, Clip]()
        self._renderer = Session(inputs, self._context(run), Meter(UNLIMITED)).renderer
        self._renderer.checking = self._renderer.captioning = False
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
            "captioner": RecordedChat("captioner", playback, optional=live is not None) if captioner else None,
            "translator": RecordedChat("translator", playback) if "translator" in recording.models else None,
        }
        if live is None:
            backends: Backends = RecordedBackends(run.workers_for(recording.models), playback=playback, **shared)
        else:
            backends = LiveBackends({**run.idle, **live}, idle=set(run.idle), **shared)
        one_file = recording.began.one_file or run.is_one_file(recording.began.id)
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
        if _ids(plan) != [call.step.id for call, _ in own.calls]:
            raise Differs(f"{_name(own)}: its patch does not give the steps that were recorded")
        return plan

    def _rendered(self, plan: Plan, own: Pass, renderer: Renderer) -> Rendering:
        ran = [call.step.id for call, _ in own.calls]
        if len(ran) < len(ids := _ids(plan)) and self._recording.ended and self._recording.ended.output is None:
            plan = plan.model_copy(update={"steps": tuple(map(plan.step, ids[: len(ran)]))})  # a budget ended it there
        self._pass, self._waiting = own, list(own.calls)
        self._playback.begin(next(iter(self._waiting), None))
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
            self._compare(self._waiting.pop(0).call, event)
            self._playback.begin(next(iter(self._waiting), None))
            self._kept.clear()

    def _compare(self, old: ToolCall, new: ToolCall) -> None:
        self.compared += not old.cached
        if essence(old.step) != essence(new.step):
            raise Differs(f"the recorded plan has another step there: {new.step.tool} {new.step.args}")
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


def essence(step: Step) -> dict[str, Any]:
    """Return a step's fields without the anchors that rendering adds, or the requirement that it was for."""
    return step.model_dump(mode="json", exclude={"anchors", "meets"})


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
