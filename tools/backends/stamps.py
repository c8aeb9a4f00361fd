"""Notice that files have changed, without reading gigabytes."""

from pathlib import Path

from tools.storage import digest


def stamp(*files: Path) -> str:
    return digest([(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files])[:16]
