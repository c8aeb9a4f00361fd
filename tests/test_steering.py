"""Changing a session's steps by hand."""

import numpy as np
import pytest
from browsing import FILLERS, SPEECH, TALK, hear_tones, scripted_editor
from harness import save
from signals import db, noise

from agent import AgentError
from agent.session.steering import Steering
from agent.trace import reader
from tools.audio.spans import Span

QUIETER = {"tool": "volume", "change": "quieter", "db": 6}


@pytest.fixture
def editor(llm, tmp_path, monkeypatch):
    hear_tones(monkeypatch)
    with scripted_editor(llm, tmp_path) as opened:
        yield opened


@pytest.fixture
def talk(editor, tmp_path):
    return Steering(editor.open(save(TALK, tmp_path / "talk.wav")))


def said(steering):
    return " ".join(word for *_, word in SPEECH.heard(steering.rendering.output.clip)).replace("<b>there</b>", "there")


def test_one_cut_of_many_goes_off_and_on_through_undo_and_reopening(llm, editor, talk, tmp_path):
    llm.plans(FILLERS)
    talk.tell("Cut the ums")
    assert said(talk) == "well hello there hello"
    talk.switch_place("s1", 1, False)
    assert (said(talk), talk.session.status) == ("well hello um there hello", "verified")
    talk.switch_place("s1", 0, False)
    talk.undo()
    assert said(talk) == "well hello um there hello"

    talk.session.save(tmp_path / "saved")
    again = Steering(editor.reopen(tmp_path / "saved"))
    again.redo()
    assert said(again) == "well um hello um there hello"
    again.switch_place("s1", 2, False)
    assert not again.sheet.rows[0].on and again.rendering.output.clip.frames == TALK.frames
    again.switch_place("s1", 0, True)
    assert said(again) == "well hello um there um hello"


def test_a_step_comes_back_in_its_turn_and_later_steps_keep_their_content(talk):
    talk.apply("cut", target={"start_s": 0, "end_s": 0.45})
    talk.apply("mute", target={"start_s": 0.4, "end_s": 0.8})
    both = talk.rendering.output.clip.sha256
    talk.switch("s1", False)
    assert said(talk) == "well um um there um hello"
    talk.apply("volume", change="quieter", db=1)
    talk.switch("s3", False)
    talk.switch("s1", True)
    assert (talk.rendering.output.clip.sha256, [row.step.id for row in talk.sheet.rows]) == (both, ["s1", "s2", "s3"])


def test_edges_move_by_the_content_whichever_side_shows_it(talk):
    talk.apply("cut", target={"start_s": 0, "end_s": 0.45})
    talk.apply("mute", target={"start_s": 0.4, "end_s": 0.8})
    talk.move_place("s2", 0, talk.rendering.output, Span(6400, 19200))
    assert said(talk) == "um there um hello"
    talk.move_place("s1", 0, talk.rendering.workspace.originals["audio1"], Span(0, 13600))
    assert said(talk) == "there um hello"


def test_one_pause_of_those_removed_can_be_kept(editor):
    clip = SPEECH.say("well", 1, "hello", 2, "well")
    steering = Steering(editor.open(clip.samples.T, rate_hz=clip.rate_hz))
    steering.apply("remove_silence")
    steering.switch_place("s1", 1, False)
    first, second, third = SPEECH.heard(steering.rendering.output.clip)
    assert second[0] - first[1] < 0.6 and third[0] - second[1] == pytest.approx(2.1, abs=0.1)


def test_an_amount_changes_and_a_refused_change_leaves_all_as_it_was(editor):
    clip = noise(2)
    steering = Steering(editor.open(clip.samples.T, rate_hz=clip.rate_hz))
    steering.apply("volume", change="quieter", db=6)
    steering.set_amount("s1", "db", 3)
    assert db(steering.session.samples) - db(clip.samples) == pytest.approx(-3, abs=0.01)
    steering.apply("pause", length_s=1)
    steering.apply("cut", target={"step": "s2", "part": "result", "start_s": 2.5, "end_s": 2.9})
    samples = steering.session.samples
    for step, name, value in (("s1", "db", 900), ("s1", "change", 1), ("s9", "db", 1), ("s2", "length_s", 0.1)):
        with pytest.raises(AgentError):
            steering.set_amount(step, name, value)
    assert np.array_equal(steering.session.samples, samples) and steering.sheet.row("s2").step.args["length_s"] == 1


def test_switching_a_wrong_edit_off_and_on_does_not_verify_it_and_the_trace_shows_the_hand(llm, talk):
    llm.plans(QUIETER | {"db": 2}, expect={"quieter": "all", "db": 12})
    assert talk.tell("Down 12 dB").status == "incomplete"
    assert "plan_given" not in [event.event for event in reader.read(talk.folder)]
    talk.switch("s1", False)
    assert talk.session.notes == ()
    talk.switch("s1", True)
    assert talk.session.status == "incomplete"
    assert "plan_given" in [event.event for event in reader.read(talk.folder)]  # which a submission refuses


def test_a_change_by_hand_keeps_the_doubts_of_a_round_that_added_no_step(llm, talk):
    talk.apply("volume", change="quieter", db=6)
    talk.apply("fade", direction="in", length_s=0.2)
    llm.plans({"tool": "undo", "steps": ["s1"]}, expect={"louder": "all", "db": 20})
    assert talk.tell("Up 20 dB").status == "incomplete"
    talk.set_amount("s2", "length_s", 0.3)
    assert talk.session.status == "incomplete"


def test_a_step_on_one_channel_stays_on_it_when_its_edges_move(editor):
    clip = noise(2, 16000, 2)
    steering = Steering(editor.open(clip.samples.T, rate_hz=clip.rate_hz))
    steering.apply("mute", target={"channel": "left", "first_s": 0.5})
    steering.move_place("s1", 0, steering.rendering.output, Span(16000, 24000))
    left, right = steering.session.samples.T
    assert not left[17000:23000].any() and np.array_equal(left[:15000], clip.samples[0, :15000])
    assert np.array_equal(right, clip.samples[1])
