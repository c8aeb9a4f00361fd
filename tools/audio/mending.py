"""Find clipped peaks and dropouts, and estimate what was lost."""

import numpy as np
from numpy.typing import NDArray

from tools.audio import spectra
from tools.audio.clip import Clip, Lazy, Samples
from tools.audio.levels import level_db, ramp
from tools.audio.spans import Span, runs, tiles

LONGEST_GAP_S = 0.12
ITERATIONS = 40


def clipped(clip: Clip) -> Clip:
    """Return 1 for each sample on a flat top, and 0 for the others. It is worked out as it is read."""
    ceilings = np.array([[_ceiling(clip.channel(n), sign) for sign in (1, -1)] for n in range(clip.channels)], "f")
    if np.isinf(ceilings).all():
        return clip.silence(clip.frames)

    def flags(span: Span) -> Samples:
        samples = clip[span].samples
        return np.asarray((samples >= ceilings[:, :1]) | (-samples >= ceilings[:, 1:]), np.float32)

    return Lazy(flags, clip.channels, clip.frames, clip.rate_hz)


def _ceiling(channel: Clip, sign: int) -> float:
    """Return where one side is clipped, if it is. Unclipped audio has far fewer samples at its peak than just under."""
    peak, at_top, near_top, is_flat = max((sign * view).max(initial=1e-6) for view in channel.views()), 0, 0, False
    for side in (sign * view[0] for view in channel.views()):
        top = side >= 0.995 * peak
        at_top, near_top = at_top + int(top.sum()), near_top + int((side >= 0.96 * peak).sum())
        is_flat |= bool((top[1:] & top[:-1]).any())
    return float(0.995 * peak) if at_top >= 6 and 2 * at_top > near_top and is_flat else np.inf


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
    side, floor_db = clip.to_frames(0.005), max(-65, level_db(clip) - 30)
    shortest, longest, silent = max(4, clip.to_frames(0.001)), clip.to_frames(longest_s), list[Span]()
    for block in tiles(clip.whole, clip.part_frames):
        around = block.widened(longest + 1, clip.frames)
        found = (run.shifted(around.start) for run in runs(np.abs(clip[around].samples).max(0) < 5e-5))
        silent += [run for run in found if shortest <= run.frames <= longest and block.start <= run.start < block.end]
    return [
        span
        for span in silent
        if span.start >= 2 * side and span.end <= clip.frames - 2 * side
        if min(level_db(clip[Span(at, at + side)]) for at in (span.start - side, span.end)) > floor_db
    ]


def bridged(clip: Clip, gap: Span) -> Clip:
    """Return audio to fill a gap, by extending each side with linear prediction and crossfading the two."""
    reach, rise = max(clip.to_frames(0.06), 2 * gap.frames), ramp(gap.frames)
    before, after = clip[Span(max(0, gap.start - reach), gap.start)], clip[Span(gap.end, gap.end + reach)]
    rows = [
        _continued(past, gap.frames, clip.rate_hz) * rise[::-1]
        + _continued(future[::-1], gap.frames, clip.rate_hz)[::-1] * rise
        for past, future in zip(before.samples, after.samples, strict=True)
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
