"""Estimate beats, tempo and key.

This avoids librosa, which compiles its code on first use: processes that fill its cache at the same time can crash.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from tools.audio.clip import Clip, Samples
from tools.audio.spans import Span, tiles

RATE_HZ, HOP = 22050, 256
NOTES = ("C", "C#", "D", "Eb", "E", "F", "F#", "G", "Ab", "A", "Bb", "B")
# These are Krumhansl and Kessler's ratings of how well each degree fits a key.
PROFILES = {
    "major": (6.35, 2.23, 3.48, 2.33, 4.38, 4.09, 2.52, 5.19, 2.39, 3.66, 2.29, 2.88),
    "minor": (6.33, 2.68, 3.52, 5.38, 2.60, 3.53, 2.54, 4.75, 3.98, 2.69, 3.34, 3.17),
}
PLAIN_FIT = 0.08
KEY_S = 120  # At most this much of the audio is used to estimate its key.
SIZE, BLOCK = 1024, 4096  # samples in a window; windows held in memory at once
USUAL_BPM, SLOWEST_BPM, FASTEST_BPM = 120, 40, 240
STRICTNESS = 100  # This weighs the penalty for an early or late beat against the strength of its onset.


class Pulse(NamedTuple):
    tempo_bpm: float
    beats_s: list[float]


def pulse(clip: Clip) -> Pulse | None:
    """Track beats at one steady tempo, by Ellis's dynamic programming (2007). Return None if there is no beat."""
    if clip.duration_s < 2:
        return None
    onsets = _onsets_db(clip)
    if np.percentile(onsets, 99.5) < max(1, 2 * float(np.median(onsets))):  # steady noise rises a little all the time
        return None
    beats_s = _beats(onsets / onsets.std(), _period(onsets)) * HOP / RATE_HZ
    if len(beats_s) < 4:
        return None
    gaps = np.diff(beats_s)
    usual = np.abs(gaps / np.percentile(gaps, 50, method="nearest") - 1) < 0.2
    return Pulse(60 / float(gaps[usual].mean()), beats_s.tolist())


def _onsets_db(clip: Clip) -> Samples:
    """Return the mean rise of the bands at each hop.

    The windows are offset by one hop, because a sound enters a window before it reaches the middle.
    """
    from scipy.fft import rfft

    mono, taper = clip.converted(RATE_HZ, 1), np.hanning(SIZE).astype(np.float32)
    edges = np.unique(np.round(np.geomspace(32, 32 + SIZE // 2, 100)).astype(int)) - 31

    def bands(hops: Span) -> Samples:
        padded = mono.padded(Span(hops.start * HOP, (hops.end - 1) * HOP + SIZE).shifted(-SIZE // 2 - HOP))[0]
        power = np.abs(rfft(np.lib.stride_tricks.sliding_window_view(padded, SIZE)[::HOP] * taper)) ** 2
        return np.asarray(np.add.reduceat(power, edges[:-1], 1) / np.diff(edges))

    def levels_db(hops: Span) -> Samples:
        return np.asarray(10 * np.log10(np.maximum(bands(hops), floor)))

    blocks = tiles(Span(0, mono.frames // HOP + 1), BLOCK)
    floor = 1e-8 * max(bands(hops).max() for hops in blocks) + 1e-12
    steps = (np.diff(levels_db(Span(max(0, start - 1), end)), axis=0) for start, end in blocks)
    rises = np.concatenate([[0], *(np.maximum(0, each).mean(1) for each in steps)])
    # A recording may begin on a beat or in the middle of a note. Its end is not an onset.
    rises[: SIZE // HOP], rises[-2:] = np.minimum(rises[: SIZE // HOP], np.percentile(rises, 97)), 0
    return np.asarray(rises)


def _period(onsets: Samples) -> int:
    """Return the lag, in hops, at which the onsets repeat best, favouring usual tempos."""
    from scipy.ndimage import gaussian_filter1d

    per_minute = 60 * RATE_HZ / HOP
    lags = np.arange(round(per_minute / FASTEST_BPM), round(per_minute / SLOWEST_BPM))
    # Smooth the onsets, or a period between two lags would lose to its double. Remove slow swells, which favour short
    # lags.
    smooth = gaussian_filter1d(onsets, 1) - gaussian_filter1d(onsets, 20)
    repeats = np.array([smooth[lag:] @ smooth[:-lag] for lag in lags])
    return int(lags[np.argmax(repeats * np.exp(-0.5 * np.log2(per_minute / lags / USUAL_BPM) ** 2))])


def _beats(onsets: Samples, period: int) -> Samples:
    """Return the hops of the strongest chain of onsets that lie about a period apart, while the music plays."""
    from scipy.ndimage import gaussian_filter1d

    strengths = gaussian_filter1d(onsets, period / 32) * period / 32 * np.sqrt(2 * np.pi)
    steps = np.arange(period // 2, 2 * period + 1)
    costs = STRICTNESS * np.log(steps / period) ** 2
    totals, earlier = np.zeros(len(onsets) + 2 * period), np.zeros(len(onsets), int)  # a chain may start from the zeros
    for start in range(0, len(onsets), steps[0]):
        hops = np.arange(start, min(start + steps[0], len(onsets)))
        options = totals[hops[:, None] - steps] - costs
        totals[hops], earlier[hops] = strengths[hops] + options.max(1), hops - steps[options.argmax(1)]
    chain = [len(onsets) - period + int(totals[len(onsets) - period : len(onsets)].argmax())]
    while earlier[chain[-1]] >= 0:
        chain.append(earlier[chain[-1]])
    beats = np.array(chain[::-1])
    played = np.flatnonzero(strengths[beats] >= 0.2 * np.percentile(strengths[beats], 75))
    return np.asarray(beats[played[0] : played[-1] + 1], float)


def chroma(clip: Clip) -> Samples:
    """Return the strength of each of the twelve notes, from C up. Only spectral peaks count, by their square root."""
    from scipy.ndimage import uniform_filter1d
    from scipy.signal import stft

    samples = clip.fitted(clip.to_frames(min(max(clip.duration_s, 0.5), KEY_S))).mono(RATE_HZ)
    levels = np.abs(stft(samples, nperseg=8192)[2])
    return np.asarray(_note_bank() @ np.sqrt(np.maximum(0, levels - 1.5 * uniform_filter1d(levels, 21, 0))).sum(1))


@cache
def _note_bank() -> Samples:
    """Return how much each frequency counts towards each note. The middle octaves count most."""
    hz = np.maximum(np.fft.rfftfreq(8192, 1 / RATE_HZ), 1)
    away = (69 + 12 * np.log2(hz / 440) - np.arange(12)[:, None] + 6) % 12 - 6  # in semitones
    widths = np.maximum(1, 12 * np.log2(1 + hz[2] / 2 / hz)) / 2
    bank = np.exp(-0.5 * (away / widths) ** 2)
    bank *= np.exp(-0.5 * (np.log2(hz / 440) / 1.5) ** 2) / np.linalg.norm(bank, axis=0)
    return np.asarray(bank / bank.sum(1, keepdims=True))


def key(clip: Clip) -> str | None:
    """Return the best-fitting musical key, or None if none fits."""
    fits = _key_fits(clip)
    best = max(fits, key=lambda name: fits[name], default=None)
    return best if best and fits[best] > 0.5 else None


def has_plain_key(clip: Clip) -> bool:
    """Return whether the best key fits clearly better than every key on another tonic."""
    fits = _key_fits(clip)
    ranked = sorted(fits, key=lambda name: -fits[name])
    rivals = [name for name in ranked if name.split()[0] != ranked[0].split()[0]]
    return bool(rivals and fits[ranked[0]] - fits[rivals[0]] > PLAIN_FIT)


def _key_fits(clip: Clip) -> dict[str, float]:
    weights = chroma(clip)
    if weights.std() <= 0.1 * weights.mean():
        return {}
    return {
        f"{note} {mode}": np.corrcoef(weights, np.roll(profile, step))[0, 1]
        for mode, profile in PROFILES.items()
        for step, note in enumerate(NOTES)
    }
