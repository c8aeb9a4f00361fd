"""Check a bundle, replay it, compare it with the upload, and write what was found."""

import json
import tarfile
from contextlib import ExitStack
from itertools import count
from pathlib import Path

from pydantic import BaseModel, ValidationError

from agent import report
from agent.auditing import unpacking
from agent.challenge.submission import listing, official, rules, upload
from agent.challenge.submission.findings import Findings, lines
from agent.challenge.submission.rules import Checked
from agent.challenge.submission.weights import Used
from agent.reproduce import command, run
from agent.reproduce.item import ReplayJob
from agent.runs.record import RunMeta, Weights
from agent.validation import explain
from tools.errors import InputError
from tools.storage import write_text

CANNOT_PROVE = """\
An audit shows that the outputs follow from the official items by the recorded plans and replies, and that the record is
consistent. It cannot prove that the named models gave those replies, that a declared server ran those weights, that the
release dates are true, or that this was the only run. The entrant wrote the record, and could have forged all of it.
Only making the run afresh, with rerun.sh, tests the replies."""


class _Models(BaseModel):
    models: list[Used]


def audit(
    bundle: Path, manifest: Path, audio_root: Path | None, uploaded: Path | None, out: Path | None, workers: int | None
) -> int:
    """Return the exit status, which is 1 for any breach, and for anything that could not be shown."""
    listed, findings = official.read(manifest, audio_root), Findings()
    for path in (path for path in (bundle, uploaded) if path and not path.is_file()):
        raise InputError(f"{path}: no such file")
    top = unpacking.unpacked(bundle, out := _new_folder(out, bundle), findings)
    recorded = run.read(top / "run")
    checked = rules.check(recorded.folder, recorded.meta, listed, _declared(top, recorded.meta, findings), findings)
    identical = _replay(recorded, checked, workers, findings)
    if uploaded:
        _compare_upload(uploaded, recorded.folder.root, checked, findings)
    else:
        findings.warn("the upload was not compared with the bundle. Give --upload")
    for script in recorded.folder.root.glob("items/*/report.js"):  # The report would load the entrant's.
        script.unlink()
    report.refresh(recorded.folder)
    verdict = "Breaches were found." if findings.faults else "No breach was found."
    summary = f"{verdict} {identical} of {len(checked.paths)} items replay identically."
    found = [
        f"{kind}: {line}"
        for kind, own in (("fault", findings.faults), ("warning", findings.warnings))
        for line in lines(own)
    ]
    write_text(out / "findings.txt", "\n".join([summary, *found, "", CANNOT_PROVE, ""]))
    write_text(out / "findings.json", json.dumps({"format": 1, **vars(findings)}, indent=1))
    findings.show()
    print(summary, CANNOT_PROVE, f"See {out / 'findings.txt'} and {top / 'run/report.html'}", sep="\n")
    return int(bool(findings.faults))


def _new_folder(named: Path | None, bundle: Path) -> Path:
    if named and named.exists() and not (named.is_dir() and not any(named.iterdir())):
        raise InputError(f"{named} is in use. Choose a new or an empty folder")
    names = (Path("logs", f"{bundle.stem}{f'-{number}' if number > 1 else ''}.audit") for number in count(1))
    return named or next(name for name in names if not name.exists())


def _declared(top: Path, meta: RunMeta, findings: Findings) -> dict[str, Weights]:
    """Return the weights that the entrant declared for the servers that the run did not start."""
    try:
        models = _Models.model_validate_json((top / "models.json").read_bytes()).models
    except (OSError, ValidationError) as error:
        findings.refuse(f"models.json: {explain(error) if isinstance(error, ValidationError) else error.strerror}")
        return {}
    served = {role for role, own in meta.models.items() if own.name_only}
    fields = set(Weights.model_fields)
    return {each.role: Weights(**each.model_dump(include=fields)) for each in models if each.role in served}


def _replay(recorded: run.Run, checked: Checked, workers: int | None, findings: Findings) -> int:
    """Return how many items replay identically. Stored audio proves nothing here, since the entrant stored it."""
    identical = 0
    with ExitStack() as stack:
        for result in command.each(ReplayJob(recorded), list(checked.paths), workers, stack):
            identical += result.verdict == "identical"
            if result.verdict == "intact":
                findings.refuse(
                    f"this version renders it otherwise. Audit it at commit {recorded.meta.commit}", result.id
                )
            for line in (*result.differences, *result.gaps):
                findings.refuse(f"the replay says: {line}", result.id)
    return identical


def _compare_upload(path: Path, root: Path, checked: Checked, findings: Findings) -> None:
    upload.check_tar(path, checked.paths, own := Findings())
    for message, subjects in own.faults.items():
        findings.refuse(f"in the upload, {message}", *subjects)
    if own.faults:
        return
    with tarfile.TarFile(path, encoding="utf-8") as tar:
        for name in (listing.NAME, *checked.paths.values()):
            data = tar.extractfile(name)
            if not data or not (root / name).is_file() or data.read() != (root / name).read_bytes():
                findings.refuse("the upload's file is not the bundle's", name)
