"""Grow a sound from where it was surely heard to everything that is like it, by what it adds to each frequency band."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tools.audio import spectra
from tools.audio.clip import Clip, Samples
from tools.audio.levels import db_to_gain
from tools.audio.spans import Span, intersection, runs, touching, union

RUN_GAP_S = 0.8  # Similar sounds with a shorter gap are one occurrence, like the knocks of a run.
BANDS = 32
ALIKE = 0.88  # From this cosine up, two spectra have the same shape.
FAINTEST_DB = 26  # A moment this far below a sound's peak is no longer a part of it.
CLEAR_DB = 3  # A moment of a sound is this much stronger than all but the loudest tenth of what is around.
DISTINCT_DB = 5
MARGIN_S = 0.1


class Bands:
    """This holds the power of each band at each hop of a clip. `around` is always where only the bed is heard."""

    def __init__(self, clip: Clip) -> None:
        from scipy.ndimage import uniform_filter1d

        power = spectra.power(clip.converted(16000, 1))
        starts = (np.geomspace(40, len(power) + 36, BANDS + 1)[:-1] - 36).astype(int)
        power = uniform_filter1d(np.add.reduceat(power, starts), 5)
        self._power: Samples = np.maximum(power, 1e-5 * power.mean() + 1e-18)
        self.clip, self._hop = clip, clip.rate_hz * spectra.WINDOW_S / 4

    def grown(self, sure: Sequence[Span], around: Sequence[Span], within: Sequence[Span]) -> list[Span]:
        """Return the moments of `sure` that stand out, with the run of like moments before and after them."""
        if not self._hops(around).any():
            return list(sure)
        added, is_sure = self._added(around), self._hops(sure)
        strength = _shape(added[:, is_sure]) @ added
        least = np.percentile(strength[self._hops(around)], 90) * db_to_gain(CLEAR_DB)
        is_heard = strength > max(least, strength[is_sure].max() * db_to_gain(-FAINTEST_DB))
        flags = is_heard & (is_sure | (strength > ALIKE * np.linalg.norm(added, axis=0)))
        moments = [Span(round(run.start * self._hop), round(run.end * self._hop)) for run in runs(flags)]
        gap, margin = self.clip.to_frames(RUN_GAP_S), self.clip.to_frames(MARGIN_S)
        # Only the ends of what a detector heard are uncertain, by about one of its frames.
        cores = (Span(span.start + gap, span.end - gap) for span in sure)
        bouts = touching(union([*intersection(moments, within), *cores], gap), sure)
        return touching(intersection(union(span.widened(margin, self.clip.frames) for span in bouts), within), sure)

    def stands_out(self, spans: Sequence[Span], around: Sequence[Span]) -> bool:
        """Return whether the spans hold a sound that is not in `around`. A detector often renames a steady one."""
        own, other = self._hops(spans), self._hops(around)
        if not (own.any() and other.any()):
            return False
        added_db = 10 * np.log10(np.maximum(self._power / np.percentile(self._power[:, other], 65, 1)[:, None], 1))
        weights = added_db[:, own] @ added_db[:, own].sum(0)
        mean_db = weights @ added_db / max(weights.sum(), 1e-9)
        return bool(np.percentile(mean_db[own], 85) - np.percentile(mean_db[other], 75) > DISTINCT_DB)

    def are_alike(self, one: Sequence[Span], other: Sequence[Span], around: Sequence[Span]) -> bool:
        added = self._added(around)
        return bool(_shape(added[:, self._hops(one)]) @ _shape(added[:, self._hops(other)]) > ALIKE)

    def _added(self, around: Sequence[Span]) -> Samples:
        """Return the amplitude that each cell has beyond the bed."""
        bed = self._power[:, self._hops(around)]
        return np.asarray(np.sqrt(np.maximum(self._power - (np.median(bed, 1)[:, None] if bed.size else 0), 0)))

    def _hops(self, spans: Sequence[Span]) -> NDArray[np.bool_]:
        flags = np.zeros(self._power.shape[1], bool)
        for span in spans:
            flags[int(span.start / self._hop) : int(span.end / self._hop) + 1] = True
        return flags


def _shape(amplitudes: Samples) -> Samples:
    spectrum = np.linalg.norm(amplitudes, axis=1)
    return np.asarray(spectrum / max(float(np.linalg.norm(spectrum)), 1e-18))
