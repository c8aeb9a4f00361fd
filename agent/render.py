"""Run a plan on the original inputs."""

import math
import time
from collections.abc import Generator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from typing import Any, TypeVar, cast

from agent.budget import Meter
from agent.plan.steps import CANNOT, Plan, Step
from agent.step import StepRun, as_delivered, run_step
from agent.trace.events import Inspected, ToolCall
from agent.trace.products import ProductRecord
from agent.trace.recording import step_key
from agent.trace.writer import Trace
from tools.audio.clip import Clip
from tools.audio.take import Take
from tools.backends.client import LONG_S
from tools.captions import Captioner
from tools.context import Context
from tools.errors import ToolError
from tools.inspections import InspectedAudio, inspections
from tools.locate.locator import Locator
from tools.media.extras import Extras
from tools.scene.workspace import Product, Workspace
from tools.storage import derive_seed, digest

Returned = TypeVar("Returned")
_BRIEF: dict[str, Any] = {"checks": [], "footprint": (), "time_map": (), "product": None}


@dataclass(frozen=True)
class Rendering:
    plan: Plan  # as it ran: anchored, and without any step that could not run
    runs: list[StepRun]
    workspace: Workspace
    lacking: bool = False  # a step wanted a model or a sound that another run may have

    @property
    def output(self) -> Take:
        return self.workspace.tracks[self.plan.output]

    @cached_property
    def extras(self) -> Extras:
        """Return the files, chapters and tags that go with the output."""
        return self.workspace.extras(self.output)

    @property
    def mark(self) -> str:
        """Return a hash of what is delivered, which tells whether a step changed anything."""
        made = [(run.step.tool, run.step.args) for run in self.runs if run.product and run.product.extras]
        return digest(self.output.clip.sha256, made) if made else self.output.clip.sha256

    @property
    def saved_plan(self) -> Plan:
        """Return the plan as it is written to disk, with the hashes of the inputs for which its anchors hold."""
        hashes = {name: take.clip.sha256 for name, take in self.workspace.originals.items()}
        return self.plan.model_copy(update={"made_for": hashes})

    def before_step(self, step_id: str) -> "Rendering":
        """Return the rendering as it stood before one of the steps that edited the output."""
        runs = list(takewhile(lambda run: run.step.id != step_id, self.runs))
        workspace = replace(self.workspace, tracks=dict(self.workspace.originals), products={})
        for run in runs:
            _record(run, workspace)
        steps = tuple(run.step for run in runs if run.product)
        return Rendering(self.plan.model_copy(update={"steps": steps}), runs, workspace, self.lacking)


@dataclass(frozen=True)
class StepDone:
    call: ToolCall
    rendering: Rendering  # of the plan up to this step


@dataclass
class Renderer:
    """A renderer runs plans, reusing the results of the leading steps that the last plan shared."""

    inputs: Mapping[str, Clip]
    context: Context = field(default_factory=Context)
    meter: Meter = field(default_factory=Meter)
    _done: dict[str, tuple[StepRun, ToolCall]] = field(default_factory=dict)
    checking: bool = True  # A replay turns this off, and compares hashes instead.
    captioning: bool = True  # whether to caption the audio for a planner to read
    keeps_every_result: bool = False  # so that the debugger goes back to the same samples, at no cost
    trace: Trace | None = None  # in whose folder the results are stored
    settled_rounds: int = 0  # how many rounds have ended
    _last_made: list[Take] = field(default_factory=list)  # with which the next result may share audio

    def render(self, plan: Plan) -> Rendering:
        return finished(self.steps(plan))

    def steps(self, plan: Plan) -> Generator[StepDone, None, Rendering]:
        """Render the plan, and yield after each step."""
        originals = {name: Take.of(clip, name) for name, clip in self.inputs.items()}
        workspace = Workspace(originals, dict(originals), dict(originals))
        runs: list[StepRun] = []
        done = self._done if self.keeps_every_result else {}
        before, round, lacking = "", 1, False
        step_ids = [step.id for step in plan.steps if step.tool != CANNOT]
        for step_id in step_ids:
            step = plan.step(step_id)
            if step.round != round:
                workspace.clocks, round = dict(workspace.tracks), step.round
            known = self._done.get(key := step_key(before, step))
            run, call = done[key] = known or self.result(key, step, workspace)
            call = call.model_copy(update={"cached": True, "seconds": 0}) if known else call
            # Every rendering lists all its steps, so a long history would otherwise repeat their details endlessly.
            is_brief = call.cached and run.product and step_id != step_ids[-1]
            self.context.backends.emit(call.model_copy(update=_BRIEF) if is_brief else call)
            run, before = (
                replace(run, step=run.step.model_copy(update={"meets": step.meets})),
                key if run.product else before,
            )
            plan = _as_it_ran(plan, step, run)
            if run.unavailable:
                lacking = True
            else:
                runs.append(run)
            _record(run, workspace)
            yield StepDone(call, _so_far(plan, runs, workspace, lacking))
        self._done = done
        if plan.output not in workspace.tracks:
            plan = plan.model_copy(update={"output": plan.steps[-1].writes if workspace.products else "audio1"})
        output = workspace.tracks[plan.output]
        return Rendering(plan, [as_delivered(run, output) for run in runs], workspace, lacking)

    def inspect(
        self, workspace: Workspace, name: str, track: str, arguments: dict[str, Any], afresh: bool = False
    ) -> str:
        """Run an inspection on one track, and return its answer.

        Unless `afresh`, it goes by the input's scene, carried through the edits, which may still hold a removed sound.
        """
        self.meter.spend_tool_call()
        started = time.monotonic()
        try:
            take, known = workspace.track(track), replace(workspace, originals={}) if afresh else workspace
            audio = InspectedAudio(Locator(known, track, take, take, {}, listen=self.context.scene), self.context)
            answer = inspections(self.context.backends.capabilities)[name](audio, arguments)
        except ToolError as error:
            answer = str(error)
        seconds = time.monotonic() - started
        self.context.backends.emit(Inspected(tool=name, on=track, args=arguments, answer=answer, seconds=seconds))
        return answer

    @property
    def _captions_heard(self) -> bool:
        """Return whether to make captions. Without an audio LLM, a caption would only repeat the scene."""
        return self.captioning and bool(self.context.backends.captioner)

    @cached_property
    def captions(self) -> dict[str, str]:
        inputs = self.inputs if self._captions_heard else {}
        return {name: Captioner(self.context).describe(clip, name) for name, clip in inputs.items()}

    def result(self, key: str, step: Step, workspace: Workspace) -> tuple[StepRun, ToolCall]:
        """Run a step whose result is not in memory. One of a settled round has been paid for already."""
        if step.round > self.settled_rounds:
            self.meter.spend_tool_call()
        self.meter.seconds_left()
        started = time.monotonic()
        run, inputs = run_step(step, workspace, self.context, self.checking, self._captions_heard)
        return run, self.recorded(run, inputs, workspace).model_copy(update={"seconds": time.monotonic() - started})

    def recorded(self, run: StepRun, inputs: list[str], workspace: Workspace) -> ToolCall:
        """Store a step's result, and return its entry for the trace."""
        seed = derive_seed(self.context.seed, run.step.id)
        call = ToolCall(step=run.step, seed=seed, inputs=inputs, summary=run.summary, checks=run.checks)
        if not run.product:
            return call
        call = call.with_output(run.product.take, self._keep(run.product, workspace.track(run.step.on)))
        return call.model_copy(update={"product": ProductRecord.of(run.product, run.checks_with_room)})

    def keep_output(self, rendering: Rendering) -> None:
        """Store the result of a rendering, however long it is."""
        if self.trace and rendering.workspace.products:
            self.trace.keep_result(rendering.output, [], most_new_s=math.inf)

    def _keep(self, product: Product, given: Take) -> str | None:
        """Store the result, or else as much as what changed in it, and return the hash of what was stored."""
        clip, bases = product.take.clip, [given, *self._last_made]
        self._last_made = [product.take]
        if self.trace and self.trace.keep_result(product.take, bases):
            return clip.sha256
        if clip.duration_s > LONG_S:
            clip = clip.gathered(product.changed) if product.changed else clip.silence(0)
        return self.context.backends.keep(clip) if 0 < clip.duration_s <= LONG_S else None


def finished(stages: Generator[object, None, Returned]) -> Returned:
    """Run a generator to its end, and return what it returns."""
    while True:
        try:
            next(stages)
        except StopIteration as stop:
            return cast(Returned, stop.value)


def _record(run: StepRun, workspace: Workspace) -> None:
    if run.product:
        workspace.products[run.step.id] = run.product
        workspace.tracks[run.step.id] = workspace.tracks[run.step.writes] = run.product.take


def _as_it_ran(plan: Plan, step: Step, run: StepRun) -> Plan:
    """A step that ran gains its anchors, one that failed is dropped, and one that lacks a model is declined."""
    if run.product:
        return plan.model_copy(update={"steps": tuple(run.step if each is step else each for each in plan.steps)})
    plan = plan.without(step.id)
    if not run.unavailable:
        return plan
    declined = Step(id=step.id, round=step.round, tool=CANNOT, args={"reason": run.summary}, meets=step.meets)
    return plan.model_copy(update={"steps": (*plan.steps, declined)})


def _so_far(plan: Plan, runs: list[StepRun], workspace: Workspace, lacking: bool) -> Rendering:
    steps = tuple(run.step for run in runs if run.product)
    part = plan.model_copy(update={"steps": steps, "output": steps[-1].writes if steps else "audio1"})
    return Rendering(part, list(runs), snapshot(workspace), lacking)


def snapshot(workspace: Workspace) -> Workspace:
    return replace(workspace, tracks=dict(workspace.tracks), products=dict(workspace.products))
