"""Change some samples of a clip without copying the rest of a long one."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence

import numpy as np

from tools.audio.clip import Clip, Samples
from tools.audio.spans import Span, complement, intersection, union


class CopyOnWrite:
    """A draft is a concatenation of clips in which only `spans` may be written to."""

    def __init__(self, parts: Sequence[Clip], spans: Iterable[Span]) -> None:
        self._base = Clip.joined(parts)
        self._spans = intersection(union(spans), [self._base.whole]) if self._base.is_long else [self._base.whole]
        self._copies = [np.concatenate([part.samples for part in self._base[span].parts], 1) for span in self._spans]

    def __getitem__(self, span: Span) -> Samples:
        if span.frames <= 0:
            return np.zeros((self._base.channels, 0), np.float32)
        number = bisect_right(self._spans, span.start, key=lambda each: each.start) - 1
        return self._copies[number][:, slice(*span.shifted(-self._spans[number].start))]

    def finished(self) -> Clip:
        parts = {span: self._base[span] for span in complement(self._spans, self._base.frames)}
        parts |= {span: self._base.holding(copy) for span, copy in zip(self._spans, self._copies, strict=True)}
        return Clip.joined([parts[span] for span in sorted(parts)])
