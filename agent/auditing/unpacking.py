"""Unpack a bundle that a stranger made, and check it against its checksums."""

import shutil
import tarfile
from pathlib import Path, PurePosixPath

from agent.challenge.submission.findings import Findings
from tools.errors import InputError
from tools.storage import file_name, file_sha256

SUMS = "SHA256SUMS"


def unpacked(bundle: Path, folder: Path, findings: Findings) -> Path:
    """Write only plain files, and only inside the folder, and return the bundle's top folder there."""
    try:
        with tarfile.TarFile(bundle, encoding="utf-8") as tar:
            for member in (member for member in tar if not member.isdir()):
                parts = PurePosixPath(member.name).parts
                if not member.isfile() or member.issparse() or parts[:1] != ("audit",) or ".." in parts:
                    findings.refuse("the bundle holds what is no plain file of its own", member.name)
                    continue
                (path := folder / file_name(member.name)).parent.mkdir(parents=True, exist_ok=True)
                with path.open("wb") as file:
                    shutil.copyfileobj(tar.extractfile(member) or file, file)
                path.chmod(0o755 if member.mode & 0o100 else 0o644)
    except tarfile.TarError as error:
        raise InputError(f"{bundle} is not a whole, uncompressed tar ({error})") from error
    if not (folder / "audit" / SUMS).is_file():
        raise InputError(f"{bundle} is not an audit bundle: it has no audit/{SUMS}")
    _check_sums(folder / "audit", findings)
    return folder / "audit"


def _check_sums(top: Path, findings: Findings) -> None:
    lines = (top / SUMS).read_text("utf-8", "replace").split("\n")
    listed = {file_name(name): sha256 for sha256, _, name in (line.partition("  ") for line in lines if line)}
    found = {path.relative_to(top).as_posix(): path for path in top.rglob("*") if path.is_file() and path != top / SUMS}
    for name in sorted(listed.keys() | found.keys()):
        if name not in found or listed.get(name) != file_sha256(found[name]):
            findings.refuse(f"missing, added or changed since {SUMS} was written", name)
