"""The words, speakers and sounds of each version are those of the inputs, carried through its edits."""

import json
from types import SimpleNamespace

import fakes
import numpy as np
import pytest
from browsing import SPEECH, hear_tones
from harness import save, without_backends
from signals import tone

from agent import AgentError, Editor
from agent.batch import pool
from agent.session.steering import Steering
from agent.web.saved_work import Origin, WorkRecord
from agent.web.work import Work

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TALK = SPEECH.say("well", "um", "hello", 2, "<b>there</b>", "um")
THERE = "<b>there</b>"
SOUNDS = {"speech": (200, 800), "whistle": (2800, 3200), "bell": (4800, 5200)}


def turns(clip, speech):
    """Whoever says "there" is another person."""
    heard = SPEECH.heard(clip)
    return [{"label": str(word == THERE), "start_s": a, "end_s": b} for a, b, word in heard if word != "um"]


def bands(clip, _):
    voice = fakes.band(clip, 150, 1200)
    return voice, clip.holding(clip.samples - voice.samples)


@pytest.fixture
def editor(tmp_path, monkeypatch):
    ears = {"diarizer": SimpleNamespace(turns=turns), "event_detector": fakes.BandDetector(**SOUNDS)}
    hear_tones(monkeypatch, **ears, speech_separator=fakes.separator(bands))
    with Editor(without_backends(tmp_path)) as opened:
        yield opened


def opened(editor, *clips):
    return editor.open(*(clip.samples.T for clip in clips), rate_hz=clips[0].rate_hz)


def written(session, tmp_path):
    return session.export_subtitles(tmp_path / "words.txt").read_text().replace(THERE, "there").split("\n\n")


def test_no_edited_audio_is_transcribed_and_a_speaker_keeps_their_number(editor, tmp_path):
    session = opened(editor, TALK)
    session.apply("cut", target={"first_s": 1.5})
    session.apply("pitch", change="higher", semitones=5)  # The recogniser would now hear other words.
    words = json.loads(session.export_subtitles(tmp_path / "a.json").read_text())["words"]
    assert [(word["text"], word["speaker"]) for word in words] == [(THERE, 2), ("um", 2)]
    assert words[0]["start_s"] == pytest.approx(1.8, abs=0.06)


@pytest.mark.parametrize(
    ("tool", "arguments", "left"),
    [
        ("bleep", {"target": {"words": "hello"}}, "well um"),
        ("mute", {"target": {"first_s": 0.45}}, "um hello"),
        ("volume", {"change": "quieter", "db": 70, "target": {"first_s": 0.45}}, "um hello"),
        ("reverse", {"target": {"first_s": 0.85}}, "hello"),
        ("repeat", {"target": {"start_s": 0.85, "end_s": 1.25}}, "well um hello hello"),
        ("speed", {"change": "faster", "factor": 2}, "well um hello"),
    ],
)
def test_the_subtitles_hold_what_is_still_said(editor, tmp_path, tool, arguments, left):
    session = opened(editor, TALK)
    session.apply(tool, **arguments)
    assert written(session, tmp_path)[0] == f"Speaker 1: {left}"


@pytest.mark.parametrize(("kept", "is_said"), [({"each": "speech"}, True), ({"sound": "background"}, False)])
def test_words_stay_or_go_with_the_source_that_is_kept(editor, tmp_path, kept, is_said):
    session = opened(editor, fakes.summed(TALK, tone(3000, TALK.duration_s, peak=0.1).fitted(TALK.frames)))
    assert "apart from" in session.apply("extract", target=kept, as_clip=False).changes[0]
    assert ("well um hello" in written(session, tmp_path)[0]) == is_said


def test_a_spelling_and_a_name_follow_later_edits_and_are_saved(editor, tmp_path):
    session = opened(editor, TALK)
    session.apply("cut", target={"first_s": 0.45})
    session.correct_word(0.6, "Hallo")
    session.name_speaker(2, "Zoë")
    session.undo()
    again = editor.reopen(session.save(tmp_path / "saved"))
    assert written(again, tmp_path) == ["Speaker 1: well um Hallo", "Zoë: there um\n"]
    assert not again.renderer.context.backends.calls
    with pytest.raises(AgentError, match="no word"):
        again.correct_word(2, "nothing")
    with pytest.raises(AgentError, match="speaker 3"):
        again.name_speaker(3, "Nobody")


def test_a_person_keeps_one_number_in_joined_inputs(editor, tmp_path):
    session = opened(editor, SPEECH.say("well", 2, THERE), SPEECH.say(2, THERE, 2, "hello"))
    session.apply("concatenate", parts=[{"input": "audio1"}, {"input": "audio2"}])
    assert written(session, tmp_path) == ["Speaker 1: well", "Speaker 2: there there", "Speaker 1: hello\n"]


def test_a_word_that_two_microphones_picked_up_is_written_once(editor, tmp_path):
    one, other = SPEECH.say("well", 2.4), SPEECH.say(2.4, THERE)
    session = opened(editor, fakes.summed(one, other.scaled(0.3)), fakes.summed(other, one.scaled(0.3)))
    session.apply("mix", add=[{"input": "audio2"}], on="audio1")
    assert [(word.text, word.source) for word in session.words()] == [("well", "audio1"), (THERE, "audio2")]


def test_what_is_sung_in_a_music_bed_stays_out_of_the_subtitles(editor):
    session = opened(editor, TALK, SPEECH.say(*["hello"] * 8))
    session.apply("music_bed", add={"input": "audio2"})
    assert [word.text for word in session.words()] == ["well", "um", "hello", THERE, "um"]


def test_the_words_of_a_channel_that_is_dropped_go_and_the_others_are_carried_on(editor, tmp_path):
    left, right = SPEECH.say("well", "um", 2.4), SPEECH.say(2.4, THERE, "hello")
    session = opened(editor, left.holding(np.vstack([left.samples, right.samples])))
    session.apply("channels", to="right on both")
    session.apply("pitch", change="higher", semitones=5)
    assert [word.text for word in session.words()] == [THERE, "hello"]
    session.apply("mute", target={"last_s": 0.45})
    assert [word.text for word in session.words()] == [THERE]


def test_the_command_carries_the_words_too(editor, inside, tmp_path, monkeypatch):
    monkeypatch.setattr(pool.Pool, "poll", lambda own: iter([pool.process(own.waiting.popleft(), own.job)]))
    save(TALK, tmp_path / "a.wav")
    step = {"id": "s1", "tool": "pitch", "args": {"change": "higher", "semitones": 5}}
    (tmp_path / "plan.json").write_text(json.dumps({"steps": [step]}))
    inside("--config", without_backends(tmp_path), "--audio", "a.wav", "--plan", "plan.json", "--subtitles", "a.txt")
    assert (tmp_path / "a.txt").read_text().startswith("Speaker 1: well um hello\n")


@pytest.mark.parametrize(
    ("tool", "at_s", "left"), [("remove", 2, ["bell"]), ("extract", 2, ["whistle"]), ("remove", 0.3, ["bell"])]
)
def test_a_sound_that_is_gone_has_no_lane(tmp_path, monkeypatch, tool, at_s, left):
    """At 0.3 s the whistle lies under speech, and is separated from it."""
    whistles = fakes.separator(lambda clip, _: bands(clip, 0)[::-1])
    detector = fakes.BandDetector(**SOUNDS)
    hear_tones(monkeypatch, event_detector=detector, speech_separator=fakes.separator(bands), sound_separator=whistles)
    sounds = [fakes.placed(tone(hz, 0.7), at, 6) for hz, at in ((3000, at_s), (5000, 5))]
    with Editor(without_backends(tmp_path)) as editor:
        steering = Steering(opened(editor, fakes.summed(fakes.placed(TALK, 0, 6), *sounds)))
        work = Work(steering, WorkRecord(title="talk", origin=Origin()), tmp_path / "work")
        work.listening.start(lambda: False).join()
        steering.apply(tool, target={"sound": "whistle"})
        work.note_shown()
        lanes = work.scene()["sounds"]
    assert [lane["name"] for lane in lanes if lane["before"]] == ["whistle", "bell"]
    assert [lane["name"] for lane in lanes if lane["after"]] == left
