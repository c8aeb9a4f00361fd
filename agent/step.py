"""Run one step's tool, limit its peaks, and check what it claims."""

from dataclasses import dataclass, replace

from pydantic import ValidationError

from agent.plan.steps import Step
from agent.validation import explain
from tools.audio import headroom, progress, threads, timemap
from tools.audio.clip import Clip
from tools.audio.levels import gain_to_db, level_db
from tools.audio.spans import union
from tools.audio.take import Take
from tools.captions import Captioner
from tools.checks.harm import harmless
from tools.context import Context
from tools.edit import Edit
from tools.errors import ToolError, Unavailable
from tools.locate.locator import Locator
from tools.registry import offered
from tools.result import Alternative, Check, Claim
from tools.scene.workspace import Product, Workspace
from tools.storage import derive_seed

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


def run_step(
    step: Step, workspace: Workspace, context: Context, checking: bool = False, captioning: bool = False
) -> tuple[StepRun, list[str]]:
    """Return how the step went, and the hashes of the audio that it drew on."""
    repairs = step.model_dump(include={"redraws", "other_backend"})
    context = replace(context, seed=derive_seed(context.seed, step.id), **repairs)
    try:
        with progress.stage(step.tool, max(take.clip.duration_s for take in workspace.tracks.values())):
            return _edit(step, workspace.with_headroom(), context, checking, captioning)
    except (ToolError, ValidationError) as error:
        reason = explain(error) if isinstance(error, ValidationError) else str(error)
        checks = [Check(name="ran", passed=False, evidence=f"{step.tool}: {reason}")]
        return StepRun(step, reason, checks, unavailable=isinstance(error, Unavailable)), []


def _edit(
    step: Step, workspace: Workspace, context: Context, checking: bool, captioning: bool
) -> tuple[StepRun, list[str]]:
    if not (tool := offered(context.backends.capabilities).get(step.tool)):
        raise ToolError("there is no such tool, or its backend is not available")
    take, anchors = workspace.track(step.on), dict(step.anchors)
    clock = workspace.clocks.get(step.on) or workspace.product(step.on).take
    edit = Edit(step.id, Locator(workspace, step.on, take, clock, anchors, listen=context.scene), context, step.scale)
    result, sources = tool(edit, step.args), {name: source.clip for name, source in edit.sources.items()}
    originals = {name: each.clip for name, each in workspace.originals.items()}
    product, made = edit.product(result), result.take.clip
    product = replace(product, take=headroom.delivered(product.take, originals), extras=result.extras)
    heard, summary = product.take.clip, result.summary
    # A step answers for the limiter only if it raised the peaks itself.
    is_held = heard is not made and any(headroom.peaks_higher(result.take, s, sources) for s in result.take.footprint)
    if is_held and (held_db := gain_to_db(made.peak / heard.peak)) >= UNHEARD_LOSS_DB:
        summary += f"; the limiter takes up to {held_db:.1f} dB off its peaks"

    def check() -> list[tuple[Check, Check]]:
        if not checking:
            return []
        claims = [_judged(claim, heard if is_held else made, made) for claim in (*result.claims, *result.listening)]
        return [*claims, *((each, each) for each in harmless(result.take, sources, heard))]

    pairs = threads.alongside(lambda: heard.sha256, check) if heard.is_long else check()
    changed = made.sha256 != take.clip.sha256 if made is heard else not made.equals(take.clip)
    evidence = f"{step.tool} changed {'the audio' if changed else 'nothing'}"
    first = Check(name="changed", passed=changed or bool(result.extras), evidence=evidence)
    checks, with_room = ([first, *(pair[side] for pair in pairs)] for side in (0, 1))
    step, captions = step.model_copy(update={"anchors": anchors}), None
    if captioning:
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


def as_delivered(run: StepRun, output: Take) -> StepRun:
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
