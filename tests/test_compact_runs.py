"""A run of many items stores no prompt and no stretch of audio twice, and loses nothing by that."""

import json
import shutil
import tarfile
from contextlib import closing
from datetime import UTC, datetime
from unittest.mock import patch

import numpy as np
import pytest
from conftest import serving
from harness import save, without_backends
from replies import expects, steps
from signals import noise

from agent import config, replay, report, submit
from agent.budget import Meter
from agent.challenge.submission import keys
from agent.models.servers import Servers
from agent.runs import manifest, meta
from agent.runs.folder import RunFolder
from agent.runs.item import Job, process
from agent.trace import audio, reader
from agent.trace.writer import Trace
from tools.audio.clip import Clip
from tools.backends import wire
from tools.backends.client import Backends, Worker
from tools.media.reading import read

WEIGHTS = 'id = "lab/model"\nrevision = "abc"\nlicence = "MIT"\nreleased = "2026-10-31"\nevidence = "its paper"\n'
MUTE = {"tool": "mute", "target": {"start_s": 1, "end_s": 1.5}}
IDS = ("a", "b")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The run, and the requests that the planner got. The item b is first sent a reply that is not valid."""
    place = tmp_path_factory.mktemp("compact")
    folder, source = RunFolder(place / "run"), save(noise(3), place / "in.wav")
    items = [manifest.checked(name, [source], [f"Flip {name}, and mute 1 to 1.5 s"]) for name in IDS]
    with serving() as llm:
        replies = [expects({"reversed": "all"}, {"muted": MUTE["target"]}), steps({"tool": "reverse"}, MUTE)]
        llm.replies += [*replies, "Gladly!", *replies]
        planner = {"base_url": llm.url, "guidance": {"review": False}}
        settings = {"planner": planner, "cache": False, "budgets": {"attempts": 1}}
        loaded = config.load(without_backends(place), settings)[0]
        with closing(Servers(loaded, None, place, print)) as servers:
            job = Job(loaded, folder, servers.start_all(), compact=True)
            results = [process(item, job) for item in items]
            folder.write_submission(items)
            meta.write(folder, loaded, servers.describe(), results, datetime.now(UTC), meta.listed(place, items))
    return folder.root, [(each["messages"], each["response_format"]) for each in llm.requests]


@pytest.fixture
def run(made, tmp_path, monkeypatch):
    for name in keys.ALWAYS:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "weights.toml").write_text(WEIGHTS)
    return shutil.copytree(made[0], tmp_path / "run")


def asked(entries):
    calls = (each["request"] for each in entries if each["event"] == "model_call")
    return [(request["messages"], request["response_format"]) for request in calls]


def stored(run):
    return [event.stored for event in reader.read(run / "items/a") if event.event == "tool_call"]


def submitted():
    return submit.main(["run", "--weights", "planner=weights.toml"])


def test_the_manual_is_stored_once_and_every_request_is_read_back_whole(made, run):
    requests = asked(each for name in IDS for each in reader.entries(run / "items" / name))
    assert len(requests) >= 3 and json.dumps(requests) == json.dumps(made[1])  # The order of keys counts.
    manual = json.dumps(requests[0][0][0]["content"], ensure_ascii=False)
    assert [path.parent.name for path in run.rglob("*.json*") if manual in path.read_text()] == ["shared_prompts"]
    assert reader.read(run / "items/a")[0].format == 4


def test_a_patch_replays_and_one_whose_base_changed_or_is_gone_does_not(run, capsys):
    whole, patch = (audio.find(run / "items/a", sha256) for sha256 in stored(run))
    assert read(next(patch.parent.glob(f"{patch.stem}.new.*"))).frames < read(whole).frames / 4
    assert replay.main([str(run), "--workers", "1"]) == 0
    save(noise(3), whole)
    assert replay.main([str(run), "--workers", "1"]) == 1
    assert f"changed artifact: {patch.name}" in capsys.readouterr().out
    whole.unlink()
    assert replay.main([str(run), "--workers", "1"]) == 1
    assert "without which the result of step s2 is not whole" in capsys.readouterr().out


def test_the_audit_bundle_has_every_call_and_every_result_whole(made, run, tmp_path):
    assert submitted() == 0
    with tarfile.open(run / "upload/audit.tar") as tar:
        tar.extractall(tmp_path, [each for each in tar if each.name.startswith("audit/run/")], filter="data")
    unpacked = tmp_path / "audit/run"
    lines = (line for name in IDS for line in (unpacked / "items" / name / "trace.jsonl").read_bytes().splitlines())
    assert asked(map(json.loads, lines)) == made[1]
    assert [read(unpacked / "items/a" / audio.name(each)).sha256 for each in stored(run)] == stored(run)
    assert replay.main([str(unpacked), "--workers", "1"]) == 0


def test_a_run_whose_shared_prompt_changed_is_refused(run, capsys):
    next((run / "shared_prompts").glob("*.json")).write_text("[]")
    assert submitted() == 1
    assert "missing or damaged" in capsys.readouterr().err


def test_the_report_links_to_the_manual_and_plays_each_part_of_a_patch(made, run):
    report.refresh(RunFolder(run))
    details = (run / "items/a/report.js").read_text()
    (copy,) = (path for path in run.glob("shared_prompts/*.txt") if made[1][0][0][0]["content"] in path.read_text())
    assert f"shared_prompts/{copy.name}" in details and "Flip a" in details
    stretches = details.partition("data-stretches")[2].partition(">")[0]
    assert audio.name(stored(run)[0], ".flac") in stretches and ".new." in stretches


@pytest.mark.parametrize(
    ("odd_sample", "suffix"),
    [(2.0**-23, ".flac"), (-1, ".flac"), (1, ".wav"), (2.0**-24, ".wav"), (-0.0, ".wav"), (np.nan, ".wav")],
)
def test_audio_is_packed_only_if_every_bit_comes_back(tmp_path, odd_sample, suffix):
    samples = np.rint(noise(5, channels=2).samples * 2**15) / 2**15 + 0
    samples[1, -1] = odd_sample
    with Trace(tmp_path, meter := Meter(), compact=True) as trace:
        sha256 = trace.keep(Clip(samples, 16000))
    path = audio.find(tmp_path, sha256)
    assert path.suffix == suffix and audio.read(tmp_path, sha256).sha256 == sha256
    assert meter.totals.storage_bytes == pytest.approx(path.stat().st_size, abs=100)


def separated(mix, stems, folder):
    """Return the stems as a tool gets them from a separator that gives `stems`, and the bytes that the run stores."""
    with Trace(folder, meter := Meter(), compact=True) as trace:
        workers = {"speech_separator": Worker(adapter="known", port=0)}
        backends = Backends(workers, keep=trace.keep)
        with patch("tools.backends.client._post", lambda *_: wire.encode(stems)):
            return backends.separator("speech_separator").separate(mix, "speech", [], 0), meter.totals.storage_bytes


@pytest.mark.parametrize("level", [0.1, 0.01])
@pytest.mark.parametrize(("lost_share", "most_share"), [(0, 0.25), (0.1, 0.5)])
def test_stems_take_a_fraction_of_the_room_and_change_by_next_to_nothing(tmp_path, level, lost_share, most_share):
    loud, quiet = noise(2, rms=level), noise(2, rms=level / 10, seed=1)
    mix = loud.holding(loud.samples + quiet.samples)
    stems = {"target": loud.scaled(1 - lost_share), "rest": quiet}
    got, size_bytes = separated(mix, stems, tmp_path / "new")
    assert size_bytes < most_share * sum(stem.samples.nbytes for stem in stems.values())
    for name, stem in stems.items():
        assert np.abs(got[name].samples - stem.samples).max() < 10 ** (-85 / 20) * mix.peak
