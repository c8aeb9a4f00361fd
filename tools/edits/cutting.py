"""Take time out, or put it in."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field

from tools.audio import measures, splice
from tools.audio.clip import Clip
from tools.audio.levels import level_db
from tools.audio.spans import Span, complement, intersection, shared_frames, union
from tools.checks import measured
from tools.edit import Edit
from tools.errors import ToolError
from tools.registry import tool
from tools.result import Check, Result
from tools.scene import pauses
from tools.scene.scene import Scene
from tools.scene.target import Place, Target
from tools.sources.overlaps import hiding

BREATHING_S = 0.15  # This much of a pause stays beside each phrase.


@tool(
    {
        "I just want the section from 4 to 9 s": {"keep": {"start_s": 4, "end_s": 9}},
        "Shorten it to its first 7 seconds": {"keep": {"first_s": 7}},
        "Trim off the final 2 seconds": {"drop": {"last_s": 2}},
        "Crop to 0:20-0:45": {"keep": {"start_s": 20, "end_s": 45}},
        "Chop away everything after 11 s": {"drop": {"start_s": 11}},
        "Give me only the latter half": {"keep": {"portion": "second half"}},
        "Discard all but the last 4 seconds": {"keep": {"last_s": 4}},
        "Trim the opening 6 s": {"drop": {"first_s": 6}},
        "Trim it to 12 seconds": {"keep": {"first_s": 12}},
        "Trim 1.5 s from the beginning": {"drop": {"first_s": 1.5}},
    },
    by_time=True,
)
def trim(edit: Edit, keep: Target | None = None, drop: Target | None = None) -> Result:
    """Keep only a stretch of time (crop, excerpt).

    Name the part to keep, or the part to drop.
    """
    if not keep and not drop:
        raise ToolError("trim needs keep or drop")
    kept = intersection(union(edit.spans(keep)), complement(edit.spans(drop) if drop else [], edit.clip.frames))
    result = _keeping(edit, kept, f"trimmed: kept {edit.where(kept)}")
    hidden = hiding(drop, edit.spans(drop)) if drop and drop.listens else []
    return replace(result, changed=[result.take.clip.whole], hidden=hidden)


@tool(
    {
        "Delete 1 s to 2.5 s": {"target": {"start_s": 1, "end_s": 2.5}},
        "Get rid of the opening 4 seconds": {"target": {"first_s": 4}},
        "Take out the closing 6 s": {"target": {"last_s": 6}},
        "Remove 2 seconds starting at 0:15": {"target": {"start_s": 15, "for_s": 2}},
        "Drop everything before 8 s": {"target": {"end_s": 8}},
        "Lose the first half": {"target": {"portion": "first half"}},
    },
    by_time=True,
)
def cut(edit: Edit, target: Target) -> Result:
    """Delete a stretch of time and close the gap."""
    spans = union(edit.spans(target))
    result = _keeping(edit, complement(spans, edit.clip.frames), f"cut out: {edit.where(spans)}")
    return replace(result, hidden=hiding(target, spans) if target.listens else [])


@tool(
    {
        "Get rid of the dead air": {"where": "everywhere"},
        "Strip the silence at the start and the end only": {"where": "ends"},
        "Tighten any gap longer than 2 seconds": {"where": "everywhere", "longer_than_s": 2},
        "Shorten the breaks in the second half": {"where": "everywhere", "target": {"portion": "second half"}},
        "Drop the leading and trailing silence": {"where": "ends"},
        "Take out the parts where nothing is heard": {"where": "everywhere"},
    },
    by_time=True,
)
def remove_silence(
    edit: Edit,
    where: Literal["everywhere", "ends"] = "everywhere",
    longer_than_s: Annotated[float, Field(ge=0.05, le=600)] = 0.4,
    target: Target | None = None,
) -> Result:
    """Remove silent parts, pauses and gaps."""
    return _without_pauses(edit, where == "ends", longer_than_s, target)


@tool(
    {
        "Insert 3 seconds of silence at 5 s": {"length_s": 3, "place": {"at_s": 5}},
        "Pad the end with half a second of nothing": {"length_s": 0.5, "place": {"at": "end"}},
        "Put a break at the 8 second mark": {"place": {"at_s": 8}},
        "Delay the start by 2 s": {"length_s": 2, "place": {"at": "start"}},
        'Wait 2 s after "however"': {"length_s": 2, "place": {"after": {"words": "however"}}},
        "Leave a gap before the second voice": {"place": {"before": {"speaker": 2}}},
    }
)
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


def long_pauses(scene: Scene, longer_than_s: float) -> list[Span]:
    """Return what to cut out of each long pause. A margin stays beside each sound, so a pause is still a pause."""
    clip = scene.clip
    margin = clip.to_frames(min(BREATHING_S if pauses.speech_of(scene) else 0.1, longer_than_s / 3))
    return [
        Span(gap.start + (margin if gap.start > 0 else 0), gap.end - (margin if gap.end < clip.frames else 0))
        for gap in pauses.pauses(scene, longer_than_s)
    ]


def _without_pauses(edit: Edit, ends_only: bool, longer_than_s: float, target: Target | None) -> Result:
    clip, scene = edit.clip, edit.scene
    gaps = [
        gap for gap in long_pauses(scene, longer_than_s) if not ends_only or not gap.start or gap.end == clip.frames
    ]
    gone = intersection(gaps, edit.spans(target))
    summary = f"removed silence: {edit.where(gone)}" if gone else "found no silence to remove"
    result = _keeping(edit, complement(gone, clip.frames), summary)

    def claim(output: Clip) -> Check:
        heard = pauses.speech_of(scene) or complement(pauses.pauses(scene, 0), clip.frames)
        lost_s = shared_frames(heard, gone) / clip.rate_hz
        evidence = f"{clip.duration_s - output.duration_s:.1f} s went, with {lost_s:.1f} s of sound in it"
        return Check(name="silence", passed=not lost_s, evidence=evidence)

    return result.also([claim])


def _keeping(edit: Edit, kept: Sequence[Span], summary: str) -> Result:
    if not kept:
        raise ToolError("that would leave no audio at all")
    gone = complement(kept, edit.clip.frames)
    take = splice.kept(edit.take, kept)
    removed = splice.isolated(edit.take, gone) if gone else None
    return Result(take, summary, measured.in_turn([edit.clip[span] for span in kept]), removed=removed)
