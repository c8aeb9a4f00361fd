"""Keep an item's own copies of its inputs, so that a run can be replayed anywhere."""

import shutil
from pathlib import Path

from agent import privacy
from tools.storage import plain_suffix, replacing, write_text

TRANSCRIPT = "transcript.txt"


def keep(folder: Path, name: str, path: Path) -> Path:
    with replacing(copy := folder / f"input-{name}{plain_suffix(path)}") as draft:
        shutil.copyfile(path, draft)
        privacy.protect_files([draft], [path])
    return copy


def kept(folder: Path, name: str) -> Path | None:
    return next((path for path in sorted(folder.glob(f"input-{name}*")) if path.stem == f"input-{name}"), None)


def keep_transcript(folder: Path, text: str | None, beside: Path) -> None:
    """Keep the corrected words of the first input, which are as private as that is."""
    if text:
        write_text(folder / TRANSCRIPT, text)
        privacy.protect_files([folder / TRANSCRIPT], [beside])


def kept_transcript(folder: Path) -> str | None:
    path = folder / TRANSCRIPT
    return path.read_text("utf-8", "replace") if path.is_file() else None
