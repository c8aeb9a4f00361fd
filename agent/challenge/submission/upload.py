"""Check the upload as files in the run's folder, and then again as the tar that was written."""

import tarfile
from collections.abc import Collection, Iterable
from pathlib import Path

from agent.challenge.submission import archive, listing, wav
from agent.challenge.submission.findings import Findings

MAX_BYTES = 2 << 30
TOO_LARGE = "the upload is larger than 2 GiB"
USTAR = slice(257, 265)  # where a header names its format


def check_folder(root: Path, expected: Collection[str] | None, findings: Findings) -> dict[str, str]:
    """Check the files to be uploaded, and return the audio path of each id."""
    if not _is_plain(root, listing.NAME, findings):
        return {}
    paths = listing.read((root / listing.NAME).read_bytes(), expected, findings)
    files = [name for name in paths.values() if _is_plain(root, name, findings)]
    for name in files:
        with (root / name).open("rb") as file:
            _check_audio(name, file.read(wav.MAX_BYTES + 1), findings)
    if _tar_bytes((root / name).stat().st_size for name in (listing.NAME, *files)) > MAX_BYTES:
        findings.refuse(TOO_LARGE)
    return paths


def check_tar(path: Path, expected: Collection[str], findings: Findings) -> None:
    if path.stat().st_size > MAX_BYTES:
        findings.refuse(TOO_LARGE)
    try:
        with path.open("rb") as file, tarfile.TarFile(fileobj=file, encoding="utf-8") as tar:
            members = tar.getmembers()
            if not members or members[0].name != listing.NAME:
                findings.refuse(f"the tar does not start with {listing.NAME}")
                return
            for member in members:
                file.seek(member.offset)
                header, data = file.read(member.offset_data - member.offset), file.read(member.size)
                if not member.isfile() or len(header) != tarfile.BLOCKSIZE or header[USTAR] != tarfile.POSIX_MAGIC:
                    findings.refuse("not a plain USTAR file", member.name)
                elif member is not members[0]:
                    _check_audio(member.name, data, findings)
                elif sorted(listing.read(data, expected, findings).values()) != sorted(m.name for m in members[1:]):
                    findings.refuse(f"the tar does not hold exactly the audio that {listing.NAME} names")
    except tarfile.TarError as error:
        findings.refuse(f"the upload is not a whole, uncompressed tar ({error})")


def _is_plain(root: Path, name: str, findings: Findings) -> bool:
    if archive.linked(root / name, root):
        findings.refuse("links are not allowed", name)
    elif not (root / name).is_file():
        findings.refuse("no such file", name)
    else:
        return True
    return False


def _check_audio(name: str, data: bytes, findings: Findings) -> None:
    for fault in wav.faults(data):
        findings.refuse(fault, name)


def _tar_bytes(sizes: Iterable[int]) -> int:
    """Return the size of a tar of such files, with a block for each header and two for the end, in whole records."""
    block = tarfile.BLOCKSIZE
    total = sum(block + size + -size % block for size in sizes) + 2 * block
    return total + -total % tarfile.RECORDSIZE
