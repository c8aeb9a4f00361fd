"""Find the files to judge: a run's outputs, or a baseline's."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from agent.challenge.scoring import scores
from agent.challenge.scoring.records import Task
from agent.runs.folder import RunFolder
from tools.audio.clip import Clip
from tools.errors import InputError
from tools.media import reading, writing
from tools.storage import derive_seed

NOISE_RMS = 0.1


def find(tasks: Sequence[Task], folder: RunFolder, baseline: str | None, seed: int) -> dict[str, Path]:
    """Return the file to judge for each item that has one, by id."""
    present = [task for task in tasks if baseline or folder.audio(task.record.id).is_file()]
    if not present:
        raise InputError(f"{folder.root / 'audio'} holds no output for any item of --meta")
    for task in present:
        if not task.inputs:
            raise InputError(f"item {task.record.id} names no input audio")
        if missing := [path for path in task.inputs if not path.is_file()]:
            raise InputError(f"{missing[0]}: no such file. Download MMAE's audio, or say where it is with --wav-root")
    if baseline == "identity":
        return {task.record.id: task.inputs[0] for task in present}
    if baseline == "noise":
        return {task.record.id: _noise(task, RunFolder(scores.place(folder.root, baseline)), seed) for task in present}
    return {task.record.id: folder.audio(task.record.id) for task in present}


def _noise(task: Task, folder: RunFolder, seed: int) -> Path:
    frames = max(1, round(reading.read(task.inputs[0]).duration_s * writing.SUBMISSION_RATE_HZ))
    samples = np.random.default_rng(derive_seed(seed, task.record.id)).normal(0, NOISE_RMS, (1, frames))
    writing.write_submission(Clip(samples, writing.SUBMISSION_RATE_HZ), path := folder.audio(task.record.id))
    return path
