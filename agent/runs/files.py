"""Make items of the files, the folder or the earlier run that a person names, each with the outputs that it gets."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, count
from pathlib import Path

from agent.runs import manifest
from agent.runs.ledger import Ledger
from agent.runs.manifest import Item, Outputs
from agent.session import finished_item, subtitles
from agent.trace import inputs as kept_inputs
from tools.errors import InputError, readable
from tools.media import cut_list, transcripts, writing
from tools.storage import digest

# A folder's files are taken for recordings if they end in one of these, or in a suffix that can be written.
_ONLY_READ = (
    ".3gp .aac .ac3 .aifc .amr .ape .au .avi .caf .eac3 .flv .m2ts .mp2 .mpeg .mpg .mts .mxf .ogv "
    ".ts .w64 .wma .wmv .wv"
)
RECORDINGS = {*writing.SUFFIXES, *_ONLY_READ.split()}


@dataclass(frozen=True)
class Request:
    instructions: Sequence[str]
    has_plan: bool
    track: int | None
    output: Path | None
    subtitles: Sequence[Path]
    cut_lists: Sequence[Path]
    materials: Sequence[Path] = ()  # files that every item gets after its own, such as music to add
    transcript: Path | None = None

    @property
    def wants_audio(self) -> bool:
        """Return whether audio is to be written. Asking for subtitles alone does not."""
        return bool(self.instructions or self.has_plan or self.output)

    def item(self, item_id: str, paths: Sequence[Path]) -> Item:
        instructed = bool(self.instructions) and not self.has_plan
        return manifest.checked(item_id, [*paths, *self.materials], list(self.instructions), instructed, self.track)


def together(paths: Sequence[Path], request: Request) -> Item:
    """Return the one item that the files make."""
    if (item := request.item("edit", paths)).fault:
        raise InputError(item.fault)
    if len(paths) > 1 and not (request.instructions or request.has_plan):
        raise InputError("several files need an instruction that combines them, or a folder as --output")
    transcript = transcripts.read(request.transcript) if request.transcript else None
    return replace(item, transcript=transcript, outputs=_outputs(request, [*paths, *request.materials], item.paths))


def continued(run: Path, item_id: str | None, request: Request) -> Item:
    before = finished_item.read(run, item_id)
    if (item := request.item(before.id, before.copies)).fault:
        raise InputError(item.fault)
    told, outputs = (*before.instructions, *item.instructions), _outputs(request, before.originals, before.copies)
    item = replace(item, transcript=kept_inputs.kept_transcript(before.folder))
    return replace(item, instructions=told, track=before.session.track, outputs=outputs, earlier=before)


def in_folders(paths: Sequence[Path], request: Request) -> tuple[list[Path], Path, list[Path]]:
    """Return the named files with the recordings in the named folders, the output folder, and what was passed over."""
    inside = [each for path in paths if path.is_dir() for each in sorted(path.iterdir()) if each.name[0] != "."]
    others = [each for each in inside if not (each.suffix.lower() in RECORDINGS and each.is_file())]
    materials = {path.resolve() for path in request.materials}
    found = (each for each in set(inside) - set(others) if each.resolve() not in materials)
    recordings = [*(path for path in paths if not path.is_dir()), *sorted(found)]
    if not recordings:
        raise InputError(f"{paths[0]} holds no audio or video file. The folders inside it are not searched")
    first = paths[0].resolve()
    folder = request.output or first.with_name(f"{first.name}.edited" if first.is_dir() else "edited")
    if not folder.is_dir() and (folder.exists() or folder.suffix.lower() in writing.SUFFIXES):
        raise InputError(f"{folder}: each file is edited by itself, so --output must be a folder")
    if folder.resolve() in {path.parent.resolve() for path in recordings}:
        raise InputError(f"{folder} holds the inputs, which are never overwritten. Choose another output")
    return recordings, folder, others


def one_by_one(recordings: Sequence[Path], folder: Path, request: Request, ledger: Ledger) -> list[Item]:
    """Return an item for each recording. One whose name is taken in the output folder goes by NAME-2 and so on."""
    stems = Counter(path.stem.casefold() for path in recordings)
    items = []
    for path in recordings:
        others = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
        for named in chain([path], (each for each in others if each.stem.casefold() not in stems)):
            outputs = _outputs_in(folder, path, named, request, stems[path.stem.casefold()] == 1)
            _check(outputs, inputs := [path, *request.materials])
            if all(ledger.may_write(each, inputs) for each in outputs.paths):
                break
        items.append(replace(request.item(_id(named), [path]), outputs=outputs))
    _refuse_repeats([path for item in items if item.outputs for path in item.outputs.paths])
    return items


def _outputs_in(folder: Path, path: Path, named: Path, request: Request, has_own_stem: bool) -> Outputs:
    name = named.name if path.suffix.lower() in writing.SUFFIXES else named.name + writing.suffix_for(path)
    stem = folder / (named.stem if has_own_stem else named.name)
    return Outputs(
        (folder / name).absolute() if request.instructions or request.has_plan else None,
        _beside(stem, request.subtitles, subtitles.SUFFIXES),
        _beside(stem, request.cut_lists, cut_list.SUFFIXES),
    )


def _outputs(request: Request, originals: Sequence[Path], copies: Sequence[Path]) -> Outputs:
    audio = request.output
    if not audio and request.wants_audio:
        first, suffix = originals[0], writing.suffix_for(copies[0])
        suffix = first.suffix if first.suffix.lower() == suffix else suffix
        names = (first.with_name(f"{first.stem}.edited{f'-{n}' if n > 1 else ''}{suffix}") for n in count(1))
        audio = next(name for name in names if not name.exists())
    outputs = Outputs(audio, tuple(request.subtitles), tuple(request.cut_lists))
    _check(outputs, [*originals, *copies])
    _refuse_repeats(outputs.paths)
    return outputs


def _beside(stem: Path, wanted: Sequence[Path], known: Sequence[str]) -> tuple[Path, ...]:
    suffixes = [f".{str(each).lower().removeprefix('.')}" for each in wanted]
    if not set(suffixes) <= set(known):
        raise InputError(f"each file gets its own subtitles and cut list, so give a suffix alone: {', '.join(known)}")
    return tuple(stem.with_name(stem.name + suffix).absolute() for suffix in suffixes)


def _check(outputs: Outputs, inputs: Sequence[Path]) -> None:
    if outputs.audio:
        writing.check_output(outputs.audio, inputs)
    for path in outputs.subtitles:
        writing.check_output(path, inputs, subtitles.SUFFIXES)
    for path in outputs.cut_lists:
        writing.check_output(path, inputs, cut_list.SUFFIXES)


def _refuse_repeats(paths: Sequence[Path]) -> None:
    for path, times in Counter(path.resolve() for path in paths).most_common(1):
        if times > 1:
            raise InputError(f"two outputs would both be written to {path}")


def _id(path: Path) -> str:
    """Return the file's name, shortened if the run folder's names would be too long with it."""
    name = readable(path.name)
    return name if len(name.encode()) <= manifest.MAX_ID_BYTES else f"{name[:40]}-{digest(name)[:12]}"
