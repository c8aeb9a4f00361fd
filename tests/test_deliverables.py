"""Subtitles, cut lists, folders and runs that are carried on from. What is written is read back by other code."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import webvtt
from fakes import ToneSpeech, context
from harness import ROOT, save, without_backends
from media import encoded, ffmpeg, needs_ffmpeg, probed
from signals import db, noise
from test_films import film, shown

from agent import AgentError, Editor, replay
from agent.batch import pool
from agent.models.clients import Models
from agent.plan.steps import Plan, Proposal
from agent.runs.folder import RunFolder
from tools.media.reading import read

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
CLIP = noise(4)
QUIETER = {"tool": "volume", "change": "quieter", "db": 6}
CUT = {"tool": "cut", "target": {"start_s": 1, "end_s": 2}}
SPEECH = ToneSpeech("good", "morning", "<b>{all}", "thanks")


@pytest.fixture
def editor(llm, tmp_path):
    with Editor(without_backends(tmp_path), {"planner": {"base_url": llm.url}, "cache": False}) as opened:
        yield opened


@pytest.fixture
def run(llm, tmp_path, inside):
    save(CLIP, tmp_path / "a.wav", "FLOAT")
    return lambda *flags: inside("--config", without_backends(tmp_path), "--llm-base-url", llm.url, *flags)


def plan_file(folder, *steps):
    listed = [
        {"id": f"s{n}", "tool": step["tool"], "args": {k: v for k, v in step.items() if k != "tool"}}
        for n, step in enumerate(steps, 1)
    ]
    (folder / "plan.json").write_text(json.dumps({"steps": listed}))
    return "plan.json"


def gain_db(path):
    return round(db(read(path).samples) - db(CLIP.samples), 1)


def two_speakers(clip, speech):
    """Whoever says "thanks" is the second."""
    return [{"label": str(word == "thanks"), "start_s": a, "end_s": b} for a, b, word in SPEECH.heard(clip)]


@pytest.fixture
def listening(monkeypatch):
    """Give sessions ears for the language of tones, and edit a command's items in this process so that they do too."""
    ears = {**SPEECH.adapters, "diarizer": SimpleNamespace(turns=two_speakers)}
    monkeypatch.setattr(Models, "context", lambda *_, **__: context(**ears))
    monkeypatch.setattr(pool.Pool, "poll", lambda own: iter([pool.process(own.waiting.popleft(), own.job)]))


def cues(path):
    """Read subtitles with FFmpeg, as the start, the end and the text of each."""
    lines = ffmpeg("-i", path, "-f ass -").decode().splitlines()
    rows = [line.split(",", 9) for line in lines if line.startswith("Dialogue")]
    return [(float(row[1][-5:]), float(row[2][-5:]), row[9].strip()) for row in rows]


@needs_ffmpeg
def test_subtitles_hold_the_words_of_the_output_with_their_speakers(editor, listening, tmp_path):
    session = editor.open(save(SPEECH.say("morning", 1, "good", "<b>{all}", 1.5, "thanks"), tmp_path / "talk.wav"))
    session.apply("cut", target={"first_s": 1})
    for name, label in (("a.srt", "Speaker {}: "), ("a.vtt", "")):
        first, second = cues(session.export_subtitles(tmp_path / name))
        assert (first[2], second[2]) == (f"{label.format(1)}good (b)(all)", f"{label.format(2)}thanks")
        assert (first[0], second[0], second[1]) == pytest.approx((0.5, 2.8, 3.2), abs=0.06)
    assert [cue.voice for cue in webvtt.read(tmp_path / "a.vtt")] == ["Speaker 1", "Speaker 2"]
    text = session.export_subtitles(tmp_path / "a.txt").read_text()
    assert text == "Speaker 1: good <b>{all}\n\nSpeaker 2: thanks\n"
    session.apply("mute", target={"first_s": 0.85})
    words = json.loads(session.export_subtitles(tmp_path / "a.json").read_text())["words"]
    assert [(word["text"], word["speaker"]) for word in words] == [("<b>{all}", 1), ("thanks", 2)]
    assert words[1]["end_s"] == pytest.approx(3.1, abs=0.06)


def test_subtitles_without_a_transcriber_are_refused_before_the_edit(run, llm, tmp_path):
    done = run("--audio", "a.wav", "--instruction", "Softer", "--subtitles", "a.srt")
    assert (done.returncode, llm.requests) == (1, []) and "need a transcriber" in done.stderr


def edl_events(path, fps):
    """Read an EDL by the CMX 3600 layout, as the channels and the four times of each event, in frames."""
    rows = [line.split() for line in path.read_text().splitlines() if line[:3].isdecimal()]
    return [
        (
            row[2],
            *(int(np.dot(np.array(re.split("[:;]", code), int), [3600 * fps, 60 * fps, fps, 1])) for code in row[4:]),
        )
        for row in rows
    ]


def otio_tracks(path):
    """Read OpenTimelineIO as plain JSON, as the source's start, the length and the speed of each clip."""

    def clip(entry):
        start, length = (entry["source_range"][key] for key in ("start_time", "duration"))
        speed = [effect["time_scalar"] for effect in entry["effects"]] or [1]
        return start["value"] / start["rate"], length["value"] / length["rate"], speed[0]

    return [
        (track["kind"], [*map(clip, track["children"])]) for track in json.loads(path.read_text())["tracks"]["children"]
    ]


def test_a_cut_list_makes_the_same_cuts_elsewhere(editor, tmp_path):
    import opentimelineio as otio

    session = editor.open(save(CLIP, tmp_path / "my talk.wav", "FLOAT"))
    session.apply("cut", target={"start_s": 1, "end_s": 2})
    labels = np.loadtxt(session.export_cut_list(tmp_path / "a.txt"), usecols=(0, 1), delimiter="\t", ndmin=2)
    kept = np.delete(CLIP.samples[0], np.arange(*(labels[0] * CLIP.rate_hz).round().astype(int)))
    assert len(labels) == 1 and np.mean(kept == session.samples[:, 0]) > 0.99
    session.apply("move", target={"start_s": 2, "end_s": 3}, to={"at": "start"})
    session.apply("speed", change="faster", factor=2.5, target={"start_s": 2, "end_s": 3})
    assert otio_tracks(session.export_cut_list(tmp_path / "a.otio")) == [
        ("Audio", [(3, 1, 1), (0, 1, 1), (2, 0.4, 2.5)])
    ]
    assert '"my%20talk.wav"' in (tmp_path / "a.otio").read_text()
    edl = session.export_cut_list(tmp_path / "a.edl")
    assert edl_events(edl, 25) == [("A", 75, 100, 0, 25), ("A", 0, 25, 25, 50), ("A", 50, 75, 50, 60)]
    clips = list(otio.adapters.read_from_file(str(edl), rate=25).find_clips())
    assert ([clip.name for clip in clips], clips[2].effects[0].time_scalar) == (["my talk.wav"] * 3, 2.5)
    assert "plays at speed 2.5" in session.export_cut_list(tmp_path / "a.txt").read_text()
    with pytest.raises(AgentError, match=r"\.otio, \.edl, \.txt"):
        session.export_cut_list(tmp_path / "a.aaf")


@needs_ffmpeg
def test_a_films_cut_list_counts_from_its_timecode_and_keeps_what_is_mixed_in(editor, tmp_path):
    ffmpeg("-i", film(tmp_path / "a.mp4"), "-c:v copy -c:a pcm_s16le -timecode 01:00:00:00", tmp_path / "a.mov")
    session = editor.open(tmp_path / "a.mov", save(noise(2), tmp_path / "bed.wav"))
    session.apply("trim", keep={"start_s": 2, "end_s": 5})
    session.apply("mix", add=[{"input": "audio2"}])
    with pytest.warns(UserWarning, match="lacks what was mixed in"):
        assert edl_events(session.export_cut_list(tmp_path / "a.edl"), 25) == [("B", 90050, 90125, 0, 75)]
    tracks = otio_tracks(session.export_cut_list(tmp_path / "a.otio"))
    assert tracks == [("Video", [(3602, 3, 1)]), ("Audio", [(3602, 3, 1)]), ("Audio", [(0, 2, 1)])]


@needs_ffmpeg
def test_a_folder_is_edited_file_by_file_and_resumed(run, tmp_path):
    (raw := tmp_path / "raw").mkdir()
    save(noise(3, 48000, 2), raw / "one.flac", "PCM_24")
    encoded(noise(3, 22050), raw / "one.mp3")
    encoded(noise(3), raw / "old.au")
    for name in ("broken.wav", "notes.pdf", "._one.flac"):
        (raw / name).write_text("not audio")
    flags = "--audio", "raw", "--output", "out", "--plan", plan_file(tmp_path, CUT), "--cut-list", "edl"
    done, out = run(*flags), tmp_path / "out"
    assert done.returncode == 1 and "4/4" in done.stderr and "notes.pdf" in done.stderr
    assert "broken.wav: failed, not written" in done.stdout and "3 verified" in done.stdout
    names = ["old.au.wav", "old.edl", "one.flac", "one.flac.edl", "one.mp3", "one.mp3.edl"]
    assert sorted(path.name for path in out.iterdir()) == names
    info, mp3 = soundfile.info(out / "one.flac"), probed(out / "one.mp3")["streams"][0]
    assert (info.samplerate, info.channels, info.subtype, info.duration) == (48000, 2, "PCM_24", 2)
    assert (mp3["codec_name"], mp3["sample_rate"]) == ("mp3", "22050")

    (raw / "broken.wav").unlink()
    (out / "one.mp3").unlink()
    done = run(*flags)
    assert (done.returncode, (out / "one.mp3").exists()) == (0, True) and "2 of 3 items are already done" in done.stderr
    assert replay.main([str(tmp_path / "logs/out.plan"), "--id", "one.flac", "--workers", "1"]) == 0
    for output, phrase in (("raw", "holds the inputs"), ("b.wav", "must be a folder")):
        assert phrase in run("--audio", "raw", "--output", output, "--plan", "plan.json").stderr


def test_files_given_together_are_never_dropped_in_silence(run, tmp_path):
    save(noise(1), tmp_path / "b.wav")
    flags = "--audio", "a.wav", "b.wav", "--plan", plan_file(tmp_path, QUIETER)
    done = run(*flags)
    assert done.returncode == 0 and "(incomplete)" in done.stdout and "nothing of b.wav is in the output" in done.stdout
    assert run(*flags, "--require-verified").returncode == 3
    assert run(*flags, "--output", "each/", "--require-verified").returncode == 0
    assert (gain_db(tmp_path / "each/a.wav"), read(tmp_path / "each/b.wav").duration_s) == (-6, 1)
    plan_file(tmp_path, {"tool": "concatenate", "parts": [{"input": "audio1"}, {"input": "audio2"}]})
    assert run(*flags, "--require-verified").returncode == 0


def test_a_run_is_carried_on_from_its_own_originals(run, llm, editor, tmp_path):
    def carry_on(output):
        return run("--continue", "run", "--instruction", "Go on", "--output", output)

    llm.plans(QUIETER)
    run("--audio", "a.wav", "--instruction", "Softer", "--output", "1.wav", "--output-dir", "run")
    assert "is an input" in carry_on("a.wav").stderr
    (tmp_path / "a.wav").unlink()
    llm.plans({"tool": "reverse"})
    assert (carry_on("2.wav").returncode, gain_db(tmp_path / "2.wav")) == (0, -6)
    assert "Earlier request: Softer" in json.dumps(llm.requests[-1])
    assert (carry_on("failed.wav").returncode, (tmp_path / "failed.wav").exists()) == (1, False)
    llm.plans({"tool": "undo", "steps": ["s1"]})
    assert carry_on("3.wav").returncode == 0
    assert np.array_equal(read(tmp_path / "3.wav").samples, CLIP.samples[:, ::-1])
    assert replay.main([str(tmp_path / "run/continued/3"), "--workers", "1"]) == 0

    session = editor.resume(tmp_path / "run")
    for name in ("3.wav", "2.wav", "1.wav"):
        assert np.array_equal(session.samples.T, read(tmp_path / name).samples) and session.status == "verified"
        assert session.undo()
    assert not session.undo()
    with pytest.raises(AgentError, match="one of these: edit"):
        editor.resume(tmp_path / "run", "other")

    save(CLIP, tmp_path / "a.wav", "FLOAT")  # A run that is made anew leaves behind what followed the old one.
    run("--audio", "a.wav", "--plan", plan_file(tmp_path, CUT), "--output", "4.wav", "--output-dir", "run")
    assert len(editor.resume(tmp_path / "run").samples) == 3 * CLIP.rate_hz


def test_a_run_that_was_incomplete_stays_so(run, llm, editor, tmp_path):
    llm.plans(QUIETER | {"db": 2}, expect={"quieter": "all", "db": 12})
    assert run("--audio", "a.wav", "--instruction", "Down 12 dB", "--output-dir", "run").returncode == 0
    llm.plans({"tool": "reverse"})
    assert run("--continue", "run", "--instruction", "Backwards", "--require-verified").returncode == 3
    assert editor.resume(tmp_path / "run").status == "incomplete"
    assert RunFolder(tmp_path / "run/continued/1").result("edit").written == [str(tmp_path / "a.edited-2.wav")]


def test_a_revision_is_undone_alone():
    def patched(plan, round, tool, replaces=None, **args):
        return plan.patched([Proposal(meets="", tool=tool, args=args, replaces=replaces)], round)

    first = patched(Plan(), 1, "volume", change="quieter", db=10)
    less = patched(first, 2, "adjust", step="s1", effect="less")
    more = patched(less, 3, "adjust", step="s2", effect="more")
    assert [(each.id, each.round) for each in more.changes] == [("s1", 1), ("s2", 2), ("s3", 3)]
    assert [patched(more, 4, "undo", steps=ids).steps[0].scale for ids in (["s3"], ["s2"], ["s2", "s3"])] == [
        0.55,
        1.6,
        1,
    ]
    assert patched(more, 4, "undo", steps=["s1", "s2"]).changes == []
    other = patched(first, 2, "volume", "s1", change="quieter", db=3)
    assert patched(Plan.model_validate_json(other.model_dump_json()), 3, "undo", steps=["s2"]).steps == first.steps


def test_writing_the_outputs_does_not_count_against_the_budget(monkeypatch):
    own = object.__new__(pool.ItemProcess)
    own.job = SimpleNamespace(config=SimpleNamespace(budgets=SimpleNamespace(seconds=1)))
    answers = [pool.MoreTime(100)]
    own.pipe = SimpleNamespace(send=lambda _: None, poll=lambda: bool(answers), recv=answers.pop)
    monkeypatch.setattr(own, "_abandon", lambda reason: reason)
    own.begin(None)
    own.started -= pool.GRACE_S + 50
    assert (own.poll(), own.poll()) == (None, None)
    own.started -= 60
    assert "stopped" in own.poll()


@pytest.mark.parametrize("command", ["evaluate", "submit", "doctor", "serve", "mmae"])
def test_ctrl_c_during_the_imports_gives_no_traceback(command):
    code = (
        "import os, runpy, signal, sys\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "sys.addaudithook(lambda event, a: event == 'import' and a[0] == 'argparse' and os.kill(os.getpid(), 2))\n"
        f"runpy.run_module('agent.{command}', run_name='__main__')"
    )
    done = subprocess.run([sys.executable, "-c", code, "--help"], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "Interrupted.\n")


@needs_ffmpeg
def test_the_recipes_do_what_they_say(run, llm, listening, tmp_path):
    lines = (ROOT / "docs/recipes.md").read_text().splitlines()
    video, words, lists, folder, first, second, script, *_ = (
        shlex.split(line)[2:] for line in lines if line.startswith("audio-editing-agent run")
    )
    film(tmp_path / "film.mp4")
    (tmp_path / "memos").mkdir()
    shutil.copy(save(SPEECH.say("good", 2.5, "thanks"), tmp_path / "talk.wav"), tmp_path / "memos")
    opening = {"tool": "cut", "target": {"first_s": 2}}

    def ran(flags, *steps):
        for step in steps:
            llm.plans(step)
        done = run(*flags)
        assert done.returncode == 0, done

    ran(video, opening)
    assert list(shown(tmp_path / "short.mp4")[:2]) == [50, 51]
    ran(words)
    assert [text for *_, text in cues(tmp_path / "talk.srt")] == ["Speaker 1: good", "Speaker 2: thanks"]
    assert not list(tmp_path.glob("talk.edited*"))
    ran(lists, opening)
    assert edl_events(tmp_path / "film.edl", 25)[0][1] == 50 == 25 * otio_tracks(tmp_path / "film.otio")[0][1][0][0]
    ran(folder, QUIETER)
    assert "thanks" in (tmp_path / "softer/talk.txt").read_text()
    ran(first, QUIETER)
    ran(second, {"tool": "adjust", "step": "s1", "effect": "less"})
    ran(script, QUIETER)
    levels_db = [db(read(tmp_path / name).samples) for name in ("softer/talk.wav", "talk.wav", "soft.wav", "final.wav")]
    assert [after - before for before, after in pairwise(levels_db)] == pytest.approx([6, -3.3, -2.7], abs=0.1)
