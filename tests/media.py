"""Make files with the ffmpeg command, read them with it as an independent reader, and edit them as the command does."""

import json
import shutil
import struct
import subprocess

import numpy as np
import pytest
from harness import without_backends

from agent import config
from agent.plan.steps import Plan, Step
from agent.runs import manifest
from agent.runs.folder import RunFolder
from agent.runs.item import Job, process
from tools.audio.clip import Clip

needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="the ffmpeg command is not installed")
CUT = ("cut", {"target": {"start_s": 1, "end_s": 4}})
QUIETER = ("volume", {"change": "quieter", "db": 6})


def ffmpeg(*arguments, data=None):
    """Options may come several to a string. Paths and lists are passed as they are."""
    words = []
    for each in arguments:
        words += each.split() if isinstance(each, str) else each if isinstance(each, list) else [each]
    done = subprocess.run(["ffmpeg", "-v", "error", "-y", *words], input=data, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def encoded(clip, path, *options, layout=None):
    layout = f"-ch_layout {layout}" if layout else f"-ac {clip.channels}"
    ffmpeg(f"-f f32le -ar {clip.rate_hz} {layout} -i -", *options, path, data=clip.samples.T.tobytes())
    return path


def played(path, track=1):
    """The channels come in the order of the layout that ffmpeg finds."""
    data = ffmpeg("-i", path, f"-map 0:a:{track - 1} -c:a pcm_f32le -f wav -")
    channels, rate_hz = struct.unpack_from("<HI", data, 22)
    return Clip(np.frombuffer(data[data.index(b"data") + 8 :], "<f4").reshape(-1, channels).T, rate_hz)


def probed(path):
    command = ["ffprobe", "-v", "error", "-show_format", "-show_streams", "-show_chapters", "-of", "json", path]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def edited(sources, output, *steps, **options):
    """Apply the steps to the files, and return the result. Without an output, this is an item of a manifest."""
    sources = sources if isinstance(sources, list) else [sources]
    plan = Plan(steps=[Step(id=f"s{n}", tool=tool, args=args) for n, (tool, args) in enumerate(steps, 1)])
    plan = plan.model_copy(update={"output": plan.steps[-1].writes})
    settings = config.load(without_backends(sources[0].parent), one_file=bool(output))[0]
    job = Job(settings, RunFolder(sources[0].parent / "run"), output=output, plan=plan, author="saved plan")
    return process(manifest.checked("edit", sources, [], False, **options), job)


def told(result, *phrases):
    return all(any(phrase in note for note in result.notes) for phrase in phrases)
