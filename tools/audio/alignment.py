"""Find how the clocks of two recorders differ, from the sound that both picked up, and put one on the other's."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import soxr

from tools.audio import bands, scratch
from tools.audio.clip import Clip, Samples
from tools.audio.levels import level_db
from tools.audio.spans import Span

MOST_DRIFT = 1000e-6
SIDES_DB = 12  # If the balance of two microphones swings this far, each has a speaker of its own.
_PASSAGE_S, _PASSAGES = 20, 40
_WINDOW_S, _WINDOWS, _REACH_S, _RATE_HZ = 1, 300, 0.06, 8000
_PLAIN_PEAK, _FEWEST_MATCHES = 7, 3
_SHORTEST_FOR_DRIFT_S, _UNHEARD_S = 5, 0.0003


class Clock(NamedTuple):
    """What a recorder has at time t lies at `offset_s + t * (1 + drift)` in the reference."""

    offset_s: float = 0
    drift: float = 0

    def lag_s(self, time_s: float) -> float:
        return self.offset_s + time_s * self.drift


class Match(NamedTuple):
    """A second of sound that both recorders have."""

    time_s: float
    lag_s: float
    balance_db: float  # how much louder it is in the reference


def clock_of(other: Clip, reference: Clip) -> Clock | None:
    """Return the other recording's clock, or None if the two share no sound."""
    if other.duration_s > reference.duration_s:  # Passages of the shorter one are looked for in the longer one.
        turned = clock_of(reference, other)
        return turned and Clock(-turned.offset_s / (1 + turned.drift), -turned.drift / (1 + turned.drift))
    return fitted(matches(other, reference, _roughly(bands.onsets(other), bands.onsets(reference))))


def matches(other: Clip, reference: Clip, near: Clock) -> list[Match]:
    """Compare the waveforms of evenly spread windows, within a few hundredths of a second of that clock."""
    first_s = max(0, -near.offset_s)
    last_s = min(other.duration_s, reference.duration_s - near.lag_s(other.duration_s)) - _WINDOW_S
    count = int(np.clip(2 * (last_s - first_s) / _WINDOW_S + 1, 0, _WINDOWS))
    found = []
    for time_s in np.linspace(first_s, last_s, count).tolist():
        starts = other.to_frames(time_s), max(0, reference.to_frames(time_s + near.lag_s(time_s)))
        own, theirs = _window(other, starts[0]), _window(reference, starts[1])
        if (late_s := _lateness_s(theirs, own)) is not None:
            lag_s = starts[1] / reference.rate_hz - starts[0] / other.rate_hz + late_s
            found.append(Match(time_s + _WINDOW_S / 2, lag_s, level_db(theirs) - level_db(own)))
    return found


def fitted(found: list[Match]) -> Clock | None:
    """Fit a clock to the matches, by medians.

    A voice reaches the far microphone some milliseconds late, whichever way it goes. So where each microphone has
    its own speaker, the clock lies midway between the lags of the two.
    """
    if len(found) < _FEWEST_MATCHES:
        return None
    rows = np.array(found)
    low_db, high_db = np.percentile(rows[:, 2], [3, 97])
    third_db = (high_db - low_db) / 3
    sides = [rows[rows[:, 2] < low_db + third_db], rows[rows[:, 2] > high_db - third_db]]
    sides = sides if high_db - low_db > SIDES_DB else [rows]
    length_s = float(np.ptp(rows[:, 0]))
    slopes = np.concatenate([_slopes(side[:, 0], side[:, 1], length_s / 4) for side in sides])
    drift = float(np.median(slopes)) if len(slopes) and length_s > _SHORTEST_FOR_DRIFT_S else 0
    drift = drift if _UNHEARD_S < abs(drift) * length_s < MOST_DRIFT * length_s else 0
    return Clock(float(np.mean([np.median(side[:, 1] - drift * side[:, 0]) for side in sides])), drift)


def without_drift(clip: Clip, drift: float, rate_hz: int) -> Clip:
    if not drift:
        return clip.converted(rate_hz, clip.channels)
    stream = soxr.ResampleStream(clip.rate_hz, rate_hz * (1 + drift), clip.channels)

    def blocks() -> Iterator[Samples]:
        for block in clip.blocks():
            yield stream.resample_chunk(np.ascontiguousarray(block.samples.T)).T
        yield stream.resample_chunk(np.zeros((0, clip.channels), np.float32), last=True).T

    return Clip(scratch.joined(blocks(), clip.channels, round(clip.duration_s * (1 + drift) * rate_hz)), rate_hz)


def shifted(clip: Clip, start: int, frames: int) -> Clip:
    """Return `frames` of a timeline on which the clip begins at `start`, which may be negative."""
    parts = [clip.silence(max(0, start)), clip[Span(min(clip.frames, max(0, -start)), clip.frames)]]
    return Clip.joined(parts).fitted(frames)


def _roughly(other: Samples, reference: Samples) -> Clock:
    """Find where passages of one curve fit the other best, and return the clock on which most of them agree."""
    from scipy.signal import correlate

    length = min(len(other), round(_PASSAGE_S / bands.HOP_S))
    padded = np.pad(reference, length)
    sums = np.cumsum(np.append(0, padded**2))
    energies = sums[length:] - sums[:-length]
    norms = np.sqrt(energies + np.median(energies) / 4 + 1e-9)
    found = []
    for start in np.linspace(0, len(other) - length, min(_PASSAGES, 2 * len(other) // length - 1)).astype(int):
        passage = other[start : start + length] - other[start : start + length].mean()
        scores = correlate(padded, passage, "valid", "fft") / norms / (np.linalg.norm(passage) + 1e-9)
        found.append((start + length / 2, scores.argmax() - length - start, scores.max()))
    times, lags, fits = np.array(found).T
    agree = np.abs(lags - lags[:, None]) <= 2 + MOST_DRIFT * np.abs(times - times[:, None])
    chosen = agree[np.argmax(agree @ fits)]
    times_s, lags_s = times[chosen] * bands.HOP_S, lags[chosen] * bands.HOP_S
    slopes = _slopes(times_s, lags_s, max(3 * _PASSAGE_S, np.ptp(times_s) / 3))
    drift = float(np.median(slopes)) if len(slopes) else 0
    return Clock(float(np.median(lags_s - drift * times_s)), drift)


def _slopes(times_s: Samples, lags_s: Samples, least_apart_s: float) -> Samples:
    apart_s = times_s - times_s[:, None]
    return np.asarray((lags_s - lags_s[:, None])[apart_s > least_apart_s] / apart_s[apart_s > least_apart_s])


def _window(clip: Clip, start: int) -> Clip:
    own = clip[Span(start, start + clip.to_frames(_WINDOW_S))]
    return own.converted(_RATE_HZ, 1).fitted(_RATE_HZ * _WINDOW_S)


def _lateness_s(late: Clip, early: Clip) -> float | None:
    """Correlate by phase alone, which finds the direct sound among its reflections. Either may be inverted."""
    taper, reach = np.hanning(late.frames), late.to_frames(_REACH_S)
    one, other = (np.fft.rfft(clip.samples[0] * taper) for clip in (late, early))
    cross, hz = one * other.conj(), np.fft.rfftfreq(late.frames, 1 / _RATE_HZ)
    whitened = cross / (np.abs(cross) + 1e-20) * ((hz > 150) & (hz < 3500))
    scores = np.abs(np.roll(np.fft.irfft(whitened), reach)[: 2 * reach + 1])
    is_plain = scores.max() > _PLAIN_PEAK * np.sqrt(np.mean(scores**2))
    return (int(scores.argmax()) - reach) / _RATE_HZ if is_plain else None
