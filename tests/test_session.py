"""The Python API, as a program would use it."""

import json
import subprocess
import sys
import warnings

import numpy as np
import pytest
import soundfile
from harness import save, without_backends
from signals import db, noise

from agent import AgentError, Cancelled, Editor
from agent.trace import reader
from tools.media.reading import read

CLIP = noise(4)
QUIETER = {"tool": "volume", "change": "quieter", "db": 6}
REVERSE = {"tool": "reverse"}
ANSWER = {"meaning": "A question", "answer": "It lasts four seconds."}


@pytest.fixture
def editor(llm, tmp_path):
    with Editor(without_backends(tmp_path), {"planner": {"base_url": llm.url}, "cache": False}) as opened:
        yield opened


@pytest.fixture
def session(editor, tmp_path):
    return editor.open(save(CLIP, tmp_path / "in.wav", "FLOAT"))


def gain_db(session):
    return round(db(session.samples) - db(CLIP.samples), 1)


def test_tell_reports_its_stages_and_only_its_own_changes(llm, session, capsys):
    llm.plans(QUIETER)
    llm.plans(REVERSE)
    stages = []
    first = session.tell("Down 6 dB", on_progress=lambda progress: stages.append(progress.stage))
    second = session.tell("Backwards")
    assert stages == ["understood", "planned", "edited", "checked"]
    assert (first.status, first.changes) == ("verified", ("volume -6.0 dB: the whole audio",))
    assert (second.status, len(second.changes), session.status) == ("verified", 1, "verified")
    assert np.allclose(session.samples[::-1].T, CLIP.samples * 10 ** (-6 / 20), atol=1e-6)
    assert capsys.readouterr() == ("", "")


def test_a_wrong_edit_stays_unverified_through_later_edits_undo_and_reopening(llm, editor, session, tmp_path):
    llm.plans(QUIETER | {"db": 2}, expect={"quieter": "all", "db": 12})
    wrong = session.tell("Down 12 dB")
    assert wrong.status == "incomplete" and wrong.notes
    assert (session.apply("reverse").status, session.status) == ("verified", "incomplete")
    again = editor.reopen(session.save(tmp_path / "saved"))
    assert (again.status, again.notes) == ("incomplete", session.notes)
    assert again.undo() and again.status == "incomplete"
    assert again.undo() and again.notes == ()


def test_a_failed_instruction_leaves_nothing_behind(session):
    result = session.tell("The planner has no reply to this")
    assert (result.status, result.changes, session.notes, session.undo()) == ("failed", (), (), False)


def test_apply_undo_and_redo_need_no_planner(tmp_path):
    with Editor("cpu") as editor:
        session = editor.open(CLIP.samples.T, rate_hz=CLIP.rate_hz)
        for _ in range(2):
            assert session.apply("volume", change="quieter", db=6).status == "verified"
        assert gain_db(session) == -12
        assert session.undo() and gain_db(session) == -6
        assert session.redo() and gain_db(session) == -12 and not session.redo()
        assert session.undo() and session.undo() and not session.undo()
        assert np.array_equal(session.samples.T, CLIP.samples)
        session.apply("volume", change="louder", db=1)
        assert not session.redo() and gain_db(session) == 1
        assert read(session.export(tmp_path / "out.flac")).frames == CLIP.frames


@pytest.mark.parametrize(
    ("tool", "arguments", "message"),
    [
        ("varnish", {}, "there is no tool 'varnish'"),
        ("volume", {"change": "sideways"}, "change"),
        ("volume", {"change": "quieter", "target": {"start_s": 20, "end_s": 30}}, "it lasts 4.00 s"),
        ("reverse", {"on": "audio2"}, "audio2"),
    ],
)
def test_a_tool_that_cannot_run_says_why_and_changes_nothing(session, tool, arguments, message):
    with pytest.raises(AgentError, match=message):
        session.apply(tool, **arguments)
    assert gain_db(session) == 0 and not session.undo()


def test_ask_is_about_the_edited_audio_and_edits_nothing(llm, session):
    session.apply("speed", change="faster", factor=2)
    before = session.samples
    llm.replies.append(ANSWER)
    assert session.ask("How long is it?") == ANSWER["answer"]
    assert "2.0 s" in json.dumps(llm.requests[-1]["messages"][-1]) and np.array_equal(session.samples, before)


def test_cancelling_keeps_the_audio_and_the_next_call_works(llm, session, tmp_path):
    llm.plans(QUIETER)
    with pytest.raises(Cancelled):
        session.tell("Down 6 dB", on_progress=lambda progress: progress.stage == "edited" and session.cancel())
    last = reader.read(session.save(tmp_path / "saved"))[-1]
    assert gain_db(session) == 0 and (last.event, last.plan.steps) == ("plan_given", ())
    llm.plans(QUIETER)
    assert session.tell("Down 6 dB").status == "verified"


def test_a_saved_session_opens_without_its_input_and_keeps_its_history(editor, session, tmp_path):
    session.apply("volume", change="quieter", db=6)
    session.apply("reverse")
    session.undo()
    folder = session.save(tmp_path / "saved")
    (tmp_path / "in.wav").unlink()
    editor.close()
    with Editor("cpu") as later:
        again = later.reopen(folder.rename(tmp_path / "moved"))
        assert again.status == "verified" and np.array_equal(again.samples, session.samples)
        assert again.redo() and np.array_equal(again.samples, session.samples[::-1])
        again.save(tmp_path / "moved")
        assert np.array_equal(later.reopen(tmp_path / "moved").samples, again.samples)
    with pytest.raises(AgentError, match="closed"):
        session.apply("reverse")


def test_a_saved_verdict_does_not_vouch_for_other_samples(editor, session, tmp_path):
    session.apply("volume", change="quieter", db=6)
    path = session.save(tmp_path / "saved") / "session.json"
    saved = json.loads(path.read_text())
    saved["versions"][1]["plan"]["steps"][0]["args"]["db"] = 3
    path.write_text(json.dumps(saved))
    assert editor.reopen(path.parent).status == "unverified"


def test_nothing_of_the_users_is_overwritten(editor, session, tmp_path):
    with pytest.raises(AgentError, match="never overwritten"):
        session.export(tmp_path / "in.wav")
    other = editor.open(np.zeros(800), rate_hz=8000).save(tmp_path / "other")
    for folder in (tmp_path, other):
        with pytest.raises(AgentError, match="holds something else"):
            session.save(folder)
    assert np.array_equal(soundfile.read(tmp_path / "in.wav", dtype="float32")[0], CLIP.samples[0])


@pytest.mark.parametrize(
    ("array", "rate_hz", "message"),
    [
        (np.zeros(800), None, "give rate_hz"),
        (np.zeros((2, 800)), 8000, r"is not \(frames,\)"),
        (np.zeros(800, np.int16), 8000, "floats"),
        (np.full(800, np.nan), 8000, "finite"),
    ],
)
def test_an_unusable_array_is_refused(editor, array, rate_hz, message):
    with pytest.raises(AgentError, match=message):
        editor.open(array, rate_hz=rate_hz)


def test_importing_the_api_leaves_numpy_to_the_program():
    code = "import sys, agent; assert 'numpy' not in sys.modules; agent.Editor; "
    code += "assert 'agent.arithmetic' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_reopened_session_keeps_its_defaults_and_names_the_original_while_that_exists(editor, session, tmp_path):
    session.apply("volume", change="quieter")
    folder, listed = session.save(tmp_path / "saved"), tmp_path / "cuts.otio"
    with Editor(without_backends(tmp_path), {"defaults": {"volume_db": 3}}) as later, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # A cut list cannot hold a change of volume.
        again = later.reopen(folder)
        assert again.status == "verified" and np.array_equal(again.samples, session.samples)
        assert '"in.wav"' in again.export_cut_list(listed).read_text()
        (tmp_path / "in.wav").unlink()
        assert "saved/input-audio1.wav" in later.reopen(folder).export_cut_list(listed).read_text()
