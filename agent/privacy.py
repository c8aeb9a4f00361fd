"""Keep what is made from a private recording as private as the recording."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from tools.storage import is_private


@contextmanager
def as_private_as(inputs: Sequence[Path]) -> Iterator[None]:
    """Let only their owner read the files that this process makes meanwhile, if any input is private."""
    if not any(map(is_private, inputs)):
        yield
        return
    usual = os.umask(0o077)
    try:
        yield
    finally:
        os.umask(usual)


def protect_folder(folder: Path, inputs: Sequence[Path]) -> None:
    """Close a folder for copies of the inputs, unless other users can reach and read all of them."""
    above = {parent for path in inputs if "\0" not in str(path) for parent in Path(os.path.realpath(path)).parents}
    if any(map(is_private, inputs)) or any(map(_is_closed, above)):
        with suppress(PermissionError):  # Some file systems have no permissions.
            folder.chmod(0o700)


def protect_files(paths: Sequence[Path], inputs: Sequence[Path]) -> None:
    for path in paths if any(map(is_private, inputs)) else ():
        with suppress(PermissionError):
            path.chmod(0o600)


def _is_closed(folder: Path) -> bool:
    with suppress(OSError, ValueError):
        return not folder.stat().st_mode & stat.S_IXOTH
    return False
