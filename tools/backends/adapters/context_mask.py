"""Separate any sound with no model, as what the surrounding audio cannot explain."""

import numpy as np

from tools.audio import passing_sounds, spectra
from tools.audio.clip import Clip, Samples
from tools.backends.capabilities import BED, LAYERS, PASSING, STEADY, Separator, Stems
from tools.backends.worker import Backend

AROUND, OWN, STEPS = 48, 4, 30  # spectral shapes for the rest and for the sound; rounds of fitting
TOP_HZ = 12000
# A cell goes to the passing sound when it has this many times the power that the bed is expected to have.
MARGINS = {PASSING: 7, BED: 2.7}


class ContextMask(Backend, Separator):
    packages = ("scipy",)
    modes = (LAYERS,)

    def separate(self, clip: Clip, what: str, spans: list[tuple[float, float]], candidate: int) -> Stems:
        power = spectra.power(clip)
        times_s = spectra.hop_times_s(clip, power.shape[1])
        inside = np.any([(start <= times_s) & (times_s <= end) for start, end in spans or [(0, np.inf)]], 0)
        mask, bins = np.zeros_like(power), round(TOP_HZ * spectra.WINDOW_S)
        if what == STEADY:
            mask = passing_sounds.steady_mask(power)
        elif inside.all():
            mask[:] = 1
        elif inside.any() and what in MARGINS:
            mask[:, inside] = passing_sounds.passing_mask(power[:, inside], power[:, ~inside], MARGINS[what])
        elif inside.any():
            share = _unexplained(np.sqrt(power[:bins, inside]), np.sqrt(power[:bins, ~inside]))
            mask[:, inside] = np.pad(share, ((0, len(power) - len(share)), (0, 0)), "mean", stat_length=32)
        stem = spectra.masked(clip, 1 - mask if what == BED else mask)
        return {"target": stem, "rest": clip.holding(clip.samples - stem.samples)}


def _unexplained(inside: Samples, around: Samples) -> Samples:
    """Return a mask for what `around` cannot explain, by non-negative factorisation with its shapes held fixed."""
    random, scale = np.random.default_rng(0), inside.mean() + 1e-12
    inside, around = inside / scale + 1e-6, around / scale + 1e-6
    known, _ = _factorised(around, random.uniform(0.5, 1, (len(around), AROUND)), held=0)
    first = np.maximum(inside.mean(1) - around.mean(1), 0.05 * inside.mean(1))[:, None]
    own = first * random.uniform(0.5, 1, (len(inside), OWN))
    shapes, gains = _factorised(inside, np.hstack([known, own / own.sum(0)]), held=AROUND)
    rest, sound = (shapes[:, part] @ gains[part] for part in (slice(AROUND), slice(AROUND, None)))
    return np.asarray(sound**2 / (sound**2 + rest**2 + 1e-12))


def _factorised(levels: Samples, shapes: Samples, held: int) -> tuple[Samples, Samples]:
    shapes, levels = (shapes / shapes.sum(0)).astype(np.float32), levels.astype(np.float32)
    gains = np.random.default_rng(1).uniform(0.5, 1, (shapes.shape[1], levels.shape[1])).astype(np.float32)
    for _ in range(STEPS):
        gains *= shapes.T @ (levels / (shapes @ gains + 1e-9))
        shapes[:, held:] *= (levels / (shapes @ gains + 1e-9)) @ gains[held:].T / (gains[held:].sum(1) + 1e-9)
        sums = shapes.sum(0) + 1e-12
        shapes, gains = shapes / sums, gains * sums[:, None]
    return shapes, gains
