import json
import os
import shutil
import subprocess
import sys
import tarfile
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest
from conftest import serving
from fakes import placed, summed
from harness import ROOT, save, without_backends, write_manifest
from replies import expects
from signals import chain, noise, tone

from agent import arithmetic, config, replay, submit
from agent.budget import Meter
from agent.challenge.submission import keys
from agent.judging.assessment import without_rubric
from agent.models.servers import Servers
from agent.plan.steps import Plan, Step
from agent.reproduce import distances
from agent.reproduce.distances import Edited
from agent.runs import manifest, meta
from agent.runs.folder import RunFolder
from agent.runs.item import Job, process
from agent.trace import audio, reader, recording, writer
from agent.trace.events import PlanGiven
from agent.trace.files import Files
from agent.trace.playback import Playback, RecordedChat
from tools.backends.client import Backends
from tools.backends.llm import chat
from tools.backends.llm.chat import Chat, Endpoint, Prompt
from tools.captions import Captioner
from tools.context import Context
from tools.errors import InputError
from tools.media import sound_library
from tools.media.reading import read
from tools.music.composing import composed

QUIETER = {"tool": "volume", "change": "quieter", "db": 6}
REVERSE, CREAK = {"tool": "reverse"}, {"tool": "add", "sound": "creak", "place": {"at_s": 1}}
SAVED = Plan(steps=[Step(id="s1", tool="reverse"), Step(id="s2", tool="fade", args={"direction": "out"})])
# Each item's rounds: the instruction, and a step for each attempt.
ITEMS = {
    "repaired": [("Down 6 dB from 1 to 2 s", QUIETER, QUIETER | {"target": {"start_s": 1, "end_s": 2}})],
    "undone": [("Flip it", REVERSE), ("Down 6 dB", QUIETER), ("Undo the flip", {"tool": "undo", "steps": ["s1"]})],
    "separated": [("Whistle down 6 dB", QUIETER | {"target": {"sound": "whistle"}})],
    "generated": [("A creak at 1 s", CREAK)],
    "library": [("A bell at 1 s", CREAK | {"sound": "bell"})],
    "lacking": [("Flip it", REVERSE), ("A zebra at 1 s", CREAK | {"sound": "zebra"})],
    "refused": [("Flip it",)],
}
OTHERS = ["unreadable", "late", "cut short", "saved", "steered"]


def bound(folder, leak=0):
    binding = f'adapter = "replay_adapters:Bands"\noptions.leak = {leak}\nenv.PYTHONPATH = "{ROOT / "tests"}:{ROOT}"'
    roles = ("event_detector", "sound_separator", "sound_maker")
    return without_backends(folder, "".join(f"[[backends.{role}]]\n{binding}\n" for role in roles))


def steer(session, instructions):
    """As a person does in the debugger: try one plan, then go back to another."""
    renderer = session.renderer
    for plan in (SAVED, SAVED.without("s1")):
        renderer.context.backends.emit(PlanGiven(plan=plan))
        rendering = renderer.render(plan)
    session.outcome = without_rubric(rendering)


def finish(job, items, models=None):
    job.folder.write_submission(items)
    results = [job.folder.result(item.id) for item in items]
    meta.write(job.folder, job.config, models or {}, results, datetime.now(UTC))


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A run whose inputs, library and servers are gone."""
    root, folder = tmp_path_factory.mktemp("sources"), RunFolder(tmp_path_factory.mktemp("replay") / "run")
    source = save(summed(tone(200, 3, peak=0.2), placed(tone(3000, 1, peak=0.2), 1, 3)), root / "in.wav")
    (root / "sounds").mkdir()
    save(tone(5000, 0.5), root / "sounds/bell.wav")
    (root / "sounds/labels.csv").write_text("file,label,source,licence\nbell.wav,bell,a foundry,CC0\n")
    (root / "broken.wav").write_text("not audio")
    items = []

    def edit(name, *instructions, path=source, **changes):
        items.append(manifest.checked(name, [path], list(instructions)))
        process(items[-1], replace(job, **changes))
        llm.replies.clear()

    with serving() as llm, ExitStack() as stack:
        loaded = config.load(bound(root), {"planner": {"base_url": llm.url}, "cache": False})[0]
        servers = stack.enter_context(closing(Servers(loaded, sound_library.read(root / "sounds"), root, print)))
        job = Job(loaded, folder, servers.start_all())
        for name, rounds in ITEMS.items():
            for _, *steps in (each for each in rounds if each[1:]):
                llm.plans(*steps)
            edit(name, *(instruction for instruction, *_ in rounds))
        edit("unreadable", "Flip it", path=root / "broken.wav")

        def hurried(renderer):
            def use_up_the_time(_):
                renderer.meter.started -= loaded.budgets.seconds
                return expects({"quieter": "all"})

            llm.plans(REVERSE)
            llm.replies += [use_up_the_time]
            return job.models.planner(renderer)

        edit("late", "Flip it", "Down 6 dB", models=replace(job.models, planner=hurried))
        one_call = loaded.model_copy(update={"budgets": config.Budgets(tool_calls=1)})
        edit("cut short", "-", config=one_call, plan=SAVED, author="saved plan")
        edit("saved", "-", plan=SAVED, author="saved plan")
        edit("steered", "-", driver=steer, author="person")
        finish(job, items, servers.describe())
    shutil.rmtree(root)
    return folder.root


@pytest.fixture
def run(made, tmp_path):
    return shutil.copytree(made, tmp_path / "far away/run #2")


@pytest.fixture
def replayed(run, capsys):
    def command(*flags, status, folder=run):
        found = replay.main([str(folder), *map(str, flags)])
        said = capsys.readouterr().out
        assert found == status, said
        return said

    return command


def contents(folder):
    return {path: path.is_file() and (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*")}


def events(run, name, kind):
    return [event for event in reader.read(run / "items" / name) if event.event == kind]


def rewrite(path, change):
    """`change` edits each JSON line in place, and returns True for one that is to go."""
    lines = path.read_text().splitlines() if path.suffix == ".jsonl" else [path.read_text()]
    path.write_text("".join(json.dumps(each) + "\n" for each in map(json.loads, lines) if change(each) is not True))


def nudge(path, subtype="FLOAT"):
    """By the least that 16 bits can show, in one sample."""
    samples = (clip := read(path)).samples.copy()
    samples[0, 100] += 2**-15
    save(clip.holding(samples), path, subtype)


def test_the_run_holds_every_kind_of_item(made):
    statuses = {name: RunFolder(made).result(name).status for name in [*ITEMS, *OTHERS]}
    assert [name for name, status in statuses.items() if status == "failed"] == ["refused", "unreadable", "cut short"]
    assert [each.chosen for each in events(made, "repaired", "round_ended")] == [2]
    assert [step["id"] for step in json.loads((made / "items/undone/plan.json").read_text())["steps"]] == ["s2"]
    assert "sound_separator" in {each.role for each in events(made, "separated", "model_call")}
    assert len(events(made, "generated", "chosen")[0].candidates) == 3
    assert events(made, "library", "chosen")[0].licence == "CC0"
    assert statuses["lacking"] == "unsupported"
    assert [each.budget for each in events(made, "late", "budget_ended")] == ["seconds"]
    assert len(events(made, "cut short", "tool_call")) == 1


def test_a_moved_run_replays_with_no_model_cache_or_library_and_stays_as_it_is(run, tmp_path):
    before, env = contents(run), os.environ | {"AGENT_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-m", "agent.replay", run, "--workers", "2", "--output-dir", "again"]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=300)
    assert (done.returncode, "Items: 12 identical." in done.stdout) == (0, True), done.stdout + done.stderr
    assert contents(run) == before
    assert not (tmp_path / "cache").exists()
    assert (tmp_path / "again/generated.wav").read_bytes() == (run / "audio/generated.wav").read_bytes()


def test_generated_candidates_are_chosen_among_again_where_there_was_no_library(run, replayed):
    rewrite(run / "run_meta.json", lambda record: record["models"].pop("sound_library"))
    replayed("--id", "generated", "--id", "library", status=0)
    rewrite(run / "items/generated/trace.jsonl", lambda event: event.get("role") == "sound_maker")
    assert "not recorded: make, of the sound maker" in replayed("--id", "generated", status=1)


def test_a_changed_input_artifact_or_output_is_named(run, replayed):
    nudge(run / "items/undone/input-audio1.wav")
    nudge(run / "audio/saved.wav", "PCM_16")
    nudge(run / "audio/refused.wav", "PCM_16")
    nudge(run / "items/repaired" / (rejected := audio.name(events(run, "repaired", "tool_call")[0].stored)))
    stems = next(each.reply for each in events(run, "separated", "model_call") if each.role == "sound_separator")
    (run / "items/separated" / (stem := audio.name(stems["target"]["sha256"]))).unlink()
    nudge(run / "items/library" / audio.name(events(run, "library", "chosen")[0].audio))
    rewrite(run / "items/steered/plan.json", lambda plan: plan["steps"][0]["args"].update(direction="in"))
    shutil.copy(run / "audio/late.wav", run / "audio/stray.wav")
    said = replayed(status=1)
    for line in (
        "undone: different\n  changed input: audio1, input-audio1.wav\n",
        "saved: different\n  changed output: audio/saved.wav\n",
        "refused: different\n  changed output: audio/refused.wav\n",
        f"repaired: different\n  changed artifact: {rejected}, the result of step s1\n",
        f"separated: different\n  missing artifact: {stem}, a reply of the sound separator\n",
        "the sound chosen for 'bell'\n",
        "steered: different\n  changed artifact: plan.json",
        "stray: different\n  trace.jsonl: No such file",
        "Items: 8 different, 5 identical.",
    ):
        assert line in said


def test_the_first_step_that_differs_is_named(run, replayed):
    def louder(event):
        for step in [*event.get("patch", []), event.get("step", {})]:
            if step.get("tool") == "volume":
                step["args"]["db"] = 5

    rewrite(run / "items/undone/trace.jsonl", louder)
    said = replayed("--id", "undone", status=1)
    assert "first difference at step s2 (volume) of round 2, attempt 1: its samples hash to" in said
    assert ("spectrum 1.00 dB apart" in said, "round 3" in said) == (True, False)


def test_a_changed_choice_of_attempt_is_a_difference(run, replayed):
    rewrite(run / "items/repaired/trace.jsonl", lambda event: event.update(chosen=1))
    assert "first difference at the output" in replayed("--id", "repaired", status=1)


def test_a_call_that_was_not_recorded_is_a_difference_and_reaches_no_model(run, replayed, monkeypatch):
    monkeypatch.delattr("socket.socket")
    rewrite(run / "items/separated/trace.jsonl", lambda event: event.get("role") == "sound_separator")
    said = replayed("--id", "separated", status=1)
    assert "step s1 (volume) of round 1, attempt 1: it makes a call that was not recorded: separate" in said


def test_a_changed_model_prompt_or_package_is_named_and_fails_a_strict_replay(run, replayed):
    def age(record):
        record["prompts"]["reading.md"], record["versions"]["numpy"] = "0", "0.1"
        record["models"]["sound_separator"]["models"] = [{"id": "lab/other"}]
        small = config.load("small")[0].model_dump(mode="json")["backends"]["transcriber"]
        small[0]["models"][0]["revision"] = "older"
        record["config"] |= {"name": "small", "backends": {"transcriber": small}}
        record["models"]["transcriber"] = {"adapter": small[0]["adapter"], "models": small[0]["models"]}

    rewrite(run / "run_meta.json", lambda record: record.update(commit=None))
    assert "changed" not in replayed("--id", "separated", "--strict", status=0)
    rewrite(run / "run_meta.json", age)
    said = replayed("--id", "separated", status=0)
    for line in (
        "changed prompt: reading.md\n",
        f"changed package: numpy was 0.1, and is {np.__version__}\n",
        "changed model: separated had replay_adapters:Bands as the sound separator, which run_meta.json does not list",
        "changed model: the transcriber was openai/whisper-base@older",
    ):
        assert line in said
    replayed("--id", "separated", "--strict", status=1)


def test_an_item_from_before_a_resume_has_the_models_that_it_had_then(run, replayed):
    def resume(record):
        models = record["models"]
        models["sound_separator-earlier-1"] = models["sound_separator"]
        models["sound_separator"] = {"adapter": "lab:Drawing", "modes": ["generative"]}

    rewrite(run / "run_meta.json", resume)
    assert "changed model" not in replayed("--id", "separated", status=0)


def test_an_audio_llms_pick_and_a_translation_come_from_the_trace(llm, tmp_path):
    clips, prompt = [noise(0.1), tone(440, 0.1)], Prompt([], [chat.said("user", "Good day")])
    llm.replies += ["No", "Yes", "Bonjour"]

    def decide(backends):
        pick = Captioner(Context(backends=backends)).favourite(clips, [1, 0.9], "Is it a tone?")
        return pick, backends.translator.ask(prompt, None, seed=0, max_tokens=9, emit=backends.emit).text

    with writer.Trace(tmp_path, Meter()) as written:
        chats = {role: Chat(Endpoint(llm.url, "scripted"), role) for role in ("captioner", "translator")}
        assert decide(Backends(emit=written.emit, **chats)) == (1, "Bonjour")
    playback = Playback(recording.read(tmp_path), Files(tmp_path, ()))
    assert decide(Backends(**{role: RecordedChat(role, playback) for role in chats})) == (1, "Bonjour")
    assert len(llm.requests) == 3


def test_the_models_run_again_within_tolerance(run, replayed, tmp_path):
    flags = "--rerun-models", "--config", bound(tmp_path), "--id", "generated", "--id", "separated"
    before, said = contents(run), replayed(*flags, status=0)
    assert "Tolerances: length 0.02 s" in said
    assert "generated: within tolerance\n  step s1 (add) of round 1, attempt 1: length 0.000 s, waveform" in said
    assert "1 identical, 1 within tolerance" in said
    assert contents(run) == before


@pytest.mark.parametrize(("leak", "status", "verdict"), [(0.001, 0, "within tolerance"), (0.5, 1, "beyond -30 dB")])
def test_another_model_is_named_and_measured(replayed, tmp_path, leak, status, verdict):
    said = replayed("--rerun-models", "--id", "separated", "--config", bound(tmp_path, leak), status=status)
    assert verdict in next(line for line in said.splitlines() if "step s1 (volume)" in line)
    assert f"changed model: the sound separator had the options {{'leak': 0}}, and has {{'leak': {leak}}}" in said


def test_distances_look_at_what_was_edited():
    def excesses(part, drawn):
        old, new = (Edited(chain(each, quiet), [(0, each.duration_s)]) for each in (tone(440, 1), part))
        return [limit.split()[-1] for limit in distances.between(old, new, drawn).excesses]

    quiet, inverted = noise(20, 16000), tone(440, 1).holding(-tone(440, 1).samples)
    assert (excesses(tone(440, 1), False), excesses(inverted, False)) == ([], ["waveform"])
    assert (excesses(inverted, True), excesses(tone(440, 1.3), True)) == ([], [])
    assert (excesses(tone(2000, 1), True), excesses(tone(440, 2), True)) == (["spectrum"], ["length"])


def test_a_run_from_before_inputs_were_kept(run, replayed, tmp_path):
    def as_then(event):
        for name in {"item_began": ["author"], "item_ended": ["exported"], "chosen": ["seed"]}.get(event["event"], []):
            del event[name]

    for name in ("library", "separated"):
        rewrite(run / "items" / name / "trace.jsonl", as_then)
        (run / "items" / name / "input-audio1.wav").replace(tmp_path / "in.wav")
    said = replayed("--id", "library", status=1)
    assert "library: not replayable\n  the run has no copy of its inputs (in.wav), and they moved" in said
    path = write_manifest(tmp_path, *({"id": name, "audio": "in.wav", "instruction": "-"} for name in ITEMS))
    replayed("--id", "library", "--id", "separated", "--input", path, status=0)
    nudge(run / "audio/library.wav", "PCM_16")
    assert "changed output" in replayed("--id", "library", "--input", path, status=1)


def test_the_one_file_form_keeps_its_own_defaults_and_limits(replayed, tmp_path):
    plan = Plan(steps=[Step(id="s1", tool="pause", args={"place": {"at": "end"}, "length_s": 301})])
    loaded = config.load(without_backends(tmp_path), {"cache": False}, one_file=True)[0]
    job = Job(loaded, RunFolder(tmp_path / "one"), output=tmp_path / "out.flac", plan=plan)
    item = manifest.checked("edit", [save(noise(1, 2000), tmp_path / "in.flac")], ["-"])
    assert process(item, job).status == "verified"
    finish(job, [item])
    (tmp_path / "in.flac").unlink()
    assert "1 identical" in replayed(status=0, folder=job.folder.root)


def test_the_run_in_the_audit_bundle_replays(run, replayed, tmp_path, monkeypatch):
    for name in keys.ALWAYS:
        monkeypatch.delenv(name, raising=False)
    RunFolder(run).write_submission([manifest.Item(name, (), ()) for name in ITEMS])
    rewrite(run / "run_meta.json", lambda record: record.update(manifest=None))
    (weights := tmp_path / "w.toml").write_text(
        'id="a/b"\nrevision="c"\nlicence="d"\nreleased=2025-01-01\nevidence="e"'
    )
    assert submit.main([str(run), "--weights", f"planner={weights}"]) == 0
    with tarfile.open(run / "upload/audit.tar") as tar:
        tar.extractall(tmp_path, filter="data")
    assert "-m agent.audit audit.tar" in (tmp_path / "audit/README.md").read_text()
    assert "Items: 7 identical." in replayed(status=0, folder=tmp_path / "audit")


def test_a_damaged_or_unfinished_trace_costs_one_item(run, replayed):
    (run / "items/saved/trace.jsonl").write_text("[]\n")
    for name in ("undone", "late"):
        rewrite(run / "items" / name / "trace.jsonl", lambda event: event["event"] == "item_ended")
    rewrite(run / "submission.jsonl", lambda row: row["id"] == "late")
    said = replayed(*(f"--id={name}" for name in ("saved", "undone", "late", "refused")), status=1)
    assert "saved: different\n  trace.jsonl, line 1: this is not an event" in said
    assert "undone: different\n  it is submitted, but its trace stops before its end" in said
    assert "2 different, 1 identical, 1 unfinished" in said


def test_what_cannot_be_replayed_at_all_is_refused(run):
    for arguments, reason in (
        ([run.parent], "no run_meta.json"),
        ([run / "run_meta.json"], "is a file"),
        ([run, "--id", "nobody"], "has no item nobody"),
        ([run, "--output-dir", run / "audio"], "leaves as it is"),
    ):
        with pytest.raises(InputError, match=reason):
            replay.main(list(map(str, arguments)))


def test_the_arithmetic_goes_neither_by_the_cores_nor_by_avx_512():
    script = (
        "import agent.batch, hashlib, os, numpy as np; x = np.random.default_rng(0).random(200_000);"
        "print(x @ x, hashlib.sha256(x.astype('f') ** 1.5).hexdigest(), 'OPENBLAS_CORETYPE' in os.environ)"
    )
    plain = {name: value for name, value in os.environ.items() if not name.startswith(("OPENBLAS", "NPY"))}
    machines = {"OMP_NUM_THREADS": "2"}, {"OMP_NUM_THREADS": "1", "NPY_DISABLE_CPU_FEATURES": arithmetic.AVX_512}
    one, other = (subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, env=plain | e) for e in machines)
    assert one == other
    assert one.endswith(b"False\n")


def test_a_seed_composes_the_tune_that_it_did_in_format_1():
    tune = composed("piano", 4, 1)
    assert tune.samples[0, 16000::32000] == pytest.approx([0.0278, 0.047, -0.0972, -0.0321], abs=1e-4)
