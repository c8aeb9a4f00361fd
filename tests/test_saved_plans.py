import json
from pathlib import Path

import numpy as np
import pytest
from harness import save, without_backends, write_manifest
from signals import chain, db, noise, part, tone

from agent.plan import plan_file
from agent.runs.folder import RunFolder
from tools.errors import InputError
from tools.media.reading import read

QUIETER = {"tool": "volume", "args": {"change": "quieter", "db": 6, "target": {"first_s": 1}}}
TIMED = [
    QUIETER,
    {"tool": "trim", "args": {"keep": {"first_s": 2.5}}},
    {"tool": "fade", "args": {"direction": "out", "length_s": 0.5}},
]


def written(folder, *steps, **fields):
    numbered = [{"id": f"s{number}"} | step for number, step in enumerate(steps, 1)]
    (folder / "plan.json").write_text(json.dumps({"steps": numbered, **fields}))
    return folder / "plan.json"


def test_timed_edits_start_no_server_and_another_plan_is_noticed(tmp_path, inside):
    source = read(save(noise(3), tmp_path / "a.wav"))
    flags = ["--input", write_manifest(tmp_path, {"id": "a", "audio": "a.wav"}), "--config", "cpu", "--plan"]
    assert inside(*flags, written(tmp_path, *TIMED)).returncode == 0
    folder = RunFolder(tmp_path / "logs/test.plan")
    output = read(folder.audio("a"))
    assert (output.duration_s, folder.result("a").author) == (2.5, "saved plan")
    assert db(part(output, 0, 0.9)) - db(part(source, 0, 0.9)) == pytest.approx(-6, abs=0.01)
    assert np.array_equal(part(output, 1, 1.9), part(source, 1, 1.9))
    assert not (folder.root / "servers").exists()
    assert "already done" in inside(*flags, "plan.json").stderr
    inside(*flags, written(tmp_path, QUIETER))
    assert read(folder.audio("a")).duration_s == 3


@pytest.mark.parametrize("adapter", ["loudness:LoudnessDetector", "adapters:BrokenImport"])
def test_a_step_that_listens_starts_that_worker_alone(tmp_path, inside, monkeypatch, adapter):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    source = read(save(chain(tone(0, 1), noise(1), tone(0, 1)), tmp_path / "a.wav"))
    bound = f'[[backends.voice_detector]]\nadapter = "{adapter}"\n[[backends.speaker]]\nadapter = "adapters:Gain"'
    done = inside(
        *("--input", write_manifest(tmp_path, *({"id": name, "audio": "a.wav"} for name in "ab"))),
        *("--config", without_backends(tmp_path, f"patience_s = 0\n{bound}")),
        *("--plan", written(tmp_path, {"tool": "trim", "args": {"keep": {"each": "speech"}}})),
    )
    folder = RunFolder(tmp_path / "logs/test.plan")
    assert [path.name for path in (folder.root / "servers").iterdir()] == ["voice_detector.log"]
    assert list(json.loads((folder.root / "run_meta.json").read_text())["models"]) == ["voice_detector"]
    if "Broken" in adapter:
        assert (done.returncode, "the voice_detector is down" in done.stderr, folder.result("b")) == (2, True, None)
    else:
        assert read(folder.audio("b")).duration_s == pytest.approx(source.duration_s - 2, abs=0.3)


def test_a_plan_with_no_output_delivers_its_last_step_even_from_a_pasted_block(tmp_path):
    path = written(tmp_path, {"tool": "concatenate", "args": {"parts": [{"input": "audio2"}, {"input": "audio1"}]}})
    path.write_text(f"```json\n// both\n{path.read_text()}\n```", "utf-16")
    assert plan_file.read(path).output == "s1"


@pytest.mark.parametrize(
    ("steps", "fields", "reason"),
    [
        ([QUIETER] * 2001, {}, "at most 2000 steps"),
        ([{"tool": "varnish"}], {}, "step s1: there is no tool 'varnish'"),
        ([{"tool": "volume"}], {}, "step s1: change: Field required"),
        ([QUIETER | {"on": "s2"}, QUIETER], {}, "step s1: 's2' is neither an input"),
        ([QUIETER | {"id": "audio1"}], {}, "name of an input"),
        ([QUIETER], {"output": "s9"}, "output: 's9' is neither"),
    ],
)
def test_a_plan_that_cannot_run_is_refused_before_any_item(tmp_path, steps, fields, reason):
    with pytest.raises(InputError, match=reason):
        plan_file.read(written(tmp_path, *steps, **fields))


def test_debugging_and_a_run_never_share_a_folder(tmp_path, inside):
    save(noise(), tmp_path / "a.wav")
    flags = ["--audio", "a.wav", "--plan", written(tmp_path, QUIETER), "--output-dir"]
    assert inside(*flags, "run").returncode == 0
    assert "holds a run" in inside(*flags, "run", "--debug").stderr
    RunFolder(tmp_path / "debugged").reserve(debugging=True)
    assert "is a folder for --debug" in inside(*flags, "debugged").stderr
