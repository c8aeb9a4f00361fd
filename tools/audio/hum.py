"""Find mains hum, and estimate its waveform so that it can be subtracted without notching the voice."""

from typing import NamedTuple

import numpy as np

from tools.audio.clip import Clip, Samples, remembered
from tools.audio.spans import Span
from tools.audio.spectra import Spectra, spectra

MAINS_HZ, DRIFT_HZ = (50, 60), 0.6
RATE_HZ, HARMONICS = 8000, 40
PROMINENT_DB = 8
FAINTEST_DB = -55  # A line this far below the whole recording cannot be heard.
HOP_S, SMOOTHING_HOPS, STEADY_HOPS = 0.1, 4, 15
HIDDEN_LINES = 6
_MOST_WINDOWS, _WINDOW_S, _BLOCK_HOPS = 150, 2, 200


class Hum(NamedTuple):
    mains_hz: float
    lines_hz: list[float]
    level_db: float  # that of its strongest line, against the whole recording


@remembered
def find(clip: Clip) -> Hum | None:
    """Look for narrow lines at multiples of 50 or 60 Hz that sound most of the time, as no note or voice does."""
    from scipy.ndimage import median_filter

    if clip.duration_s < 1:
        return None
    is_sampled = clip.duration_s > _MOST_WINDOWS * _WINDOW_S * 2
    samples = _sampled(clip) if is_sampled else clip.mono(RATE_HZ)
    samples, size, bins_per_hz = samples - samples.mean(), min(len(samples), _WINDOW_S * RATE_HZ), 8
    starts = np.linspace(0, len(samples) - size, min(_MOST_WINDOWS, 4 * len(samples) // size)).astype(int)
    taper = np.hanning(size)
    windows = [np.abs(np.fft.rfft(samples[at : at + size] * taper, bins_per_hz * RATE_HZ)) for at in starts]
    levels_db = 20 * np.log10(np.percentile(windows, 30, axis=0) * 2 / taper.sum() + 1e-9)
    above_db = levels_db - median_filter(levels_db, 16 * bins_per_hz + 1)
    above_db[levels_db < max(-100, 20 * np.log10(samples.std() + 1e-9) + FAINTEST_DB)] = 0
    candidates = np.concatenate([np.arange(hz - DRIFT_HZ, hz + DRIFT_HZ, 0.005) for hz in MAINS_HZ])
    lines = candidates[:, None] * np.arange(1, HARMONICS + 1)
    heights_db = np.interp(lines * bins_per_hz, np.arange(len(above_db)), above_db)
    # A few windows leave chance peaks, so a short clip needs plainer lines.
    plain = heights_db > PROMINENT_DB + 8 / np.sqrt(clip.duration_s)
    best = int(((heights_db * plain).sum(1) * plain[:, :3].any(1)).argmax())
    if not plain[best, :3].any() or heights_db[best, :3].max() < 1.5 * PROMINENT_DB:
        return None
    # The voice may hide a harmonic that its pauses lay bare, so some more than the plain ones are taken.
    found = lines[best, : np.flatnonzero(plain[best])[-1] + 1 + HIDDEN_LINES]
    level_db = levels_db[np.round(lines[best, plain[best]] * bins_per_hz).astype(int)].max() - 20 * np.log10(
        np.sqrt(2) * samples.std()
    )
    return Hum(float(candidates[best]), [float(hz) for hz in found if hz < clip.rate_hz / 2], float(level_db))


def _sampled(clip: Clip) -> Samples:
    """Return the windows of a long clip that are examined, one after another."""
    frames = clip.to_frames(_WINDOW_S)
    starts = np.linspace(0, clip.frames - frames, _MOST_WINDOWS).astype(int).tolist()
    return np.concatenate([clip[Span(start, start + frames)].mono(RATE_HZ) for start in starts])


def waveform(clip: Clip, hum: Hum) -> Clip:
    def tracked(part: Clip) -> Clip:
        return part.holding(np.stack([_tracked(channel, part.rate_hz, hum.lines_hz) for channel in part.samples]))

    if not clip.is_long:
        return tracked(clip)
    reach = 4 * STEADY_HOPS * round(HOP_S * clip.rate_hz)
    channels = (clip.channel(number).in_blocks(tracked, reach, 7 * reach) for number in range(clip.channels))
    return Clip.stacked(Clip.spooled(channels))


def _tracked(samples: Samples, rate_hz: int, lines_hz: list[float]) -> Samples:
    """Follow the strength and phase of each line, trusting the moments in which little else sounds there."""
    hop = round(HOP_S * rate_hz)
    if len(samples) < 2 * hop:
        return np.zeros_like(samples)
    turns, taper = 2j * np.pi * np.array(lines_hz) / rate_hz, np.hanning(2 * hop + 1)[:-1]
    basis = (np.exp(-np.arange(2 * hop)[:, None] * turns) * taper[:, None]).astype(np.complex64)
    frames = np.lib.stride_tricks.sliding_window_view(samples, 2 * hop)[::hop]
    heard = np.vstack([frames[at : at + _BLOCK_HOPS] @ basis for at in range(0, len(frames), _BLOCK_HOPS)])
    phases = np.exp((np.arange(-1, len(frames) + 2) * hop)[:, None] * turns)
    heard = heard / phases[1:-2] * 2 / hop
    # The mains drifts, and all its harmonics with it. Once that is undone, each is steady for seconds.
    drift = _drift(heard, np.array(lines_hz) / lines_hz[0])
    steady = _smoothed(heard / drift, STEADY_HOPS)[0] * drift
    strengths = (np.pad(steady, ((1, 2), (0, 0)), "edge") * phases).astype(np.complex64)
    made = np.zeros((len(strengths) + 1, hop), np.float32)
    for at in range(0, len(strengths), _BLOCK_HOPS):
        waves = (strengths[at : at + _BLOCK_HOPS] @ basis.conj().T).real
        made[at : at + len(waves)] += waves[:, :hop]
        made[at + 1 : at + 1 + len(waves)] += waves[:, hop:]
    return made.ravel()[hop : hop + len(samples)]


def _smoothed(heard: Spectra, hops: int) -> tuple[Spectra, Samples]:
    """Return a running mean that passes over the moments that depart from it, and how far it can be trusted."""
    from scipy.ndimage import gaussian_filter1d, uniform_filter1d

    other, steady = np.abs(heard) ** 2, heard
    for _ in range(4):
        other = uniform_filter1d(other, 3, 0).clip(0)
        weights = 1 / (other + np.percentile(other, 10, axis=0) + 1e-18)
        trust = gaussian_filter1d(weights, hops, 0)
        steady = gaussian_filter1d(heard * weights, hops, 0) / trust
        other = np.abs(heard - steady) ** 2
    return steady, trust


def _drift(heard: Spectra, multiples: Samples) -> Spectra:
    """Return how far each line has turned at each hop, going by the lines that are heard most plainly."""
    from scipy.ndimage import gaussian_filter1d

    steady, trust = _smoothed(heard, SMOOTHING_HOPS)
    turns = np.angle(steady[1:] * steady[:-1].conj()) / multiples
    plainness = np.median(np.abs(steady) ** 2 * trust, 0)
    weights = (plainness * multiples) ** 2 + 1e-18
    speeds = gaussian_filter1d(turns @ weights / weights.sum(), 2 * STEADY_HOPS) if len(turns) else np.zeros(0)
    return np.asarray(np.exp(1j * np.append(0, np.cumsum(speeds))[:, None] * multiples))


def left_db(hum_wave: Clip, output: Clip) -> float:
    """Return how much of a hum's waveform is in the output, line by line, where 0 dB is all of it.

    The moments in which the output is quiet count most, since a voice is like the hum now and then by chance.
    """
    from scipy.ndimage import uniform_filter

    blocks = (clip.converted(RATE_HZ, 1).blocks(hum_wave.part_frames) for clip in (hum_wave, output))
    sums = []
    for pair in zip(*blocks, strict=True):
        wave, heard = (spectra(clip, 2 * HOP_S)[0] for clip in pair)
        own = np.abs(wave) ** 2
        weights = 1 / (uniform_filter(np.abs(heard) ** 2, 7).clip(0) + own + 1e-18)
        sums.append([own.sum(1), (weights * heard * wave.conj()).sum(1), (weights * own).sum(1)])
    power, shared, whole = np.abs(np.sum(sums, 0))
    shares = shared / (whole + 1e-30)
    lines = power >= 1e-3 * power.max()
    return float(10 * np.log10((shares**2 * power)[lines].sum() / (power[lines].sum() + 1e-30) + 1e-12))
