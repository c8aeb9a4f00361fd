import hashlib
import io
import json
import shutil
import subprocess
import sys
import tarfile
from contextlib import ExitStack, closing
from datetime import UTC, datetime

import numpy as np
import pytest
import soundfile
from conftest import serving
from harness import ROOT, save, without_backends, write_manifest
from signals import noise

from agent import config, submit
from agent.challenge.submission import bundle, keys, listing, software, upload, wav
from agent.challenge.submission.findings import Findings, lines
from agent.models.servers import Servers
from agent.plan.steps import Plan
from agent.runs import journal, manifest, meta
from agent.runs.folder import RunFolder
from agent.runs.item import Job, process
from agent.trace.events import PlanGiven
from tools.backends.client import Worker
from tools.errors import InputError
from tools.events import Chosen, ModelCall

WEIGHTS = {"id": "lab/model", "revision": "abc", "licence": "MIT", "released": "2026-10-31", "evidence": "its paper"}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The item a is edited, and b fails."""
    place = tmp_path_factory.mktemp("submitting")
    folder, source = RunFolder(place / "run"), save(noise(0.5), place / "in.wav")
    items = [manifest.checked("a", [source], ["Flip it"]), manifest.checked("b", [source], [])]
    with serving() as llm, ExitStack() as stack:
        llm.plans({"tool": "reverse"})
        loaded = config.load(without_backends(place), {"planner": {"base_url": llm.url}, "cache": False})[0]
        servers = stack.enter_context(closing(Servers(loaded, None, place, print)))
        job, models = Job(loaded, folder, servers.start_all()), servers.describe()
        results = [process(item, job) for item in items]
    folder.write_submission(items)
    meta.write(folder, loaded, models | {"diarizer": {"unavailable": "gated"}}, results, datetime.now(UTC))
    change(folder.root / "run_meta.json", manifest={"path": "test.jsonl", "ids": ["a", "b"]})
    return folder.root


@pytest.fixture
def run(made, tmp_path, monkeypatch):
    for name in keys.ALWAYS:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    declare(tmp_path / "weights.toml", WEIGHTS)
    return shutil.copytree(made, tmp_path / "run")


@pytest.fixture
def refusal(run, capsys):
    def refused(*flags):
        assert submitted(*flags) == 1
        assert not (run / "upload").exists()
        return capsys.readouterr().err

    return refused


def submitted(*flags):
    return submit.main(["run", "--weights", "planner=weights.toml", *map(str, flags)])


def declare(path, weights):
    path.write_text("".join(f'{name} = "{value}"\n' for name, value in weights.items()))


def change(path, **fields):
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def add_event(run, event):
    first, *rest = (run / "items/a/trace.jsonl").read_text().splitlines(keepends=True)
    (run / "items/a/trace.jsonl").write_text("".join([first, event.model_dump_json() + "\n", *rest]))


def chosen(name, **credit):
    return Chosen(wanted="a dog", candidates=[("unused.wav", 0), (name, 1)], index=1, audio="0", **credit)


def audio(frames=160, rate=16000, channels=1, subtype="PCM_16"):
    soundfile.write(file := io.BytesIO(), np.zeros((frames, channels), "int16"), rate, subtype, format="WAV")
    return file.getvalue()


def test_a_good_run_gives_the_upload_the_bundle_and_the_draft(run, capsys):
    add_event(run, chosen("dogs/bark.wav", source="a public set", licence="CC0"))
    add_event(run, chosen("sound maker 1"))
    (run / "evaluation").mkdir()
    for name in ("evaluation/scores.json", "report.html", "items/a/.env", "items/a/prod.env", ".env"):
        (run / name).write_text("private")
    assert submitted() == 0
    assert "warning: failed, so the input goes in as the output: b" in capsys.readouterr().err
    with tarfile.open(run / "upload/submission.tar", "r:") as tar:
        assert tar.getnames() == ["submission.jsonl", "audio/a.wav", "audio/b.wav"]
        assert all(tar.extractfile(name).read() == (run / name).read_bytes() for name in tar.getnames())
    with tarfile.open(run / "upload/audit.tar") as tar:
        files = {each.name.removeprefix("audit/"): tar.extractfile(each).read() for each in tar}
        assert tar.getmember("audit/code/scripts/run").mode == 0o755
    assert b"private" not in files.values()
    needed = [path for name in ("items", "audio") for path in (run / name).rglob("*.*") if "env" not in path.name]
    assert all(files[f"run/{path.relative_to(run)}"] == path.read_bytes() for path in needed)
    assert {"run/run_meta.json", "code/pyproject.toml", "code/prompts/reading.md", "code/Dockerfile"} <= set(files)
    sums = files.pop("SHA256SUMS").decode().splitlines()
    assert sums == [f"{hashlib.sha256(data).hexdigest()}  {name}" for name, data in files.items()]
    (planner,) = json.loads(files["models.json"])["models"]
    assert planner.items() >= (WEIGHTS | {"served_as": "scripted"}).items()
    assert planner["link"].endswith("lab/model/tree/abc")
    assert all(item["seed"] and item["seconds"] for item in json.loads(files["items.json"])["items"])
    assert b"numpy==" in files["packages.txt"]
    draft = (run / "upload/system-description.draft.md").read_text()
    for fact in ("| planner | lab/model |", "| dogs/bark.wav | a public set | CC0 |", "| reverse | 1 |", "1 failed"):
        assert fact in draft

    (run / "audio/a.wav").chmod(0o700)
    (run / "audio/a.wav").touch()
    change(run / "run_meta.json", manifest=None)
    assert submitted("--output-dir", "again") == 0
    assert "completeness could not be checked" in capsys.readouterr().err
    assert (run.parent / "again/submission.tar").read_bytes() == (run / "upload/submission.tar").read_bytes()


def test_every_fault_is_reported_at_once(run, refusal, monkeypatch):
    monkeypatch.setattr(upload, "MAX_BYTES", 10_000)
    late, undated = WEIGHTS | {"id": "lab/late", "released": "2026-11-01"}, {"id": "lab/undated"}
    models = json.loads((run / "run_meta.json").read_text())["models"]
    models["transcriber"] = Worker(adapter="a:B", port=0, models=[late, undated]).model_dump(mode="json")
    models["captioner"] = {"id": "remote", "base_url": "http://127.0.0.1/v1"}
    change(run / "run_meta.json", models=models, manifest={"ids": ["a", "b", "c"]}, prompts={"reading.md": "old"})
    for name in ("lab/late, lab/undated", "lab/earlier"):
        add_event(run, ModelCall(role="transcriber", model=name, seed=0, request={}, reply=None, seconds=0))
    add_event(run, chosen("bark.WAV"))
    add_event(run, chosen("mew.flac", source="somewhere"))
    change(run / "items/a/result.json", author="person")
    trace = run / "items/b/trace.jsonl"
    trace.write_text(json.dumps(json.loads(trace.read_text().splitlines()[0]) | {"author": "saved plan"}) + "\n")
    (run / "audio/a.wav").write_bytes(audio(16000, rate=48000))
    (run / "audio/b.wav").unlink()
    (run / "audio/b.wav").symlink_to("a.wav")
    said = refusal()
    for fault in (
        "not released before 2026-11-01: lab/late",
        "no release date: lab/undated",
        "--weights captioner=FILE",
        "made with lab/earlier",
        "not in the submission: c",
        "bark.WAV needs a source and a licence",
        "mew.flac needs a source and a licence",
        "by a person, not by the agent alone: a",
        "by a saved plan, not by the agent alone: b",
        "stops before the item's end: b",
        "16-bit PCM: audio/a.wav",
        "links are not allowed: audio/b.wav",
        "larger than 2 GiB",
        "prompts that changed since the run: reading.md",
    ):
        assert fault in said
    assert said.count("made with") == 1


def test_a_given_manifest_wins_and_damaged_records_are_faults(run, refusal):
    path = write_manifest(run.parent, {"id": "a"}, {"id": 7})
    (run / "items/a/trace.jsonl").write_text("[]\n")
    (run / "items/b/result.json").unlink()
    (run / "audio/b.wav").unlink()
    said = refusal("--input", path)
    for fault in ("not in the submission: 7", "not in the manifest: b", "damaged: a", "damaged: b", "no such file"):
        assert fault in said


def test_a_key_is_found_and_not_shown(run, refusal, monkeypatch):
    monkeypatch.setenv("AGENT_LLM_API_KEY", 'made"up-0417')
    monkeypatch.setenv("HF_TOKEN", "made/up-0418")
    change(run / "items/a/result.json", notes=['refused made"up-0417'])
    (run / "servers").mkdir()
    (run / "servers/planner.log").write_text("GET /?token=made%2Fup-0418")
    said = refusal()
    assert "up-041" not in said
    assert all(name in said for name in ("AGENT_LLM_API_KEY", "HF_TOKEN", "result.json", "planner.log"))


def test_a_key_that_a_packed_config_spells_out_is_found():
    text = b'[planner]\nenv = { MY_TOKEN = "made-up-0419", TOKENIZERS_PARALLELISM = "false" }'
    keys.check({}, {"mine.toml": text, "other": b"false"}, found := Findings())
    assert [files for message, files in found.faults.items() if "MY_TOKEN" in message] == [["mine.toml"]]
    assert not any("TOKENIZERS" in message for message in found.faults)


def test_the_bundle_leaves_out_no_file_of_the_packages():
    files = {path for name in ("agent", "tools", "prompts", "configs") for path in (software.ROOT / name).rglob("*.*")}
    assert {path for path in files if "__pycache__" not in path.parts and path.name[0] != "."} <= set(
        bundle.code().values()
    )


def test_bad_arguments_are_explained(run):
    with pytest.raises(InputError, match="not a run's folder"):
        submit.main(["nowhere"])
    assert not (run.parent / "nowhere").exists()
    with pytest.raises(InputError, match="the run has: planner"):
        submitted("--weights", "diarizer=weights.toml")
    declare(run.parent / "weights.toml", {"id": "lab/model", "revision": "abc", "licence": " "})
    with pytest.raises(InputError, match="lacks licence, released, evidence"):
        submitted()


@pytest.mark.parametrize(
    ("data", "fault"),
    [
        (b"\xff", "not UTF-8"),
        (b"", "lists no item"),
        (b" " * (1 << 20) + b"\n", "1 MiB"),
        (b'\xef\xbb\xbf{"id": "a", "audio_path": "audio/a.wav"}', "byte order mark"),
        (b'{"id": "a", "audio_path": "audio/a.wav"}\n' * 2, "more than once"),
        (b'{"id": "a", "id": "a", "audio_path": "audio/a.wav"}', "exactly"),
        (b'{"id": 1, "audio_path": "audio/1.wav"}', "exactly"),
        (b'[["id", "a"], ["audio_path", "audio/a.wav"]]', "exactly"),
        (b'{"id": "a", "audio_path": "/audio/a.wav"}', "not audio/<id>.wav"),
        (b'{"id": "..", "audio_path": "audio/...wav"}', "a colon"),
        (b'{"id": "a\\t", "audio_path": "audio/a\\t.wav"}', "control character"),
        (b'{"id": "%s", "audio_path": "audio/%s.wav"}' % (b"a" * 97, b"a" * 97), "USTAR"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_listing(data, fault):
    listing.read(data, None, found := Findings())
    assert fault in "\n".join(lines(found.faults))


def test_the_audio_format():
    assert not wav.faults(audio(1))
    assert not wav.faults(audio(300 * 16000))
    for data, fault in [
        (audio(300 * 16000 + 1), "longer than"),
        (audio(0), "no samples"),
        (audio(channels=2), "mono"),
        (audio(subtype="PCM_24"), "16-bit"),
        (audio(subtype="FLOAT"), "PCM"),
        (audio()[:-2], "chunks do not end"),
        (audio() + bytes(8), "RIFF size"),
        (audio()[:36], "one data chunk"),
        (b"", "not a RIFF"),
    ]:
        assert fault in "\n".join(wav.faults(data))


@pytest.mark.parametrize(
    ("mode", "form", "names", "fault"),
    [
        ("w:gz", tarfile.USTAR_FORMAT, ["submission.jsonl"], "uncompressed"),
        ("w", tarfile.GNU_FORMAT, ["submission.jsonl"], "USTAR"),
        ("w", tarfile.USTAR_FORMAT, ["audio/a.wav", "submission.jsonl"], "does not start"),
        ("w", tarfile.USTAR_FORMAT, ["submission.jsonl", "audio/a.wav"], "exactly the audio"),
    ],
)
def test_a_bad_tar_is_caught_when_read_back(made, tmp_path, mode, form, names, fault):
    with tarfile.open(tmp_path / "bad.tar", mode, format=form) as tar:
        for name in names:
            tar.add(made / name, name)
    upload.check_tar(tmp_path / "bad.tar", ["a", "b"], found := Findings())
    assert fault in "\n".join(found.faults)


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "agent.submit", "--help"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    assert "--weights" in done.stdout
    assert "pydantic" not in done.stderr
    assert "scipy" not in done.stderr


def test_an_output_that_was_retouched_is_refused(run, refusal):
    (run / "audio/a.wav").write_bytes(audio())
    assert "not the one that the agent wrote: a" in refusal()


def test_a_given_plan_is_refused_whoever_the_record_names(run, refusal):
    add_event(run, PlanGiven(plan=Plan()))
    assert "a plan that the planner did not make: a" in refusal()


def test_the_longest_id_is_packed_and_one_byte_more_is_refused(run, refusal):
    def rename(old, new):
        (run / "items" / old).rename(run / "items" / new)
        (run / f"audio/{old}.wav").rename(run / f"audio/{new}.wav")
        RunFolder(run).write_submission([manifest.Item(name, (), ()) for name in (new, "b")])
        journal.append(run, journal.read(run)[0].model_copy(update={"id": new}))
        change(run / "run_meta.json", manifest={"ids": [new, "b"]})

    longest = "é" * 48
    rename("a", f"{longest}x")
    assert "the id is too long for the upload, a USTAR tar, which leaves it 96 bytes" in refusal()
    rename(f"{longest}x", longest)
    assert submitted() == 0
    with tarfile.open(run / "upload/submission.tar", encoding="utf-8") as tar:
        assert f"audio/{longest}.wav" in tar.getnames()
