"""Measure a practice track, and the stems of a mix."""

from collections.abc import Sequence

import numpy as np

from tools.audio import bands
from tools.audio.clip import Clip, Samples
from tools.audio.levels import level_db
from tools.audio.measures import likeness
from tools.audio.spans import Span
from tools.checks import measured
from tools.result import Check

_STANDS_OUT = 0.7  # in standard deviations of the onsets


def passes(passage: Clip, places: Sequence[Span], output: Clip) -> Check:
    """Check that each place holds the passage, and that the first and the last keep its pitch."""
    found = [measured.follows(passage, output[place]) for place in places]
    found += [measured.pitch_moved(passage, output[place], 0) for place in {places[0], places[-1]}]
    holds = Check(name="passes", passed=True, evidence=f"all {len(places)} passes are there, at the same pitch")
    return next((check for check in found if not check.passed), holds)


def clicks(music: Clip, wanted: Clip, output: Clip) -> Check:
    passed = likeness(output.fitted(music.frames) - music, wanted) > 0.6
    return Check(name="clicks", passed=passed, evidence=f"the clicks are {'' if passed else 'not '}in their places")


def on_the_beat(passage: Clip, beats: Samples, period: float) -> Check:
    """Check that more begins on the beats than just beside them, in both halves, since a wrong tempo drifts off."""
    from scipy.ndimage import maximum_filter1d

    onsets = maximum_filter1d(bands.onsets(passage), 3)

    def strength(frames: Samples) -> float:
        return float(np.interp(frames / passage.rate_hz / bands.HOP_S, np.arange(len(onsets)), onsets).mean())

    halves = np.array_split(beats, min(2, len(beats)))
    gains = [strength(own) - (strength(own - period / 5) + strength(own + period / 3)) / 2 for own in halves]
    if min(gains) > _STANDS_OUT * onsets.std():
        return Check(name="on the beat", passed=True, evidence="the count falls on the music's accents")
    return Check(name="on the beat", passed=None, evidence="only a listener can tell whether the count is on the beat")


def placed(name: str, before: Clip, stem: Clip, position: float, gain_db: float, _: Clip) -> Check:
    """Check a stem's level, and that it moved towards its side."""
    stem = stem.fitted(before.frames)
    was_db, now_db = (level_db(clip.channel(1)) - level_db(clip.channel(0)) for clip in (before, stem))
    is_there = (now_db - was_db) * position >= 0 and (abs(position) < 0.2 or now_db * position > 0)
    moved_db = level_db(stem) - level_db(before)
    holds = not before.peak or (is_there and abs(moved_db - gain_db) <= 0.5)
    evidence = f"{name} moved by {moved_db:+.1f} dB, and its right is {now_db:+.0f} dB against its left"
    return Check(name="stem", passed=holds, evidence=evidence)
