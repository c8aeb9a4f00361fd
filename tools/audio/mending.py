"""Find clipped peaks and dropouts, and estimate what was lost."""

import numpy as np
from numpy.typing import NDArray

from tools.audio import spectra
from tools.audio.clip import Clip, Samples
from tools.audio.levels import level_db, ramp
from tools.audio.spans import Span, runs

LONGEST_GAP_S = 0.12
ITERATIONS = 40


def clipped(clip: Clip) -> NDArray[np.bool_]:
    """Flag the samples that sit on a flat top. Unclipped audio has far fewer at its peak than just under it."""
    flags = np.zeros(clip.samples.shape, bool)
    for channel, own in zip(clip.samples, flags, strict=True):
        for side in (channel, -channel):
            top = side >= 0.995 * side.max(initial=1e-6)
            under = np.count_nonzero(side >= 0.96 * side.max(initial=1e-6)) - top.sum()
            if top.sum() >= 6 and top.sum() > under and (top[1:] & top[:-1]).any():
                own |= top
    return flags


def declipped(clip: Clip, flags: NDArray[np.bool_]) -> Clip:
    """Restore peaks from the sparsest spectrum that keeps the good samples and reaches at least the clipped values."""
    signs, guess = np.sign(clip.samples), clip.samples
    strongest = np.abs(spectra.spectra(clip)).max()
    earlier = guess
    for threshold in strongest * np.geomspace(0.1, 1e-3, ITERATIONS):
        values = spectra.spectra(clip.holding(guess + 0.9 * (guess - earlier)))
        values *= np.maximum(0, 1 - threshold**2 / (np.abs(values) ** 2 + 1e-30))
        sparse = spectra.resynthesised(values.astype(np.complex64), clip).samples
        earlier, guess = guess, np.where(flags, signs * np.maximum(signs * sparse, np.abs(clip.samples)), clip.samples)
    return clip.holding(guess)


def gaps(clip: Clip, longest_s: float = LONGEST_GAP_S) -> list[Span]:
    """Find the short stretches of digital silence that have sound right up to both sides."""
    loudest, side = np.abs(clip.samples).max(0), clip.to_frames(0.005)
    floor_db = max(-65, level_db(clip) - 30)
    return [
        span
        for span in runs(loudest < 5e-5)
        if max(4, clip.to_frames(0.001)) <= span.frames <= clip.to_frames(longest_s)
        if span.start >= 2 * side and span.end <= clip.frames - 2 * side
        if min(level_db(clip[Span(at, at + side)]) for at in (span.start - side, span.end)) > floor_db
    ]


def bridged(clip: Clip, gap: Span) -> Clip:
    """Return audio to fill a gap, by extending each side with linear prediction and crossfading the two."""
    reach, rise = max(clip.to_frames(0.06), 2 * gap.frames), ramp(gap.frames)
    rows = [
        _continued(channel[max(0, gap.start - reach) : gap.start], gap.frames, clip.rate_hz) * rise[::-1]
        + _continued(channel[gap.end : gap.end + reach][::-1], gap.frames, clip.rate_hz)[::-1] * rise
        for channel in clip.samples
    ]
    return clip.holding(np.stack(rows))


def _continued(past: Samples, frames: int, rate_hz: int) -> Samples:
    """Extrapolate `past` by Burg's method, whose filter is always stable."""
    from scipy.signal import lfilter, lfiltic

    forwards = backwards = past.astype(float)
    taps = np.ones(1)
    for _ in range(min(rate_hz // 50, len(past) // 3)):
        forwards, backwards = forwards[1:], backwards[:-1]
        share = -2 * (forwards @ backwards) / (forwards @ forwards + backwards @ backwards + 1e-12)
        forwards, backwards = forwards + share * backwards, backwards + share * forwards
        taps = np.append(taps, 0) + share * np.append(0, taps[::-1])
    return np.asarray(lfilter([1], taps, np.zeros(frames), zi=lfiltic([1], taps, past[::-1]))[0])
