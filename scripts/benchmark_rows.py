"""The measures. Each takes an empty folder, and counts only runs whose items all end verified."""

import compileall
import json
import shutil
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import benchmark_material as material
import numpy as np
import soundfile
from benchmark_measures import Cost, cost, disk_bytes, planner_work, spent, traced

AGENT = [sys.executable, "-m", "agent.run"]
ROOT = Path(__file__).parent.parent
THREE_EDITS: material.Steps = [
    ("volume", material.QUIETER),
    ("trim", {"keep": {"start_s": 1}}),
    ("fade", {"direction": "out", "length_s": 2}),
]
TIMED_EDITS = ["Fade out the last 3 s.", "Cut the first 2 seconds.", "Make 1 to 4 s quieter by 5 dB."]


class Figure(NamedTuple):
    measure: str
    value: str
    target: str
    met: bool


def _ran(folder: Path, command: list[object], status: int = 0, weigh: bool = False) -> Cost:
    with (folder / "log").open("wb") as log:
        ran = cost(command, log, weigh, cwd=ROOT)
    if ran.status != status:
        sys.exit(f"{' '.join(map(str, command))} ended with {ran.status}:\n{(folder / 'log').read_text()[-2000:]}")
    return ran


def _edited(folder: Path, items: int, *arguments: object, weigh: bool = False) -> Cost:
    """A fresh run in folder/run."""
    shutil.rmtree(run := folder / "run", ignore_errors=True)
    config = material.config_without_models(folder)
    ran = _ran(folder, [*AGENT, *arguments, "--config", config, "--output-dir", run], weigh=weigh)
    results = [json.loads(path.read_bytes()) for path in run.glob("items/*/result.json")]
    if (verified := sum(result["status"] == "verified" for result in results)) != items:
        notes = next((result["notes"] for result in results if result["notes"]), "")
        sys.exit(f"only {verified} of {items} items ended verified: {notes}")
    return ran


def _by_plan(folder: Path, recordings: list[Path], weigh: bool = False) -> Cost:
    manifest, plan = material.manifest(folder / "test.jsonl", recordings), material.plan(folder, THREE_EDITS)
    return _edited(folder, len(recordings), "--input", manifest, "--plan", plan, weigh=weigh)


def ffmpeg(folder: Path, share: float) -> Iterator[Figure]:
    """volume, trim and fade from a saved plan, against one ffmpeg call a file"""
    if not shutil.which("ffmpeg"):
        sys.exit("this row needs ffmpeg on the PATH")
    recordings = material.recordings(folder, _part(100, share), 10)
    chain = "volume=-6dB,atrim=start=1,asetpts=PTS-STARTPTS,afade=t=out:st=7:d=2"
    options = ["-nostdin", "-v", "error", "-y", "-af", chain, "-ar", 16000, "-ac", 1]
    ours_s, theirs_s = [], []
    for _ in range(3):
        ours_s.append(_by_plan(folder, recordings).wall_s)
        calls = (_ran(folder, ["ffmpeg", "-i", each, *options, folder / "out.wav"]) for each in recordings)
        theirs_s.append(sum(call.wall_s for call in calls))
    one, other = (soundfile.read(folder / name)[0] for name in (f"run/audio/{len(recordings) - 1}.wav", "out.wav"))
    if len(one) != len(other) or np.linalg.norm(one - other) > 0.1 * np.linalg.norm(other):
        sys.exit("the agent and ffmpeg did not make the same edit")
    our_s, their_s = statistics.median(ours_s), statistics.median(theirs_s)
    value = f"{our_s:.1f} s against {their_s:.1f} s"
    yield Figure(f"A saved plan against ffmpeg, {len(recordings)} files", value, "no slower", our_s <= their_s)


def workers(folder: Path, share: float) -> Iterator[Figure]:
    """16 workers against 1, with a planner that takes 2 s a reply"""
    recordings, per_minute = material.recordings(folder, 16, 10, 16000, 1), {}
    with material.slow_planner() as url:
        for count in (1, 16):
            items = count * _part(10, share)
            manifest = material.manifest(folder / "test.jsonl", [recordings[n % 16] for n in range(items)])
            ran = _edited(folder, items, "--input", manifest, "--llm-base-url", url, "--workers", count)
            per_minute[count] = 60 * items / ran.wall_s
    gain = per_minute[16] / per_minute[1]
    value = f"{gain:.1f} times; {per_minute[16]:.0f} items a minute against {per_minute[1]:.1f}"
    yield Figure("16 workers against 1", value, "10 times", gain >= 10)


def items(folder: Path, share: float) -> Iterator[Figure]:
    """2,000 items against 200, in time and memory"""
    recordings, count = material.recordings(folder, 20, 5, 16000, 1), _part(200, share)
    few, many = (_by_plan(folder, [recordings[n % 20] for n in range(count * times)], True) for times in (1, 10))
    name, ratio = f"{10 * count:,} items against {count}", many.wall_s / few.wall_s
    yield Figure(name, f"{ratio:.1f} times; {many.wall_s:.1f} s against {few.wall_s:.1f} s", "11 times", ratio <= 11)
    value = f"{1000 * many.pss_gb:.0f} MB against {1000 * few.pss_gb:.0f} MB"
    yield Figure(f"{name}, memory", value, "flat, taken as within 20%", many.pss_gb <= 1.2 * few.pss_gb)


def length(folder: Path, share: float) -> Iterator[Figure]:
    """a clip of 150 s against one of 15 s"""
    walls_s, medians_s = [], []
    for duration_s in (15, 150):
        walls_s.append(_by_plan(folder, material.recordings(folder, 1, duration_s) * _part(5, share)).wall_s)
        medians_s.append(spent(folder / "run").median_s)
    ratio = medians_s[1] / medians_s[0]
    value = f"{ratio:.1f} times; an item takes {medians_s[1]:.3f} s against {medians_s[0]:.3f} s"
    value += f", the command {walls_s[1]:.1f} s against {walls_s[0]:.1f} s"
    yield Figure("A 150 s clip against 15 s", value, "11 times", ratio <= 11)


def hour(folder: Path, share: float) -> Iterator[Figure]:
    """five timed edits to a 60-minute stereo MP3"""
    minutes = _part(60, share)

    def at(place: float, for_s: float) -> dict[str, float]:
        return {"start_s": 60 * minutes * place, "for_s": for_s}

    steps: material.Steps = [
        ("volume", material.QUIETER | {"target": at(0.1, 10)}),
        ("cut", {"target": at(0.3, 5)}),
        ("mute", {"target": at(0.5, 3)}),
        ("equalise", {"change": "boost", "band": "bass", "db": 6, "target": at(0.7, 10)}),
        ("fade", {"direction": "out", "length_s": 5}),
    ]
    source, plan = material.long_mp3(folder / "long.mp3", minutes), material.plan(folder, steps)
    ran = _edited(folder, 1, "--audio", source, "--plan", plan, "--output", folder / "edited.mp3", weigh=True)
    stored_mb = json.loads((folder / "run/run_meta.json").read_bytes())["totals"]["storage_bytes"] / 1e6
    value = f"{ran.pss_gb:.2f} GB, in {ran.wall_s:.0f} s, with {stored_mb:.0f} MB of steps stored"
    yield Figure(f"Five timed edits to a {minutes}-minute stereo MP3", value, "6 GB", ran.pss_gb <= 6)


def start(folder: Path, share: float) -> Iterator[Figure]:
    """--help, and a manifest error"""
    (folder / "bad.jsonl").write_text('{"id": "a", "audio": "missing.wav", "instruction": "Fade it out."}\n{"id": \n')
    cases: list[tuple[str, list[object], int]] = [
        ("--help", ["--help"], 0),
        ("A manifest error", ["--input", folder / "bad.jsonl"], 2),
    ]
    for name, arguments, status in cases:
        taken_s = statistics.median(_ran(folder, [*AGENT, *arguments], status).wall_s for _ in range(_part(5, share)))
        yield Figure(name, f"{taken_s:.2f} s", "under 1 s", taken_s < 1)


def cold(folder: Path, share: float) -> Iterator[Figure]:
    """one step from a saved plan on 10 s of audio, in a new process"""
    if not shutil.which("ffmpeg"):
        sys.exit("this row needs ffmpeg on the PATH")
    for package in ("agent", "tools"):  # as pip or a first run does, unless PYTHONDONTWRITEBYTECODE is set
        compileall.compile_dir(ROOT / package, quiet=1)
    (source,), plan = material.recordings(folder, 1, 10), material.plan(folder, [("volume", material.QUIETER)])
    ours = [*AGENT, "--audio", source, "--plan", plan, "--require-verified", "--output-dir", folder / "run"]
    commands: list[list[object]] = [
        [*ours, "--output", folder / "ours.wav"],
        ["ffmpeg", "-nostdin", "-v", "error", "-y", "-i", source, "-af", "volume=-6dB", folder / "theirs.wav"],
        [sys.executable, "-c", "import numpy"],
    ]
    rounds = [[_ran(folder, command).wall_s for command in commands] for _ in range(_part(9, share))]
    one, other = (soundfile.read(folder / name)[0] for name in ("ours.wav", "theirs.wav"))
    if one.shape != other.shape or np.abs(one - other).max() > 1e-3:
        sys.exit("the agent and ffmpeg did not make the same edit")
    our_s, their_s, limit_s = map(statistics.median, zip(*rounds, strict=True))
    value = f"{our_s:.2f} s against ffmpeg's {their_s:.2f} s; Python takes {limit_s:.2f} s to import NumPy"
    yield Figure("A trivial saved plan, from a cold start", value, "0.7 s", our_s <= 0.7)


def disk(folder: Path, share: float) -> Iterator[Figure]:
    """the folder of a run of 1,000 items of 5 s, from a saved plan and from a planner"""
    recordings = material.recordings(folder, _part(1000, share), 5, 16000, 1)

    def figure(how: str) -> Figure:
        run, inputs = folder / "run", disk_bytes(recordings)
        total, wav, flac = (disk_bytes(run.rglob(pattern)) / inputs for pattern in ("*", "*.wav", "*.flac"))
        audio = wav + flac
        value = f"{total:.2f} times the inputs, of which {audio:.2f} is their copies, the steps' audio and the outputs"
        return Figure(f"Disk for {len(recordings):,} items, {how}", value, "5 times", total <= 5)

    _by_plan(folder, recordings)
    yield figure("three steps from a saved plan")
    with material.slow_planner(0) as url:
        _edited(folder, len(recordings), "--input", folder / "test.jsonl", "--llm-base-url", url, "--workers", 2)
    yield figure("one step from a planner")


def warm(folder: Path, share: float, config: str = "small") -> Iterator[Figure]:
    """plain timed edits in a session whose models are up, with the real planner and no reply cache"""
    from agent import Editor

    taken_s, statuses, events = [], [], []
    with Editor(config, {"cache": False}) as editor:
        session = editor.open(ROOT / "examples/talk.flac")
        session.tell(material.INSTRUCTION)  # This starts the models, and listens to the recording.
        session.undo()
        for instruction in TIMED_EDITS[: _part(len(TIMED_EDITS), share)]:
            earlier, started = len(traced(session.save(folder / "session"))), time.monotonic()
            result = session.tell(instruction)
            taken_s.append(time.monotonic() - started)
            statuses.append(result.status)
            events += traced(session.save(folder / "session"))[earlier:]
            session.undo()
    median_s, limit = statistics.median(taken_s), planner_work(events).described(len(taken_s), sum(taken_s))
    each = ", ".join(f"{seconds:.1f} s {status}" for seconds, status in zip(taken_s, statuses, strict=True))
    value = f"{median_s:.1f} s, the median of {each}; {limit}"
    yield Figure("A plain timed edit, in a warm session", value, "8 s", median_s <= 8)


def _part(count: int, share: float) -> int:
    return max(1, round(count * share))


ROWS = {row.__name__: row for row in (start, cold, ffmpeg, length, items, disk, workers, hour, warm)}
