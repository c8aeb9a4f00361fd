"""Fit a separator's output to the mix, so that subtracting the stem from the mix leaves exactly the rest."""

import numpy as np

from tools.audio import spectra
from tools.audio.clip import Clip, Samples
from tools.audio.levels import level_db
from tools.audio.spans import Span

LATEST_S = 0.3
CANCELS_DB = -12


def fitted(mix: Clip, target: Clip, rest: Clip) -> list[Clip]:
    """Return candidate stems to subtract from the mix, the most promising first."""
    same_layout = target.channels >= mix.channels
    target, rest = (stem.converted(mix.rate_hz, mix.channels) for stem in (target, rest))
    frames = max(target.frames, rest.frames)
    late = lag(mix, mix.holding(target.fitted(frames).samples + rest.fitted(frames).samples))
    target, rest = (advanced(stem, late).fitted(mix.frames) for stem in (target, rest))
    both = target.samples + rest.samples
    gain = float(np.vdot(both, mix.samples) / max(float(np.vdot(both, both)), 1e-20))
    if same_layout and level_db(mix.holding(mix.samples - gain * both)) <= level_db(mix) + CANCELS_DB:
        return [mix.holding(gain * target.samples)]
    by_mask = masked_like(mix, target, rest)
    if not same_layout:
        return [by_mask]
    # A regenerated rest can be cleaner than any mask, so the stem may also be whatever leaves just that.
    loudness = np.sqrt(np.sum(mix.samples**2) / max(float(np.sum(both**2)), 1e-20))
    return [by_mask, mix.holding(mix.samples - loudness * rest.samples)]


def masked_like(mix: Clip, target: Clip, rest: Clip) -> Clip:
    """Return the share of the mix that `target` has against `rest` in each cell, whatever their phase."""
    fitting = (stem.converted(mix.rate_hz, stem.channels).fitted(mix.frames) for stem in (target, rest))
    own, other = (spectra.power(stem) ** 1.5 for stem in fitting)
    return spectra.masked(mix, own / (own + other + 1e-30))


def pooled(mix: Clip, sure: Clip, eager: Clip) -> Clip:
    """Combine two stems of one sound by the odds that each gives every cell, so that each can overrule the other.

    The weights were chosen on mixes with known sources. The odds are higher while the sure stem holds anything.
    """
    from scipy.ndimage import maximum_filter1d, uniform_filter1d

    whole, *own = (spectra.power(clip) for clip in (mix, sure, eager))
    shares = np.sqrt(own / (whole + 1e-18)).clip(0.01, 0.99)
    one, other = np.log(shares / (1 - shares))
    energy = uniform_filter1d(own[0][5:].sum(0), 5)
    there = uniform_filter1d(maximum_filter1d((energy > energy.max() / 100).astype(float), 5), 3)
    return spectra.masked(mix, 1 / (1 + np.exp(0.2 - 0.7 * one - 0.4 * other - 2 * there)))


def lag(mix: Clip, other: Clip, latest_s: float = LATEST_S) -> int:
    """Return how many frames `other` lags behind `mix`, by their waveforms if those match, else by their spectra."""
    from scipy.signal import correlate

    def best(one: Samples, two: Samples, reach: int) -> tuple[int, float]:
        scores = correlate(np.pad(two, ((0, 0), (reach, reach))), one, "valid")[0]
        return int(scores.argmax()) - reach, float(scores.max() / (np.linalg.norm(one) * np.linalg.norm(two) + 1e-20))

    first = min(mix.frames, mix.to_frames(20))
    mix, other = (clip.converted(mix.rate_hz, 1).fitted(first) for clip in (mix, other))
    late, alike = best(mix.samples, other.samples, mix.to_frames(latest_s))
    if alike > 0.6:
        return late
    window_s = 0.016
    levels = [np.abs(spectra.spectra(clip.converted(16000, 1), window_s)[0]) ** 0.5 for clip in (mix, other)]
    one, two = (level - level.mean(1, keepdims=True) for level in levels)
    late, alike = best(one, two, round(4 * latest_s / window_s))
    return mix.to_frames(late * window_s / 4) if alike > 0.3 else 0


def advanced(clip: Clip, frames: int) -> Clip:
    return (
        clip[Span(frames, clip.frames)] if frames >= 0 else clip.holding(np.pad(clip.samples, ((0, 0), (-frames, 0))))
    )
