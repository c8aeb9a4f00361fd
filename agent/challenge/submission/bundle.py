"""Collect the files of the audit bundle."""

import hashlib
import json
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import soundfile

from agent.challenge.submission import archive, listing, software
from agent.challenge.submission.findings import Findings
from agent.challenge.submission.items import CheckedItems
from agent.challenge.submission.weights import Used
from agent.runs.record import RunMeta
from agent.trace import audio, reader
from tools.audio.clip import Clip
from tools.media.writing import write_float

PACKAGES = ("agent", "tools")
PROJECT = ("configs", "prompts", "scripts", "docs", "examples", "pyproject.toml", "README.md", "LICENSE", "Dockerfile")
# This lists what to include rather than what to leave out, since a file of keys may have any name.
CODE_SUFFIXES = {".py", ".toml", ".md", ".css", ".svg", ".html", ".js", ".png", ".wav", ".flac", ".jsonl"}
PRIVATE = re.compile(r"^\.|\.(?:env|pem|key|p12|pfx)$|^(?:secrets?|credentials?|tokens?)(?:\.(?!py$)|$)", re.IGNORECASE)


def members(
    root: Path, paths: dict[str, str], run: RunMeta, models: Sequence[Used], work: CheckedItems, findings: Findings
) -> dict[str, archive.Source]:
    """Return the bundle's files, without evaluation/ or report.html, which quotes the rubrics once a run is scored."""
    files = [root / "run_meta.json", root / listing.NAME, *(root / path for path in paths.values())]
    files += _walk(root, ["servers", *(f"items/{item_id}" for item_id in paths)])
    packed: dict[str, archive.Source] = {"README.md": Path(__file__).with_name("bundle.md")}
    packed |= _records(run, models, work)
    for file in files:
        if archive.linked(file, root):
            findings.refuse("links are not allowed", file.relative_to(root).as_posix())
        elif file.is_file() and not file.match(f"*{audio.NEW}.*"):
            name, source = _whole(file, findings)
            packed[f"run/{file.with_name(name).relative_to(root).as_posix()}"] = source
    return packed | {f"code/{file.relative_to(software.ROOT).as_posix()}": file for file in _code()}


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


def _records(run: RunMeta, models: Sequence[Used], work: CheckedItems) -> dict[str, bytes]:
    items = [
        {"id": each.id, "status": each.status, "seed": work.seeds.get(each.id), **dict(each.totals)}
        for each in work.results
    ]
    sounds = [{"path": path, "source": source, "licence": licence} for path, source, licence in sorted(work.sounds)]
    records: dict[str, dict[str, object]] = {
        "models.json": {"models": [model.model_dump(mode="json") for model in models], "library_sounds": sounds},
        "items.json": {"seed": run.seed, "items": items},
    }
    pins = "".join(f"{name}=={version}\n" for name, version in software.packages().items())
    written = {name: json.dumps({"format": 1, **record}, indent=1).encode() for name, record in records.items()}
    return written | {"packages.txt": pins.encode()}


def _code() -> Iterator[Path]:
    root = software.ROOT
    for file in _walk(root, PACKAGES + PROJECT * software.CHECKOUT):
        wanted = file.parent == root or file.suffix in CODE_SUFFIXES
        if file.is_file() and not file.is_symlink() and (wanted or file.read_bytes().startswith(b"#!")):
            yield file
    if software.CHECKOUT and (root / ".dockerignore").is_file():
        yield root / ".dockerignore"


def _walk(root: Path, names: Iterable[str]) -> Iterator[Path]:
    for top in (root / name for name in names):
        yield top
        for path in sorted(top.rglob("*")):
            if not any(part == "__pycache__" or PRIVATE.search(part) for part in path.relative_to(top).parts):
                yield path
