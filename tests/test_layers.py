"""Sounds that lie over or under others, two voices at once, and the layers that steps add."""

import hashlib
import sys
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread
from types import SimpleNamespace

import fakes
import numpy as np
import pytest
from fakes import BandDetector, LevelDetector, ToneSpeech, band, knock, placed, present, separator, summed, times
from signals import band_db, chain, db, failures, noise, part, rounds, step, strongest_hz, tone

from tools.audio.clip import Clip
from tools.backends.adapters.context_mask import ContextMask
from tools.backends.adapters.voxlock import VoxLock
from tools.backends.models import Model, fetch, is_here
from tools.errors import BackendError
from tools.locate.names import target_for
from tools.scene.target import Target
from tools.sources.leaks import Separation

SPEECH = ToneSpeech("a", "b", "c")
TALK = SPEECH.say(*"abcabc", 0.8, *"abcabc")
TUNE = chain(*(tone(hz, 0.5, peak=0.05) for hz in [900, 1100, 1300, 1500] * 4))
WHISTLE = placed(tone(3000, 1, peak=0.12), 3.2, 8)
RAIN = band(noise(8, rms=0.015), 2000, 7000)
SILENT = SimpleNamespace(speech=lambda clip: {"hop_s": 1, "scores": [0]})
HEARS = BandDetector(music=(800, 1600), whistle=(2900, 3100))


def listening(detector=HEARS, **more):
    return fakes.context(voice_detector=SILENT, event_detector=detector, sound_separator=ContextMask(), **more)


def error_db(clip, wanted):
    return db(clip.samples - wanted.samples) - db(wanted.samples)


def apart(clip, _):
    return (speech := band(clip, 100, 800)), clip.holding(clip.samples - speech.samples)


@pytest.mark.parametrize("bed", [TUNE, band(noise(8, rms=0.08), 800, 1600)], ids=["notes", "noise"])
@pytest.mark.parametrize(
    ("tool", "sound", "whistle_stays"),
    [
        ("remove", "whistle", False),
        ("extract", "whistle", True),
        ("remove", "music", True),
        ("remove", "background", True),
        ("extract", "music", False),
    ],
)
def test_a_passing_sound_and_its_bed_are_parted(bed, tool, sound, whistle_stays):
    mix = summed(bed, WHISTLE)
    output = rounds(mix, [step(tool, target={"sound": sound})], context=listening()).output.clip
    assert error_db(output, WHISTLE if whistle_stays else bed) < -15
    if tool == "remove" and not whistle_stays:
        assert np.array_equal(part(output, 0, 3), part(mix, 0, 3))


def test_removing_everything_leaves_silence_and_removing_a_part_leaves_the_room():
    clip = chain(noise(1, rms=0.002), tone(3000, 1), noise(1, rms=0.002, seed=1))
    whole, middle = (
        rounds(clip, [step("remove", target=target)], context=listening())
        for target in ({}, {"start_s": 1, "end_s": 2})
    )
    assert whole.output.clip.equals(clip.silence(clip.frames))
    assert not failures(whole)
    assert db(part(middle.output.clip, 1.1, 1.9)) == pytest.approx(db(part(clip, 0, 1)), abs=1.5)


def test_a_plain_sound_that_the_detector_cannot_name_is_found_but_never_verified():
    context = listening(BandDetector(music=(800, 1600)))
    target = target_for(context.scene(summed(TUNE, WHISTLE)), "kettle")
    rendering = rounds(summed(TUNE, WHISTLE), [step("remove", target=target.model_dump())], context=context)
    assert error_db(rendering.output.clip, TUNE) < -15
    assert failures(rendering)
    assert target_for(context.scene(TUNE), "kettle") is None


def test_other_occurrences_are_not_taken_for_the_bed():
    bed, calls = chain(TUNE, TUNE), [placed(tone(3000, 0.6, peak=0.12), at_s, 16) for at_s in (3, 7, 11)]
    second = step("remove", target={"sound": "whistle", "nth": [2]})
    output = rounds(summed(bed, *calls), [second], context=listening()).output.clip
    assert error_db(output, summed(bed, calls[0], calls[2])) < -20


def test_ambience_is_taken_from_under_music():
    mix, hears = summed(TUNE, RAIN), BandDetector(music=(800, 1600), rain=(2000, 7000))
    output = rounds(mix, [step("remove", target={"sound": "rain"})], context=listening(hears)).output.clip
    assert band_db(output, 2000, 7000) < band_db(mix, 2000, 7000) - 15
    assert band_db(output, 800, 1600) == pytest.approx(band_db(mix, 800, 1600), abs=1)


def over_speech():
    whistle = placed(tone(3000, 0.7, peak=0.3), 1, TALK.duration_s)
    hears = BandDetector(speech=(200, 800), whistle=(2900, 3100))
    context = fakes.context(event_detector=hears, speech_separator=separator(apart), **SPEECH.adapters)
    return whistle, summed(TALK, whistle), context


def test_a_short_sound_under_speech_is_located_tightly():
    _, mix, context = over_speech()
    assert np.array(context.scene(mix).sound("whistle")) / 16000 == pytest.approx(np.array([[1, 1.7]]), abs=0.15)


def test_a_sound_stays_when_the_speech_over_it_goes():
    whistle, mix, context = over_speech()
    output = rounds(mix, [step("remove", target={"each": "speech"})], context=context).output.clip
    assert error_db(output, whistle) < -15


def test_a_pulsing_call_is_one_occurrence():
    call = chain(*[tone(3000, 0.06), tone(0, 0.07)] * 5)
    calls = chain(*[tone(0, 1.2), call] * 3, tone(0, 0.5))
    context = listening()
    assert len(context.scene(calls).strokes(context.scene(calls).sound("whistle")[0])) == 1
    output = rounds(calls, [step("remove", target={"sound": "whistle", "nth": [2]})], context=context).output.clip
    left = [db(part(output, at_s, at_s + 0.6)) - db(part(calls, at_s, at_s + 0.6)) for at_s in (1.2, 3.05, 4.9)]
    assert (left[0], left[1] < -40, left[2]) == (0, True, 0)


def test_a_run_keeps_its_pauses_when_it_is_carried_to_another_recording():
    barks = chain(tone(0, 0.5), knock(), tone(0, 0.4), knock(), tone(0, 1), knock(), tone(0, 0.5))
    carry = step("mix", on="audio1", add=[{"input": "audio2", "sound": "whistle"}], place={"at_s": 1})
    output = rounds([tone(400, 5), barks], [carry], context=listening()).output.clip
    onsets_s = [start_s for start_s, _ in times(present(output, 2900, 3100))]
    assert np.diff(onsets_s) == pytest.approx([0.65, 1.25], abs=0.03)


class Voices:
    """One speaker hums at 300 Hz, and the other at 700."""

    modes = ("overlaps",)

    def turns(self, clip, speech):
        found = ((hz, time) for hz in (300, 700) for time in times(present(clip, hz - 50, hz + 50)))
        return [{"label": str(hz), "start_s": start, "end_s": end} for hz, (start, end) in found]

    def extract(self, clip, like):
        hz = strongest_hz(like.samples, like.rate_hz)
        return band(clip, hz - 100, hz + 100)


def talking_over(second_s, **more):
    voices = placed(tone(300, 3), 0.3, 5), placed(tone(700, second_s), 1.3, 5)
    return voices, summed(*voices), fakes.context(voice_detector=LevelDetector(), diarizer=Voices(), **more)


@pytest.mark.parametrize("second_s", [3, 1], ids=["both are heard alone", "one never is"])
@pytest.mark.parametrize(("tool", "speaker", "stays"), [("extract", 1, 0), ("remove", 1, 1), ("extract", 2, 1)])
def test_one_of_two_voices_at_once_is_kept(second_s, tool, speaker, stays):
    voices, mix, context = talking_over(second_s, voice_extractor=Voices())
    output = rounds(mix, [step(tool, target={"speaker": speaker})], context=context).output.clip
    assert error_db(output, voices[stays]) < -15


@pytest.mark.parametrize("tool", ["extract", "remove"])
def test_two_voices_that_cannot_be_parted_are_reported(tool):
    _, mix, context = talking_over(3)
    rendering = rounds(mix, [step(tool, target={"speaker": 1})], context=context)
    assert "another voice sounds at the same time" in " ".join(failures(rendering))


def test_voxlock_is_given_what_its_package_demands(tmp_path, monkeypatch):
    """The package's own code runs, with graphs that pass the sound through."""

    def run(_, given):
        if "enroll" in given:
            assert given["enroll"].shape == (1, 48000)
            return None, None
        frames = np.lib.stride_tricks.sliding_window_view(given["wav"][0], 512)[::128]
        return -2 * (frames * sys.modules["voxlock.core"].WIN2)[None], given["h"], given["c"]

    opened = []
    monkeypatch.setattr("onnxruntime.InferenceSession", lambda path, _: opened.append(path) or SimpleNamespace(run=run))
    (tmp_path / "onnx").mkdir()
    (tmp_path / "onnx/chunk_int8.onnx").touch()
    model, mix = VoxLock(tmp_path), tone([300, 300], 1.5, 44100)
    assert opened == [str(tmp_path / "onnx" / name) for name in ("enroll.onnx", "chunk_int8.onnx")]
    assert error_db(model.extract(mix, tone(300, 0.5)), mix.converted(16000, 1)) < -40
    assert model.extract(tone(300, 0.005), tone(300, 0.5)).frames == 80


BASE, BELL = tone(400, 6), tone(2000, 2, peak=0.1)
ADD = step("mix", on="audio1", add=[{"input": "audio2"}], place={"at_s": 2})
OCTAVE_UP = step("pitch", change="higher", semitones=12, target={"step": "s1", "part": "added"})


@pytest.mark.parametrize(
    ("between", "at_s"),
    [
        ([], 2),
        ([step("volume", change="quieter", db=6)], 2),
        ([step("cut", target={"first_s": 1})], 1),
        ([step("fade", direction="out", length_s=4)], 2),
        ([step("volume", change="quieter", db=6, target={"step": "s1"})], 2),
    ],
)
def test_an_added_layer_is_edited_alone(between, at_s):
    before = rounds([BASE, BELL], [ADD, *between]).output.clip
    output = rounds([BASE, BELL], [ADD, *between], [OCTAVE_UP]).output.clip
    assert strongest_hz(part(band(output, 1000, 7000), at_s + 0.2, at_s + 1.8)) == pytest.approx(4000, rel=0.01)
    assert band_db(output, 1900, 2100) < band_db(before, 1900, 2100) - 25
    assert error_db(band(output, 300, 900), band(before, 300, 900)) < -40


def test_a_separated_source_is_a_layer_too():
    whistle, mix, context = over_speech()
    louder = step("volume", change="louder", db=3, target={"sound": "whistle"})
    output = rounds(mix, [louder], [step("remove", target={"step": "s1"})], context=context).output.clip
    assert band_db(output, 2900, 3100) < band_db(whistle, 2900, 3100) - 25
    assert error_db(band(output, 100, 800), band(TALK, 100, 800)) < -20


def test_a_step_keeps_its_place_when_the_step_that_it_points_at_is_undone():
    first = [step("reverse", target={"start_s": 2, "end_s": 3}), step("cut", target={"first_s": 1})]
    rendering = rounds(BASE, first, [step("mute", target={"step": "s1"})], [step("undo", steps=["s1"])])
    assert ([each.tool for each in rendering.plan.steps], failures(rendering)) == (["cut", "mute"], [])
    assert db(part(rendering.output.clip, 1.05, 1.95)) < -80
    assert np.array_equal(part(rendering.output.clip, 2.1), part(BASE, 3.1))


@pytest.mark.parametrize("undone", [["s1"], ["s1", "s2"]])
def test_an_edit_of_an_added_layer_goes_with_it_and_others_stay(undone):
    later = [OCTAVE_UP, step("volume", change="quieter", db=6)]
    rendering = rounds([BASE, BELL], [ADD], later, [step("undo", steps=undone)])
    assert ([each.tool for each in rendering.plan.steps], failures(rendering)) == (["volume"], [])
    assert error_db(rendering.output.clip, BASE.holding(BASE.samples / 2)) < -40


MUSIC = tone(1200, TALK.duration_s, peak=0.1)


@pytest.mark.parametrize(
    ("speech_db", "music_db", "removed", "passed"),
    [
        (0, -40, False, True),
        (0, -6, False, False),
        (0, -13, False, False),
        (-10, -40, False, None),
        (-40, 0, True, True),
        (-13, 0, True, False),
        (-40, -8, True, None),
    ],
)
def test_the_check_for_leaks_listens_to_the_output_itself(speech_db, music_db, removed, passed):
    context, mix = fakes.context(event_detector=HEARS, **SPEECH.adapters), summed(TALK, MUSIC)
    output = Clip(TALK.samples * 10 ** (speech_db / 20) + MUSIC.samples * 10 ** (music_db / 20), 16000)
    heard = Separation(context, mix, output, [mix.whole], Target(each="speech"), "music", removed)
    assert heard.check().passed is passed


def test_a_breath_in_a_pause_is_not_taken_for_music_that_stayed():
    talk = summed(TALK, placed(band(noise(0.3, rms=0.1), 4000, 7000), 2.7, TALK.duration_s))
    context, mix = fakes.context(event_detector=HEARS, **SPEECH.adapters), summed(talk, MUSIC)
    assert Separation(context, mix, talk, [mix.whole], Target(each="speech"), "music", False).check().passed is None


def test_a_leak_is_not_reported_as_a_deep_fall():
    def leaking(clip, _):
        speech, music = apart(clip, 0)
        return speech.holding(speech.samples + 0.25 * music.samples), music.holding(0.75 * music.samples)

    context = fakes.context(event_detector=HEARS, speech_separator=separator(leaking), **SPEECH.adapters)
    rendering = rounds(summed(TALK, MUSIC), [step("remove", target={"sound": "music"})], context=context)
    assert 'no leak: "music" is still heard' in failures(rendering)
    assert not any("fell by" in check.evidence for check in rendering.runs[0].checks)


def test_weights_from_a_web_address_must_have_their_hash(tmp_path):
    (tmp_path / "weights.onnx").write_bytes(b"weights")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        model = partial(Model, id=f"http://127.0.0.1:{server.server_port}", files=["weights.onnx"])
        right, wrong = (model(revision=hashlib.sha256(each).hexdigest()) for each in (b"weights", b"others"))
        assert not is_here(right)
        fetch(right)
        with pytest.raises(BackendError, match="does not match"):
            fetch(wrong)
        server.shutdown()
    assert (fetch(right) / "weights.onnx").read_bytes() == b"weights"
