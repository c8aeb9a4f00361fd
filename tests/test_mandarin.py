# ruff: noqa: RUF001

import json
from types import SimpleNamespace

import fakes
import numpy as np
import pytest
from signals import noise, rounds, step, tone, unsupported, voice

from tools.audio.voicing import pitch_hz
from tools.backends.adapters import kokoro
from tools.errors import BackendError
from tools.text.mandarin import phonemes, tones


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("请把窗户关上。", "ʨʰi↓ŋ pa↓ ꭧʰwa→ŋxu↘ kwa→nʂa↘ŋ."),
        ("女儿，银行", "ny↓ɚ↗, i↗nxa↗ŋ"),
        ("四十", "sɨ↘ʂɨ↗"),
        ("40", "sɨ↘ʂɨ↗"),
        ("我的OK", "wo↓ tɤ ok"),
    ],
)
def test_mandarin_is_written_as_kokoro_learnt_it(text, expected):
    assert phonemes(text, str.lower) == expected


@pytest.fixture
def model(tmp_path, monkeypatch):
    """This stands in for the ONNX graph. It says a token in 50 ms, and keeps what it was given."""
    given = []

    def run(_, inputs):
        given.append(inputs)
        assert inputs["input_ids"].shape[1] <= 512
        return [tone(200, 0.05 * inputs["input_ids"].shape[1] / inputs["speed"][0], 24000).samples]

    monkeypatch.setattr(kokoro, "onnx_session", lambda _: SimpleNamespace(run=run))
    vocabulary = {letter: number for number, letter in enumerate("$ni↓xau .")}
    (tmp_path / "tokenizer.json").write_text(json.dumps({"model": {"vocab": vocabulary}}))
    (tmp_path / "voices").mkdir()
    for offset, name in ((0, "one"), (1000, "two")):
        np.repeat(np.arange(510, dtype=np.float32) + offset, 256).tofile(tmp_path / f"voices/{name}.bin")
    return kokoro.Kokoro(tmp_path, {"woman": ["one", "two"], "man": ["absent"]}), given


def test_kokoro_gets_its_tokens_the_style_of_their_count_and_a_pace(model):
    speaker, given = model
    usual = speaker.say("你好", "zh", "woman", None, None, 0)
    assert given[0]["input_ids"].tolist() == [[0, 1, 2, 3, 4, 5, 6, 3, 0]]
    assert given[0]["style"].tolist() == [[7] * 256]
    slower = speaker.say("你好", "zh", "woman", None, 0.54, 1)
    assert given[-1]["style"][0, 0] == 1007
    assert slower.duration_s - usual.duration_s == pytest.approx(0.09, abs=0.03)


@pytest.mark.parametrize(("text", "expected"), [("你好", [2, 3]), ("不是", [2, 4]), ("10", [2]), ("我的OK", [])])
def test_tones_are_those_that_are_said(text, expected):
    assert tones(text) == expected


@pytest.mark.parametrize(("word", "direction"), [("你", -1), ("泥", 1), ("腻", -1), ("妮", 0)])
def test_a_short_word_gets_its_tone_from_a_model_that_says_it_flat(model, word, direction):
    hz = pitch_hz(model[0].say(word, "zh", "woman", None, 0.5, 0))
    first, *_, last = (np.median(each) for each in np.array_split(hz[np.isfinite(hz)], 5))
    assert np.sign(round(6 * np.log2(last / first))) == direction


def test_kokoro_says_all_of_a_text_that_is_longer_than_its_context(model):
    speaker, given = model
    speaker.say("你好" * 100, "zh", "woman", None, None, 0)
    assert sum((each["input_ids"] == 1).sum() for each in given) == 100


def test_a_voice_that_cannot_be_had_is_named_with_its_place(model, monkeypatch):
    def refuse(_):
        raise BackendError("refused")

    monkeypatch.setattr(kokoro, "fetch", refuse)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(BackendError, match=r"npm is not on this machine. Copy it to .*voices/absent.bin"):
        model[0].say("你好", "zh", "man", None, None, 0)


def speaker(language):
    return SimpleNamespace(languages=[language], say=lambda **_: voice())


@pytest.mark.parametrize(("text", "asked"), [("Hello there", "speaker"), ("你好", "second_speaker")])
def test_the_second_speaker_says_only_what_the_first_cannot(text, asked):
    context = fakes.context(speaker=speaker("en"), second_speaker=speaker("zh"))
    rounds(noise(3, rms=0.001), [step("say", new_words=text)], context=context)
    assert {capability for capability, *_ in context.backends.calls} == {asked}


def test_without_a_second_speaker_mandarin_is_declined():
    assert "has no Chinese" in unsupported(noise(3), "say", fakes.context(speaker=speaker("en")), new_words="你好")
