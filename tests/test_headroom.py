"""Peaks are limited once, at the end. What a step promised or hid is carried to the final take."""

from dataclasses import replace

import numpy as np
import pyloudnorm
import pytest
from scipy.signal import resample_poly
from signals import chain, db, edited, failures, noise, part, rounds, step, tone, voice

from tools.audio import headroom
from tools.audio.clip import Clip
from tools.audio.loudness import Promise
from tools.audio.take import Take
from tools.context import Context

UP, DOWN = step("volume", change="louder", db=12), step("volume", change="quieter", db=12)


@pytest.mark.parametrize("patches", [([UP, DOWN],), ([UP], [DOWN]), ([UP, *[step("reverse")] * 2, DOWN],)])
def test_up_and_down_again_loses_nothing(patches):
    clip = voice(peak=0.999)
    rendering = rounds(clip, *patches)
    assert np.allclose(rendering.output.clip.samples, clip.samples, atol=1e-6)
    assert not failures(rendering)


@pytest.mark.parametrize("later", [[], [step("fade", direction="out", length_s=0.1)]])
@pytest.mark.parametrize("asked_db", [6, 9])
def test_quiet_speech_before_a_loud_sound_gains_what_was_asked_and_the_shortfall_is_told(asked_db, later):
    clip = chain(voice(2, peak=0.05), tone(peak=0.95, seconds=1))
    rendering = rounds(clip, [step("volume", change="louder", db=asked_db), *later])
    assert db(part(rendering.output.clip, 0, 1.9)) - db(part(clip, 0, 1.9)) == pytest.approx(asked_db, abs=0.01)
    assert rendering.output.clip.peak < 0.9
    (fault,) = failures(rendering)
    assert f"-0.5 dB of +{asked_db}.0, as the peaks leave no room" in fault


def test_only_the_footprint_is_limited_and_its_edges_do_not_click():
    clip = tone(peak=0.99, seconds=3, hz=110)
    rendering = rounds(clip, [step("volume", change="louder", db=20, target={"start_s": 1.002, "end_s": 2.002})])
    output = rendering.output.clip
    assert np.array_equal(part(output, 0, 1.002), part(clip, 0, 1.002))
    assert np.array_equal(part(output, 2.002), part(clip, 2.002))
    assert output.peak <= clip.peak
    assert np.abs(np.diff(output.samples)).max() < 0.2


def test_peaks_that_were_set_on_purpose_outlast_later_steps():
    rendering = rounds(voice(), [step("normalise", peak_db=-0.1), step("reverse")])
    assert rendering.output.clip.peak == pytest.approx(0.989, abs=0.001)


def test_settled_audio_is_delivered_bit_for_bit():
    stored = Take.of(voice(peak=0.98), "audio1").touched()
    assert headroom.delivered(stored, {"audio1": voice()}).clip.peak < 0.9
    assert headroom.delivered(stored.settled(), {"audio1": voice()}).clip is stored.clip


def test_a_promise_lasts_as_long_as_the_audio_keeps_it():
    book = step("normalise", standard="audiobook")
    kept = rounds(voice(), [book, step("reverse")]).output.promise
    assert kept == Promise((-20.5, "dB RMS"), -3, 192)
    louder = rounds(voice(), [book, UP]).output
    assert louder.promise == replace(kept, level=None)
    assert np.abs(resample_poly(louder.clip.samples, 8, 1, 1)).max() < 10 ** (-3 / 20)
    assert rounds(voice(), [step("normalise", target={"first_s": 1})]).output.promise == Promise()


@pytest.mark.parametrize("channels", [1, 2])
def test_an_audiobook_lies_in_the_range_of_rms_levels_in_mono_and_stereo(channels):
    assert -21 < db(edited(voice().converted(16000, channels), "normalise", standard="audiobook").samples) < -20


@pytest.mark.parametrize(("layout", "counted"), [((), [0, 1, 2, 4, 5]), (("FL", "FR", "LFE"), [0, 1])])
def test_surround_loudness_weighs_the_channels_and_leaves_out_the_lfe(layout, counted):
    clip = noise(2, 48000, len(counted) + 1)
    clip = Clip(clip.samples * [[1 if n in counted else 4] for n in range(clip.channels)], 48000)
    output = rounds(clip, [step("normalise", standard="EBU R128")], context=Context(layout=layout)).output.clip
    assert pyloudnorm.Meter(48000).integrated_loudness(output.samples[counted].T) == pytest.approx(-23, abs=0.15)


def hidden_s(rendering):
    return {(each.source, round(each.start_s, 2), round(each.end_s, 2)) for each, *_ in rendering.output.hidden}


@pytest.mark.parametrize("tool", ["mute", "bleep"])
def test_what_was_hidden_is_known_at_the_end(tool):
    second = {"start_s": 1, "end_s": 2}
    inputs, both = [noise(3, channels=2), noise(3, seed=1)], [{"input": "audio1"}, {"input": "audio2"}]
    after_a_cut = [step("cut", target={"first_s": 0.5}), step(tool, target=second), step("reverse")]
    assert hidden_s(rounds(inputs, after_a_cut)) == {("audio1", 1, 2)}
    assert hidden_s(rounds(inputs, [step(tool, target=second | {"channel": "left"})])) == {("audio1", 1, 2)}
    joined = [step(tool, on="audio2", target=second), step("concatenate", on="audio1", parts=both)]
    assert hidden_s(rounds(inputs, joined)) == {("audio2", 1, 2)}
    mixed = rounds(inputs, [step("mix", add=both[1:])], [step(tool, target=second)])
    assert hidden_s(mixed) == {("audio1", 1, 2), ("audio2", 1, 2)}
