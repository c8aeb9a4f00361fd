"""Check submission.jsonl against the challenge's rules."""

import json
import re
from collections.abc import Collection

from agent.challenge.submission.findings import Findings

NAME = "submission.jsonl"
MAX_BYTES = 1 << 20
MAX_ID_BYTES = 100 - len(".wav")  # USTAR allows 100 bytes for the last part of a path.
CHALLENGE_ITEMS = 500


def read(data: bytes, expected: Collection[str] | None, findings: Findings) -> dict[str, str]:
    """Return the audio path of each id, leaving out paths that are not safe to open."""
    if len(data) > MAX_BYTES:
        findings.refuse(f"{NAME} is larger than 1 MiB")
    try:
        text = data.decode()
    except UnicodeDecodeError:
        findings.refuse(f"{NAME} is not UTF-8")
        return {}
    if text.startswith("\ufeff"):
        findings.refuse(f"{NAME} starts with a byte order mark")
    paths: dict[str, str] = {}
    for number, line in enumerate(text.removeprefix("\ufeff").split("\n"), 1):
        if not line.strip():
            continue
        if not (row := _row(line)):
            findings.refuse(f'{NAME} needs exactly the strings "id" and "audio_path" on a line', f"line {number}")
        elif row["id"] in paths:
            findings.refuse("listed more than once", row["id"])
        else:
            paths[row["id"]] = row["audio_path"]
    _check_ids(paths, expected, findings)
    faults = {item_id: fault for item_id, path in paths.items() if (fault := _path_fault(item_id, path))}
    for item_id, fault in faults.items():
        findings.refuse(fault, item_id)
    return {item_id: path for item_id, path in paths.items() if item_id not in faults}


def _row(line: str) -> dict[str, str] | None:
    try:
        pairs = json.loads(line, object_pairs_hook=tuple)  # a dict would hide a repeated field
    except (ValueError, RecursionError):
        return None
    if not isinstance(pairs, tuple) or sorted(name for name, _ in pairs) != ["audio_path", "id"]:
        return None
    return dict(pairs) if all(isinstance(value, str) for _, value in pairs) else None


def _check_ids(ids: Collection[str], expected: Collection[str] | None, findings: Findings) -> None:
    if not ids:
        findings.refuse(f"{NAME} lists no item")
    elif len(ids) != CHALLENGE_ITEMS:
        findings.warn(f"the challenge takes exactly its {CHALLENGE_ITEMS} items, and this lists {len(ids)}")
    if expected is None:
        findings.warn("completeness could not be checked, since the run does not record its manifest. Give --input")
        return
    if missing := [item_id for item_id in expected if item_id not in ids]:
        findings.refuse("in the manifest but not in the submission", *missing)
    if unknown := sorted(set(ids) - set(expected)):
        findings.refuse("in the submission but not in the manifest", *unknown)


def _path_fault(item_id: str, path: str) -> str | None:
    """Return what is wrong with a path, or None. Paths that are named after their ids are also relative and unique."""
    if re.search(r"[\x00-\x1f\x7f-\x9f]", path) or any(part in path for part in ("..", ":", "\\")):
        return "the path has .., a colon, a backslash or a control character"
    if path != f"audio/{item_id}.wav" or not item_id or "/" in item_id:
        return "the path is not audio/<id>.wav"
    if len(item_id.encode()) > MAX_ID_BYTES:
        return (
            f"the id is too long for the upload, a USTAR tar, which leaves it {MAX_ID_BYTES} bytes of UTF-8. "
            "Shorten it in the manifest, and run that item again"
        )
    return None
