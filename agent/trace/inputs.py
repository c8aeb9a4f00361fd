"""Keep an item's own copies of its inputs, so that a run can be replayed anywhere."""

import shutil
from pathlib import Path

from tools.storage import replacing


def keep(folder: Path, name: str, path: Path) -> None:
    with replacing(folder / f"input-{name}{path.suffix.lower()}") as draft:
        shutil.copyfile(path, draft)


def kept(folder: Path, name: str) -> Path | None:
    return next((path for path in sorted(folder.glob(f"input-{name}*")) if path.stem == f"input-{name}"), None)
