"""Check everything, then write everything or nothing."""

import sys
import tarfile
from collections.abc import Mapping
from pathlib import Path

from agent.challenge.submission import (
    archive,
    bundle,
    keys,
    listing,
    official,
    rules,
    software,
    system_description,
    upload,
    weights,
)
from agent.challenge.submission.findings import Findings, lines
from agent.runs import record
from agent.runs.folder import RunFolder
from tools.errors import InputError
from tools.storage import replacing, write_text

UPLOAD, BUNDLE, DRAFT = "submission.tar", "audit.tar", "system-description.draft.md"


def submit(
    root: Path, out: Path, manifest_path: Path | None, declarations: Mapping[str, Path], audio_root: Path | None = None
) -> int:
    """Check and pack a run, and return the exit status, which is 1 if the run is refused."""
    folder, findings = RunFolder(root), Findings()
    record.read(root)  # Read before locking, since the lock would create a folder of any name.
    declared = {role: weights.declared(path) for role, path in declarations.items()}
    listed = official.read(manifest_path, audio_root) if manifest_path else None
    with folder.locked():
        checked = rules.check(folder, run := record.read(root), listed, declared, findings)
        paths = checked.paths
        software.check(run, checked.work, findings)
        draft = system_description.draft(checked, lines(findings.warnings))
        packed = bundle.members(root, checked, findings) | {DRAFT: draft.encode()}
        keys.check(run.config, packed, findings)  # the bundle holds all that the other two files do
        if not findings.faults:
            _write_upload(root, paths, out / UPLOAD)
            with replacing(out / BUNDLE) as path:
                packed["SHA256SUMS"] = bundle.checksums(packed)
                inside = {f"audit/{name}": source for name, source in packed.items()}
                archive.write(path, inside, tarfile.PAX_FORMAT)
            write_text(out / DRAFT, draft)
    findings.show()
    if findings.faults:
        stale = f" What is in {out} is from an earlier call." if (out / UPLOAD).exists() else ""
        print(f"Refused, and nothing was written.{stale}", file=sys.stderr)
        return 1
    print(f"Upload ({len(paths)} items): {out / UPLOAD}\nAudit bundle: {out / BUNDLE}\nTo finish: {out / DRAFT}")
    return 0


def _write_upload(root: Path, paths: Mapping[str, str], target: Path) -> None:
    with replacing(target) as path:
        archive.write(path, {name: root / name for name in (listing.NAME, *paths.values())}, tarfile.USTAR_FORMAT)
        upload.check_tar(path, paths, found := Findings())
        if found.faults:
            raise InputError(f"the upload is not valid when read back: {'; '.join(lines(found.faults))}")
