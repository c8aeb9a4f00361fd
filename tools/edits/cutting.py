"""Take time out, or put it in."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal

from pydantic import Field

from tools.audio import bed, measures, splice, timemap
from tools.audio.clip import Clip
from tools.audio.filters import band_passed
from tools.audio.levels import SILENCE_DB, level_db
from tools.audio.spans import Span, complement, hull, intersection, union
from tools.checks import finish, measured
from tools.edit import Edit
from tools.errors import ToolError
from tools.registry import tool
from tools.result import Check, Result
from tools.scene import pauses
from tools.scene.target import Place, Target
from tools.sources.overlaps import hiding

SHORTEST_PAUSE_S = 0.4
BREATHING_S = 0.15  # This much of a pause stays beside each phrase.


@tool({"I just want the section from 4 to 9 s": {"keep": {"start_s": 4, "end_s": 9}}}, by_time=True)
def trim(edit: Edit, keep: Target | None = None, drop: Target | None = None) -> Result:
    """Keep only a stretch of time (crop, excerpt).

    Name the part to keep, or the part to drop.
    """
    if not keep and not drop:
        raise ToolError("trim needs keep or drop")
    dropped = edit.spans(drop) if drop else []
    kept = intersection(edit.kept_spans(keep), complement(dropped, edit.clip.frames))
    result = _keeping(edit, kept, f"trimmed: kept {edit.where(kept)}")
    return _without(drop, dropped, replace(result, changed=[result.take.clip.whole]))


@tool({"Delete 1 s to 2.5 s": {"target": {"start_s": 1, "end_s": 2.5}}}, by_time=True)
def cut(edit: Edit, target: Target) -> Result:
    """Delete a stretch of time and close the gap."""
    spans = union(edit.spans(target))
    result = _keeping(edit, complement(spans, edit.clip.frames), f"cut out: {edit.where(spans)}")
    return _without(target, spans, result)


@tool({"Get rid of the dead air": {"where": "everywhere"}}, by_time=True)
def remove_silence(
    edit: Edit,
    where: Literal["everywhere", "ends"] = "everywhere",
    longer_than_s: Annotated[float | None, Field(ge=0.05, le=600, description="Leave shorter pauses alone")] = None,
    target: Target | None = None,
    margin_s: Annotated[float | None, Field(ge=0, le=30, description="Keep this much beside each sound")] = None,
    longest_s: Annotated[float | None, Field(ge=0.2, le=600, description="Shorten the pauses to this length")] = None,
    threshold_db: Annotated[float | None, Field(ge=-100, le=0, description="Count this level as silence")] = None,
    protect: Annotated[Target | None, Field(description="Cut nothing here")] = None,
) -> Result:
    """Remove silent parts, pauses and gaps (jump cuts).

    margin_s stays beside each sound, and longest_s is what a pause is shortened to. Any sound under threshold_db is
    silence, except speech and laughter. Nothing is cut in protect.
    """
    clip, (least_s, margin_s) = edit.clip, _pace_s(edit, longer_than_s, margin_s, longest_s)
    gaps = _insides(edit, least_s, margin_s, threshold_db, by_ear=bool(longest_s))
    gaps = [gap for gap in gaps if where != "ends" or not gap.start or gap.end == clip.frames]
    spans = intersection(edit.spans(target), complement(edit.spans(protect) if protect else [], clip.frames))
    gone = intersection(gaps, spans)
    summary = f"removed silence: {edit.where(gone)}" if gone else "found no silence to remove"
    result = replace(_keeping(edit, complement(gone, clip.frames), summary), erased=gone)
    if threshold_db is not None:
        return result.also([partial(_nothing_louder, clip, gone, threshold_db)])
    spared = [*complement(spans, clip.frames), *edit.busy_elsewhere]
    if where == "ends" and (heard := measures.sounding(clip)):
        spared.append(hull(heard))
    anchors = [anchor for span in union(spared) for anchor in timemap.anchors_of(edit.take.pieces, span)]
    spared = timemap.spans_of(result.take.pieces, anchors)
    left_s = max(least_s, 2 * margin_s)
    return result.also([partial(finish.sound_kept, clip), partial(finish.pauses_gone, clip, left_s, spared)])


@tool({"Insert 3 seconds of silence at 5 s": {"length_s": 3, "place": {"at_s": 5}}})
def pause(
    edit: Edit,
    length_s: Annotated[float, Field(ge=0.001, le=3600)] | None = None,
    place: Place = Place(at="end"),  # noqa: B008 (frozen)
    room_tone: bool = False,
) -> Result:
    """Insert a new gap, making it longer.

    It is silent, or with room_tone holds the ambience around it.
    """
    frames = max(1, edit.clip.to_frames(edit.amount(length_s, edit.defaults.pause_s, None)))
    points = [Span(point, point) for point in edit.points(place) if point <= edit.clip.frames]
    edit.allow(edit.clip.frames + frames * len(points))
    fills = [edit.ambience(point, frames) if room_tone else edit.clip.silence(frames) for point in points]
    take, places = splice.replaced(edit.take, [(p, edit.made(fills[n], n)) for n, p in enumerate(points)])

    def claim(output: Clip) -> Check:
        loudest_db = max(level_db(output[Span(s.start + s.frames // 4, s.end - s.frames // 4)]) for s in places)
        passed = loudest_db < -90 or loudest_db < measures.active_level_db(edit.clip) - 10
        return Check(name="pause", passed=passed, evidence=f"the pause is at {loudest_db:.0f} dB")

    length = measured.lasts((edit.clip.frames + frames * len(points)) / edit.clip.rate_hz)
    return Result(take, f"inserted a pause: {edit.where(places)}", [length, claim], places)


def long_pauses(edit: Edit, longer_than_s: float) -> list[Span]:
    """Return what to cut out of each long pause. A margin stays beside each sound, so a pause is still a pause."""
    return _insides(edit, *_pace_s(edit, longer_than_s))


def _pace_s(
    edit: Edit, longer_than_s: float | None, margin_s: float | None = None, longest_s: float | None = None
) -> tuple[float, float]:
    """Return the shortest pause to cut, and its margin. Less of this edit cuts fewer pauses, and less of each."""
    if longest_s:
        if margin_s and 2 * margin_s > longest_s:
            raise ToolError(f"two margins of {margin_s:g} s do not fit in a pause of {longest_s:g} s")
        longer_than_s, margin_s = longer_than_s or longest_s, longest_s / 2 if margin_s is None else margin_s
    longer_than_s = longer_than_s or SHORTEST_PAUSE_S
    if margin_s is None:
        margin_s = min(BREATHING_S if pauses.speech_of(edit.scene) else 0.1, longer_than_s / 3)
    return longer_than_s / edit.scale, margin_s / float(edit.scale**1.5)


def _insides(
    edit: Edit, longer_than_s: float, margin_s: float, threshold_db: float | None = None, by_ear: bool = False
) -> list[Span]:
    """With `by_ear`, lengths count from where the sound stops. Nothing that may be speech is cut either way."""
    clip, margin = edit.clip, edit.clip.to_frames(margin_s)
    quiet = intersection(pauses.pauses(edit.scene, 0, threshold_db), complement(edit.busy_elsewhere, clip.frames))
    insides = [
        Span(gap.start + (margin if gap.start > 0 else 0), gap.end - (margin if gap.end < clip.frames else 0))
        for gap in (pauses.as_heard(clip, quiet) if by_ear else quiet)
        if gap.frames >= max(clip.to_frames(longer_than_s), 2 * margin + 1)
    ]
    return intersection(quiet, insides)


def _nothing_louder(before: Clip, gone: Sequence[Span], threshold_db: float, _: Clip) -> Check:
    """Check what was cut, in windows long enough to span those by which it was found."""
    levels = band_passed(before, bed.RUMBLE_HZ, None, 4)
    loudest_db = max((float(measures.envelope_db(levels[span], 0.2).max()) for span in gone), default=SILENCE_DB)
    evidence = f"the loudest sound that was cut is at {loudest_db:.0f} dB"
    return Check(name="sound kept", passed=loudest_db <= threshold_db + 1, evidence=evidence)


def _without(target: Target | None, spans: Sequence[Span], result: Result) -> Result:
    """Record what was cut, if the target says what it is."""
    return replace(result, erased=spans, hidden=hiding(target, spans)) if target and target.listens else result


def _keeping(edit: Edit, kept: Sequence[Span], summary: str) -> Result:
    if not kept:
        raise ToolError("that would leave no audio at all")
    gone = complement(kept, edit.clip.frames)
    take = splice.kept(edit.take, kept)
    removed = splice.isolated(edit.take, gone) if gone else None
    return Result(take, summary, measured.in_turn([edit.clip[span] for span in kept]), removed=removed)
