"""Change some samples of a clip without copying the rest of a long one."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from tools.audio import threads
from tools.audio.clip import Clip, Samples
from tools.audio.spans import Span, complement, intersection, overlapping, tiles, union

_BLOCK_FRAMES = 1 << 16


class CopyOnWrite:
    """A draft is a concatenation of clips in which only `spans` may be written to."""

    def __init__(self, parts: Sequence[Clip], spans: Iterable[Span]) -> None:
        self._base = Clip.joined(parts)
        self._spans = intersection(union(spans), [self._base.whole]) if self._base.is_long else [self._base.whole]
        self._copies = [_copy(self._base[span]) for span in self._spans]

    def __getitem__(self, span: Span) -> Samples:
        if span.frames <= 0:
            return np.zeros((self._base.channels, 0), np.float32)
        number = bisect_right(self._spans, span.start, key=lambda each: each.start) - 1
        return self._copies[number][:, slice(*span.shifted(-self._spans[number].start))]

    def finished(self) -> Clip:
        return patched(self._base, dict(zip(self._spans, map(self._base.holding, self._copies), strict=True)))


def patched(clip: Clip, new: Mapping[Span, Clip]) -> Clip:
    """Return the clip with new audio of the same length in each span."""
    parts = {span: clip[span] for span in complement(new, clip.frames)} | dict(new)
    return Clip.joined([parts[span] for span in sorted(parts)])


def added_to(clip: Clip, additions: Sequence[tuple[Span, Callable[[Span], Samples]]]) -> Clip:
    """Add samples to spans of the clip, which may overlap. Each function gets parts of its span, counted from 0."""
    changed = intersection(union(span for span, _ in additions), [clip.whole])
    parts = [part for span in changed for part in tiles(span, clip.part_frames)] if clip.is_long else [clip.whole]
    inside: dict[Span, list[int]] = {part: [] for part in parts}
    for number, (span, _) in enumerate(additions):
        for part in overlapping(parts, span):
            inside[part].append(number)

    def summed(part: Span) -> Clip:
        samples = _copy(clip[part])
        for span, addition in (additions[number] for number in inside[part]):
            for block in tiles(Span(max(span.start, part.start), min(span.end, part.end)), _BLOCK_FRAMES):
                samples[:, slice(*block.shifted(-part.start))] += addition(block.shifted(-span.start))
        return clip.holding(samples)

    is_threaded = sum(part.frames for part in changed) > 8 * clip.part_frames and clip.is_long
    return patched(clip, dict(zip(parts, Clip.spooled(threads.mapped(summed, parts, is_threaded)), strict=True)))


def _copy(clip: Clip) -> Samples:
    return np.concatenate(list(clip.views()), 1)
