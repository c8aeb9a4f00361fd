"""Write tar files whose bytes depend on the names and contents alone."""

import io
import tarfile
from collections.abc import Callable, Mapping
from pathlib import Path

Source = Path | bytes | Callable[[], bytes]
Members = Mapping[str, Source]


def content(source: Source) -> bytes:
    return source if isinstance(source, bytes) else source.read_bytes() if isinstance(source, Path) else source()


def write(path: Path, members: Members, tar_format: int) -> None:
    """Write a tar in which only scripts are executable, since some file systems mark every file so."""
    with tarfile.TarFile(path, "w", format=tar_format, encoding="utf-8") as tar:
        for name, source in members.items():
            data, header = content(source), tarfile.TarInfo(name)
            header.size = len(data)
            if data.startswith(b"#!"):
                header.mode = 0o755
            tar.addfile(header, io.BytesIO(data))


def linked(path: Path, root: Path) -> bool:
    """Return whether the path is a symbolic link, or lies under one within `root`."""
    return any((root / part).is_symlink() for part in (path.relative_to(root), *path.relative_to(root).parents[:-1]))
