"""Put the parts of one recording in another order."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Annotated

from pydantic import Field

from tools.audio import splice, timemap
from tools.audio.spans import Span, complement, hull, intersection, union
from tools.checks import measured
from tools.checks.listening import ListeningChecks
from tools.edit import Edit
from tools.errors import ToolError
from tools.registry import tool
from tools.result import Result
from tools.scene.target import Place, Target

_MOST_PIECES = 20_000
BREATH_S = 0.3


@tool(
    {"Take the closing 2 seconds and put them at the front": {"target": {"last_s": 2}, "to": {"at": "start"}}},
    by_time=True,
)
def move(edit: Edit, target: Target, to: Place) -> Result:
    """Move a part to another place."""
    spans, point = union(edit.spans(target)), edit.points(to)[0]
    if any(span.start < point < span.end for span in spans):
        raise ToolError("a part cannot be moved into itself")
    rest = complement(spans, edit.clip.frames)
    order = [*intersection(rest, [Span(0, point)]), *spans, *intersection(rest, [Span(point, edit.clip.frames)])]
    result = _reordered(edit, order, spans, f"moved: {edit.where(spans)} to {point / edit.clip.rate_hz:.2f} s")
    return result.also(ListeningChecks(edit, target, spans, result.take).still_there())


@tool(
    {"Exchange the two halves": {"one": {"portion": "first half"}, "other": {"portion": "second half"}}}, by_time=True
)
def swap(edit: Edit, one: Target, other: Target) -> Result:
    """Swap two parts with each other."""
    ones, others = union(edit.spans(one)), union(edit.spans(other))
    pairs = list(zip(ones, others, strict=True)) if len(ones) == len(others) else [(hull(ones), hull(others))]
    partner = dict(pairs) | {second: first for first, second in pairs}
    if len(union(partner, bridge=-1)) < 2 * len(pairs):
        raise ToolError(f"the parts overlap: {edit.where(ones)} and {edit.where(others)}")
    order = [partner.get(span, span) for span in sorted([*partner, *complement(partner, edit.clip.frames)])]
    result = _reordered(edit, order, list(partner), f"swapped: {edit.where(ones)} with {edit.where(others)}")
    rehearings = (ListeningChecks(edit, target, spans, result.take) for target, spans in ((one, ones), (other, others)))
    return result.also([claim for each in rehearings for claim in each.still_there()])


@tool({"Loop the whole thing so it plays 4 times": {"times": 4}}, by_time=True)
def repeat(
    edit: Edit,
    times: Annotated[int, Field(ge=1, le=1000)] | None = None,
    extra_times: Annotated[int, Field(ge=0, le=1000)] | None = None,
    until_s: Annotated[float, Field(gt=0, le=86400)] | None = None,
    target: Target | None = None,
    place: Place | None = None,
) -> Result:
    """Repeat, loop or duplicate.

    times counts all plays, extra_times only the copies; the default is one copy. Copies follow what they repeat,
    unless place is given.
    """
    spans, changes, pieces = edit.spans(target), [], 0
    if target and _is_utterance(target):
        spans = [_with_pause(edit, span) for span in spans]
    extra = extra_times if extra_times is not None else (times or 2) - 1
    copies = sorted((at, span) for span in spans for at in (edit.points(place) if place else [span.end]))
    if copies[-1][0] > edit.clip.frames:
        raise ToolError(f"a place lies beyond the end: the audio lasts {edit.clip.duration_s:.2f} s")
    for number, (point, span) in enumerate(copies):
        wanted = (edit.clip.to_frames(until_s) - edit.clip.frames) // len(copies) if until_s else extra * span.frames
        edit.allow(edit.clip.frames + wanted * len(copies))
        if wanted * len(copies) > 1000 * span.frames:
            raise ToolError("that would take more than 1000 copies")
        pieces += len(timemap.sliced(edit.locator.take.pieces, span)) * wanted // span.frames
        if pieces > _MOST_PIECES:
            raise ToolError(f"with earlier repeats and cuts, that would take more than {_MOST_PIECES:,} copies")
        if wanted > 0:
            loop = [edit.take[span].copied(f"{edit.step_id}.{number}.{n}") for n in range(-(-wanted // span.frames))]
            changes.append((Span(point, point), splice.join(loop, by_waveform=True)[Span(0, wanted)]))
    take, places = splice.replaced(edit.take, changes, by_waveform=True)
    if until_s or spans != [edit.clip.whole]:  # Whole copies of the whole begin and end as it does.
        take = splice.tapered(take, *(any(edge in span for span in places) for edge in take.clip.whole))
    length = measured.lasts((edit.clip.frames + sum(span.frames for span in places)) / edit.clip.rate_hz)
    firsts = [(at.start, edit.clip[span][Span(0, at.frames)]) for at, (_, span) in zip(places, copies, strict=False)]
    again = [] if until_s else ListeningChecks(edit, target, spans, take).still_there(extra * len(copies) // len(spans))
    return Result(take, f"repeated: {edit.where(spans)}", [length, measured.holds(firsts), *again], places)


@tool({"Make it run back to front": {}})
def reverse(edit: Edit, target: Target | None = None) -> Result:
    """Play backwards."""
    spans = edit.spans(target)
    take, _ = splice.replaced(edit.take, [(span, edit.take[span].backwards()) for span in spans])
    mirrors = [(span.start, edit.clip[span].backwards()) for span in spans]
    return Result(take, f"reversed: {edit.where(spans)}", [measured.holds(mirrors)], spans)


def _is_utterance(target: Target) -> bool:
    return bool(target.speaker or target.says or target.about or target.each in ("speech", "turn", "sentence"))


def _with_pause(edit: Edit, span: Span) -> Span:
    """Take in the start of the pause that follows, since nobody says a line again without drawing breath."""
    after = Span(span.end, min(span.end + edit.clip.to_frames(BREATH_S), edit.clip.frames))
    sounds = intersection(edit.context.scene(edit.clip).edges.islands, [after])
    return Span(span.start, sounds[0].start if sounds else after.end)


def _reordered(edit: Edit, order: Sequence[Span], moved: Sequence[Span], summary: str) -> Result:
    take = splice.kept(edit.take, order)
    starts = accumulate((span.frames for span in order), initial=0)
    changed = [Span(at, at + span.frames) for at, span in zip(starts, order, strict=False) if span in moved]
    return Result(take, summary, measured.in_turn([edit.clip[span] for span in order]), changed)
