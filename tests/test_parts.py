"""A scene as named parts."""

from types import SimpleNamespace

import fakes
import pytest
from fakes import BandDetector, ToneSpeech, knock, placed, summed
from signals import chain, tone

from tools.audio.spans import Span, hull
from tools.locate.finder import Finder
from tools.locate.names import target_for
from tools.scene import outline, topics

GAP, BRIEF_GAP = tone(0, 1.2), tone(0, 0.4)
DETECTOR = BandDetector(knock=(2800, 3200), buzz=(4800, 5200))
# Three knocks in a run from 1.2 s, a faint buzz from 3.95 s, and one knock from 6.15 s.
SOUNDS = chain(GAP, knock(), BRIEF_GAP, knock(), BRIEF_GAP, knock(), GAP, tone(5000, 1, peak=0.03), GAP, knock(), GAP)
SPEECH = ToneSpeech("Hello.", "Trains.", "Tickets.", "Goodbye.")


def seconds(scene, spans):
    return [edge / scene.clip.rate_hz for edge in hull(spans)]


def test_a_run_is_one_occurrence_and_is_found_under_the_name_that_is_listed():
    scene = fakes.context(event_detector=DETECTOR).scene(SOUNDS)
    listed = outline.lines(scene, "", 100)
    assert [line[2:].partition(" (")[0] for line in listed] == ["first knock", "buzz", "second knock"]
    assert "quietest" in listed[1]
    assert seconds(scene, scene.named("first knock").spans) == pytest.approx([1.2, 2.7], abs=0.15)
    assert seconds(scene, scene.named("last knock").spans)[0] == pytest.approx(6.15, abs=0.15)
    assert len(scene.named("the knocking").spans) == 2


@pytest.mark.parametrize("name", ["siren", "third knock", "sentence 1", "that annoying bit"])
def test_a_name_that_fits_no_part_is_not_found(name):
    assert target_for(fakes.context(event_detector=DETECTOR).scene(SOUNDS), name) is None


@pytest.fixture
def talk():
    def similarities(text, others):
        return [0.6 * (text == "travel" and other in ("Trains.", "Tickets.")) for other in others]

    context = fakes.context(text_matcher=SimpleNamespace(similarities=similarities), **SPEECH.adapters)
    return context.scene(SPEECH.say(*SPEECH.hz))


@pytest.mark.parametrize("name", ["speaker 2", "the second voice", "third woman"])
def test_a_speaker_who_is_not_there_is_not_searched_for_as_a_sound(name):
    clip = SPEECH.say(*SPEECH.hz)
    hears_speech_in_any_name = BandDetector(**{name.split()[-1]: (100, 4000)})
    hears_speech_in_any_name.tag = lambda clip: []
    scene = fakes.context(event_detector=hears_speech_in_any_name, **SPEECH.adapters).scene(clip)
    assert target_for(scene, name) is None
    assert target_for(scene, "speaker 1").each == "speech"


def test_a_topic_is_its_passage_and_never_all_speech(talk):
    assert seconds(talk, topics.passage(talk, "travel")) == pytest.approx([0.5, 1.2], abs=0.1)
    assert topics.passage(talk, "cooking") == []


def test_of_too_many_words_those_nearest_to_the_request_are_listed(talk):
    assert outline.lines(talk, "travel", 2) == ['- speaker: sentence 2 "Trains.", sentence 3 "Tickets."']


def test_a_sound_inside_a_long_stretch_is_searched_for_and_is_not_the_whole_stretch():
    detector = BandDetector(hum=(150, 250), buzz=(4800, 5200))
    scene = fakes.context(event_detector=detector).scene(summed(tone(200, 8), placed(tone(5000, 1, peak=0.03), 3, 8)))
    assert seconds(scene, Finder(scene).find(target_for(scene, "buzz"))) == pytest.approx([3, 4], abs=0.6)


@pytest.mark.parametrize(("label", "counted"), [("knock", True), ("music", False)])
def test_a_run_of_sounds_is_counted_but_the_notes_of_music_are_not(label, counted):
    scene = fakes.context(event_detector=fakes.BandDetector(**{label: (2800, 3200)})).scene(SOUNDS[Span(0, 56000)])
    assert ("3 in a row" in outline.lines(scene, "", 100)[0]) == counted
