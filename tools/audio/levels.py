"""Apply gains, fades and peak limiting."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from tools.audio import threads
from tools.audio.clip import Clip, Samples, remembered
from tools.audio.spans import Span

CEILING = 10 ** (-1 / 20)  # One decibel of headroom survives resampling and lossy encoders.
SILENCE_DB = -120.0
REACH_S = 0.005
_BLOCK_FRAMES = 1 << 18
# This gives the peak at each frame of a span. It need be exact only where that is above the last argument.
Peaks = Callable[[Clip, Span, float], Samples]


def db_to_gain(db: float) -> float:
    return float(10 ** (db / 20))


def gain_to_db(gain: float) -> float:
    return max(SILENCE_DB, 20 * math.log10(gain)) if gain > 0 else SILENCE_DB


@remembered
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


def faded(clip: Clip, rise: int, fall: int) -> Clip:
    """Multiply the clip by a `window`. The middle of a long one is not copied."""
    if not clip.is_long:
        return clip.holding(clip.samples * window(clip.frames, rise, fall))
    middle = Span(min(rise, clip.frames // 2), clip.frames - min(fall, clip.frames // 2))
    head, tail = clip[Span(0, middle.start)].samples, clip[Span(middle.end, clip.frames)].samples
    head, tail = head * ramp(head.shape[1]), tail * ramp(tail.shape[1])[::-1]
    return Clip.joined([clip.holding(head), clip[middle], clip.holding(tail)])


def drawn(clip: Clip, points: Sequence[tuple[float, float]]) -> Clip:
    """Apply a gain that runs straight from each (frame, gain) to the next, and holds before and after them."""
    frames, gains = np.array(points, float).T.copy()
    return clip.remade(lambda span: clip[span].samples * np.interp(np.arange(*span), frames, gains).astype(np.float32))


def sloped(first: float, last: float, frames: int, span: Span) -> Samples:
    """Return a span of `np.linspace(first, last, frames)`."""
    values = np.arange(*span) * ((last - first) / max(1, frames - 1)) + first
    values[-1:] = last if span.end == frames > 1 else values[-1:]
    return values


def _sample_peaks(clip: Clip, span: Span, _: float) -> Samples:
    return np.asarray(np.abs(clip[span].samples).max(0, initial=0))


def limited(clip: Clip, ceiling: float = CEILING, peaks: Peaks = _sample_peaks) -> Clip:
    """Limit peaks to `ceiling`, leaving audio further than twice `REACH_S` from such a peak unchanged.

    One gain serves all channels and looks both ways, so the stereo image and the timing stay as they were.
    """
    if peaks is _sample_peaks and clip.peak <= ceiling:
        return clip
    from scipy.ndimage import maximum_filter1d, uniform_filter1d

    half = max(1, clip.to_frames(REACH_S) // 2)

    def block(span: Span) -> Samples:
        around = span.widened(4 * half + 1, clip.frames)
        heights = peaks(clip, around, ceiling)
        if not (over := heights > np.float64(ceiling)).any():
            return clip[span].samples
        near = near_flags(over, 4 * half + 1)
        cut = 1 - ceiling / np.maximum(heights[near], ceiling, dtype=np.float64)
        cut = uniform_filter1d(uniform_filter1d(maximum_filter1d(cut, 4 * half + 1), 2 * half + 1), 2 * half + 1)
        gains = np.ones(around.frames, np.float32)
        gains[near] = 1 - cut
        return np.asarray(clip[span].samples * gains[slice(*span.shifted(-around.start))])

    return clip.remade(block, min(_BLOCK_FRAMES, clip.part_frames))


def near_flags(flags: NDArray[np.bool_], reach: int) -> NDArray[np.bool_]:
    """Widen each flag by `reach` frames or a little more. Costly work can then skip the frames that are left."""
    cells = np.logical_or.reduceat(flags, np.arange(0, len(flags), reach))
    return np.repeat(np.convolve(cells, np.ones(3, bool))[1:-1], reach)[: len(flags)]


def matched(clip: Clip, like: Clip) -> Clip:
    """Bring the clip to the level of `like`, boosting by 20 dB at most so that a stop band is not dragged up."""
    return amplified(clip, min(20, level_db(like) - level_db(clip)))
