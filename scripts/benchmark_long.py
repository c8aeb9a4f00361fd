"""The measures of long recordings. Each times ffmpeg at the same job, and checks that both made the same edit."""

import hashlib
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import benchmark_material as material
import numpy as np
import soundfile
from benchmark_measures import Cost
from benchmark_rows import Figure, _edited, _part, _ran

RATE_HZ = 48000
FFMPEG = ["ffmpeg", "-nostdin", "-v", "error", "-y"]
WHOLE_FILE: material.Steps = [
    ("volume", material.QUIETER),
    ("equalise", {"change": "boost", "band": "bass", "db": 6}),
    ("cut", {"target": {"start_s": 20, "for_s": 4}}),
    ("fade", {"direction": "out", "length_s": 5}),
]


def _recording(folder: Path, minutes: int, suffix: str) -> Path:
    """One minute of 48 kHz stereo over and over."""
    soundfile.write(minute := folder / "minute.wav", material.sound(60, 0, RATE_HZ), RATE_HZ, "PCM_16")
    return looped(minute, minutes, suffix)


def looped(minute: Path, times: int, suffix: str = ".wav") -> Path:
    if not shutil.which("ffmpeg"):
        sys.exit("this row needs ffmpeg on the PATH")
    folder = minute.parent
    _ran(folder, [*FFMPEG, "-i", minute, encoded := folder / f"encoded{suffix}"])
    # FLAC frames are numbered, so they cannot be repeated as they are.
    copying = [] if suffix == ".flac" else ["-c", "copy"]
    _ran(folder, [*FFMPEG, "-stream_loop", times - 1, "-i", encoded, *copying, path := folder / f"{times}{suffix}"])
    return path


def _both(source: Path, steps: material.Steps, chain: str) -> tuple[Cost, Cost]:
    folder, ours, theirs = source.parent, source.with_stem("ours"), source.with_stem("theirs")
    depth = ["-sample_fmt", "s16"] if source.suffix == ".flac" else []  # After a filter, ffmpeg would write 24 bits.
    costs = (
        _edited(folder, 1, "--audio", source, "--plan", material.plan(folder, steps), "--output", ours, weigh=True),
        _ran(folder, [*FFMPEG, "-i", source, "-af", chain, *depth, theirs], weigh=True),
    )
    if abs(soundfile.info(ours).duration - soundfile.info(theirs).duration) > 0.2:
        sys.exit("the agent and ffmpeg made results of different lengths")
    return costs


def _whole_file(source: Path) -> tuple[Cost, Cost]:
    fade = f"afade=t=out:st={soundfile.info(source).duration - 9}:d=5"
    chain = f"volume=-6dB,bass=g=6:f=250:t=q:w=0.707,aselect='not(between(t,20,24))',asetpts=N/SR/TB,{fade}"
    costs = _both(source, WHOLE_FILE, chain)
    one, other = (soundfile.read(source.with_stem(name), 10 * RATE_HZ)[0] for name in ("ours", "theirs"))
    if np.linalg.norm(one - other) > 0.2 * np.linalg.norm(other):
        sys.exit("the agent and ffmpeg did not make the same edit")
    return costs


def floor(source: Path, steps: int) -> str:
    """Time what no run can do without. It hashes its input and each step's result, and keeps both ends as floats."""
    about, decoding_s = soundfile.info(source), _ran(source.parent, [*FFMPEG, "-i", source, "-f", "null", "-"]).wall_s
    second, started = np.ones((about.channels, about.samplerate), np.float32), time.monotonic()
    with tempfile.TemporaryFile(dir=source.parent) as file:
        for _ in range(round(about.duration)):
            file.write(second.data)
        writing_s = time.monotonic() - started
    started = time.monotonic()
    for _ in range(60):
        hashlib.sha256(second.data)
    hashing_s = (time.monotonic() - started) * about.duration / 60
    return (
        f"Decoding alone takes {decoding_s:.1f} s, the hashes {(1 + steps) * hashing_s:.1f} s, "
        f"and each copy on the disk {writing_s:.1f} s"
    )


def _against_ffmpeg(folder: Path, share: float, suffix: str) -> Iterator[Figure]:
    short, _ = _whole_file(_recording(folder, _part(6, share), suffix))
    ours, theirs = _whole_file(source := _recording(folder, minutes := _part(60, share), suffix))
    name = f"Whole-file volume and bass, a cut and a fade, on {minutes} minutes of {suffix[1:].upper()}"
    ratio = ours.wall_s / theirs.wall_s
    value = f"{ratio:.2f} times; {ours.times} against ffmpeg's {theirs.times}. "
    value += floor(source, len(WHOLE_FILE))
    yield Figure(name, value, "1.5 times", ratio <= 1.5)
    value = f"{1000 * ours.pss_gb:.0f} MB against ffmpeg's {1000 * theirs.pss_gb:.0f} MB, "
    value += f"and {1000 * short.pss_gb:.0f} MB on {_part(6, share)} minutes"
    is_met = ours.pss_gb <= min(0.6, 1.2 * short.pss_gb)
    yield Figure(f"{name}, memory", value, "600 MB, and flat, taken as within 20%", is_met)


def long_wav(folder: Path, share: float) -> Iterator[Figure]:
    """whole-file volume and bass, a cut and a fade on 60 minutes of WAV, against ffmpeg"""
    return _against_ffmpeg(folder, share, ".wav")


def long_flac(folder: Path, share: float) -> Iterator[Figure]:
    """the same on FLAC"""
    return _against_ffmpeg(folder, share, ".flac")


def long_mp3(folder: Path, share: float) -> Iterator[Figure]:
    """the same on MP3"""
    return _against_ffmpeg(folder, share, ".mp3")


def speed(folder: Path, share: float) -> Iterator[Figure]:
    """1.25 times as fast on 6 minutes, against ffmpeg's rubberband filter"""
    source = _recording(folder, minutes := _part(6, share), ".wav")
    ours, theirs = _both(source, [("speed", {"change": "faster", "factor": 1.25})], "rubberband=tempo=1.25")
    value = f"{ours.times} against ffmpeg's {theirs.times}, in {1000 * ours.pss_gb:.0f} MB. "
    value += floor(source, 1)
    yield Figure(f"Speed 1.25 times on {minutes} minutes", value, "no slower", ours.wall_s <= theirs.wall_s)


ROWS = {row.__name__: row for row in (long_wav, long_flac, long_mp3, speed)}
