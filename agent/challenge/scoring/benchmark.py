"""Fetch MMAE, and choose a sample of it that has the proportions of the whole."""

import random
import urllib.request
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException
from pathlib import Path

from tqdm import tqdm

from agent.challenge.scoring import records
from agent.challenge.scoring.records import Task
from tools.backends.models import hub
from tools.errors import BackendError, InputError
from tools.storage import derive_seed, replacing

META = "MMAE-meta.json"
META_URL = f"https://raw.githubusercontent.com/ddlBoJack/MMAE/main/{META}"
AUDIO_REPOSITORY = "BoJack/MMAE"
DOWNLOADS_AT_ONCE = 8


def tasks_in(folder: Path) -> list[Task]:
    """Read the records in the folder, after downloading them if they are not there."""
    if not (folder / META).is_file():
        with replacing(folder / META) as draft:
            try:
                with urllib.request.urlopen(META_URL, timeout=60) as response:
                    draft.write_bytes(response.read())
                records.read(draft)  # A proxy's error page must not be kept as the records.
            except (OSError, HTTPException, InputError) as error:
                raise BackendError(f"{META_URL} could not be downloaded ({error}). Put it in {folder}") from error
    return records.read(folder / META)


def sample(tasks: Sequence[Task], size: int | None, seed: int) -> list[Task]:
    """Choose `size` tasks, or all, in proportion to each pair of complexity and modality.

    A larger sample begins with the smaller one, so it reuses that one's edits and votes.
    """
    strata, places = defaultdict(list), dict[str, float]()
    for task in sorted(tasks, key=lambda task: derive_seed(seed, task.record.id)):
        strata[task.record.complexity, task.record.modality].append(task)
    for labels, members in strata.items():
        # Each stratum is spread evenly from 0 to 1, from a random start so that a small one is not always late.
        start = random.Random(derive_seed(seed, labels)).random()
        places |= {task.record.id: (rank + start) / len(members) for rank, task in enumerate(members)}
    return sorted(tasks, key=lambda task: places[task.record.id])[:size]


def fetch_audio(tasks: Sequence[Task], folder: Path) -> None:
    """Download the inputs of these tasks that are not in the folder yet."""

    def fetch(path: Path) -> None:
        if not path.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{path}: no such file, and it lies outside {folder}")
        name = path.resolve().relative_to(folder.resolve()).as_posix()
        try:
            hub().hf_hub_download(AUDIO_REPOSITORY, name, repo_type="dataset", local_dir=folder)
        except Exception as error:  # The hub client also raises the errors of its HTTP library.
            reason = " ".join(str(error).split())[:200]
            raise BackendError(f"{name} could not be downloaded from {AUDIO_REPOSITORY} ({reason})") from error

    if missing := sorted({path for task in tasks for path in task.inputs if not path.is_file()}):
        with ThreadPoolExecutor(DOWNLOADS_AT_ONCE) as pool:
            list(tqdm(pool.map(fetch, missing), "Downloading MMAE", len(missing), unit="file"))
