"""The measures of single tools on long speech: some beside ffmpeg, and the memory of all of them."""

import json
import shutil
import sys
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import benchmark_material as material
import numpy as np
import soundfile
from benchmark_jobs import Arguments, jobs
from benchmark_long import FFMPEG, floor, looped
from benchmark_measures import Cost, cost, spent
from benchmark_rows import AGENT, ROOT, Figure, _part, _ran

from tools.registry import all_tools, offered

MOST_GB, FLAT_GB = 0.6, 0.1
LEAST_MINUTES = 4  # A shorter recording is held in memory whole.
WORKER = "tools.backends.worker"
VOICE_DETECTOR = """
[[backends.voice_detector]]
adapter = "tools.backends.adapters.silero:Silero"
bundled = [{ use = "silero-vad" }]
"""


class Job(NamedTuple):
    cost: Cost
    status: str
    notes: str


def _speech(folder: Path, minutes: int) -> Path:
    """One minute of two voices over hum and hiss, with a dropout, over and over in 44.1 kHz stereo."""
    if not (minute := folder / "speech.wav").exists():
        import podcast_material

        samples = podcast_material.talk(60, hum=False).samples[: 60 * material.RATE_HZ]
        samples += podcast_material.mains(len(samples), drift_hz=0)  # A drifting hum would jump at each repeat.
        samples[3 * material.RATE_HZ :][:200] = 0
        soundfile.write(minute, np.stack([samples, 0.8 * samples], 1), material.RATE_HZ, "PCM_16")
    return looped(minute, minutes)


def _done(source: Path, tool: str, arguments: Arguments, config: object) -> Job:
    """Run one tool with the real command. The memory is that of all its processes but the models' workers."""
    shutil.rmtree(run := (folder := source.parent) / "run", ignore_errors=True)
    shutil.rmtree(written := folder / "written", ignore_errors=True)
    written.mkdir()
    inputs = [source] * (2 if "audio2" in json.dumps(arguments) else 1)
    command = [*AGENT, "--audio", *inputs, "--plan", material.plan(folder, [(tool, arguments)]), "--no-cache"]
    command += ["--config", config, "--output-dir", run, "--output", written / "ours.wav"]
    with (folder / "log").open("wb") as log:
        ran = cost(command, log, ignoring=WORKER, cwd=ROOT)
    if not (path := next(run.glob("items/*/result.json"), None)):
        sys.exit(f"{tool} left no result:\n{(folder / 'log').read_text()[-2000:]}")
    result = json.loads(path.read_bytes())
    return Job(ran, result["status"], "; ".join(result["notes"]))


def _beside(source: Path, tool: str, arguments: Arguments, peer: list[object], most: float) -> Iterator[Figure]:
    folder, minutes = source.parent, round(soundfile.info(source).duration / 60)
    ours = _done(source, tool, arguments, material.config_without_models(folder))
    theirs = _ran(folder, [*FFMPEG, "-i", source, *peer, "-ar", material.RATE_HZ, folder / "theirs.wav"], weigh=True)
    ratio = ours.cost.wall_s / theirs.wall_s
    value = f"{ratio:.2f} times, {ours.status}; {ours.cost.times} against ffmpeg's {theirs.times}, "
    value += f"in {1000 * ours.cost.pss_gb:.0f} MB against {1000 * theirs.pss_gb:.0f}. {floor(source, 1)}"
    is_met = ratio <= most and ours.status == "verified" and ours.cost.pss_gb <= MOST_GB
    yield Figure(f"{tool} on {minutes} minutes", value, f"{most:g} times, in 600 MB", is_met)


def compress(folder: Path, share: float) -> Iterator[Figure]:
    """compress on 60 minutes, against ffmpeg's acompressor"""
    peer = "acompressor=threshold=0.03:ratio=4:attack=2:release=120:link=maximum:detection=peak"
    return _beside(_speech(folder, _part(60, share)), "compress", {}, ["-af", peer], 2)


def reverb(folder: Path, share: float) -> Iterator[Figure]:
    """a hall's reverb on 60 minutes, against ffmpeg's afir with a response as long"""
    time_s = np.arange(round(2.425 * material.RATE_HZ))[:, None] / material.RATE_HZ
    response = np.random.default_rng(0).normal(0, 0.1, (len(time_s), 2)) * 10 ** (-3 * time_s / 2.4)
    soundfile.write(path := folder / "response.wav", response, material.RATE_HZ, "FLOAT")
    return _beside(_speech(folder, _part(60, share)), "reverb", {}, ["-i", path, "-lavfi", "afir"], 2)


def normalise(folder: Path, share: float) -> Iterator[Figure]:
    """normalise on 6 minutes, against one pass of ffmpeg's loudnorm"""
    return _beside(_speech(folder, _part(6, share)), "normalise", {}, ["-af", "loudnorm=I=-16:TP=-1"], 0.5)


def pitch(folder: Path, share: float) -> Iterator[Figure]:
    """5 semitones lower on 6 minutes, against ffmpeg's rubberband filter"""
    arguments, peer = {"change": "lower", "semitones": 5}, f"rubberband=pitch={2 ** (-5 / 12)}:formant=preserved"
    return _beside(_speech(folder, _part(6, share)), "pitch", arguments, ["-af", peer], 1)


def polish(folder: Path, share: float) -> Iterator[Figure]:
    """polish on 60 minutes, with the models of the config `small`"""
    job = _done(_speech(folder, minutes := _part(60, share)), "polish", {}, "small")
    value = f"{job.cost.times}, {job.status}, in {1000 * job.cost.pss_gb:.0f} MB besides the models. "
    value += f"They take {spent(folder / 'run').model_s:.0f} s of it. {job.notes}"
    is_met = job.cost.wall_s <= 4 * minutes and job.status == "verified" and job.cost.pss_gb <= MOST_GB
    yield Figure(f"polish on {minutes} minutes", value.strip(), f"{4 * minutes} s, verified, in 600 MB", is_met)


def tools(folder: Path, share: float, only: Collection[str] = ()) -> Iterator[Figure]:
    """the memory of every tool that needs no model but the voice detector, on 6 and on 60 minutes"""
    (config := folder / "listening.toml").write_text(
        material.config_without_models(folder).read_text() + VOICE_DETECTOR
    )
    lengths, runnable = [max(LEAST_MINUTES, _part(each, share)) for each in (6, 60)], offered(["voice_detector"])
    sources = [_speech(folder, minutes) for minutes in lengths]
    for name, tool in runnable.items():
        for arguments in jobs(tool) if name in only or not only else ():
            short, long = (_done(source, name, arguments, config) for source in sources)
            value = ", and ".join(
                f"{1000 * job.cost.pss_gb:.0f} MB and {job.cost.times} on {minutes} minutes"
                for job, minutes in zip((short, long), lengths, strict=True)
            )
            is_met = long.cost.pss_gb <= min(MOST_GB, short.cost.pss_gb + FLAT_GB) and short.cost.pss_gb <= MOST_GB
            is_met &= all(job.status in ("verified", "unverified") for job in (short, long))
            value += f"; {long.status} {long.notes}".rstrip()
            yield Figure(f"{name} {json.dumps(arguments)}", value, "600 MB, and within 100 MB", is_met)
    if not only:
        print(f"Not run, as they need other models: {', '.join(sorted(all_tools().keys() - runnable.keys()))}")


ROWS = {row.__name__: row for row in (compress, reverb, normalise, pitch, polish, tools)}
