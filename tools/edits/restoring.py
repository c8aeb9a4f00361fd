"""Mend a damaged recording."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from tools.audio import measures, mending, splice
from tools.audio.clip import Clip
from tools.audio.conforming import conformed
from tools.audio.copy_on_write import patched
from tools.audio.levels import level_db
from tools.audio.spans import Span, intersection, runs, tiles, union
from tools.audio.take import Take
from tools.backends.capabilities import BANDWIDTH_EXTENDER, SPEECH_EDITOR, VOICE_DETECTOR
from tools.checks.speech import TranscriptChecks
from tools.edit import Edit
from tools.errors import BackendError, ToolError, Unavailable
from tools.generate import new_speech
from tools.registry import tool
from tools.result import Check, Claim, Result
from tools.scene.target import Target
from tools.sources.voice import Voice

Damage = Literal["clipping", "gaps", "bandwidth"]
BLOCK_S = 20
HEAVY = 0.15  # If a larger share of the samples is clipped, too little is left to estimate them from.
LOST_DB = -55
DROPOUT_S = 1  # A longer silence is taken to be deliberate.
AROUND_S = 2  # This much speech on each side of a long gap is regenerated with it.


@tool({"Repair this damaged recording": {}}, by_time=True)
def restore(edit: Edit, fault: Damage | None = None, target: Target | None = None) -> Result:
    """Repair damage: clipping, dropouts, or lost bandwidth.

    Without fault, whichever of them are found.
    """
    spans, take, claims, done = union(edit.spans(target)), edit.take, list[Claim](), []
    drawn = False  # whether the speech editor generated any of the result
    if fault in (None, "gaps") and (gaps := intersection(mending.gaps(edit.clip), spans)):
        take = splice.overwritten(take, [(gap, mending.bridged(edit.clip, gap)) for gap in gaps], fade_s=0)
        claims, done = [_no_gaps(spans, mending.LONGEST_GAP_S)], [f"{len(gaps)} gaps"]
    if fault == "gaps" and (long := intersection(mending.gaps(take.clip, DROPOUT_S), spans)):
        if _editor_mends(edit, "gaps"):
            around = union(gap.widened(edit.clip.to_frames(AROUND_S), edit.clip.frames) for gap in long)
            take, done = _regenerated(edit, take, around, "gaps"), [*done, f"{len(long)} long gaps"]
            drawn = True
        elif not done:
            raise Unavailable(f"nothing here fills a gap of over {mending.LONGEST_GAP_S} s: {edit.where(long)}")
        claims = [_no_gaps(spans, DROPOUT_S)]
    if fault in (None, "clipping") and (flags := _clipped(edit.clip, spans)).peak:
        count = sum(int(np.count_nonzero(view)) for view in flags.views())
        if count / (flags.channels * flags.frames) > HEAVY and _editor_mends(edit, "clipping"):
            take, drawn = _regenerated(edit, take, spans, "clipping"), True
        else:
            take = splice.overwritten(take, _declipped(take.clip, flags, spans))
        claims, done = [*claims, _unclipped(edit.clip, flags, spans)], [*done, f"{count} clipped samples"]
    mendable = edit.context.backends.has(BANDWIDTH_EXTENDER) or _editor_mends(edit, "bandwidth")
    if fault == "bandwidth" and not mendable:
        raise Unavailable("nothing here can make up the frequencies that a recording lacks")
    edge_hz = _edge_hz(edit.clip.gathered(spans)) if mendable else 0
    if mendable and (fault == "bandwidth" or (not fault and edge_hz < min(12000, 0.4 * edit.clip.rate_hz))):
        extended = _extended(edit, take, spans)
        take, drawn = extended or _regenerated(edit, take, spans, "bandwidth"), drawn or not extended
        claims += [_wider(spans, edge_hz), *TranscriptChecks(edit, take, spans).remain()]
        done.append(f"the highs above {edge_hz:.0f} Hz")
    if not done:
        raise ToolError(f"no {fault or 'clipping or dropout'} is found. For noise use denoise, and for a room dereverb")
    result = Result(take, f"restored {' and '.join(done)}", claims)
    return result.offering("seed") if drawn else result


def _clipped(clip: Clip, spans: Sequence[Span]) -> Clip:
    """Flag clipped samples span by span, since a louder passage elsewhere would hide a span's own ceiling."""
    return patched(clip.silence(clip.frames), {span: mending.clipped(clip[span]) for span in spans})


def _editor_mends(edit: Edit, fault: Damage) -> bool:
    """Return whether the speech editor can mend the fault. It regenerates speech, so it would drop anything else."""
    if not new_speech.can(edit.context, SPEECH_EDITOR, None, fault) or not edit.context.backends.has(VOICE_DETECTOR):
        return False
    scene = edit.context.scene(edit.clip)
    return bool(scene.speech) and not scene.is_music([edit.clip.whole])


def _extended(edit: Edit, take: Take, spans: Sequence[Span]) -> Take | None:
    """Restore the highs with the extender. Return None if there is none, or it fails and the speech editor can try."""
    backends = edit.context.backends
    if not backends.has(BANDWIDTH_EXTENDER):
        return None
    try:
        made = [(span, backends.bandwidth_extender.extend(clip=take.clip[span])) for span in spans]
    except BackendError:
        if _editor_mends(edit, "bandwidth"):
            return None
        raise
    return splice.overwritten(take, [(span, conformed(new, take.clip[span])) for span, new in made])


def _regenerated(edit: Edit, take: Take, spans: Sequence[Span], fault: Damage) -> Take:
    changes = []
    for span in Voice(edit, spans).phrases():
        old = take.clip[span]
        new = edit.context.backends.speech_editor.redeliver(old, fault, "", "en", edit.context.draws()[0])
        changes.append((span, conformed(new, old)))
    return splice.overwritten(take, changes)


def _declipped(clip: Clip, flags: Clip, spans: Sequence[Span]) -> Iterator[tuple[Span, Clip]]:
    """Yield repaired audio for the regions around clipped peaks only, working a block at a time."""
    margin, block, near = clip.to_frames(0.1), min(clip.to_frames(BLOCK_S), 2 * clip.part_frames), list[Span]()
    for part in tiles(clip.whole, block):
        found = runs(flags[part].samples.max(0) > 0)
        near += union(run.shifted(part.start).widened(margin, clip.frames) for run in found)

    def repaired(own: Span) -> Clip:
        heard = own.widened(margin, clip.frames)
        return mending.declipped(clip[heard], flags[heard].samples > 0)[own.shifted(-heard.start)]

    for region in union(intersection(union(near), spans), 4 * margin):
        yield region, Clip.joined(Clip.spooled(map(repaired, tiles(region, block))))


def _edge_hz(clip: Clip) -> float:
    hz, power = measures.spectrum(clip, 0.02)
    return float(hz[power >= power.max() * 10 ** (LOST_DB / 10)][-1])


def _no_gaps(spans: Sequence[Span], longest_s: float) -> Claim:
    def claim(output: Clip) -> Check:
        left = intersection(mending.gaps(output, longest_s), spans)
        return Check(name="gaps", passed=not left, evidence=f"{len(left)} gaps remain")

    return claim


def _unclipped(before: Clip, flags: Clip, spans: Sequence[Span]) -> Claim:
    def claim(output: Clip) -> Check:
        was, now = (_flat_share(clip.gathered(spans), flags.gathered(spans)) for clip in (before, output))
        passed = bool(now < 0.3 * was + 0.01 and level_db(output) > level_db(before) - 6)
        return Check(name="clipping", passed=passed, evidence=f"{now:.0%} of the flat tops are still flat")

    return claim


def _flat_share(clip: Clip, flags: Clip) -> float:
    """Return the share of the flagged neighbours that are level with each other."""
    flat = pairs = 0
    for block, own in zip(clip.blocks(), flags.blocks(), strict=True):
        steps = np.abs(np.diff(block.samples))[own.samples[:, 1:] * own.samples[:, :-1] > 0]
        flat, pairs = flat + int((steps < 1e-4).sum()), pairs + len(steps)
    return flat / max(1, pairs)


def _wider(spans: Sequence[Span], edge_hz: float) -> Claim:
    def claim(output: Clip) -> Check:
        now_hz = _edge_hz(output.gathered(spans))
        evidence = f"it reaches {now_hz:.0f} Hz, from {edge_hz:.0f}"
        return Check(name="bandwidth", passed=now_hz > 1.1 * edge_hz, evidence=evidence)

    return claim
