"""Check that each item was made from the instructions and the audio of the official manifest."""

import filecmp
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from agent import migrations
from agent.challenge.submission.findings import Findings
from agent.challenge.submission.items import CheckedItems
from agent.runs import manifest
from agent.runs.folder import RunFolder
from agent.runs.manifest import Item
from agent.trace import inputs
from agent.trace.events import InputRead
from tools.errors import InputError
from tools.media import reading


def read(path: Path, audio_root: Path | None) -> list[Item]:
    listed, faults = manifest.read(path, audio_root)
    if faults:  # A line that cannot be read may hold an id that is missing.
        raise InputError("\n".join(faults[:10]))
    return listed


def check(folder: RunFolder, listed: Sequence[Item], work: CheckedItems, findings: Findings) -> None:
    died = {result.id for result in work.results if result.abandoned}
    for item in (item for item in listed if item.id in work.began):
        if tuple(work.began[item.id].instructions) != item.instructions:
            findings.refuse("made from other instructions than the manifest's", item.id)
        read = work.inputs[item.id]
        if not all(map(os.path.exists, item.paths)):
            if read:
                findings.refuse("the manifest's audio is not there to compare with. Give --wav-root", item.id)
        elif read:
            if len(read) != len(item.paths) or not all(map(partial(_is_same, folder, item), read, item.paths)):
                findings.refuse("made from other audio than the manifest's", item.id)
        elif item.id not in died and not item.fault and all(_sha256(path, item.track) for path in item.paths):
            findings.refuse("it never read the manifest's audio, which can be read", item.id)


def _is_same(folder: RunFolder, item: Item, read: InputRead, path: Path) -> bool:
    """Compare the samples, or else the files, where another version may have decoded them otherwise."""
    if _sha256(path, item.track) == read.sha256:
        return True
    copy, is_same_track = inputs.kept(folder.item(item.id), read.name), (read.track or 1) == (item.track or 1)
    return bool(copy and is_same_track and migrations.may_decode_otherwise(path) and filecmp.cmp(copy, path, False))


def _sha256(path: Path, track: int | None) -> str | None:
    try:
        return reading.read(path, track).sha256
    except InputError:
        return None
