import json

import mutagen
import numpy as np
import pytest
import soundfile
from harness import save, without_backends, write_manifest
from signals import db, noise, part

from agent.runs.folder import RunFolder
from tools.backends.service import free_port
from tools.media.reading import read

QUIETER = {"tool": "volume", "change": "quieter", "db": 6, "target": {"first_s": 1}}


@pytest.fixture
def run(llm, tmp_path, inside):
    save(noise(2, 48000, 2), tmp_path / "a.flac", "PCM_24")
    return lambda *flags: inside("--config", without_backends(tmp_path), "--llm-base-url", llm.url, *flags)


def record(item_id, audio="a.flac", instruction="Soften the <b>start</b>"):
    return {"id": item_id, "audio": audio, "instruction": instruction}


def test_a_batch_with_bad_items_gives_a_whole_submission_and_resumes(llm, tmp_path, run, monkeypatch):
    monkeypatch.setenv("AGENT_LLM_API_KEY", "sesame")
    (tmp_path / "text.wav").write_text("not audio")
    ids = ["refused", "missing", "broken", "good"]
    path = write_manifest(tmp_path, *map(record, ids, ["a.flac", "gone.wav", "text.wav", "a.flac"]))
    llm.replies += [400]
    llm.plans(QUIETER)
    done, out = run("--input", path), tmp_path / "logs/test"
    assert done.returncode == 1
    assert "line 2" in done.stderr
    assert "4/4" in done.stderr
    assert "Traceback" not in done.stderr
    lines = [json.loads(line) for line in (out / "submission.jsonl").read_text().splitlines()]
    assert lines == [{"id": name, "audio_path": f"audio/{name}.wav"} for name in ids]
    for line in lines:
        info = soundfile.info(out / line["audio_path"])
        assert (info.samplerate, info.channels, info.subtype, info.frames > 0) == (16000, 1, "PCM_16", True)
        assert {"trace.jsonl", "plan.json", "result.json"} <= {p.name for p in (out / "items" / line["id"]).iterdir()}
    turns = json.loads((out / "predictions.json").read_text())[-1]["messages"]
    assert turns[0]["content"][1] == {"type": "audio", "audio_url": str(tmp_path / "a.flac")}
    assert turns[1] == {"role": "assistant", "content": [{"type": "audio", "audio_url": str(out / "audio/good.wav")}]}
    totals = json.loads((out / "run_meta.json").read_text())["totals"]
    assert (totals["statuses"], totals["tool_calls"], totals["model_calls"]) == ({"failed": 3, "verified": 1}, 1, 3)
    assert 0 < totals["model_seconds"] < totals["seconds"]
    assert "&lt;b&gt;start" in (out / "report.html").read_text()
    assert not any(b"sesame" in file.read_bytes() for file in out.rglob("*") if file.is_file())

    write_manifest(tmp_path, record("refused"), record("good"))
    llm.plans(QUIETER)
    assert "1 of 2 items are already done" in run("--input", path).stderr
    assert RunFolder(out).result("refused").status == "verified"

    write_manifest(tmp_path, record("refused"), record("good", instruction="Flip it"))
    llm.plans({"tool": "reverse"})
    assert run("--input", path).returncode == 0
    assert RunFolder(out).result("good").changes == ["reversed: the whole audio"]


def test_one_file_keeps_its_format_and_tags_and_says_what_changed(llm, tmp_path, run):
    tagged = mutagen.File(tmp_path / "a.flac")
    tagged["title"] = "Interview"
    tagged.save()
    before = (tmp_path / "a.flac").read_bytes()
    llm.plans(QUIETER)
    done = run("--audio", "a.flac", "--instruction", "Soften the start")
    told = [
        "Wrote a.edited.flac (verified)",
        "  Understood: Make it so, as asked.",
        "  Changed: volume -6.0 dB: 0.00-1.00 s",
    ]
    assert (done.returncode, done.stdout.splitlines()) == (0, told)
    source, output = read(tmp_path / "a.flac"), read(tmp_path / "a.edited.flac")
    assert np.array_equal(part(output, 1), part(source, 1))
    assert db(part(output, 0, 0.9)) - db(part(source, 0, 0.9)) == pytest.approx(-6, abs=0.01)
    assert soundfile.info(tmp_path / "a.edited.flac").subtype == "PCM_24"
    assert mutagen.File(tmp_path / "a.edited.flac")["title"] == ["Interview"]
    assert (tmp_path / "a.flac").read_bytes() == before


def test_one_file_that_fails_writes_no_output(tmp_path, run):
    assert run("--audio", "a.flac", "--instruction", "x", "--output", "b.wav").returncode == 1
    assert not (tmp_path / "b.wav").exists()


def test_one_file_says_plainly_when_it_is_unsure(llm, run):
    llm.plans({"tool": "reverb"})
    done = run("--audio", "a.flac", "--instruction", "In a hall")
    assert (done.returncode, "I am not sure that this is right" in done.stdout) == (0, True)
    assert "only a listener can tell" in done.stdout


@pytest.mark.parametrize(("key", "status", "stream"), [("answer", 0, "stdout"), ("decline", 1, "stderr")])
def test_a_question_and_a_request_that_is_no_edit_get_words_and_no_file(llm, tmp_path, run, key, status, stream):
    llm.replies += [{"meaning": "No edit.", key: "There is only a hiss."}]
    done = run("--audio", "a.flac", "--instruction", "Who is there?", "--output", "b.wav")
    assert (done.returncode, "There is only a hiss." in getattr(done, stream)) == (status, True)
    assert ("Wrote" in done.stdout, (tmp_path / "b.wav").exists(), len(llm.requests)) == (False, False, 1)


def test_an_input_is_never_overwritten(tmp_path, run):
    (tmp_path / "link.flac").symlink_to("a.flac")
    done = run("--audio", "a.flac", "--instruction", "x", "--output", "link.flac")
    assert (done.returncode, "never overwritten" in done.stderr) == (2, True)
    (tmp_path / "audio").mkdir()
    save(noise(), tmp_path / "audio/a.wav")
    done = run("--input", write_manifest(tmp_path, record("a", "audio/a.wav")), "--output-dir", ".")
    assert (done.returncode, "lies where this run writes" in done.stderr) == (2, True)
    done = run("--input", write_manifest(tmp_path, record("a")), "--output-dir", ".")
    assert (done.returncode, "no run made it" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["--input", "gone.jsonl"], "gone.jsonl: No such file"),
        (["--input", "test.jsonl", "--id", "b"], "has no item b"),
        (["--input", "test.jsonl", "--config", "huge"], "not one of auto"),
        (["--input", "test.jsonl", "--llm-base-url", f"http://127.0.0.1:{free_port()}/v1"], "Connection error"),
        (["--audio", "a.flac"], "give either"),
        (["--audio", "a.flac", "--instruction", "x", "--output", "b.xyz"], "ends in one of"),
    ],
    ids=["manifest", "id", "config", "server", "flags", "suffix"],
)
def test_a_run_that_cannot_start_says_why_and_exits_with_2(tmp_path, run, flags, reason):
    write_manifest(tmp_path, record("a"))
    done = run(*flags)
    assert (done.returncode, reason in done.stderr, "Traceback" in done.stderr) == (2, True, False)


def test_two_runs_cannot_share_a_folder(tmp_path, run):
    with RunFolder(tmp_path / "logs/test").locked():
        assert "another run is writing" in run("--input", write_manifest(tmp_path, record("a"))).stderr


def test_a_configs_secrets_stay_out_of_the_run_folder(llm, tmp_path, inside):
    save(noise(), tmp_path / "a.flac")
    names = ["SERVER_KEY", "HUB_TOKEN", "STORE_SECRET", "PROXY_PASSWORD"]
    path = without_backends(tmp_path, "[planner.env]\n" + "".join(f'{name} = "sesame"\n' for name in names))
    llm.plans(QUIETER)
    inside("--config", path, "--llm-base-url", llm.url, "--input", write_manifest(tmp_path, record("a")))
    meta = (tmp_path / "logs/test/run_meta.json").read_text()
    assert json.loads(meta)["config"]["planner"]["env"] == dict.fromkeys(names, "***")
    assert "sesame" not in meta
