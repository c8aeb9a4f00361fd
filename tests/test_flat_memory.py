"""No tool may hold a whole recording in memory. Here half a minute counts as one that is too large for that."""

import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from benchmark_jobs import jobs
from fakes import HOP_S, context, present
from signals import noise, rounds, step

from tools.audio import clip as clip_module
from tools.audio import scratch
from tools.audio.clip import Clip
from tools.audio.spans import Span
from tools.registry import offered

RATE_HZ = 8000
ROOT = Path(clip_module.__file__).parents[2]
JOBS = [(name, job) for name, tool in offered(["voice_detector"]).items() for job in jobs(tool)]


@cache
def talk():
    """Return a loud and a soft voice in turn, over hum and hiss, with a dropout."""
    time_s = np.arange(30 * RATE_HZ) / RATE_HZ
    phase = 2 * np.pi * np.cumsum(130 + 25 * np.sin(5 * time_s)) / RATE_HZ
    level = (time_s % 3 < 1.8) * np.where(time_s % 6 < 3, 0.15, 0.06) * (0.6 + 0.4 * np.cos(4 * np.pi * time_s))
    samples = level * sum(np.sin(n * phase) / n for n in range(1, 9)) + 0.004 * np.sin(2 * np.pi * 50 * time_s)
    samples = samples * np.array([[1], [0.7]]) + noise(30, RATE_HZ, 2, 0.002).samples
    samples[:, 4000:4050] = 0
    return Clip(samples, RATE_HZ)


class Loudness:
    def speech(self, clip):
        return {"hop_s": HOP_S, "scores": present(clip, 100, 1200, 0.004).astype(float).tolist()}


@contextmanager
def as_large():
    """Scale down every size that is meant to be small beside a large clip."""
    with (
        patch.multiple(clip_module, LONG_SAMPLES=100_000, PART_SAMPLES=40_000),
        patch.multiple(scratch, LARGE_SAMPLES=230_000, BLOCK_FRAMES=16_384),
        patch.multiple("tools.audio.stretch", SECTION_S=10, FINEST_UP_TO_S=10),
        patch("tools.audio.hum.STEADY_HOPS", 5),
        patch("tools.generate.new_sound.LONGEST_S", 2),
    ):
        yield


@contextmanager
def whole_arrays():
    """Collect the lines that take all the samples of a large clip, or make one in memory."""
    lines, made = set(), Clip.__post_init__

    def note():
        frame = sys._getframe(2)
        while frame.f_code.co_name in ("holding", "__init__"):
            frame = frame.f_back
        path = Path(frame.f_code.co_filename)
        if path.is_relative_to(ROOT) and path.name != "clip.py" and path.parent.name != "tests":
            lines.add(f"{path.relative_to(ROOT)}:{frame.f_lineno}")

    def taken(clip, name):
        value = object.__getattribute__(clip, name)
        if name == "samples" and scratch.is_large(1, value.size):
            note()
        return value

    def checked(clip):
        made(clip)
        if clip.fills_memory:
            note()

    with patch.multiple(Clip, create=True, __getattribute__=taken, __post_init__=checked):
        yield lines


@pytest.mark.parametrize(("name", "job"), JOBS, ids=[name for name, _ in JOBS])
def test_no_tool_holds_the_whole_recording(name, job):
    samples, listening = talk().samples, context(voice_detector=Loudness())
    with as_large():
        inputs = [talk().remade(lambda span: samples[:, slice(*span)])]
        inputs.append(inputs[0][Span(800, inputs[0].frames)])
        with whole_arrays() as lines:
            (run,) = rounds(inputs, [step(name, on="audio1", **job)], context=listening, captioning=False).runs
    assert not run.error, run.summary
    assert not lines, "see docs/long-recordings.md"
    assert not [check.evidence for check in run.checks if check.passed is False]
