"""No run overwrites another, or a file that nobody named, and none passes old results off as new."""

import json
import os
import subprocess

import pytest
from fakes import placed
from harness import command, save, without_backends, write_manifest
from media import ffmpeg
from signals import noise

from agent import Editor, replay
from agent.runs import provenance
from agent.runs.folder import RunFolder
from tools.media.reading import read

REVERSE = {"tool": "reverse"}


@pytest.fixture
def flipped(inside, tmp_path):
    (tmp_path / "plan.json").write_text(json.dumps({"steps": [{"id": "s1", **REVERSE}]}))

    def run(*arguments):
        done = inside("--plan", "plan.json", "--config", without_backends(tmp_path), *arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    return run


def recording(path, seed=0):
    path.parent.mkdir(exist_ok=True)
    return save(noise(0.5, seed=seed), path)


def is_flipped(output, source):
    return (read(output).samples == read(source).samples[:, ::-1]).all()


def test_files_and_manifests_of_one_name_get_a_run_folder_each(flipped, tmp_path):
    for seed, name in enumerate(("ep1", "ep2")):
        write_manifest(recording(tmp_path / name / "talk.wav", seed).parent, {"id": "a", "audio": "talk.wav"})
        said = flipped("--audio", f"{name}/talk.wav")
        flipped("--input", f"{name}/test.jsonl")
    assert "logs/talk.edited.wav-2.plan" in said
    with Editor(without_backends(tmp_path)) as editor:
        for name, number in (("ep1", ""), ("ep2", "-2")):
            for run in (f"talk.edited.wav{number}.plan", f"test{number}.plan"):
                samples = editor.resume(tmp_path / "logs" / run).samples
                assert (read(tmp_path / name / "talk.wav").samples == samples[::-1].T).all()
    assert "already done in logs/test-2.plan" in flipped("--input", "ep2/test.jsonl")


def test_a_run_that_is_made_again_keeps_the_earlier_one_whole(flipped, tmp_path):
    first, second = recording(tmp_path / "a.wav"), recording(tmp_path / "b.wav", 1)
    flipped("--audio", first, "--output", "out.wav")
    assert "earlier/1" in flipped("--audio", second, "--output", "out.wav")
    with Editor(without_backends(tmp_path)) as editor:
        assert (read(first).samples == editor.resume(tmp_path / "logs/out.wav.plan/earlier/1").samples[::-1].T).all()


def test_a_folders_outputs_replace_only_what_that_run_wrote_from_the_same_recording(flipped, tmp_path):
    source, out, arguments = (
        recording(tmp_path / "card/a.wav"),
        tmp_path / "out",
        ("--audio", "card", "--output", "out/"),
    )
    flipped(*arguments)
    monday = (out / "a.wav").read_bytes()
    assert "already done" in flipped(*arguments)
    (out / "a.wav").write_bytes(b"")
    assert "already done" not in flipped(*arguments) and (out / "a.wav").read_bytes() == monday
    recording(source, seed=1)
    assert "a.wav goes by a-2.wav" in flipped(*arguments)
    assert (out / "a.wav").read_bytes() == monday and is_flipped(out / "a-2.wav", source)
    assert "already done" in flipped(*arguments)
    retouched = recording(out / "a-2.wav", seed=2).read_bytes()
    assert "already done" not in flipped(*arguments)
    assert (out / "a-2.wav").read_bytes() == retouched and is_flipped(out / "a-3.wav", source)


@pytest.mark.parametrize("what", ["code", "prompts", "library sounds", "weights behind the planner's address"])
def test_resuming_edits_again_what_was_made_with_something_else(llm, inside, tmp_path, monkeypatch, what):
    recording(tmp_path / "a.wav"), recording(tmp_path / "sounds/bell.wav")
    manifest = write_manifest(tmp_path, {"id": "a", "audio": "a.wav", "instruction": "Flip it"})
    flags = ["--input", manifest, "--config", without_backends(tmp_path), "--sound-library", "sounds", "--no-cache"]
    llm.plans(REVERSE), llm.plans(REVERSE)
    assert inside(*flags, "--llm-base-url", llm.url).returncode == 0
    assert "already done" in inside(*flags, "--llm-base-url", llm.url).stderr
    match what:
        case "code":
            monkeypatch.setattr(provenance, "code", lambda: "other")
        case "prompts":
            monkeypatch.setattr(provenance.software, "prompts", lambda: {"read.md": "other"})
        case "library sounds":
            save(noise(1), tmp_path / "sounds/bell.wav")
        case _:
            monkeypatch.setattr(provenance, "listed_models", lambda _: [{"id": "scripted", "root": "other"}])
    said = inside(*flags, "--llm-base-url", llm.url).stderr
    assert f"Changed since then: {what}." in said and not llm.replies
    assert RunFolder(tmp_path / "logs/test/earlier/1").result("a").status == "verified"


def test_two_commands_that_carry_on_at_once_both_count(llm, flipped, tmp_path):
    flipped("--audio", recording(tmp_path / "a.wav"), "--output-dir", "run")
    for _ in range(2):
        llm.plans({"tool": "volume", "change": "quieter", "db": 6})
    flags = ["--config", without_backends(tmp_path), "--llm-base-url", llm.url, "--continue", "run"]
    both = [subprocess.Popen(command(*flags, "--instruction", "Down 6 dB"), cwd=tmp_path) for _ in range(2)]
    assert [each.wait(120) for each in both] == [0, 0]
    plan = json.loads((tmp_path / "run/continued/2/items/edit/plan.json").read_text())
    assert [step["tool"] for step in plan["steps"]] == ["reverse", "volume", "volume"]


def test_nothing_made_from_a_private_input_can_be_read_by_others(flipped, tmp_path):
    recording(tmp_path / "a.wav").chmod(0o600)
    usual = os.umask(0o022)
    try:
        flipped("--audio", "a.wav", "--output", "out.wav", "--output-dir", "run")
    finally:
        os.umask(usual)
    made = [tmp_path / "out.wav", tmp_path / "run", *(tmp_path / "run").rglob("[!.]*")]
    assert [path for path in made if path.stat().st_mode & 0o077] == []


def test_the_report_to_share_has_verified_results_and_nothing_of_the_originals(llm, inside, tmp_path):
    recording(tmp_path / "a.wav")
    records = [{"id": name, "audio": "a.wav", "instruction": "Flip what Mirela says"} for name in ("done", "refused")]
    llm.plans(REVERSE)
    inside(
        "--input", write_manifest(tmp_path, *records), "--config", without_backends(tmp_path), "--llm-base-url", llm.url
    )
    shared = tmp_path / "logs/test/report-to-share"
    assert sorted(path.name for path in shared.iterdir()) == ["done.wav", "index.html"]
    page = (shared / "index.html").read_text()
    assert 'src="done.wav"' in page and "reverse" in page and "Mirela" not in page and str(tmp_path) not in page


def test_a_pause_is_where_every_track_of_the_file_is_quiet_in_a_run_and_its_replay(inside, tmp_path):
    host, guest = (save(placed(noise(1), start_s, 7), tmp_path / f"{start_s}.wav") for start_s in (1, 5))
    ffmpeg("-i", host, "-i", guest, "-map 0 -map 1 -c:a flac", tmp_path / "both.mka")
    (tmp_path / "plan.json").write_text(json.dumps({"steps": [{"id": "s1", "tool": "remove_silence"}]}))
    flags = ["--config", without_backends(tmp_path), "--output", "out.mka", "--output-dir", "run"]
    assert inside("--audio", "both.mka", "--plan", "plan.json", *flags).returncode == 0
    for track, source in enumerate((host, guest), 1):
        output = read(tmp_path / "out.mka", track)
        assert output.duration_s < 4
        assert (output.samples**2).sum() == pytest.approx((read(source).samples ** 2).sum(), rel=0.02)
    assert replay.main([str(tmp_path / "run"), "--workers", "1"]) == 0
