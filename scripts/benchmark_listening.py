"""Transcribing, beside faster-whisper with the same weights. Run as a script, this is one side of a comparison."""

import json
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from benchmark_measures import cost
from benchmark_rows import ROOT, Figure

from agent import config
from tools.backends.adapters import whisper_conversion
from tools.backends.adapters.common import threads
from tools.backends.adapters.converted import WEIGHTS, converted
from tools.backends.client import Backends
from tools.backends.models import fetch
from tools.backends.workers.launch import launch, load
from tools.media.reading import read
from tools.media.writing import write_float
from tools.scene.scene import Scene

ROLES = ("voice_detector", "transcriber")
TALK = ROOT / "examples/talk.flac"
WORDS = 420  # These take over two minutes, and so count as a long recording.
MOST_GB = 2


def _started(roles: Sequence[str], logs: Path, stack: ExitStack) -> Backends:
    bindings = config.load("small")[0].backends
    workers, _ = launch({role: bindings[role] for role in roles}, logs, stack, print, strict=True)
    for role in roles:
        load(role, workers[role])
    return Backends(workers)


def ours(path: Path) -> dict[str, float]:
    """Go the way that a tool does, through the scene and the workers, with no cached replies."""
    with ExitStack() as stack:
        backends = _started(ROLES, path.parent, stack)
        backends.transcriber.align(read(TALK), ["load"], "en")
        started = time.monotonic()
        scene = Scene(read(path), backends)
        words, text_s = len(scene.transcript), time.monotonic() - started
        timed = len(scene.words)
        return {"words": words, "text_s": text_s, "timed_words": timed, "timed_s": time.monotonic() - started}


def theirs(path: Path) -> dict[str, float]:
    """The text is decoded greedily, as ours is. The word times come with the library's default search."""
    from faster_whisper import WhisperModel

    weights = fetch(config.load("small")[0].backends["transcriber"][0].models[0]) / WEIGHTS
    folder = converted(weights, whisper_conversion.whisper)
    model, found = WhisperModel(str(folder), "cpu", compute_type="int8", cpu_threads=threads()), {}
    # Like ours, it skips silence, decodes each window once, and takes no earlier text for a prompt.
    common = {"vad_filter": True, "temperature": 0, "condition_on_previous_text": False}
    ways: list[tuple[str, str, dict[str, int]]] = [
        ("words", "text_s", {"beam_size": 1}),
        ("timed_words", "timed_s", {"word_timestamps": True}),
    ]
    for count, seconds, options in ways:
        started = time.monotonic()
        segments, _ = model.transcribe(str(path), **common, **options)
        found[count] = float(sum(len(segment.text.split()) for segment in segments))
        found[seconds] = time.monotonic() - started
    return found


def _measured(side: str, path: Path) -> dict[str, Any]:
    with (log := path.with_suffix(".log")).open("wb") as output:
        ran = cost([sys.executable, __file__, side, path], output, cwd=ROOT)
    if ran.status:
        sys.exit(f"transcribing ended with {ran.status}:\n{log.read_text()[-2000:]}")
    return dict(json.loads(path.with_suffix(".json").read_bytes()), gb=ran.pss_gb)


def _read_aloud(path: Path, words: int) -> Path:
    """Have the licence read, since a recogniser takes any repeated talk for a decoding loop."""
    text = " ".join((ROOT / "LICENSE").read_text("utf-8").partition("Preamble")[2].split()[:words])
    with ExitStack() as stack:
        speaker = _started(["speaker"], path.parent, stack).speaker
        write_float(speaker.say(text, "en", "man", None, None, 0), path)
    return path


def _spread_out(path: Path, minutes: int) -> Path:
    """Write faint noise, with the example talk at the start of every sixth minute."""
    talk, rate_hz = soundfile.read(TALK)
    with soundfile.SoundFile(path, "w", rate_hz, 1, "PCM_16") as file:
        for minute in range(minutes):
            samples = np.random.default_rng(minute).normal(0, 1e-4, 60 * rate_hz)
            samples[: len(talk)] += talk * (minute % 6 == 0)
            file.write(samples)
    return path


def transcribing(folder: Path, share: float) -> Iterator[Figure]:
    """Whisper base on continuous talk, against faster-whisper, once both have loaded their models"""
    path = _read_aloud(folder / "talk.wav", round(WORDS * share))
    length_s = soundfile.info(path).duration
    one, other = _measured("ours", path), _measured("theirs", path)
    for name, count, seconds in [("The text", "words", "text_s"), ("The timed words", "timed_words", "timed_s")]:
        own, peer = (f"{side[seconds]:.1f} s for {side[count]:.0f} words" for side in (one, other))
        value = f"{own}, against faster-whisper's {peer}"
        met = one[seconds] <= other[seconds] and one[count] >= 0.95 * other[count]
        yield Figure(f"{name} of {length_s:.0f} s of talk", value, "no slower", met)


def transcribing_memory(folder: Path, share: float) -> Iterator[Figure]:
    """the memory that transcribing a long recording takes, with little talk in it to save time"""
    minutes = max(1, round(60 * share))
    path = _spread_out(folder / "long.wav", minutes)
    one, other = _measured("ours", path), _measured("theirs", path)
    value = f"{one['gb']:.2f} GB in all processes, against faster-whisper's {other['gb']:.2f} GB"
    yield Figure(f"Transcribing {minutes} minutes", value, f"{MOST_GB} GB", one["gb"] <= MOST_GB)


ROWS = {row.__name__: row for row in (transcribing, transcribing_memory)}

if __name__ == "__main__":
    recording = Path(sys.argv[2])
    recording.with_suffix(".json").write_text(json.dumps({"ours": ours, "theirs": theirs}[sys.argv[1]](recording)))
