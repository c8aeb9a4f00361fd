"""Saved work holds its audio, however long it is and however many edits it has, and no fault loses it."""

import errno
import os
import signal
import subprocess
import sys
import time
from unittest.mock import patch

import numpy as np
import pytest
from harness import save, without_backends
from hypothesis import given, settings
from hypothesis import strategies as st
from signals import noise

from agent import AgentError, Editor
from agent.assistant.calls import Calls
from agent.assistant.folders import Folders
from agent.session.history import History
from agent.trace import audio, reader
from agent.web import actions, job_queue
from agent.web.studio import Studio
from tools.edit import Edit

NO_TOOL_RUNS = patch.object(Edit, "product", side_effect=AssertionError("a step was run again"))


@pytest.fixture(scope="module")
def editor(tmp_path_factory):
    with Editor(without_backends(tmp_path_factory.mktemp("config"))) as editor:
        yield editor


def size_bytes(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


def gone(paths):
    deadline = time.monotonic() + 10
    while list(paths()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return not list(paths())


def test_a_change_after_an_undo_is_a_branch_that_redo_follows():
    history = History()
    for state in "abc":
        history.add(state)
    history.position = history.back
    history.add("d")
    assert (history.current, history.forward, history.states[history.back]) == ("d", None, "b")
    history.position = history.back
    assert history.states[history.forward] == "d"


def test_many_edits_are_saved_in_little_room_and_reopen_without_being_run(editor, tmp_path):
    session = editor.open(noise(60, 8000).samples.T, rate_hz=8000)
    versions = []
    for number in range(70):
        target = {"start_s": 0.5 + number * 0.8, "for_s": 0.05}
        session.apply(("cut", "mute")[number % 2], target=target)
        versions.append(session.samples)
    folder = session.save(tmp_path / "saved")
    assert size_bytes(folder) < 8 * versions[0].nbytes
    with NO_TOOL_RUNS:
        again = editor.reopen(folder)
        assert again.status == session.status and np.array_equal(again.samples, versions[-1])
        assert all(again.undo() and np.array_equal(again.samples, each) for each in versions[-2:-12:-1])
    again.apply("reverse")
    assert np.array_equal(again.samples[::-1], versions[-11])


STEPS = st.sampled_from(
    [
        ("cut", {"target": {"start_s": 0.3, "end_s": 0.4}}),
        ("mute", {"target": {"start_s": 0.9, "end_s": 1}}),
        ("volume", {"change": "louder", "db": 20, "target": {"last_s": 0.5}}),
        ("speed", {"change": "faster", "factor": 1.1}),
        ("reverse", {"target": {"first_s": 0.3}}),
        ("pause", {"length_s": 0.2, "place": {"at_s": 0.5}}),
    ]
)


@settings(max_examples=12)
@given(st.lists(STEPS, min_size=1, max_size=4))
def test_every_result_is_read_back_bit_for_bit(editor, steps):
    session = editor.open(noise(2, 8000, 2).samples.T, rate_hz=8000)
    for tool, arguments in steps:
        session.apply(tool, **arguments)
    for call in (each for each in reader.read(session.trace.folder) if each.event == "tool_call"):
        assert audio.read(session.trace.folder, call.output).sha256 == call.output


def test_long_work_holds_its_current_audio(editor, tmp_path):
    session = editor.open(noise(302, 2000).samples.T, rate_hz=2000)
    session.apply("volume", change="quieter")
    first = session.samples
    session.apply("fade", direction="out")
    folder = session.save(tmp_path / "saved")
    with NO_TOOL_RUNS:
        again = editor.reopen(folder)
        assert (again.status, np.array_equal(again.samples, session.samples)) == ("verified", True)
    assert again.undo() and np.array_equal(again.samples, first)


def test_a_reopened_session_keeps_its_headroom_its_stems_and_what_it_hid(editor, tmp_path):
    session = editor.open(noise(3, 8000).samples.T, rate_hz=8000)
    session.apply("bleep", target={"start_s": 2, "end_s": 2.5})
    session.apply("cut", target={"first_s": 1})
    session.apply("volume", change="louder", db=24)
    again = editor.reopen(session.save(tmp_path / "saved"))
    for each in (session, again):
        each.apply("volume", change="quieter", db=24)
        each.apply("insert", add=[{"step": "s2", "part": "removed"}], place={"at": "end"})
    was, now = (each.outcome.rendering.output for each in (session, again))
    assert np.array_equal(again.samples, session.samples)
    assert now.erased and (now.erased, now.hidden, now.pieces) == (was.erased, was.hidden, was.pieces)


def test_damaged_audio_is_named_and_deleting_it_has_the_step_run_again(editor, tmp_path):
    session = editor.open(noise(1).samples.T, rate_hz=16000)
    session.apply("reverse")
    folder = session.save(tmp_path / "saved")
    (path := audio.find(folder, session.version.output)).unlink()
    save(noise(1, seed=5), path, "FLOAT")
    with pytest.raises(AgentError, match=path.name):
        editor.reopen(folder)
    path.unlink()
    assert np.array_equal(editor.reopen(folder).samples, session.samples)


def test_a_first_save_that_was_cut_short_can_be_made_again(editor, tmp_path):
    session = editor.open(noise(1).samples.T, rate_hz=16000)
    session.apply("reverse")
    with patch("agent.session.saved.write_text", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        session.save(tmp_path / "saved")
    assert np.array_equal(editor.reopen(session.save(tmp_path / "saved")).samples, session.samples)


def test_an_edit_that_met_a_full_disk_is_saved_once_there_is_room(editor, tmp_path, monkeypatch):
    monkeypatch.setattr(job_queue, "IDLE_S", 0.01)
    with Studio(editor, tmp_path / "work") as studio:
        studio.begin([save(noise(1), tmp_path / "a.wav")])
        selection = {"audio": studio.work.after.clip.sha256, "start_s": 0, "end_s": 0.5}
        with patch("agent.session.saved.write_text", side_effect=OSError(errno.ENOSPC, "No space left on device")):
            studio.submit(actions.ANY.validate_python({"do": "apply", "tool": "cut", "selection": selection}))
            studio.jobs.add("Waiting", lambda _: None).done.result()
            assert not studio.work.is_saved
        assert gone(lambda: [] if studio.work.is_saved else [studio.work])
        assert len(editor.reopen(studio.work.folder).samples) == studio.work.before.clip.frames // 2


def test_an_assistants_edits_outlive_its_server_until_they_are_exported(editor, tmp_path):
    save(noise(1), tmp_path / "a.wav")

    def opened(**arguments):
        calls = Calls(editor, Folders([tmp_path]), [], tmp_path / "work")
        return calls, calls.open(["a.wav"], **arguments)["so_far"]["seconds"]

    calls, _ = opened()
    calls.apply("cut", '{"target": {"first_s": 0.25}}')
    calls._unexported.release()
    calls, seconds = opened()
    assert seconds == 0.75
    calls.export("b.wav")
    assert calls.open(["a.wav"])["so_far"]["seconds"] == 1
    calls.apply("cut", '{"target": {"first_s": 0.25}}')
    assert calls.open(["a.wav"], afresh=True)["so_far"]["seconds"] == 1


def test_a_killed_program_leaves_no_draft_and_no_working_folder(tmp_path):
    script = (
        "import os, signal; from pathlib import Path; from tools.storage import replacing, temporary_folder\n"
        "with temporary_folder() as folder, replacing(Path('line\\nbreak/out.wav')) as draft:\n"
        "    draft.write_text('half'), (folder / 'copy').write_text('private')\n"
        "    os.killpg(0, signal.SIGKILL)"
    )
    (temporary := tmp_path / "tmp").mkdir()
    env = os.environ | {"TMPDIR": str(temporary)}
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=env, start_new_session=True)
    assert done.returncode == -signal.SIGKILL
    assert gone(lambda: tmp_path.glob("*/*"))


def test_what_is_made_from_a_private_file_is_private(editor, tmp_path):
    (path := save(noise(1), tmp_path / "a.wav")).chmod(0o600)
    session = editor.open(path)
    session.apply("reverse")
    made = [session.save(tmp_path / "saved"), session.export(tmp_path / "b.wav")]
    made.append(editor.reopen(made[0]).export(tmp_path / "c.wav"))
    assert [each.stat().st_mode & 0o077 for each in made] == [0, 0, 0]
