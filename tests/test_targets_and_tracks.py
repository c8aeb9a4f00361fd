"""An edit goes where it was aimed: not everywhere, not at a misread time, and not through another track's speech."""

from dataclasses import replace

import fakes
import numpy as np
import pytest
from fakes import placed, summed
from pydantic import ValidationError
from signals import chain, db, edited, failures, noise, part, recording, refusal, rounds, semitones, step, tone, voice
from test_jobs import SONG

from tools.audio.clip import Clip
from tools.backends.adapters.context_mask import ContextMask
from tools.checks import finish
from tools.checks.speech import TranscriptChecks
from tools.edit import Edit
from tools.locate.locator import Locator
from tools.scene import detections
from tools.scene.target import Place, Target
from tools.sources import overlaps


@pytest.mark.parametrize(
    "target",
    [
        None,
        {"words": None},
        {"words": " "},
        {"sound": "?"},
        {"words": None, "input": "audio1"},
        {"start_s": None, "end_s": None},
        {"any_of": []},
        {"any_of": [{}]},
        {"any_of": [{"words": None}]},
        {"nth": [1]},
        {"first_s": 1, "nth": []},
        {"step": ""},
    ],
)
@pytest.mark.parametrize("tool", ["bleep", "mute"])
def test_a_target_that_names_nothing_is_refused(tool, target):
    assert "target" in refusal(noise(), tool, target=target)


def test_the_empty_target_is_the_whole_audio_and_null_beside_a_choice_means_absent():
    assert not edited(noise(), "mute", target={}).samples.any()
    assert Target.model_validate({"first_s": 1, "words": None}) == Target(first_s=1)
    assert Target.model_validate(Target(input="audio2").model_dump()) == Target(input="audio2")
    with pytest.raises(ValidationError, match="null"):
        Place.model_validate({"after": None})


@pytest.mark.parametrize(
    ("text", "wanted_s"),
    [("1h30", 5400), ("1h30s", 3630), ("1m30", 90), ("90:00", 5400), ("1,5", 1.5), (".5", 0.5), ("0:01,500", 1.5)],
)
def test_a_time_is_read_as_people_mean_it(text, wanted_s):
    assert Target(start_s=text).start_s == wanted_s


@pytest.mark.parametrize("text", ["1,500", "1,500 ms", "1.500 ms", "1:75", "1:05:500", "1:75:00", "1_0", "", True])
def test_a_time_that_could_be_misread_is_refused(text):
    with pytest.raises(ValidationError, match="not plainly a time"):
        Target(start_s=text)


@pytest.mark.parametrize("hears", [{}, {"voice_detector": fakes.LevelDetector()}], ids=["by level", "by a detector"])
@pytest.mark.parametrize("first", [[], [step("cut", target={"first_s": 0.5})]], ids=["at once", "after a cut"])
def test_a_pause_is_where_all_tracks_are_quiet(hears, first):
    host, guest = chain(voice(2), tone(0, 5), voice(2)), placed(voice(2, f0=200), 2, 9).converted(48000, 2)
    context = replace(fakes.context(**hears), other_tracks=lambda _: [guest, tone(0, 9)])
    rendering = rounds(host, [*first, step("remove_silence")], context=context)
    assert not failures(rendering)
    before, after = ((piece.origin.start_s, piece.origin.end_s) for piece in rendering.output.pieces)
    assert (before[1], after[0]) == pytest.approx((4.15, 6.85), abs=0.2)


@pytest.mark.parametrize(
    "edit", [step("trim", keep={"each": "speech"}), step("cut", target={"without": {"each": "speech"}})]
)
def test_keeping_the_speech_keeps_that_of_every_track(edit):
    host, guest = chain(voice(2), tone(0, 5), voice(2)), placed(voice(2, f0=200), 2, 9)
    context = replace(fakes.context(voice_detector=fakes.LevelDetector()), other_tracks=lambda _: [guest])
    rendering = rounds(host, [edit], context=context)
    assert not failures(rendering) and rendering.output.clip.duration_s == pytest.approx(6, abs=0.5)


def test_the_noise_of_an_idle_microphone_keeps_no_pause():
    context = replace(fakes.context(), other_tracks=lambda _: [noise(7, rms=0.001)])
    output = rounds(chain(voice(2), tone(0, 3), voice(2)), [step("remove_silence")], context=context).output.clip
    assert output.duration_s < 4.5


def test_the_checks_of_pauses_listen_to_the_output():
    talk = chain(voice(2), tone(0, 3), voice(2))
    assert finish.pauses_gone(talk, 0.4, [], talk).passed is False
    assert finish.sound_kept(talk, chain(voice(2), voice(1.5))).passed is False


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("repeat", {"times": 4}),
        ("concatenate", {"parts": [{"input": "audio2"}] * 4}),
        ("mix", {"add": [{"input": "audio2"}], "place": {"times": 4}}),
        ("mix", {"add": [{"input": "audio2"}], "background": True}),
    ],
)
def test_a_seamless_loop_has_no_dip_at_its_joins(tool, arguments):
    loop = tone(440, 1)
    output = edited([tone(0, 4) if tool == "mix" else loop, loop], tool, **arguments)
    assert np.allclose(part(output, 0.1, 3.5), part(tone(440, 4), 0.1, 3.5), atol=1e-5)


@pytest.mark.parametrize("described", ["man", "child", "old woman"])
def test_singing_that_passes_for_speech_stays_in_key(described):
    hz = np.repeat(220 * 2 ** (np.array([0, 3, 7, 5, 2, 0]) / 12), 8000)
    phase = 2 * np.pi * np.cumsum(hz) / 16000
    notes = np.tile(np.pad(np.hanning(5600) ** 0.2, (0, 2400)), 6)
    song = Clip(notes * sum(0.1 / n * np.sin(n * phase) for n in range(1, 12))[None], 16000)
    hears = {"voice_detector": fakes.LevelDetector(), "event_detector": fakes.BandDetector(speech=(100, 3000))}
    rendering = rounds(song, [step("change_voice", voice=described)], context=fakes.context(**hears))
    output = rendering.output.clip
    assert not output.equals(song), rendering.plan
    for start_s in np.arange(0.03, 3, 0.5):
        moved = np.median(semitones(output, start_s, start_s + 0.3)) - np.median(
            semitones(song, start_s, start_s + 0.3)
        )
        assert abs((moved + 6) % 12 - 6) < 0.3


def test_a_sound_that_fills_a_long_recording_is_separated_from_what_passes_over_it(monkeypatch):
    for module in (detections, overlaps):
        monkeypatch.setattr(module, "SEPARATED_WHOLE_S", 15)
    monkeypatch.setattr(overlaps, "WINDOW_S", 10)
    rain, bark = fakes.band(noise(20, rms=0.05), 4000, 7000), placed(tone(900, 0.5, peak=0.3), 14, 20)
    hears = {"event_detector": fakes.BandDetector(rain=(4000, 7000), dog=(850, 950)), "sound_separator": ContextMask()}
    turned_down = step("volume", change="quieter", db=20, target={"sound": "rain"})
    output = rounds(summed(rain, bark), [turned_down], context=fakes.context(**hears)).output.clip
    assert db(part(output, 14.1, 14.4)) == pytest.approx(db(part(bark, 14.1, 14.4)), abs=2)
    assert np.allclose(part(output, 1, 12), part(rain, 1, 12) / 10, atol=1e-3)


def test_surround_is_mixed_down_to_stereo_with_its_sides_and_without_its_lfe():
    output = edited(tone([300, 500, 700, 60, 900, 1100], peak=0.1), "channels", to="stereo")
    spectra = np.abs(np.fft.rfft(output.samples))
    assert [list(np.flatnonzero(row > 10) / 2) for row in spectra] == [[300, 700, 900], [500, 700, 1100]]


def test_less_of_the_removal_of_pauses_leaves_more_of_each():
    talk, removal = chain(voice(2), tone(0, 3), voice(2)), step("remove_silence")
    less, usual, more = (rounds(talk, [removal.model_copy(update={"scale": scale})]) for scale in (0.55, 1, 1.6))
    assert not failures(less)
    assert less.output.clip.duration_s - 0.25 > usual.output.clip.duration_s > more.output.clip.duration_s + 0.08


def test_a_measured_tempo_that_may_be_half_or_double_leaves_a_doubt():
    tune = recording("tune.flac", 4)
    assert not failures(rounds(tune, [step("speed", change="faster", to_bpm=132)]))
    assert "half or double" in failures(rounds(tune, [step("speed", change="faster", to_bpm=230)]))[0]


def test_a_section_that_is_named_only_by_its_place_leaves_a_doubt():
    assert not failures(rounds(SONG, [step("mute", target={"section": "chorus"})]))
    assert "only an estimate" in failures(rounds(SONG, [step("mute", target={"section": "verse"})]))[0]


def test_words_that_differ_only_in_tone_are_not_verified():
    rendering = rounds(noise())
    take = rendering.output
    context = fakes.context(**fakes.ToneSpeech("red").adapters)
    edit = Edit("s1", Locator(rendering.workspace, "audio1", take, take, {}), context)
    claims = TranscriptChecks(edit, take, [take.clip.whole]).now_says("卖", "买")
    assert ("told apart", None) in [(check.name, check.passed) for check in (claim(take.clip) for claim in claims)]
