"""Move the edges that a model gave to where a cut cannot be heard."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from tools.audio import measures
from tools.audio.clip import Clip, Samples
from tools.audio.spans import Span, intersection, runs, union

HOP_S = 0.005
TOUCHING_S = 0.16  # words closer than this share one boundary


class Edges:
    def __init__(self, clip: Clip) -> None:
        self.clip, self.hop = clip, max(1, clip.to_frames(HOP_S))

    @cached_property
    def levels_db(self) -> Samples:
        """Return the level at each hop, smoothed over more than a pitch period so that every trough is a real one."""
        power = 10 ** (measures.envelope_db(self.clip, HOP_S).astype(float) / 10)
        return np.asarray(
            10 * np.log10(np.convolve(np.pad(power, 2, "edge"), [1 / 9, 2 / 9, 3 / 9, 2 / 9, 1 / 9], "valid"))
        )

    @cached_property
    def islands(self) -> list[Span]:
        return measures.sounding(self.clip, 0.08)

    def peak_db(self, span: Span) -> float:
        return float(self._levels(span).max(initial=-120))

    def quietest(self, span: Span) -> int:
        levels = self._levels(span)
        at = (span.start // self.hop + int(levels.argmin())) * self.hop + self.hop // 2 if levels.size else span.start
        return min(max(at, span.start), span.end)

    def between_words(self, spans: Sequence[Span]) -> list[Span]:
        """Widen each of a sequence of word spans to the quiet on either side of it."""
        if not spans:
            return []
        frames, starts, ends = self.clip.to_frames, [self._faded(spans[0], 0)], []
        for one, other in pairwise(spans):
            if other.start - one.end < frames(TOUCHING_S):
                low = max(min(one.end, other.start) - frames(0.02), (one.start + one.end) // 2)
                high = min(max(one.end, other.start) + frames(0.01), (other.start + other.end) // 2)
                end = start = self.quietest(Span(low, max(low, high)))
            else:
                end = self._faded(one, other.start - frames(0.04))
                start = self._faded(other, end)
            ends.append(end)
            starts.append(start)
        ends.append(self._faded(spans[-1], self.clip.frames))
        return [Span(start, max(start + 1, end)) for start, end in zip(starts, ends, strict=True)]

    def _faded(self, span: Span, limit: int) -> int:
        """Return the frame at which the sound of `span` has died away, searching towards `limit`."""
        forwards, frames = limit >= span.end, self.clip.to_frames
        if forwards:
            room = Span(span.end, min(limit, span.end + frames(0.28)))
        else:
            room = Span(max(min(limit, span.start), span.start - frames(0.18)), span.start)
        levels = self._levels(room)[:: 1 if forwards else -1]
        if not levels.size:
            return room.start
        quiet = levels <= max(levels.min() + 3, self.peak_db(span) - 38)
        steps = int(quiet.argmax()) + 1
        if forwards and quiet[-1] and not quiet.all():  # the release of a last "t" comes after a dip
            steps = len(quiet) - int(quiet[::-1].argmin()) + 1
        return (
            min(room.end, room.start + steps * self.hop) if forwards else max(room.start, room.end - steps * self.hop)
        )

    def grown(self, spans: Sequence[Span], reach_s: float, avoiding: Sequence[Span] = ()) -> list[Span]:
        """Extend each span to the edges of its sound, or to the quietest point if no quiet is within reach."""
        reach, margin, grown = self.clip.to_frames(reach_s), self.clip.to_frames(0.03), []
        starts, ends = [each.start for each in self.islands], [each.end for each in self.islands]
        ahead, behind = sorted(each.start for each in avoiding), sorted(each.end for each in avoiding)
        for span in spans:
            if not (touched := self.islands[bisect_right(ends, span.start) : bisect_left(starts, span.end)]):
                continue
            low = behind[n - 1] if (n := bisect_right(behind, span.start)) else 0
            high = ahead[n] if (n := bisect_left(ahead, span.end)) < len(ahead) else self.clip.frames
            start, end = touched[0].start, touched[-1].end
            if start >= max(low, span.start - reach):
                start = max(low, start - margin)
            else:
                start = self.quietest(Span(max(low, span.start - min(reach, 8 * margin)), span.start))
            if end <= min(high, span.end + reach):
                end = min(high, end + 2 * margin)
            else:
                end = self.quietest(Span(span.end, min(high, span.end + min(reach, 8 * margin))))
            grown.append(Span(start, end))
        return union(grown, bridge=-1)

    def repeats(self, span: Span) -> list[Span]:
        """Split a run of similar sounds, such as knocks, at each onset. A sound with unlike parts stays whole."""
        levels = self._levels(span)
        if not levels.size:
            return []
        loud = union(runs(levels > levels.max() - 13), round(0.05 / HOP_S))
        parts = loud[:1]
        for run in loud[1:]:
            last = parts[-1]
            peaks_db = min(levels[last.start : last.end].max(), levels[run.start : run.end].max())
            if peaks_db - levels[last.end : run.start].min() < 14:
                parts[-1] = Span(last.start, run.end)
            else:
                parts.append(run)
        sounds = [self.clip[Span(*(edge * self.hop for edge in part)).shifted(span.start)] for part in parts]
        if len(parts) < 2 or not all(_alike(one, other) for one, other in pairwise(sounds)):
            return [span]
        onsets = [
            self.quietest(Span(max(one.end, other.start - 12) * self.hop, other.start * self.hop).shifted(span.start))
            for one, other in pairwise(parts)
        ]
        return intersection([Span(*each) for each in pairwise([span.start, *onsets, span.end])], [span])

    def _levels(self, span: Span) -> Samples:
        return self.levels_db[span.start // self.hop : -(-span.end // self.hop)] if span.frames > 0 else np.zeros(0)


def _alike(one: Clip, other: Clip) -> bool:
    """Return whether two sounds are similar in length and in spectrum."""
    shorter_s, longer_s = sorted((one.duration_s, other.duration_s))
    a, b = (np.sqrt(measures.spectrum(clip.converted(16000, 1), 0.008)[1]) for clip in (one, other))
    return longer_s + 0.05 < 2 * (shorter_s + 0.05) and float(a @ b) > 0.85 * float(
        np.linalg.norm(a) * np.linalg.norm(b)
    )
