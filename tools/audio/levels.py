"""Apply gains, fades and peak limiting."""

import math
from collections.abc import Callable

import numpy as np

from tools.audio import threads
from tools.audio.clip import Clip, Samples
from tools.audio.spans import Span

CEILING = 10 ** (-1 / 20)  # One decibel of headroom survives resampling and lossy encoders.
SILENCE_DB = -120.0
REACH_S = 0.005
_BLOCK_FRAMES = 1 << 18


def db_to_gain(db: float) -> float:
    return float(10 ** (db / 20))


def gain_to_db(gain: float) -> float:
    return max(SILENCE_DB, 20 * math.log10(gain)) if gain > 0 else SILENCE_DB


def level_db(clip: Clip) -> float:
    """Return the RMS level relative to full scale."""
    energy = sum(
        threads.mapped(lambda view: np.einsum("ij,ij->", view, view, dtype=float), clip.views(), clip.is_large)
    )
    return gain_to_db(math.sqrt(energy / max(1, clip.channels * clip.frames)))


def amplified(clip: Clip, db: float) -> Clip:
    return clip.scaled(db_to_gain(db))


def ramp(frames: int) -> Samples:
    """Return a raised cosine from 0 to 1."""
    return (0.5 - 0.5 * np.cos(np.pi * (np.arange(frames) + 0.5) / max(1, frames))).astype(np.float32)


def window(frames: int, rise: int, fall: int) -> Samples:
    rise, fall = min(rise, frames // 2), min(fall, frames // 2)
    return np.concatenate([ramp(rise), np.ones(frames - rise - fall, np.float32), ramp(fall)[::-1]])


def _sample_peaks(clip: Clip, span: Span) -> Samples:
    return np.asarray(np.abs(clip[span].samples).max(0, initial=0))


def limited(clip: Clip, ceiling: float = CEILING, peaks: Callable[[Clip, Span], Samples] = _sample_peaks) -> Clip:
    """Limit peaks to `ceiling`, leaving audio further than twice `REACH_S` from such a peak unchanged.

    One gain serves all channels and looks both ways, so the stereo image and the timing stay as they were.
    """
    if peaks is _sample_peaks and clip.peak <= ceiling:
        return clip
    from scipy.ndimage import maximum_filter1d, uniform_filter1d

    half = max(1, clip.to_frames(REACH_S) // 2)

    def block(span: Span) -> Samples:
        around = span.widened(4 * half + 1, clip.frames)
        cut = 1 - ceiling / np.maximum(peaks(clip, around), ceiling, dtype=np.float64)
        if not cut.any():
            return clip[span].samples
        cut = uniform_filter1d(uniform_filter1d(maximum_filter1d(cut, 4 * half + 1), 2 * half + 1), 2 * half + 1)
        return np.asarray(clip[span].samples * (1 - cut[slice(*span.shifted(-around.start))]).astype(np.float32))

    return clip.remade(block, _BLOCK_FRAMES)


def matched(clip: Clip, like: Clip) -> Clip:
    """Bring the clip to the level of `like`, boosting by 20 dB at most so that a stop band is not dragged up."""
    return amplified(clip, min(20, level_db(like) - level_db(clip)))
