"""Collect the files of the audit bundle."""

import hashlib
import json
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import soundfile

from agent.challenge.submission import afresh, archive, listing, software
from agent.challenge.submission.findings import Findings
from agent.challenge.submission.rules import Checked
from agent.resources import shipped
from agent.runs import journal
from agent.trace import audio, reader
from tools.audio.clip import Clip
from tools.media.writing import write_float

PACKAGES = ("agent", "tools")
PROJECT = (
    "configs",
    "prompts",
    "scripts",
    "docs",
    "examples",
    "pyproject.toml",
    "README.md",
    "LICENSE",
    "Dockerfile",
    ".dockerignore",
)
# This lists what to include rather than what to leave out, since a file of keys may have any name.
CODE_SUFFIXES = {".py", ".toml", ".md", ".css", ".svg", ".html", ".js", ".png", ".wav", ".flac", ".jsonl"}
PRIVATE = re.compile(r"^\.|\.(?:env|pem|key|p12|pfx)$|^(?:secrets?|credentials?|tokens?)(?:\.(?!py$)|$)", re.IGNORECASE)


def members(root: Path, checked: Checked, findings: Findings) -> dict[str, archive.Source]:
    """Return the bundle's files, without evaluation/ or the report, which quotes the rubrics once a run is scored."""
    paths, here = checked.paths, Path(__file__).parent
    files = [root / name for name in ("run_meta.json", journal.NAME, listing.NAME, *paths.values())]
    files += (path for path in _walk(root, ["servers", *(f"items/{each}" for each in paths)]) if path.suffix != ".js")
    packed: dict[str, archive.Source] = {"README.md": here / "bundle.md", "rerun.sh": here / "rerun.sh"}
    packed |= _records(checked) | afresh.files(root, checked)
    for file in files:
        if archive.linked(file, root):
            findings.refuse("links are not allowed", file.relative_to(root).as_posix())
        elif file.is_file() and not file.match(f"*{audio.NEW}.*"):
            name, source = _whole(file, findings)
            packed[f"run/{file.with_name(name).relative_to(root).as_posix()}"] = source
    return packed | {f"code/{name}": file for name, file in code().items()}


def checksums(packed: archive.Members) -> bytes:
    """Return the checksums in the format that `sha256sum --check` reads."""
    sums = (f"{hashlib.sha256(archive.content(source)).hexdigest()}  {name}\n" for name, source in packed.items())
    return "".join(sums).encode(errors="surrogateescape")


def _whole(file: Path, findings: Findings) -> tuple[str, archive.Source]:
    """Return a file's name and content for the bundle, in which every call and every result stands by itself.

    The content is made when it is needed, since a run's files do not fit in memory together.
    """
    whole: tuple[str, Callable[[], bytes]]
    if file.name == reader.NAME:
        whole = file.name, lambda: b"".join(reader.whole_lines(file.parent))
    elif (named := audio.NAME.fullmatch(file.name)) and file.name != audio.name(named[1]):
        whole = audio.name(named[1]), lambda: _wav(audio.read(file.parent, named[1]))
    else:
        return file.name, file
    try:
        whole[1]()
    except (OSError, ValueError, LookupError, TypeError, soundfile.SoundFileError):
        findings.refuse(f"a file that {file.name} depends on is missing or damaged", file.parent.name)
        return file.name, file
    return whole


def _wav(clip: Clip) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        write_float(clip, path := Path(folder, "whole.wav"))
        return path.read_bytes()


def _records(checked: Checked) -> dict[str, bytes]:
    run, models, work = checked.run, checked.models, checked.work
    seeds = {item_id: began.seed for item_id, began in work.began.items()}
    items = [
        {"id": each.id, "status": each.status, "seed": seeds.get(each.id), **dict(each.totals)} for each in work.results
    ]
    sounds = [{"path": path, "source": source, "licence": licence} for path, source, licence in sorted(work.sounds)]
    records: dict[str, dict[str, object]] = {
        "models.json": {"models": [model.model_dump(mode="json") for model in models], "library_sounds": sounds},
        "items.json": {"seed": run.seed, "items": items},
    }
    pins = "".join(f"{name}=={version}\n" for name, version in software.packages().items())
    written = {name: json.dumps({"format": 1, **record}, indent=1).encode() for name, record in records.items()}
    return written | {"packages.txt": pins.encode()}


def code() -> dict[str, Path]:
    """Return the project's files by their names in a checkout, from which an installed package has moved some."""
    project, found = shipped("configs").parent, {}
    for root, names in ((software.ROOT, PACKAGES), (project, PROJECT)):
        for file in _walk(root, names):
            is_moved = root != project and file.is_relative_to(project)
            if file.is_symlink() or is_moved or not file.is_file():
                continue
            if file.parent == root or file.suffix in CODE_SUFFIXES or file.read_bytes().startswith(b"#!"):
                found[file.relative_to(root).as_posix()] = file
    return found


def _walk(root: Path, names: Iterable[str]) -> Iterator[Path]:
    for top in (root / name for name in names):
        yield top
        for path in sorted(top.rglob("*")):
            if not any(part == "__pycache__" or PRIVATE.search(part) for part in path.relative_to(top).parts):
                yield path
