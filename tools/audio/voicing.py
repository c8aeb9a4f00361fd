"""Track the pitch of a voice over time."""

import numpy as np

from tools.audio.clip import Clip, Samples
from tools.audio.measures import HOP_S
from tools.audio.spans import Span, tiles

RATE_HZ, SIZE = 8000, 400
LOW_HZ, HIGH_HZ = 60, 500
HELD_SHARE = 0.2
_BLOCK_HOPS = 1000


def pitch_hz(clip: Clip) -> Samples:
    """Return the pitch at each hop, or NaN where it is unvoiced.

    This is YIN, with a voicing test that librosa lacks.
    """
    mono, hop, hops = clip.converted(RATE_HZ, 1), round(HOP_S * RATE_HZ), int(np.ceil(clip.duration_s / HOP_S))
    found: list[Samples] = [np.zeros((2, 0))]
    for first, last in tiles(Span(0, hops), _BLOCK_HOPS):
        padded = mono.padded(Span(first * hop, (last - 1) * hop + SIZE).shifted(-SIZE // 2))[0].astype(float)
        found.append(_pitched(np.lib.stride_tricks.sliding_window_view(padded, SIZE)[::hop]))
    hz, energies = np.hstack(found)
    return np.where(energies > 1e-3 * energies.max(initial=0), hz, np.nan)


def _pitched(frames: Samples) -> Samples:
    """Return a row with the pitch of each frame, and one with its energy."""
    longest = RATE_HZ // LOW_HZ
    width, lags = SIZE - longest, np.arange(longest)
    products = np.fft.irfft(np.fft.rfft(frames, 512) * np.fft.rfft(frames[:, :width], 512).conj())[:, :longest]
    summed = np.pad(np.cumsum(frames**2, 1), ((0, 0), (1, 0)))
    differences = summed[:, [width]] + summed[:, lags + width] - summed[:, lags] - 2 * products
    relative = (differences * lags + 1e-12) / (np.cumsum(differences, 1) + 1e-12)
    relative[:, : RATE_HZ // HIGH_HZ] = 1
    troughs = (relative <= np.roll(relative, -1, 1)) & (relative <= relative.min(1, keepdims=True) + 0.08)
    troughs[:, -1] = True
    rows, lag = np.arange(len(frames)), np.clip(troughs.argmax(1), 2, longest - 2)
    before, at, after = (differences[rows, lag + n] for n in (-1, 0, 1))
    shift = np.clip((before - after) / np.maximum(2 * (before - 2 * at + after), 1e-12), -1, 1)
    return np.stack([np.where(relative[rows, lag] < 0.25, RATE_HZ / (lag + shift), np.nan), summed[:, -1]])


def median_pitch_hz(clip: Clip) -> float | None:
    track = pitch_hz(clip)
    return float(np.nanmedian(track)) if np.isfinite(track).sum() >= 5 else None


def voice_height(clip: Clip) -> float | None:
    """Score a voice from about -1 for a man to +1 for a woman.

    The score uses the pitch and the fourth formant, which reflects the length of the vocal tract.
    """
    from scipy.linalg import solve_toeplitz

    voiced = np.flatnonzero(np.isfinite(track := pitch_hz(clip)))
    if len(voiced) < 5:
        return None
    rate_hz, size, order, fourths_hz = 10000, 300, 10, []
    mono = clip.converted(rate_hz, 1)
    for start in voiced[:: 1 + len(voiced) // 200] * round(HOP_S * rate_hz) - size // 2:
        samples = mono.padded(Span(start, start + size + 1))[0].astype(float)
        frame = (samples[1:] - 0.97 * samples[:-1]) * np.hamming(size)
        lags = np.correlate(frame, frame, "full")[size - 1 : size + order]
        lags[0] = lags[0] * (1 + 1e-6) + 1e-18
        poles = np.roots([1, *-solve_toeplitz(lags[:-1], lags[1:])])
        hz = np.sort(np.angle(poles[np.abs(poles) > 0.8])) * rate_hz / (2 * np.pi)
        fourths_hz += hz[hz > 200][3:4].tolist()
    tract = np.clip(3.2 * np.log(np.median(fourths_hz) / 3870), -0.25, 0.35) if fourths_hz else 0
    return float(3.6 * np.log(np.nanmedian(track) / 172) + tract)


def holds_notes(clip: Clip) -> bool:
    """Return whether a voice often holds a pitch for a fifth of a second, vibrato aside, as speech does not."""
    semitones = 12 * np.log2(pitch_hz(clip))
    if (voiced := np.isfinite(semitones).sum()) < 1 / HOP_S:
        return False
    centres = np.lib.stride_tricks.sliding_window_view(semitones, 16).mean(1)
    held = np.ptp(np.lib.stride_tricks.sliding_window_view(centres, 10), 1) < 0.35
    return bool(held.sum() > HELD_SHARE * voiced and np.ptp(centres[: len(held)][held]) > 1.5)
