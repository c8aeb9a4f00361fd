"""Measure and change the timbre of a voice and the reverberation of its room."""

import numpy as np

from tools.audio import measures, spectra
from tools.audio.clip import Clip, Samples
from tools.audio.filters import band_passed, convolved
from tools.audio.levels import amplified, matched

WHISPER_WINDOW_S = 0.02
DRY_S = 0.5  # speech itself dies away about this fast


def coloured_like(clip: Clip, like: Clip, most_db: float = 9) -> Clip:
    """Equalise the clip to the broad tonal balance of `like`, removing any band that `like` lacks altogether."""
    from scipy.ndimage import gaussian_filter1d

    grid_hz = np.geomspace(70, clip.rate_hz / 2, 60)

    def shape_db(each: Clip) -> Samples:
        hz, power = measures.spectrum(each.converted(clip.rate_hz, 1), 0.016)
        return np.asarray(10 * np.log10(np.interp(grid_hz, hz, power / (power.sum() + 1e-30)) + 1e-12))

    own_db, wanted_db = shape_db(clip), shape_db(like)
    gains_db = gaussian_filter1d(np.clip(wanted_db - own_db, -most_db, most_db), 4)
    gains_db = np.where(wanted_db - own_db < -30, -30, gains_db)

    def coloured(values: spectra.Spectra) -> spectra.Spectra:
        gains = 10 ** (np.interp(np.linspace(0, clip.rate_hz / 2, values.shape[1]), grid_hz, gains_db) / 20)
        return np.asarray(values * gains[:, None])

    return matched(spectra.changed(clip, coloured), clip)


def decay_s(clip: Clip) -> float:
    """Estimate the room's 60 dB decay time from the fastest that the speech ever stops. A dry room gives 0."""
    levels = measures.envelope_db(clip, 0.02)
    if len(levels) < 75:
        return 0
    floor_db, loud_db = np.percentile(levels, [3, 90])
    falls_db = (levels[:-5] - levels[5:])[levels[:-5] > floor_db + 15]
    if len(falls_db) < 20:
        return 0
    fall_db = max(2.0, float(np.percentile(falls_db, 95)))
    hidden = fall_db > 0.5 * (loud_db - floor_db)  # The noise floor hides the decay.
    return 0 if hidden or 6 / fall_db < DRY_S else 6 / fall_db


def room_response(like: Clip, decay_s: float, delay_s: float, seed: int) -> Samples:
    """Return a room response of decaying noise whose highs die first. Unlike comb filters, it does not ring."""
    time_s = np.arange(like.to_frames(decay_s)) / like.rate_hz
    noise = like.holding(np.random.default_rng(seed).standard_normal((like.channels, len(time_s))))
    lows, highs = band_passed(noise, 100, 2500, order=2), band_passed(noise, 2500, 9000, order=2)
    tail = lows.samples * 10 ** (-3 * time_s / decay_s) + 0.7 * highs.samples * 10 ** (-6 * time_s / decay_s)
    return np.pad(tail / np.linalg.norm(tail), ((0, 0), (like.to_frames(delay_s), 0))).astype(np.float32)


def reverberated(clip: Clip, response: Samples, wet_db: float) -> Clip:
    return clip + amplified(matched(convolved(clip, response), clip), wet_db)


def whispered(clip: Clip, seed: int) -> Clip:
    """Turn speech into a whisper by shaping noise with the same formants, less their low frequencies."""
    from scipy.ndimage import uniform_filter1d

    def effect(part: Clip) -> Clip:
        power = np.abs(spectra.spectra(part, WHISPER_WINDOW_S)) ** 2
        hz = np.linspace(0, part.rate_hz / 2, power.shape[1])[:, None]
        formants = np.sqrt(np.abs(uniform_filter1d(uniform_filter1d(power, 5, 1), 3, 1)))
        noise = part.holding(np.random.default_rng(seed).standard_normal((1, part.frames)))
        phases = np.angle(spectra.spectra(noise, WHISPER_WINDOW_S))
        return spectra.resynthesised(formants * np.exp(1j * phases) * hz**2 / (hz**2 + 900**2), part, WHISPER_WINDOW_S)

    return matched(clip.in_blocks(effect, clip.to_frames(2 * WHISPER_WINDOW_S)), clip)
