"""Keep an item's own copies of its inputs, so that a run can be replayed anywhere."""

import shutil
from pathlib import Path

from agent import privacy
from tools.storage import plain_suffix, replacing


def keep(folder: Path, name: str, path: Path) -> Path:
    with replacing(copy := folder / f"input-{name}{plain_suffix(path)}") as draft:
        shutil.copyfile(path, draft)
        privacy.protect_files([draft], [path])
    return copy


def kept(folder: Path, name: str) -> Path | None:
    return next((path for path in sorted(folder.glob(f"input-{name}*")) if path.stem == f"input-{name}"), None)
