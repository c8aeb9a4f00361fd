"""Fetch MMAE, and choose a sample of it that has the proportions of the whole."""

import json
import random
import urllib.request
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial
from http.client import HTTPException
from pathlib import Path

from tqdm import tqdm

from agent.challenge.scoring import records
from agent.challenge.scoring.records import Task
from tools.backends.models import hub
from tools.errors import BackendError, InputError
from tools.storage import derive_seed, replacing

META = "MMAE-meta.json"
# Both repositories are taken at their last commits before this, so that later changes cannot move a score.
AS_OF = datetime(2027, 1, 1, tzinfo=UTC)
COMMITS_URL = f"https://api.github.com/repos/ddlBoJack/MMAE/commits?until={AS_OF:%Y-%m-%dT%H:%M:%SZ}&per_page=1"
FILES_URL = "https://raw.githubusercontent.com/ddlBoJack/MMAE"
AUDIO_REPOSITORY = "BoJack/MMAE"
DOWNLOADS_AT_ONCE = 8


def tasks_in(folder: Path) -> list[Task]:
    """Read the records in the folder, after downloading them if they are not there."""
    if not (folder / META).is_file():
        with replacing(folder / META) as draft:
            try:
                commit = json.loads(_get(COMMITS_URL))[0]["sha"]
                draft.write_bytes(_get(f"{FILES_URL}/{commit}/{META}"))
                records.read(draft)  # A proxy's error page must not be kept as the records.
            except (OSError, HTTPException, InputError, ValueError, LookupError) as error:
                raise BackendError(
                    f"{META} could not be downloaded from GitHub ({error}). Put it in {folder}"
                ) from error
    return records.read(folder / META)


def _get(url: str) -> bytes:
    with urllib.request.urlopen(url, timeout=60) as response:
        return bytes(response.read())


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
    missing = sorted({path.resolve() for task in tasks for path in task.inputs if not path.is_file()})
    if outside := [path for path in missing if not path.is_relative_to(folder.resolve())]:
        raise InputError(f"{outside[0]}: no such file, and it lies outside {folder}")
    if not (names := [path.relative_to(folder.resolve()).as_posix() for path in missing]):
        return
    try:
        commits = hub().list_repo_commits(AUDIO_REPOSITORY, repo_type="dataset")
        commit = max((each for each in commits if each.created_at < AS_OF), key=lambda each: each.created_at).commit_id
        fetch = partial(hub().hf_hub_download, AUDIO_REPOSITORY, repo_type="dataset", revision=commit, local_dir=folder)
        with ThreadPoolExecutor(DOWNLOADS_AT_ONCE) as pool:
            list(tqdm(pool.map(fetch, names), "Downloading MMAE", len(names), unit="file"))
    except Exception as error:  # The hub client also raises the errors of its HTTP library.
        reason = " ".join(str(error).split())[:200]
        raise BackendError(f"the audio could not be downloaded from {AUDIO_REPOSITORY} ({reason})") from error
