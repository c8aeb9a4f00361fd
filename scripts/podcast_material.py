"""Make the recordings that measure_podcast.py edits. The text is model-written, and Piper's two voices read it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from scipy.signal import resample_poly

from tools.audio.clip import Samples
from tools.backends.models import hub

RATE_HZ = 44100
REVISION = "787e2bde51f316fdd6727dbe37b765f37c766413"
VOICES = ("en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx", "en/en_US/john/medium/en_US-john-medium.onnx")
LEVELS_DB, HUM_DB, HISS_DB = (-22, -33), -38, -52
PLANTS = ("tomatoes", "beans", "onions", "carrots", "potatoes", "strawberries", "cabbages", "peas", "roses", "herbs")
REMARKS = (
    "This spring we planted {} along the southern fence, where the soil stays warm.",
    "How much water do {} need once the summer really begins?",
    "My neighbour feeds her {} with compost, and they grow twice as tall as mine.",
    "Slugs ate most of the {} last year, so we tried a ring of copper tape.",
    "You can start {} indoors, as long as the window gets enough light.",
    "A late frost can ruin young {}, so keep some fleece close at hand.",
    "We picked the first {} in July, and there was plenty to give away.",
    "If the leaves of your {} turn yellow, the ground is probably too wet.",
    "Next season I will give the {} a raised bed of their own.",
    "Good seed for {} costs very little, and it keeps for several years.",
    "Never crowd {} together, because their roots need room to spread.",
)
TANGENT = (
    "By the way, did you watch the football match on Saturday?",
    "Yes, the goalkeeper saved two penalties, and the football fans went wild.",
    "That referee should never be allowed near a football match again.",
    "Still, our football team scored the winning goal in the last minute.",
)


@dataclass(frozen=True)
class Line:
    speaker: int
    start: int
    clean: Samples
    is_tangent: bool


@dataclass(frozen=True)
class Recording:
    samples: Samples
    lines: list[Line]


@cache
def _voice(speaker: int) -> Any:
    files = [f"{name}{suffix}" for name in VOICES for suffix in ("", ".json")]
    folder = hub().snapshot_download("rhasspy/piper-voices", revision=REVISION, allow_patterns=files)
    from piper import PiperVoice  # By now, the telemetry of what it loads is off.

    return PiperVoice.load(f"{folder}/{VOICES[speaker]}")


def said(text: str, speaker: int, level_db: float) -> Samples:
    voice = _voice(speaker)
    from piper import SynthesisConfig

    chunks = voice.synthesize(text, SynthesisConfig(noise_scale=0, noise_w_scale=0))
    samples = resample_poly(np.hstack([chunk.audio_float_array for chunk in chunks]), 2, 1)
    heard = np.flatnonzero(np.abs(samples) > 0.01)
    samples = samples[heard[0] : heard[-1]]
    return np.asarray(samples / samples.std() * 10 ** (level_db / 20))


def talk(duration_s: float, tangent: bool = False, hum: bool = True, hiss_db: float = HISS_DB) -> Recording:
    """Return two people taking turns, with a long pause after every third line and the tangent near the middle."""
    random, lines, at = np.random.default_rng(0), list[Line](), 2 * RATE_HZ
    texts = [remark.format(plant) for plant, remark in product(PLANTS, REMARKS)]
    aside = list(TANGENT) if tangent else []
    while texts and at < (duration_s - 6) * RATE_HZ:
        is_tangent, speaker = bool(aside) and at > 0.45 * duration_s * RATE_HZ, len(lines) % 2
        level_db = LEVELS_DB[speaker] + random.uniform(-1.5, 1.5)
        lines.append(Line(speaker, at, said((aside if is_tangent else texts).pop(0), speaker, level_db), is_tangent))
        pause_s = random.uniform(2.5, 4.5) if len(lines) % 3 == 2 else random.uniform(0.4, 0.7)
        at += len(lines[-1].clean) + round(pause_s * RATE_HZ)
    samples = random.normal(0, 10 ** (hiss_db / 20), max(at, round(duration_s * RATE_HZ)))
    for line in lines:
        samples[line.start : line.start + len(line.clean)] += line.clean
    return Recording(samples + mains(len(samples)) * hum, lines)


def mains(
    frames: int, harmonics: Sequence[float] = (1, 0.5, 0.6, 0.2, 0.3, 0.1, 0.1), drift_hz: float = 0.02
) -> Samples:
    """Return 50 Hz hum that drifts a little, as the mains does."""
    phase = 2 * np.pi * np.cumsum(50 + drift_hz * np.sin(np.arange(frames) / RATE_HZ / 15)) / RATE_HZ
    wave = np.sum([gain * np.sin(n * phase + n) for n, gain in enumerate(harmonics, 1)], 0)
    return np.asarray(wave / wave.std() * 10 ** (HUM_DB / 20))


def song(bpm: float = 120) -> Samples:
    """Return eight bars each of verse, chorus, verse and chorus, in C major. The chorus is 6 dB louder."""
    verse, chorus = [(0, 4, 7), (5, 9, 12), (7, 11, 14), (0, 4, 7)], [(0, 4, 7), (9, 12, 16), (5, 9, 12), (7, 11, 14)]
    time_s, beats = np.arange(round(60 / bpm * RATE_HZ)) / RATE_HZ, []
    for chords, gain in [(verse, 0.04), (chorus, 0.08)] * 2:
        for chord, beat in product(chords * 2, range(4)):
            notes = np.sum([np.sin(2 * np.pi * 261.63 * 2 ** (n / 12) * time_s) for n in (*chord, chord[0] - 12)], 0)
            beats.append(gain * (1 if beat else 1.4) * notes * np.exp(-6 * time_s) * np.minimum(1, 500 * time_s))
    return np.hstack(beats)
