"""The backends of `--config small`, with their real weights."""

from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from fakes import placed, summed
from harness import ROOT
from signals import chain, db, failures, median_hz, noise, part, rounds, shared, step, tone, voice

from agent import config
from agent.models import self_tests
from tools.audio.clip import Clip
from tools.audio.spans import Span
from tools.backends.adapters import ctc, whisper
from tools.backends.adapters.meaning import ONNX_FILE, Meanings
from tools.backends.client import Backends
from tools.backends.models import fetch
from tools.backends.reply_cache import ReplyCache
from tools.backends.workers.launch import launch
from tools.context import Context
from tools.media import sound_library
from tools.media.reading import read
from tools.music.composing import composed
from tools.text.phrases import likeness

pytestmark = pytest.mark.models

BINDINGS = config.load("small")[0].backends
TALK = read(ROOT / "examples/talk.flac")
WOMAN, MAN = TALK[Span(0, 56000)], TALK[Span(60000, TALK.frames)]


@pytest.fixture(scope="module")
def backends(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backends")
    with ExitStack() as stack:
        yield Backends(launch(BINDINGS, folder, stack, print, strict=True)[0], ReplyCache(folder))


@pytest.fixture
def context(backends):
    return Context(backends=backends)


def edited(context, clip, tool, **args):
    rendering = rounds(clip, [step(tool, **args)], context=context)
    assert rendering.runs
    assert not failures(rendering)
    return rendering.output.clip


def said(context, clip):
    return " ".join(word.text for word in context.scene(clip).transcript).lower()


def changed_s(before, after):
    frames = np.flatnonzero((before.samples != after.samples).any(0))
    return frames[0] / before.rate_hz, frames[-1] / before.rate_hz


def word(context, clip, text):
    return clip[next(each.span for each in context.scene(clip).words if each.text.lower().startswith(text))]


@pytest.mark.parametrize("name", BINDINGS)
def test_each_gives_the_doctor_the_known_answer(backends, name):
    assert self_tests.BACKENDS[name](backends, name)


@pytest.mark.parametrize(
    "target", [{"speaker": 2}, {"speaker": "man"}, {"says": "warm jacket"}, {"each": "sentence", "nth": [2]}]
)
def test_a_speaker_is_found_by_number_voice_or_words(context, target):
    output = edited(context, TALK, "remove", target=target)
    assert 3.5 < changed_s(TALK, output)[0] < 4
    assert db(part(output, 3.9)) < db(part(TALK, 3.9)) - 30


def test_the_only_word_of_a_long_clip_is_found_at_40_s(context):
    clip = summed(placed(word(context, TALK, "station"), 40, 45), noise(45, rms=3e-4))
    output = edited(context, clip, "bleep", target={"words": "station"})
    start_s, end_s = changed_s(clip, output)
    assert 39.8 < start_s < 40.05
    assert end_s < 41
    assert "station" not in said(context, output)


@pytest.mark.parametrize("source", ["zeros", "piano", "sound/rain__esc10_1-17367-A.ogg", "music/vibe_ace.flac"])
def test_pitfall_11_no_words_are_invented(context, source):
    clip = {"zeros": tone(0, 10), "piano": composed("piano", 10, 0)}.get(source) or read(shared(f"audio/{source}"))
    scene = context.scene(clip.fitted(clip.to_frames(10)))
    assert scene.words == []
    assert rounds(scene.clip, [step("remove", target={"words": "thank you"})], context=context).runs[0].error


def test_pitfall_12_what_the_voice_detector_passes_over_is_still_searched(context):
    scene = context.scene(WOMAN)
    scene.speech = []
    output = rounds(WOMAN, [step("mute", target={"words": "station"})], context=context).output.clip
    assert 1.3 < changed_s(WOMAN, output)[0] < changed_s(WOMAN, output)[1] < 2.6


def test_pitfall_12_a_sung_word_is_found(context):
    song = read(shared("audio/music/lets_go_fishin.flac"))
    song = song.fitted(song.to_frames(10))
    start_s, end_s = changed_s(
        song, rounds(song, [step("mute", target={"words": "nothing"})], context=context).output.clip
    )
    assert 0.3 < end_s - start_s < 2.5
    assert end_s < 6


def test_pitfall_13_the_first_word_after_a_long_pause(context):
    clip = chain(word(context, TALK, "station"), tone(0, 10), MAN)
    output = edited(context, clip, "remove", target={"words": "please"})
    assert changed_s(clip, output)[0] > 10.4
    assert "please" not in said(context, output)
    assert "your ticket" in said(context, output)


def test_pitfall_15_a_filler_that_the_recogniser_drops_is_removed(context):
    held = voice(1 / 3, f0=110, peak=0.2)
    clip = chain(WOMAN, held, tone(0, 0.15), MAN)
    output = edited(context, clip, "remove", target={"each": "filler"})
    assert changed_s(clip, output) == pytest.approx((3.5, 3.83), abs=0.12)
    assert rounds(TALK, [step("remove", target={"each": "filler"})], context=context).runs[0].error


@pytest.mark.parametrize(("rate", "channels"), [(48000, 2), (8000, 1)])
def test_pitfall_16_any_rate_is_heard_and_kept(context, rate, channels):
    clip = WOMAN.converted(rate, channels)
    clip = Clip(np.round(clip.samples * 32768) / 32768, rate)
    output = edited(context, clip, "remove", target={"words": "yellow"})
    assert (output.rate_hz, output.channels, output.frames) == (rate, channels, clip.frames)
    assert 0.3 < changed_s(clip, output)[0] < changed_s(clip, output)[1] < 1


def test_a_mandarin_word_is_removed(context):
    clip = read(shared("audio/speech_zh/BAC009S0150W0333.flac"))
    output = edited(context, clip, "remove", target={"words": "公司"})
    start_s, end_s = changed_s(clip, output)
    assert 0.4 < end_s - start_s < 0.9
    assert "公司" not in said(context, output)
    assert likeness(["每一家汽车在高谈阔论自动驾驶的未来时"], [said(context, output)]) > 0.85


def test_a_language_is_kept_and_another_dropped(context):
    clip = chain(WOMAN, read(shared("audio/speech_zh/BAC009S0150W0390.flac")))
    assert changed_s(clip, edited(context, clip, "remove", target={"language": "Mandarin"}))[0] > 3.2


def test_a_sound_has_tight_edges_and_is_counted(context):
    knocks = read(shared("audio/sound/door_knock__door_knock_01.ogg")).converted(16000, 1)
    clip = chain(WOMAN, knocks, noise(0.4, rms=3e-4), MAN)
    start_s, end_s = changed_s(clip, edited(context, clip, "remove", target={"sound": "someone knocking", "nth": [3]}))
    assert 3.7 < start_s < end_s < 3.5 + knocks.duration_s
    assert end_s - start_s < 0.35


def test_music_is_taken_from_under_speech(context):
    music = composed("piano", TALK.duration_s, 1).converted(16000, 1).fitted(TALK.frames)
    music = music.holding(music.samples * 0.4 * TALK.samples.std() / music.samples.std())
    output = edited(context, summed(TALK, music), "remove", target={"sound": "music"})
    assert db(output.samples - TALK.samples) < db(music.samples) - 2
    assert db(part(output, 3.2, 3.7)) < db(part(music, 3.2, 3.7)) - 15


def test_a_word_is_replaced_at_the_pitch_and_level_of_its_speaker(context):
    output = edited(context, TALK, "replace_words", target={"words": "ticket"}, new_words="passport")
    assert "your passport and" in said(context, output)
    start_s, new = changed_s(TALK, output.fitted(TALK.frames))[0], word(context, output, "passport")
    assert 4.3 < start_s < 5
    assert np.array_equal(output.samples[:, -20000:], TALK.samples[:, -20000:])
    assert median_hz(new) == pytest.approx(median_hz(MAN), rel=0.15)
    assert db(new.samples) == pytest.approx(db(word(context, TALK, "ticket").samples), abs=5)


def test_a_new_voice_speaks_over_music_and_leaves_it_as_it_was(context):
    tune = read(ROOT / "examples/tune.flac")
    output = edited(context, tune, "say", new_words="Mind the closing doors", voice="woman", place={"at_s": 2})
    assert "mind the closing doors" in said(context, output)
    assert 1.95 < changed_s(tune, output)[0] < changed_s(tune, output)[1] < 4.5
    assert median_hz(output.holding(output.samples - tune.samples)) > 170


def test_mandarin_is_translated_and_said_at_its_speakers_pitch(backends):
    clip, english = read(shared("audio/speech_zh/BAC009S0150W0390.flac")), "The market has opened again this morning."
    translator = SimpleNamespace(ask=lambda *_, **__: SimpleNamespace(text=english))
    context = Context(backends=replace(backends, translator=translator))
    rendering = rounds(clip, [step("translate", language="English")], context=context)
    assert all(failure.endswith("nothing here clones a voice") for failure in failures(rendering))
    output = rendering.output.clip
    assert likeness([english], [said(context, output)]) > 0.85
    assert median_hz(output) == pytest.approx(median_hz(clip), rel=0.15)


def test_the_library_is_searched_by_meaning(backends):
    context = Context(backends=backends, library=sound_library.read(shared("audio/sound")))
    assert "dog_bark" in rounds(TALK, [step("add", sound="a puppy barking")], context=context).runs[0].summary
    assert rounds(TALK, [step("add", sound="a paper shredder")], context=context).plan.steps[0].tool == "cannot"


def test_the_onnx_sentence_encoder_agrees_with_the_original():
    texts = ["a dog barking", "Café chatter, 门铃!", "very " * 100 + "long"]
    folders = [fetch(config.load(name)[0].backends["text_matcher"][0].models[0]) for name in ("small", "cpu")]
    assert [(folder / ONNX_FILE).exists() for folder in folders] == [True, False]
    assert np.allclose(*(Meanings(folder).of(texts) for folder in folders), atol=1e-5)


def test_whisper_hears_the_same_in_torch_as_in_8_bits(monkeypatch):
    """A card runs the first."""
    torch, heard = pytest.importorskip("torch"), []
    for in_torch in (True, False):
        for module in (ctc, whisper):
            monkeypatch.setattr(module, "runs_in_torch", lambda *_, answer=in_torch: answer)
        adapter = whisper.Whisper(*map(fetch, BINDINGS["transcriber"][0].models))
        with torch.no_grad():
            made = adapter.transcribe(WOMAN, None)
        heard.append((made, adapter.align(WOMAN, made["text"].split(), "en")))
    assert heard[0][0] == heard[1][0]
    assert heard[0][0]["sure"]
    assert np.allclose(heard[0][1], heard[1][1], atol=0.05)
