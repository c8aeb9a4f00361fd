"""A span is a stretch of a clip, in frames. This module has set operations on lists of spans."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Span(NamedTuple):
    start: int
    end: int

    @property
    def frames(self) -> int:
        return self.end - self.start

    def shifted(self, frames: int) -> "Span":
        return Span(self.start + frames, self.end + frames)

    def widened(self, frames: int, limit: int) -> "Span":
        return Span(max(0, self.start - frames), min(limit, self.end + frames))


def union(spans: Iterable[Span], bridge: int = 0) -> list[Span]:
    """Sort the spans, and merge those that touch or lie within `bridge` frames of each other."""
    merged: list[Span] = []
    for span in sorted(span for span in spans if span.frames > 0):
        if merged and span.start <= merged[-1].end + bridge:
            merged[-1] = Span(merged[-1].start, max(merged[-1].end, span.end))
        else:
            merged.append(span)
    return merged


def intersection(spans: Iterable[Span], others: Iterable[Span]) -> list[Span]:
    """Return the parts of each span that lie in `others`. Spans that touch stay apart, so they can be counted."""
    bounds = union(others)
    starts, ends = [bound.start for bound in bounds], [bound.end for bound in bounds]
    pairs = ((a, b) for a in spans for b in bounds[bisect_right(ends, a.start) : bisect_left(starts, a.end)])
    parts = (Span(max(a.start, b.start), min(a.end, b.end)) for a, b in pairs)
    return [part for part in parts if part.frames > 0]


def touching(spans: Iterable[Span], others: Iterable[Span]) -> list[Span]:
    """Return the whole of each span that overlaps one of `others`."""
    bounds = union(others)
    starts, ends = [bound.start for bound in bounds], [bound.end for bound in bounds]
    return [span for span in spans if bisect_right(ends, span.start) < bisect_left(starts, span.end)]


def overlapping(ordered: Sequence[Span], span: Span) -> Sequence[Span]:
    """Find the spans that overlap `span` by binary search. `ordered` must be the result of `union`."""
    first = bisect_right(ordered, span.start, key=lambda each: each.end)
    return ordered[first : bisect_left(ordered, span.end, key=lambda each: each.start)]


def tiles(span: Span, frames: int) -> list[Span]:
    """Divide the span into consecutive ones of that length. The last may be shorter."""
    return [Span(start, min(start + frames, span.end)) for start in range(span.start, span.end, frames)]


def shared_frames(spans: Iterable[Span], others: Iterable[Span]) -> int:
    return sum(part.frames for part in intersection(spans, others))


def complement(spans: Iterable[Span], frames: int) -> list[Span]:
    edges = [0, *(min(max(edge, 0), frames) for span in union(spans) for edge in span), frames]
    return [Span(start, end) for start, end in zip(edges[::2], edges[1::2], strict=True) if end > start]


def hull(spans: Iterable[Span]) -> Span:
    merged = union(spans)
    return Span(merged[0].start, merged[-1].end)


def runs(flags: NDArray[np.bool_], hop: int = 1) -> list[Span]:
    """Return the spans in which `flags` is true, where each flag stands for `hop` frames."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)) * hop
    return [Span(int(start), int(end)) for start, end in zip(edges[::2], edges[1::2], strict=True)]


def with_edges(core: Span, heard: Iterable[Span], lead: int, tail: int) -> Span:
    """Extend a span over what is `heard` around it, by at most `lead` before it and `tail` after it."""
    whole = hull([core, *touching(heard, [core])])
    return Span(max(whole.start, core.start - lead), min(whole.end, core.end + tail))


def describe(spans: Iterable[Span], rate_hz: int, most: int = 6) -> str:
    texts = [f"{span.start / rate_hz:.2f}-{span.end / rate_hz:.2f} s" for span in spans]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")


def distance(one: Span, other: Span) -> int:
    """Return the number of frames between two spans, which is negative if they overlap."""
    return max(one.start - other.end, other.start - one.end)
