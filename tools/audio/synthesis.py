"""Synthesise sounds that are simpler to compute than to find."""

import re
from collections.abc import Callable

import numpy as np

from tools.audio.clip import Clip, Samples
from tools.audio.filters import band_passed
from tools.audio.levels import window

RATE_HZ = 48000
Recipe = Callable[[Samples, np.random.Generator, float], Samples]


def _noise(slope: float) -> Recipe:
    def made(time_s: Samples, random: np.random.Generator, hz: float) -> Samples:
        tilt = np.maximum(np.fft.rfftfreq(len(time_s), 1 / RATE_HZ), 30) ** -slope
        return np.fft.irfft(np.fft.rfft(random.standard_normal(len(time_s))) * tilt, len(time_s))

    return made


def _partials(*gains: float) -> Recipe:
    def made(time_s: Samples, _: np.random.Generator, hz: float) -> Samples:
        numbers, blocks = range(1, len(gains) + 1), np.split(time_s, range(1 << 21, len(time_s), 1 << 21))
        return np.concatenate([np.array(gains) @ np.sin(2 * np.pi * hz * np.outer(numbers, each)) for each in blocks])

    return made


def _click(time_s: Samples, random: np.random.Generator, hz: float) -> Samples:
    ring = np.sin(2 * np.pi * hz * time_s) + random.normal(0, 0.4, len(time_s))
    return np.asarray(ring * np.exp(-np.abs(time_s - 0.006) / 0.002))


def _ding(time_s: Samples, _: np.random.Generator, hz: float) -> Samples:
    modes = [np.sin(2 * np.pi * hz * ratio * time_s) * np.exp(-4 * ratio * time_s) / ratio for ratio in (1, 2.76, 5.4)]
    return np.asarray(np.sum(modes, 0))


def _whoosh(time_s: Samples, random: np.random.Generator, hz: float) -> Samples:
    air = band_passed(Clip(_noise(0.5)(time_s, random, hz)[None], RATE_HZ), 300, 5000, 2).samples[0]
    return np.asarray(air * np.sin(np.pi * (time_s / time_s[-1]) ** 1.4) ** 4)


# Each row has a name pattern, a recipe, the usual length (None for a continuous sound) and the usual frequency.
RECIPES: list[tuple[str, Recipe, float | None, float]] = [
    (r"(?:censor(?:ed)? )?(?:beep|bleep)(?:s|ing)?|(?:(?:sine|pure|test) )?tone|sine wave", _partials(1), 0.4, 1000),
    (r"buzzer", _partials(1, 0.1, 0.6, 0.1, 0.4, 0, 0.3, 0, 0.2), 0.7, 180),
    (r"(?:metronome )?click(?:s|ing)?|metronome", _click, 0.05, 2500),
    (r"ding|ping", _ding, 1.2, 1320),
    (r"[sw]w?h?oosh(?:ing)?|swish", _whoosh, 0.8, 0),
    (r"(?:white )?noise|(?:radio )?static|(?:tape )?hiss(?:ing)?", _noise(0), None, 0),
    (r"pink noise", _noise(0.5), None, 0),
    (r"(?:brown|red) noise|rumble", _noise(1), None, 0),
    (r"(?:mains |electrical |electric )?hum", _partials(1, 0.7, 0.5, 0.3, 0.2), None, 60),
]
PLAIN = re.compile(r"\b(?:the|an?|some|short|long|loud|soft|quiet|single|steady|background|sounds?|effects?|of|at)\b")
STATED_HZ = re.compile(r"(\d+(?:\.\d+)?) ?(k?)hz\b")


def synthesised(description: str, duration_s: float | None, bed_s: float, seed: int) -> Clip | None:
    """Synthesise the sound, or return None unless the description names a known sound and nothing more.

    A snake's hiss, for example, is not white noise.
    """
    stated = STATED_HZ.search(description := description.lower())
    name = " ".join(PLAIN.sub(" ", STATED_HZ.sub(" ", description)).split())
    for pattern, recipe, usual_s, hz in RECIPES:
        if re.fullmatch(pattern, name):
            hz = min(float(stated[1]) * (1000 if stated[2] else 1), RATE_HZ / 2.5) if stated else hz
            frames = max(480, round((duration_s or usual_s or bed_s) * RATE_HZ))
            wave = recipe(np.arange(frames) / RATE_HZ, np.random.default_rng(seed), hz) * window(frames, 120, 240)
            return Clip(0.5 * wave[None] / (np.abs(wave).max() + 1e-12), RATE_HZ)
    return None
