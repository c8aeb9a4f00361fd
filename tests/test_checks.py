from dataclasses import replace

import numpy as np
from signals import noise, tone

from tools.audio.spans import Span
from tools.audio.take import Take
from tools.checks.harm import exported_cleanly, harmless


def failed(clip, span, change, footprint):
    samples = clip.samples.copy()
    samples[:, span.start : span.end] = change(samples[:, span.start : span.end])
    take = replace(Take.of(clip, "in"), clip=clip.holding(samples), footprint=(footprint,))
    return [check.name for check in harmless(take, {"in": clip}) if not check.passed]


def test_a_change_outside_the_footprint_is_caught():
    assert failed(noise(), Span(100, 101), lambda x: x + 1e-6, Span(5000, 6000)) == ["rest untouched"]


def test_new_clipping_is_caught():
    assert "no clipping" in failed(tone(100), Span(8000, 16000), lambda x: 6 * x, Span(8000, 16000))


def test_a_raw_cut_is_caught_but_not_a_click_that_was_there():
    assert failed(tone(100), Span(8040, 16040), np.zeros_like, Span(8040, 16040)) == ["no clicks"]
    metronome = tone().holding((np.arange(32000) % 8000 == 0)[None] * 0.5)
    assert failed(metronome, Span(8000, 16000), lambda x: x / 2, Span(8000, 16000)) == []


def test_peaks_that_only_conversion_pushes_over_are_caught():
    clip = tone(1000, rate=48000, peak=0.5)
    square = clip.holding(0.99 * np.sign(clip.samples))
    assert not exported_cleanly(square, [clip]).passed
    assert exported_cleanly(square, [square]).passed
