"""Cancelling does not wait for a model or a file, and what is left behind changes nothing."""

import threading

import pytest
from browsing import SPEECH, TALK, hear_tones, scripted_editor
from replies import reads

from agent import Cancelled
from agent.trace import reader
from tools.media import encoding

PATIENCE_S = 120


class Stuck:
    """When it is called, this cancels the session's call, and then hangs until it is released."""

    def __init__(self, session, then):
        self.session, self.then, self.released, self.thread = session, then, threading.Event(), None

    def __call__(self, *arguments, **named):
        self.thread = threading.current_thread()
        self.session.cancel()
        assert self.released.wait(PATIENCE_S)
        return self.then(*arguments, **named)


@pytest.fixture
def session(llm, tmp_path, monkeypatch):
    hear_tones(monkeypatch)
    with scripted_editor(llm, tmp_path) as editor:
        yield editor.open(TALK.samples.T, rate_hz=TALK.rate_hz)


def test_a_planner_that_hangs_is_left_behind(llm, session):
    llm.replies.append(stuck := Stuck(session, lambda _: reads({"reverse": "all"})))
    with pytest.raises(Cancelled):
        session.tell("Backwards")
    assert session.apply("volume", change="quieter", db=3).status == "verified"
    stuck.released.set()
    assert [step.tool for step in session.version.plan.steps] == ["volume"]


def test_a_model_that_hangs_is_left_behind_and_its_step_never_enters_the_trace(session, monkeypatch):
    monkeypatch.setattr(SPEECH, "transcribe", stuck := Stuck(session, SPEECH.transcribe))
    with pytest.raises(Cancelled):
        session.apply("bleep", target={"words": "hello"})
    monkeypatch.setattr(SPEECH, "transcribe", stuck.then)
    stuck.released.set()
    stuck.thread.join()
    last = reader.read(session.trace.folder)[-1]
    assert (last.event, last.plan.steps, session.undo()) == ("plan_given", (), False)


def test_a_cancelled_export_leaves_the_old_file(session, tmp_path, monkeypatch):
    (path := tmp_path / "out" / "a.flac").parent.mkdir()
    path.write_bytes(b"old")
    monkeypatch.setattr(encoding, "encode", stuck := Stuck(session, encoding.encode))
    with pytest.raises(Cancelled):
        session.export(path)
    stuck.released.set()
    stuck.thread.join()
    assert [each.read_bytes() for each in path.parent.iterdir()] == [b"old"]


def test_an_export_says_how_far_it_has_got(session, tmp_path, monkeypatch):
    shares, interleaved = [], encoding._interleaved
    monkeypatch.setattr(encoding, "BLOCK_FRAMES", TALK.frames // 4)
    monkeypatch.setattr(
        encoding, "_interleaved", lambda *a, **k: shares.append(session.share_done) or interleaved(*a, **k)
    )
    session.export(tmp_path / "a.flac")
    assert shares[:4] == pytest.approx([0, 0.25, 0.5, 0.75], abs=0.01) and session.share_done is None
