"""Runs, sessions and the editor's work from earlier releases open whole, and go on from the audio that they stored."""

import json
import shutil
import tarfile
from unittest.mock import patch

import numpy as np
import pytest
from harness import ROOT, save, without_backends

from agent import Editor, config, replay, report, submit
from agent.challenge.submission import keys
from agent.runs.folder import RunFolder
from agent.trace import audio, reader
from agent.web.studio import Studio
from tools.audio.clip import Clip
from tools.media.reading import read

STORED = ROOT / "tests/stored"
ITEMS = [("61f3898/run", "a"), ("b71e95d/run", "levels"), ("b71e95d/run", "creak"), ("separated", "a")]


@pytest.fixture
def old(tmp_path):
    """In b71e95d, "levels" and the sessions went up by 12 dB and down again, which lost 6 dB that it no longer does."""
    root = shutil.copytree(STORED, tmp_path / "old")
    with tarfile.open(root / "b71e95d.tar.xz") as tar:
        tar.extractall(root, filter="data")
    return root


@pytest.fixture
def editor(tmp_path):
    with Editor(without_backends(tmp_path)) as editor:
        yield editor


@pytest.fixture
def changed_tools():
    """Make every step give other samples, as a later release might."""
    from tools.edit import Edit

    product = Edit.product

    def other(self, result):
        made = product(self, result)
        return type(made)(**vars(made) | {"take": made.take.holding(made.take.clip.samples * np.float32(0.9))})

    return patch.object(Edit, "product", other)


def sha256(session):
    return Clip(np.ascontiguousarray(session.samples.T), session.rate_hz).sha256


def ended(item):
    return reader.read(item)[-1]


def replayed(capsys, folder, status, *flags):
    found = replay.main([str(folder), "--workers", "1", *flags])
    said = capsys.readouterr().out
    assert found == status, said
    return said


@pytest.mark.parametrize(("run", "name"), ITEMS)
def test_an_item_is_resumed_from_its_stored_audio_with_no_model(old, editor, changed_tools, run, name):
    item = old / run / "items" / name
    with changed_tools:
        session = editor.resume(old / run, name)
    # What was then unverified for a failed check is now called incomplete.
    assert (sha256(session), session.status.replace("incomplete", "unverified")) == (
        ended(item).output,
        ended(item).status,
    )
    session.apply("cut", target={"first_s": 0.1})
    stored = audio.read(item, ended(item).output).samples.T
    assert np.array_equal(session.samples[-500:], stored[-500:])
    assert session.undo() and sha256(session) == ended(item).output


@pytest.mark.parametrize(("run", "name"), ITEMS[:2])
def test_continuing_writes_the_stored_audio_and_that_run_replays(old, inside, tmp_path, capsys, run, name):
    flags = ["--config", without_backends(tmp_path), "--continue", old / run, "--id", name]
    assert inside(*flags, "--output", "out.wav").returncode == 0
    item = old / run / "items" / name
    assert np.abs(read(tmp_path / "out.wav").samples - audio.read(item, ended(item).output).samples).max() < 2**-14
    assert ended(old / run / "continued/1/items" / name).output == ended(item).output
    replayed(capsys, old / run / "continued/1", 0)


def test_a_session_reopens_with_every_version_and_is_saved_in_todays_format(old, editor, tmp_path):
    stored = json.loads((old / "b71e95d/session/session.json").read_text())
    hashes = [version["output"] for version in stored["versions"]]
    for folder in (old / "b71e95d/session", tmp_path / "again"):
        session = editor.reopen(folder)
        assert sha256(session) == hashes[4] and "other samples" not in " ".join(session.notes)
        assert session.redo()
        assert [sha256(session), *(sha256(session) for _ in iter(session.undo, False))] == hashes[::-1]
        assert [session.redo() for _ in range(4)] == [True] * 4
        session.save(tmp_path / "again")
    assert json.loads((tmp_path / "again/session.json").read_text())["format"] == 2
    assert session.outcome.rendering.output.erased


def test_the_editors_work_reopens_with_the_step_that_was_switched_off(old, editor):
    (folder,) = (old / "b71e95d/editor").iterdir()
    stored = json.loads((folder / "session.json").read_text())
    for _ in range(2):
        with Studio(editor, folder.parent) as studio:
            studio.begin([])
            studio.jobs.add("Waiting", lambda _: None).done.result()
            shown = studio.view["work"]
        assert shown["after"]["hash"] == stored["versions"][-1]["output"]
        assert [(step["tool"], step["on"]) for step in shown["steps"]] == [
            ("volume", True),
            ("cut", False),
            ("volume", True),
        ]


def test_a_long_result_that_was_not_stored_is_rendered_and_a_difference_is_told(old, editor, changed_tools):
    session = editor.resume(old / "b71e95d/long")
    assert (sha256(session), session.status) == (ended(old / "b71e95d/long/items/edit").output, "verified")
    with changed_tools:
        session = editor.resume(old / "b71e95d/long")
    assert session.status != "verified" and "other samples" in session.notes[0]


@pytest.mark.parametrize("run", ["61f3898/run", "b71e95d/run"])
def test_a_run_has_its_report_and_can_be_submitted(old, tmp_path, monkeypatch, run):
    for name in keys.ALWAYS:
        monkeypatch.delenv(name, raising=False)
    report.refresh(folder := RunFolder(old / run))
    for item in folder.root.glob("items/*"):
        assert len(reader.read(item)) == len((item / "trace.jsonl").read_text().splitlines())
        assert "Attempt 1" in (item / "report.js").read_text()
    (weights := tmp_path / "w.toml").write_text(
        'id="a/b"\nrevision="c"\nlicence="d"\nreleased=2025-01-01\nevidence="e"'
    )
    flags = ["--input", str(folder.root.parent / "test.jsonl"), "--weights", f"planner={weights}"]
    assert submit.main([str(folder.root), *flags]) == 0


def test_a_config_with_retired_keys_loads():
    assert "staged" in (STORED / "61f3898/config.toml").read_text()
    assert config.load(str(STORED / "61f3898/config.toml"))[0].planner.models


def test_a_replay_says_which_steps_it_rendered_and_which_it_checked(old, capsys, changed_tools):
    said = replayed(capsys, old / "b71e95d/run", 0)
    assert "levels: intact" in said and "step s1 (volume) of round 1, attempt 1: it renders otherwise" in said
    assert "step s2" not in said
    replayed(capsys, old / "b71e95d/run", 1, "--strict")
    assert "1 identical" in replayed(capsys, old / "61f3898/run", 0)
    assert "different" not in replayed(capsys, old / "separated", 0)
    with changed_tools:
        assert "1 intact" in replayed(capsys, old / "61f3898/run", 0)
        assert "not replayable" in replayed(capsys, old / "b71e95d/long", 1)


@pytest.mark.parametrize(("run", "name"), ITEMS[:2])
@pytest.mark.parametrize("file", ["input", "result", "output", "plan"])
def test_a_replay_of_another_version_notices_tampering(old, capsys, changed_tools, run, name, file):
    item = old / run / "items" / name
    if file == "plan":
        (item / "plan.json").write_text((item / "plan.json").read_text().replace('"volume"', '"pitch"'))
    else:
        paths = {"input": item / "input-audio1.wav", "output": old / run / f"audio/{name}.wav"}
        path = paths.get(file) or audio.find(item, ended(item).output)
        save(read(path).scaled(0.99), path, "FLOAT" if file == "result" else "PCM_16")
    with changed_tools:
        assert f"{name}: different" in replayed(capsys, old / run, 1)


def test_work_whose_inputs_now_decode_otherwise_still_opens(old, editor, capsys):
    """The inputs are a film with a dropout, an Ogg in 5.1, and stereo with one channel inverted."""
    root = old / "decoded_otherwise"
    for name in ("film", "surround", "inverted"):
        assert sha256(editor.resume(root / "run", name)) == ended(root / "run/items" / name).output
    assert editor.reopen(root / "session").status == "verified"
    said = replayed(capsys, root / "run", 1)
    assert "different" not in said and "inverted: intact" in said and "this version decodes it otherwise" in said
