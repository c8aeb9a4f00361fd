"""Run a plan on the original inputs."""

import time
from collections.abc import Generator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar, cast

from pydantic import ValidationError

from agent.budget import Meter
from agent.plan.steps import CANNOT, Plan, Step
from agent.trace.events import Inspected, ToolCall
from agent.validation import explain
from tools.audio import headroom, threads, timemap
from tools.audio.clip import Clip
from tools.audio.levels import gain_to_db, level_db
from tools.audio.spans import union
from tools.audio.take import Take
from tools.backends.client import LONG_S
from tools.captions import Captioner
from tools.checks.harm import harmless
from tools.context import Context
from tools.edit import Edit
from tools.errors import ToolError, Unavailable
from tools.inspections import InspectedAudio, inspections
from tools.registry import offered
from tools.result import Alternative, Check, Claim
from tools.scene.locator import Locator
from tools.scene.workspace import Product, Workspace
from tools.storage import derive_seed, digest

Returned = TypeVar("Returned")
UNHEARD_LOSS_DB = 1


@dataclass(frozen=True)
class StepRun:
    step: Step  # with its anchors filled in
    summary: str
    checks: list[Check]
    product: Product | None = None
    captions: tuple[str, str] | None = None  # captions of its footprint, before and after
    unavailable: bool = False  # it needs a model or a sound that this run lacks
    alternatives: frozenset[Alternative] = frozenset()
    checks_with_room: list[Check] | None = None  # its checks if a later step makes room for its peaks

    @property
    def error(self) -> bool:
        return self.product is None


@dataclass(frozen=True)
class Rendering:
    plan: Plan  # as it ran: anchored, and without any step that could not run
    runs: list[StepRun]
    workspace: Workspace
    lacking: bool = False  # a step wanted a model or a sound that another run may have

    @property
    def output(self) -> Take:
        return self.workspace.tracks[self.plan.output]

    @property
    def saved_plan(self) -> Plan:
        """Return the plan as it is written to disk, with the hashes of the inputs for which its anchors hold."""
        hashes = {name: take.clip.sha256 for name, take in self.workspace.originals.items()}
        return self.plan.model_copy(update={"made_for": hashes})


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

    def render(self, plan: Plan) -> Rendering:
        return finished(self.steps(plan))

    def steps(self, plan: Plan) -> Generator[StepDone, None, Rendering]:
        """Render the plan, and yield after each step."""
        originals = {name: Take.of(clip, name) for name, clip in self.inputs.items()}
        workspace = Workspace(originals, dict(originals), dict(originals))
        runs: list[StepRun] = []
        done = self._done if self.keeps_every_result else {}
        key, round, lacking = "", 1, False
        for step_id in [step.id for step in plan.steps if step.tool != CANNOT]:
            step = plan.step(step_id)
            if step.round != round:
                workspace.clocks, round = dict(workspace.tracks), step.round
            key = digest(key, step.model_dump(exclude={"anchors", "meets"}))
            known = self._done.get(key)
            run, call = done[key] = known or self._run(step, workspace)
            if known:
                call = call.model_copy(update={"cached": True, "seconds": 0})
            self.context.backends.emit(call)
            run = replace(run, step=run.step.model_copy(update={"meets": step.meets}))
            plan = _as_it_ran(plan, step, run)
            if run.unavailable:
                lacking = True
            else:
                runs.append(run)
            if run.product:
                workspace.products[step.id] = run.product
                workspace.tracks[step.id] = workspace.tracks[step.writes] = run.product.take
            yield StepDone(call, _so_far(plan, runs, workspace, lacking))
        self._done = done
        if plan.output not in workspace.tracks:
            plan = plan.model_copy(update={"output": plan.steps[-1].writes if workspace.products else "audio1"})
        output = workspace.tracks[plan.output]
        return Rendering(plan, [_as_delivered(run, output) for run in runs], workspace, lacking)

    def inspect(self, rendering: Rendering, name: str, track: str, arguments: dict[str, Any]) -> str:
        """Run an inspection on one track of a rendering, and return its answer."""
        self.meter.spend_tool_call()
        started = time.monotonic()
        try:
            take = rendering.workspace.track(track)
            audio = InspectedAudio(
                Locator(rendering.workspace, track, take, take, {}, listen=self.context.scene), self.context
            )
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

    def _run(self, step: Step, workspace: Workspace) -> tuple[StepRun, ToolCall]:
        self.meter.spend_tool_call()
        started, seed = time.monotonic(), derive_seed(self.context.seed, step.id)
        repairs = step.model_dump(include={"redraws", "other_backend"})
        try:
            run, inputs = self._edit(step, workspace.with_headroom(), replace(self.context, seed=seed, **repairs))
        except (ToolError, ValidationError) as error:
            reason = explain(error) if isinstance(error, ValidationError) else str(error)
            checks = [Check(name="ran", passed=False, evidence=f"{step.tool}: {reason}")]
            run, inputs = StepRun(step, reason, checks, unavailable=isinstance(error, Unavailable)), []
        call = ToolCall(step=run.step, seed=seed, inputs=inputs, summary=run.summary, checks=run.checks)
        if run.product:
            call = call.with_output(run.product.take, self._keep(run.product))
        return run, call.model_copy(update={"seconds": time.monotonic() - started})

    def _keep(self, product: Product) -> str | None:
        clip = product.take.clip
        if clip.duration_s > LONG_S:
            clip = clip.gathered(product.changed) if product.changed else clip.silence(0)
        return self.context.backends.keep(clip) if 0 < clip.duration_s <= LONG_S else None

    def _edit(self, step: Step, workspace: Workspace, context: Context) -> tuple[StepRun, list[str]]:
        if not (tool := offered(context.backends.capabilities).get(step.tool)):
            raise ToolError("there is no such tool, or its backend is not available")
        take, anchors = workspace.track(step.on), dict(step.anchors)
        clock = workspace.clocks.get(step.on) or workspace.product(step.on).take
        edit = Edit(
            step.id, Locator(workspace, step.on, take, clock, anchors, listen=context.scene), context, step.scale
        )
        result, sources = tool(edit, step.args), {name: source.clip for name, source in edit.sources.items()}
        product, made = edit.product(result), result.take.clip
        product = replace(product, take=headroom.delivered(product.take, self.inputs))
        heard, summary = product.take.clip, result.summary
        # A step answers for the limiter only if it raised the peaks itself.
        is_held = heard is not made and any(
            headroom.peaks_higher(result.take, s, sources) for s in result.take.footprint
        )
        if is_held and (held_db := gain_to_db(made.peak / heard.peak)) >= UNHEARD_LOSS_DB:
            summary += f"; the limiter takes up to {held_db:.1f} dB off its peaks"

        def check() -> list[tuple[Check, Check]]:
            if not self.checking:
                return []
            claims = [_judged(claim, heard if is_held else made, made) for claim in (*result.claims, *result.listening)]
            return [*claims, *((each, each) for each in harmless(result.take, sources, heard))]

        pairs = threads.alongside(lambda: heard.sha256, check) if heard.is_long else check()
        changed = made.sha256 != take.clip.sha256 if made is heard else not made.equals(take.clip)
        evidence = f"{step.tool} changed {'the audio' if changed else 'nothing'}"
        first = Check(name="changed", passed=changed, evidence=evidence)
        checks, with_room = ([first, *(pair[side] for pair in pairs)] for side in (0, 1))
        step, captions = step.model_copy(update={"anchors": anchors}), None
        if self._captions_heard:
            captions = _captions(edit, replace(result.take, clip=heard))
        run = StepRun(step, summary, checks, product, captions, alternatives=result.alternatives)
        run = run if checks == with_room else replace(run, checks_with_room=with_room)
        return run, [clip.sha256 for clip in sources.values()]


def _judged(claim: Claim, heard: Clip, unlimited: Clip) -> tuple[Check, Check]:
    """Check a claim on the audio as it would be delivered now, and as it would be with room for its peaks."""
    check = claim(heard)
    if check.passed is not False or heard is unlimited or not (with_room := claim(unlimited)).passed:
        return check, check
    # Nothing is blamed, since a repair that asked for more would make the quiet parts gain more than was asked.
    evidence = f"{check.evidence}, as the peaks leave no room for more"
    return Check(name=check.name, passed=False, evidence=evidence), with_room


def _as_delivered(run: StepRun, output: Take) -> StepRun:
    """Clear a step that the limiter held back, if later steps made room for it in the output."""
    if not (run.product and run.checks_with_room):
        return run
    own = run.product.take
    anchors = [anchor for span in run.product.changed for anchor in timemap.anchors_of(own.pieces, span)]
    then_db, now_db = (_lost_db(take, anchors) for take in (own, output))
    return replace(run, checks=run.checks_with_room) if now_db < min(UNHEARD_LOSS_DB, then_db / 2) else run


def _lost_db(take: Take, anchors: list[timemap.Anchor]) -> float:
    """Return how much of the level at the anchors the limiter took."""
    spans = timemap.spans_of(take.pieces, anchors) or [take.clip.whole]
    return level_db(take.with_headroom.clip.gathered(spans)) - level_db(take.clip.gathered(spans))


def finished(stages: Generator[object, None, Returned]) -> Returned:
    """Run a generator to its end, and return what it returns."""
    while True:
        try:
            next(stages)
        except StopIteration as stop:
            return cast(Returned, stop.value)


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
    snapshot = replace(workspace, tracks=dict(workspace.tracks), products=dict(workspace.products))
    return Rendering(part, list(runs), snapshot, lacking)


def _captions(edit: Edit, result: Take) -> tuple[str, str]:
    """Caption the changed audio before and after, with a second around it so that a cut is heard with what it joins."""
    clip, captioner = result.clip, Captioner(edit.context)
    after = union(span.widened(clip.to_frames(1), clip.frames) for span in result.footprint)
    anchors = [anchor for span in after for anchor in timemap.anchors_of(result.pieces, span)]
    before = union(timemap.spans_of(edit.take.pieces, anchors), edit.clip.to_frames(30))
    return (
        captioner.describe(edit.clip, f"before {edit.step_id}", before),
        captioner.describe(clip, f"after {edit.step_id}", union(after, clip.to_frames(5))),
    )
