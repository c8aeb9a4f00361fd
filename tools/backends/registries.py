"""Take files out of published packages, through each registry's own client. Nothing is installed, or needs root."""

import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Callable, Collection
from pathlib import Path

from filelock import FileLock

from tools.errors import BackendError
from tools.storage import cache_folder, replacing

Download = Callable[[str, Path], Path]  # It fetches a package into a folder, and returns a tar file of its contents.


def from_debian(package: str, member: str, others: Collection[str] = ()) -> Path:
    """Return a file of a Debian package, by its path below the root. An installed copy is used where there is one.

    The `others` are kept from the same download, for later.
    """
    installed = Path("/", member)
    return installed if installed.is_file() else _kept(package, member, others, _with_apt)


def from_npm(package: str, member: str, others: Collection[str] = ()) -> Path:
    return _kept(package, member, others, _with_npm)


def _kept(package: str, member: str, others: Collection[str], download: Download) -> Path:
    folder = cache_folder("packages") / package
    with FileLock(f"{folder}.lock"):
        if not (folder / member).is_file():
            # The system's temporary folder may be in memory, and a package may be large.
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                _extract(download(package, Path(scratch)), {member, *others}, folder)
    if not (folder / member).is_file():
        raise BackendError(f"this version of the package {package} has no {member}")
    return folder / member


def _extract(archive: Path, members: Collection[str], folder: Path) -> None:
    with tarfile.open(archive) as contents:
        for entry in contents:
            name = entry.name.removeprefix("./")
            if name in members and entry.isfile() and (data := contents.extractfile(entry)):
                with replacing(folder / name) as draft:
                    draft.write_bytes(data.read())


def _with_apt(package: str, scratch: Path) -> Path:
    try:
        _run(scratch, "apt-get", "download", package)
    except BackendError:
        # The system's package lists are missing or stale, and only root may renew them. So we make our own.
        (scratch / "lists/partial").mkdir(parents=True)
        own = ["-o", f"Dir::State::Lists={scratch / 'lists'}", "-o", f"Dir::Cache={scratch}"]
        _run(scratch, "apt-get", *own, "update")
        _run(scratch, "apt-get", *own, "download", package)
    with (scratch / "contents.tar").open("wb") as contents:
        unpacked = subprocess.run(["dpkg-deb", "--fsys-tarfile", next(scratch.glob("*.deb"))], stdout=contents)
    if unpacked.returncode:
        raise BackendError(f"the package {package} could not be unpacked in {scratch.parent}")
    return scratch / "contents.tar"


def _with_npm(package: str, scratch: Path) -> Path:
    _run(scratch, "npm", "pack", "--ignore-scripts", package)
    return next(scratch.glob("*.tgz"))


def _run(folder: Path, *command: str) -> None:
    if not shutil.which(command[0]):
        raise BackendError(f"{command[0]} is not on this machine")
    if (done := subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")).returncode:
        raise BackendError(f"{command[0]} failed: {' '.join(done.stderr.split())[-140:]}")
