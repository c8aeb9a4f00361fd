import json
from types import SimpleNamespace

import fakes
import numpy as np
import pytest
from fakes import BandDetector, ToneSpeech, band, knock
from harness import save
from signals import chain, db, failures, noise, part, rounds, step, strongest_hz, tone

from tools.errors import InputError
from tools.media import sound_library

SPEECH = ToneSpeech("a", "b", "c")
TALK = SPEECH.say(*"abcabcabcabcabc")
DETECTOR = BandDetector(
    knock=(2500, 3500), whistle=(5000, 6000), rain=(6500, 7500), piano=(100, 2000), guitar=(100, 2000)
)


@pytest.fixture
def sounds(tmp_path):
    (tmp_path / "Weather").mkdir()
    save(chain(tone(0, 0.7), knock(5500, 0.6)), tmp_path / "tinWhistle_02.wav")
    save(band(noise(2, rms=0.01), 6600, 7400), tmp_path / "Weather/rain 1.flac")
    (tmp_path / "whistle.wav").write_text("not audio")
    return sound_library.read(tmp_path)


def render(clip, tool, sounds=None, events=None, adapters=None, **args):
    context = fakes.context(events, sounds, event_detector=DETECTOR, **SPEECH.adapters, **adapters or {})
    return rounds(clip, [step(tool, **args)], context=context)


def added(clip, tool="add", **args):
    rendering = render(clip, tool, **args)
    assert not failures(rendering)
    output = rendering.output.clip
    return output.holding(output.samples - clip.fitted(output.frames).samples)


def onsets_s(clip, hz):
    return [start for start, _ in fakes.times(fakes.present(clip, *hz, least=0.02))]


def test_a_sound_is_heard_on_time_and_as_loud_as_the_scene(sounds):
    events = []
    new = added(TALK, sounds=sounds, events=events, sound="a whistle", place={"at_s": 2})
    assert onsets_s(new, (5000, 6000)) == pytest.approx([2], abs=0.05)
    assert db(part(new, 2, 2.15)) == pytest.approx(db(TALK.samples), abs=4)
    assert not part(new, 0, 1.95).any()
    assert [event.candidates[event.index][0] for event in events if event.event == "chosen"] == ["tinWhistle_02.wav"]


def test_a_bed_is_looped_under_the_speech_without_a_seam(sounds):
    new = added(TALK, sounds=sounds, sound="rain")
    levels = [db(part(new, at_s, at_s + 0.25)) for at_s in np.arange(0.25, TALK.duration_s - 0.75, 0.25)]
    assert new.frames == TALK.frames
    assert np.ptp(levels) < 2.5
    assert 7 < db(TALK.samples) - np.mean(levels) < 12


def test_a_library_with_no_good_match_says_so(sounds):
    rendering = render(TALK, "add", sounds, sound="lion roaring")
    assert 'no good match for "lion roaring"' in rendering.plan.steps[0].args["reason"]
    assert rendering.output.clip is TALK


def test_plain_sounds_are_synthesised():
    beeps = added(TALK, sound="2.2 kHz beep", length_s=0.2, place={"at_s": 1, "times": 3, "every_s": 1.5})
    assert onsets_s(beeps, (2000, 2400)) == pytest.approx([1, 2.5, 4], abs=0.03)
    assert strongest_hz(part(beeps, 1, 1.2)) == pytest.approx(2200, abs=10)
    pink = added(TALK, sound="pink noise")
    assert db(band(pink, 200, 400).samples) == pytest.approx(db(band(pink, 2000, 4000).samples), abs=1.5)
    assert render(TALK, "add", sound="snake hiss").plan.steps[0].tool == "cannot"


def test_plain_music_is_composed_and_a_named_style_is_not_faked():
    assert 7 < db(TALK.samples) - db(added(TALK, sound="calm piano music").samples) < 13
    assert 7 < db(TALK.samples) - db(added(TALK, sound="gentle acoustic guitar music").samples) < 13
    assert render(TALK, "add", sound="heavy metal music").plan.steps[0].tool == "cannot"


def test_a_replacement_keeps_the_count_and_the_timing(sounds):
    knocks = chain(tone(0, 0.5), knock(), knock(), tone(0, 1), knock(), tone(0, 0.5))
    rendering = render(knocks, "replace_sound", sounds, target={"sound": "knock"}, new="whistle")
    assert not failures(rendering)
    assert onsets_s(rendering.output.clip, (5000, 6000)) == pytest.approx([0.5, 0.75, 2], abs=0.04)
    assert onsets_s(rendering.output.clip, (2500, 3500)) == []
    assert rendering.output.clip.frames == knocks.frames


def maker(*draws):
    draws = iter(draws)
    return {"sound_maker": SimpleNamespace(make=lambda description, duration_s, candidate: next(draws))}


def test_generated_candidates_are_chosen_by_ear_and_checked_for_each_concept():
    wrong, right = tone(4200, 1, 48000), tone(5500, 1, 48000)
    assert strongest_hz(added(TALK, adapters=maker(wrong, right, wrong), sound="whistle").samples) == pytest.approx(
        5500, abs=5
    )
    (failure,) = failures(render(TALK, "add", adapters=maker(*[right] * 6), sound="whistle and knock"))
    assert 'not recognised as "knock"' in failure


def test_the_library_is_a_rival_to_the_generator(sounds):
    new = added(TALK, sounds=sounds, adapters=maker(*[tone(4200, 1)] * 3), sound="whistle")
    assert strongest_hz(new.samples) == pytest.approx(5500, abs=30)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("meta/labels.csv", b"filename,fold,category,license\n1-23.wav,1,dog_bark,CC0\n"),
        ("labels.csv", "File;Label;Licence\r\naudio\\1-23.wav;Dog bark;CC0\r\n".encode("utf-8-sig")),
        ("labels.tsv", "fname\tlabels\tlicense\n1-23\tDog,Bark\tCC0\n".encode("utf-16")),
        ("../index.jsonl", json.dumps({"path": "set/audio/1-23.wav", "label": "dog bark", "licence": "CC0"}).encode()),
    ],
)
def test_label_files_read_alike(tmp_path, name, data):
    for folder in ("set/audio", "set/meta"):
        (tmp_path / folder).mkdir(parents=True)
    for file in ("1-23.wav", "._1-23.wav"):
        (tmp_path / "set/audio" / file).touch()
    (tmp_path / "set" / name).write_bytes(data)
    (tmp_path / "set/other.json").write_text("{broken")
    assert sound_library.read(tmp_path / "set").sounds == (
        sound_library.Sound("audio/1-23.wav", "dog bark", None, "CC0"),
    )


def test_a_library_without_audio_is_refused(tmp_path):
    with pytest.raises(InputError, match="no audio files"):
        sound_library.read(tmp_path)
    with pytest.raises(InputError, match="not a folder"):
        sound_library.read(tmp_path / "none")
