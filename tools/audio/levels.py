"""Apply gains, fades and peak limiting."""

import math

import numpy as np

from tools.audio import threads
from tools.audio.clip import Clip, Samples
from tools.audio.spans import Span

CEILING = 10 ** (-1 / 20)  # One decibel of headroom survives resampling and lossy encoders.
SILENCE_DB = -120.0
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


def limited(clip: Clip, ceiling: float = CEILING, reach_s: float = 0.005) -> Clip:
    """Limit peaks to `ceiling`, leaving audio further than twice `reach_s` from such a peak unchanged.

    One gain serves all channels and looks both ways, so the stereo image and the timing stay as they were.
    """
    if clip.peak <= ceiling:
        return clip
    half = max(1, clip.to_frames(reach_s) // 2)
    if not clip.is_long:
        return _limited(clip, ceiling, half)

    def block(span: Span) -> Samples:
        around = span.widened(4 * half + 1, clip.frames)
        part = clip[around]
        return (part if part.peak <= ceiling else _limited(part, ceiling, half))[span.shifted(-around.start)].samples

    return clip.remade(block, _BLOCK_FRAMES)


def _limited(clip: Clip, ceiling: float, half: int) -> Clip:
    from scipy.ndimage import maximum_filter1d, uniform_filter1d

    cut = 1 - ceiling / np.maximum(np.abs(clip.samples).max(0), ceiling, dtype=np.float64)
    cut = uniform_filter1d(uniform_filter1d(maximum_filter1d(cut, 4 * half + 1), 2 * half + 1), 2 * half + 1)
    return clip.holding(clip.samples * (1 - cut).astype(np.float32))


def made_louder(clip: Clip, db: float) -> Clip:
    """Raise the level by `db`, driving the limiter up to 12 dB harder to make up for what it takes away."""
    louder = amplified(clip, db)
    if db <= 0 or louder.peak <= CEILING:
        return louder
    wanted_db, drive_db = level_db(louder), 0.0
    for _ in range(8):
        result = limited(amplified(louder, drive_db) if drive_db else louder, reach_s=0.003)
        missing_db = wanted_db - level_db(result)
        if missing_db < 0.2 or drive_db == 12:
            break
        drive_db = min(12, drive_db + 1.5 * missing_db)
    return result


def matched(clip: Clip, like: Clip) -> Clip:
    """Bring the clip to the level of `like`, boosting by 20 dB at most so that a stop band is not dragged up."""
    return amplified(clip, min(20, level_db(like) - level_db(clip)))
