"""Words, from stand-ins that make a real recogniser's mistakes."""

from dataclasses import replace

import fakes
import numpy as np
import pytest
from signals import chain, rounds, tone

from agent import config
from agent.session import subtitles
from agent.session.transcript import Transcript
from tools.audio.spans import Span
from tools.backends.adapters import silero
from tools.backends.adapters.ctc import forced
from tools.context import Defaults
from tools.errors import InputError
from tools.locate.finder import Finder
from tools.scene import spoken_languages

WORDS = ("one", "two", "three", "four")


class Careless(fakes.ToneSpeech):
    """It writes only the words that `writes` picks from those that are said, and aligns them in order."""

    def __init__(self, writes, is_sure=lambda _: True):
        super().__init__(*WORDS)
        self.writes, self.is_sure = writes, is_sure

    def transcribe(self, clip, language):
        words = self.writes([word for *_, word in self.heard(clip)])
        return {"text": " ".join(words), "language": language or "en", "sure": self.is_sure(words)}

    def align(self, clip, words, language):
        heard = iter(self.heard(clip))
        return [next(((start, end) for start, end, own in heard if own == word), None) for word in words]


def scene_of(speech, clip, **more):
    return fakes.context(**speech.adapters | more).scene(clip)


def texts(words):
    return [word.text for word in words]


@pytest.mark.parametrize(
    "speech",
    [
        Careless(lambda words: list(dict.fromkeys(words))),
        Careless(lambda words: words, lambda words: len(words) < 7),
        Careless(lambda words: words[:3] + words[6:] if len(words) > 15 else words),
    ],
    ids=["a repeat is written once", "repeats are taken for a loop", "a passage is skipped"],
)
def test_every_take_of_a_repeated_phrase_gets_its_words(speech):
    words = scene_of(speech, speech.say(*["one", "two", "three", 0.4] * 6)).words
    assert texts(words) == ["one", "two", "three"] * 6
    assert max(word.span.frames for word in words) < 0.5 * 16000


def test_speech_that_has_its_words_is_heard_once():
    speech = Careless(lambda words: words)
    scene = scene_of(speech, speech.say(*["one", "two", "three", 0.4] * 6))
    assert len(scene.words) == 18
    assert [method for _, method, _ in scene.backends.calls].count("transcribe") == 1


def test_a_lone_word_that_is_made_of_a_hum_is_not_believed():
    speech = Careless(lambda words: [word for word in words if word != "four"] or ["you"])
    speech.align = lambda clip, words, language: [
        own[:2] for own in speech.heard(clip) if own[2] != "four" or words == ["you"]
    ]
    said = speech.say("one", "two", 0.2, "four", 0.2, "three", "one")
    assert texts(scene_of(speech, said).words) == ["one", "two", "three", "one"]


def test_a_word_does_not_cover_speech_that_cannot_be_recognised():
    speech = Careless(lambda words: [word for word in words if word == "one"])
    speech.align = lambda clip, words, language: [(0.1, clip.duration_s)] * len(words)
    (word,) = scene_of(speech, speech.say("one", *["two", "three"] * 4)).words
    assert word.span.frames < 1.3 * 16000


def test_the_letters_of_a_word_stay_together():
    heard = np.eye(3)[[1, *[0] * 50, 0, 2]]
    heard[-2, 1] = 0.9
    assert forced(heard, [1, 2], 0)[0].start == 0
    assert forced(heard, [1, 2], 0, [0, 0.1]) == [Span(51, 52), Span(52, 53)]


def test_the_first_word_after_a_long_pause_is_detected_from_its_start():
    class Dulled(silero.Silero):
        def __init__(self):
            pass

        def _scores(self, frames):
            loud = np.abs(frames).max(1) > 0.01
            onset = loud.argmax()
            return (loud & (np.arange(len(loud)) >= onset + 12 * (onset > 60))).astype(float)

    curve = Dulled().speech(chain(tone(0, 5), tone(300, 1)))
    assert np.argmax(np.array(curve["scores"]) >= silero.FAINT) * curve["hop_s"] == pytest.approx(5, abs=0.05)


@pytest.mark.parametrize(("chance", "expected"), [(0.9, "one two three four"), (0.5, "")])
def test_subtitles_hold_sung_words_but_none_that_are_made_of_instruments(tmp_path, chance, expected):
    speech = Careless(lambda words: words)
    speech.speech = lambda clip: {"hop_s": 0.01, "scores": [0] * int(100 * clip.duration_s)}
    speech.languages_of = lambda clip: {"es": chance}
    song = speech.say(*WORDS)
    song = fakes.summed(song, tone(3000, song.duration_s, peak=0.05).fitted(song.frames))
    context = fakes.context(**speech.adapters, event_detector=fakes.BandDetector(music=(2500, 3500)))
    subtitles.write(Transcript(), rounds(song, [], context=context), context, tmp_path / "a.txt")
    assert (tmp_path / "a.txt").read_text().strip() == expected


def test_a_short_word_is_not_found_in_another_that_the_second_model_misheard():
    speech = Careless(lambda words: words)
    speech.second_opinion = lambda clip, language: [
        {"label": "one", "start_s": start, "end_s": end} for start, end, _ in speech.heard(clip)
    ]
    assert len(Finder(scene_of(speech, speech.say("one", "two", "one"))).phrase("one")) == 2


@pytest.mark.parametrize(
    ("middle", "expected"),
    [({"de": 0.85, "en": 0.1}, "en"), ({"cy": 0.4, "de": 0.3}, "en"), ({"de": 0.97, "en": 0.01}, "de")],
)
def test_the_language_changes_only_where_the_main_one_is_ruled_out(middle, expected):
    stretches = {Span(0, 10): {"en": 0.99}, Span(40, 44): middle, Span(80, 90): {"en": 0.99}}
    assert [code for _, code in spoken_languages.chosen(stretches, 1)] == ["en", expected, "en"]


@pytest.mark.parametrize(("second", "expected"), [(WORDS, "en"), (("ish", "bin", "da", "ya"), "de")])
def test_an_accent_is_not_taken_for_a_language_if_both_models_hear_the_same_words(second, expected):
    speech = Careless(lambda words: words)
    speech.languages_of = lambda clip: {"de": 0.9, "en": 0.05}
    speech.second_opinion = lambda clip, language: [
        {"label": word, "start_s": start, "end_s": end}
        for word, (start, end, _) in zip(second, speech.heard(clip), strict=True)
    ]
    assert {word.language for word in scene_of(speech, speech.say(*WORDS)).words} == {expected}


def test_a_stated_language_is_the_only_one():
    speech = Careless(lambda words: words)
    context = replace(fakes.context(**speech.adapters), defaults=Defaults(language="German"))
    assert {word.language for word in context.scene(speech.say(*WORDS)).words} == {"de"}
    with pytest.raises(InputError, match="Give its code"):
        config.load("small", {"defaults": {"language": "Klingon"}})
