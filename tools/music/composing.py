"""Compose simple background music, for when no generator or library has any.

It consists of broken chords on a synthesised piano or guitar.
"""

import re

import numpy as np

from tools.audio.clip import Clip, Samples

RATE_HZ = 32000
# The composed music fits only these words. It does not meet a request for rock or for violins.
PLAIN = re.compile(
    r"(?:(?:music\w*|piano|guitar|acoustic|melody|tune|instrumental|bgm|soundtrack|backing|accompaniment|bed|ambient"
    r"|soft|gentle|light|calm\w*|relax\w+|sooth\w+|quiet|slow|peaceful|mellow|warm|simple|subtle|pleasant|nice"
    r"|sad|melanchol\w+|happy|cheerful|upbeat|and)\b[ ,]*)+"
)
# Each chord is given as its root, in semitones from the keynote, and the size of its third.
PROGRESSIONS = {"major": [(0, 4), (-3, 3), (-7, 4), (-5, 4)], "minor": [(0, 3), (-4, 4), (3, 4), (-2, 4)]}
RING_S = 2.5


def mood(description: str) -> tuple[float, list[tuple[int, int]]]:
    """Return the seconds from one note to the next, and the chords, that suit the description."""
    step_s = 0.25 if re.search("happy|cheerful|upbeat", description) else 0.4
    return step_s, PROGRESSIONS["minor" if re.search("sad|melanchol", description) else "major"]


def composed(description: str, duration_s: float, seed: int) -> Clip | None:
    if not PLAIN.fullmatch(description) or ("piano" in description and "guitar" in description):
        return None
    random = np.random.default_rng(seed)
    (step_s, chords), key = mood(description), random.integers(55, 62)
    frames, ring = max(1, round(duration_s * RATE_HZ)), round(RING_S * RATE_HZ)
    samples = np.zeros((2, frames + ring))
    for step in range(int(np.ceil(duration_s / step_s))):
        root, third = chords[step // 8 % len(chords)]
        notes = [(root + [0, 7, 12, 12 + third, 19, 12 + third, 12, 7][step % 8], random.uniform(0.6, 0.9))]
        if step % 8 == 0:
            notes.append((root - 12, 0.8))
        # This is drawn on every step, used or not, so that a saved run's seed still gives the same tune.
        melody = root + 12 + random.choice([7, 12, 12 + third])
        if step % 4 == 0:
            notes.append((melody, 0.7))
        start = min(frames, round(step * step_s * RATE_HZ))
        for note, strength in notes:
            right = np.clip(0.5 + note / 80, 0, 1)
            string = _plucked(float(key + note), ring) if "guitar" in description else _struck(float(key + note), ring)
            samples[:, start : start + ring] += np.sqrt([[1 - right], [right]]) * strength * string
    return Clip(0.5 * samples[:, :frames] / np.abs(samples).max(), RATE_HZ)


def _struck(midi_note: float, frames: int) -> Samples:
    """Synthesise a struck, stiff string, whose partials are a little sharp and die sooner the higher they are."""
    time_s, number = np.arange(frames) / RATE_HZ, np.arange(1, 9)[:, None]
    hz = 440 * 2 ** ((midi_note - 69) / 12) * number * np.sqrt(1 + 0.0003 * number**2)
    partials = np.sin(2 * np.pi * hz * time_s) * np.exp(-(1.2 + hz / 900) * time_s) / number**1.5 * (hz < RATE_HZ / 2)
    return np.asarray(partials.sum(0) * np.minimum(time_s / 0.004, 1) * np.minimum(time_s[::-1] / 0.3, 1))


def _plucked(midi_note: float, frames: int) -> Samples:
    """Synthesise a string plucked a seventh of the way along, which leaves out every seventh partial."""
    time_s, number = np.arange(frames) / RATE_HZ, np.arange(1, 21)[:, None]
    hz = 440 * 2 ** ((midi_note - 69) / 12) * number
    levels = np.sin(np.pi * number / 7) / number**1.3 * (hz < RATE_HZ / 2)
    partials = levels * np.sin(2 * np.pi * hz * time_s) * np.exp(-(1.5 + hz / 350) * time_s)
    return np.asarray(partials.sum(0) * np.minimum(time_s / 0.001, 1) * np.minimum(time_s[::-1] / 0.3, 1))
