"""Each tool as a command of its own, with no planner."""

import json
import shlex
import signal
import subprocess
import sys

import numpy as np
import pytest
from harness import ROOT, save, without_backends
from signals import db, noise, part, strongest_hz, tone

from agent import main, subcommands
from agent.batch import pool
from tools.media.reading import read

CLIP = noise(3)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """The command and its items in this process, with no audio model."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONSAFEPATH", "")
    monkeypatch.setattr(pool.Pool, "poll", lambda own: iter([pool.process(own.waiting.popleft(), own.job)]))
    save(CLIP, tmp_path / "a.wav", "FLOAT")

    def started(line):
        monkeypatch.setattr(sys, "argv", ["audio-editing-agent", *shlex.split(line), "--config", config])
        handler = signal.getsignal(signal.SIGTERM)
        with pytest.raises(SystemExit) as ended:
            main.main()
        signal.signal(signal.SIGTERM, handler)
        return subprocess.CompletedProcess(line, ended.value.code, *capsys.readouterr())

    config = without_backends(tmp_path)
    return started


def recipe(tool):
    lines = (ROOT / "docs/recipes.md").read_text().splitlines()
    return next(line.partition(" ")[2] for line in lines if line.startswith(f"audio-editing-agent {tool} "))


def test_every_tool_has_a_command_whose_help_names_its_arguments():
    assert not subcommands.commands().keys() & main.COMMANDS.keys()
    for name, tool in subcommands.commands().items():
        text = subcommands.parser_of(name).format_help()
        flags = {f"--{field.replace('_', '-')}" for field in tool.arguments.model_fields} - {"--parts", "--tracks"}
        assert all(flag in text for flag in flags), name


def test_a_tool_edits_its_target_alone(command, tmp_path):
    done = command("volume a.wav --change quieter --db 6 --target 0:01-2")
    assert done.returncode == 0 and "a.edited.wav (verified)" in done.stdout
    output = read(tmp_path / "a.edited.wav")
    assert db(part(output, 1.1, 1.9)) - db(part(CLIP, 1.1, 1.9)) == pytest.approx(-6, abs=0.01)
    assert np.array_equal(part(output, 2.1), part(CLIP, 2.1))


def test_a_setting_is_changed_by_its_key(command, tmp_path):
    assert command("volume a.wav --change quieter --set defaults.volume_db=4").returncode == 0
    assert db(read(tmp_path / "a.edited.wav").samples) - db(CLIP.samples) == pytest.approx(-4, abs=0.01)
    assert "defaults.volumes" in command("volume a.wav --change quieter --set defaults.volumes=4").stderr


@pytest.mark.parametrize(
    ("flag", "text", "value"),
    [
        ("target", "1:05-", {"start_s": 65}),
        ("target", "words=12, 13,nth=1,-1", {"words": "12, 13", "nth": [1, -1]}),
        ("target", '{"last_s": 2}', {"last_s": 2}),
        ("to", "after.speaker=2", {"after": {"speaker": 2}}),
        ("to", "1m5s", {"at_s": 65}),
        ("to", "end", {"at": "end"}),
    ],
)
def test_targets_and_places_are_read(flag, text, value):
    parsed = subcommands.parser_of("move").parse_args(["a.wav", "--target=0-1", "--to=0", f"--{flag}={text}"])
    assert vars(parsed)[f"tool.{flag}"] == value


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("cut a.wav --target the-dog", "KEY=VALUE"),
        ("cut a.wav --target colour=red", "colour"),
        ("echo a.wav --delay-s 5000", "delay_s"),
        ("reverse b.wav", "no such file"),
        ("reverse a.wav --output a.wav", "never overwritten"),
        ("concatenate a.wav", "at least 2"),
        ("concatenate a.wav a.wav --output out/", "must be a file"),
    ],
)
def test_bad_arguments_are_refused_with_their_cause(command, tmp_path, line, cause):
    done = command(line)
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr
    assert [path.name for path in tmp_path.glob("*.wav")] == ["a.wav"]


def test_files_are_joined_or_edited_each_by_itself_as_the_tool_needs(command, tmp_path):
    save(tone(500, 1), tmp_path / "b.wav")
    assert command("concatenate b.wav a.wav --output joined.wav").returncode == 0
    joined = read(tmp_path / "joined.wav")
    assert (joined.duration_s, strongest_hz(part(joined, 0, 1))) == (4, pytest.approx(500, abs=2))
    assert command("insert a.wav b.wav --place 1 --output with.wav").returncode == 0
    assert strongest_hz(part(read(tmp_path / "with.wav"), 1, 2)) == pytest.approx(500, abs=2)
    assert command("cut a.wav b.wav --target first_s=0.5").returncode == 0
    assert [read(tmp_path / "edited" / name).duration_s for name in ("a.wav", "b.wav")] == [2.5, 0.5]


def test_a_folder_is_edited_file_by_file_and_resumed(command, tmp_path):
    (tmp_path / "memos").mkdir()
    for name in ("one.wav", "two.flac"):
        save(CLIP, tmp_path / "memos" / name)
    assert command(recipe("fade")).returncode == 0
    assert all(db(part(read(path), 2.9)) < db(CLIP.samples) - 15 for path in (tmp_path / "faded").iterdir())
    assert "2 of 2 items are already done" in command(recipe("fade")).stderr

    save(tone(500, 1), tmp_path / "memos/sting.wav")
    assert command("insert memos --add memos/sting.wav --place start").returncode == 0
    assert [read(path).duration_s for path in (tmp_path / "memos.edited").iterdir()] == [4, 4]
    assert json.loads((tmp_path / "logs/memos.edited.run/items/one.wav/result.json").read_text())["author"] != "agent"
