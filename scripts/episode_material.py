"""Build a conversation on two microphones from recordings of two speakers, in a simulated room.

Each microphone hears the other person late, softly and with reverb, and has its own recorder.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.signal import oaconvolve, resample_poly

from tools.audio.clip import Samples

RATE_HZ = 16000
TRAVEL_S, DECAY_S = 0.004, 0.4
GAINS_DB, NOISE_DB = (0, -9), -72


class Line(NamedTuple):
    speaker: int
    start: int
    end: int
    is_aside: bool = False  # a soft word, said while the other one talks


@dataclass(frozen=True)
class Episode:
    """Its arrays have a row for each microphone, on the first one's clock."""

    own: Samples  # each microphone's own speaker alone
    heard: Samples
    lines: list[Line]

    def recorded(self, offset_s: float, drift_ppm: int, times: int = 1) -> tuple[Samples, Samples]:
        """Return the files, at `times` the rate. The second begins `offset_s` late, and its clock runs fast."""
        second = self.heard[1, round(offset_s * RATE_HZ) :]
        return resample_poly(self.heard[0], times, 1), resample_poly(second, times * (10**6 + drift_ppm), 10**6)


def episode(voices: Sequence[Sequence[Samples]], duration_s: float, bleed_db: float = -15, seed: int = 0) -> Episode:
    random, dry = np.random.default_rng(seed), np.zeros((2, round(duration_s * RATE_HZ)))
    lines, at = list[Line](), round(2.5 * RATE_HZ)

    def say(speaker: int, start: int, samples: Samples, is_aside: bool = False) -> None:
        dry[speaker, start : start + len(samples)] += samples
        lines.append(Line(speaker, start, start + len(samples), is_aside))

    for turn in range(dry.shape[1]):
        speaker = turn % 2
        said = _phrase(voices[speaker], random.uniform(2, min(9, duration_s / 7)), random)
        if at + len(said) > dry.shape[1] - RATE_HZ:
            break
        say(speaker, at, said * 10 ** (random.uniform(-2, 2) / 20))
        if turn % 3 == 1:
            say(1 - speaker, at + len(said) // 3, _phrase(voices[1 - speaker], 0.4, random) / 3, True)
        at += len(said) + round(RATE_HZ * (random.uniform(2, 4) if turn % 4 == 2 else random.uniform(-0.3, 0.7)))
    near, far = (
        [oaconvolve(row, _room(random, *way))[: len(row)] for row in dry] for way in ((0, -25), (TRAVEL_S, -3))
    )
    own, gains = np.array(near), 10 ** (np.array(GAINS_DB)[:, None] / 20)
    heard = own + np.array(far[::-1]) * 10 ** (bleed_db / 20) + random.normal(0, 10 ** (NOISE_DB / 20), dry.shape)
    return Episode(own * gains, heard * gains, lines)


def _phrase(recordings: Sequence[Samples], length_s: float, random: np.random.Generator) -> Samples:
    """Cut from one loud moment to another, at a speed of its own, so that no two phrases have the same waveform."""
    chosen = recordings[int(random.integers(len(recordings)))]
    samples, hop = resample_poly(chosen, random.integers(92, 109), 100), 160
    levels = samples[: len(samples) // hop * hop].reshape(-1, hop).std(1)
    loud, count = np.flatnonzero(levels > samples.std() / 2), round(length_s * RATE_HZ / hop)
    first = random.choice(loud[loud <= max(loud[0], loud[-1] - count)])
    cut = samples[first * hop : (loud[loud <= first + count][-1] + 1) * hop]
    fade = np.minimum(1, np.minimum(np.arange(len(cut)), np.arange(len(cut))[::-1]) / hop)
    return np.asarray(0.04 * fade * cut / samples.std())


def _room(random: np.random.Generator, delay_s: float, reverb_db: float) -> Samples:
    time_s = np.arange(round(DECAY_S * RATE_HZ)) / RATE_HZ
    tail = random.normal(size=len(time_s)) * 10 ** (-3 * time_s / DECAY_S) * (time_s > delay_s + 0.003)
    response = tail / np.linalg.norm(tail) * 10 ** (reverb_db / 20)
    response[round(delay_s * RATE_HZ)] = 1
    return np.asarray(response / np.linalg.norm(response))
