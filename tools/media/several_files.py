"""Write a result as several named files: its songs, chapters, speakers, stems or tracks."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import count
from pathlib import Path

from tools.audio import splice
from tools.audio.levels import CEILING, limited
from tools.audio.loudness import Promise
from tools.audio.spans import intersection
from tools.audio.take import Take
from tools.errors import InputError, readable
from tools.media import delivery
from tools.media.export_checks import Delivered
from tools.media.extras import Extras, OutputFile
from tools.media.reading import Source

_LONGEST_NAME_BYTES, _LONGEST_FILE_NAME_BYTES = 80, 240
_UNSAFE = re.compile(r'[\s/\\:*?"<>|\x00-\x1f\x7f-\x9f]+')  # Some file system refuses each of these.


def deliver(
    take: Take,
    path: Path,
    sources: Mapping[str, Source],
    protected: Sequence[Path],
    replaceable: Collection[Path],
    extras: Extras,
) -> Delivered:
    """Write the take, unless its files take its place, and each file beside the path, as STEM.NAME.SUFFIX.

    Only `replaceable` files are written over. If one file fails, none is written.
    """
    report = Delivered()
    with ExitStack() as drafts:
        if not extras.files_only:
            report.add(delivery.drafted(take, path, sources, protected, replaceable, extras, drafts))
        paths = _free_paths(path, extras.files, protected, replaceable, report.paths)
        for file, own_path in zip(extras.files, paths, strict=True):
            # A part has no chapters, since those of the whole would name what lies in other files.
            chapters = () if file.spans else extras.chapters
            own = Extras(chapters=chapters, tags={**extras.tags, **file.tags})
            report.add(delivery.drafted(_sound_of(file, take), own_path, sources, protected, replaceable, own, drafts))
    return report


def _sound_of(file: OutputFile, whole: Take) -> Take:
    """Parts that adjoin are not faded, so they play without a gap and join to the same samples."""
    take, promise = whole, replace(whole.promise, level=None)  # A loudness was promised for the whole only.
    if file.clip:
        take = replace(whole, clip=limited(file.clip, CEILING) if file.clip.peak > 1 else file.clip).touched()
        promise = Promise()
    if file.spans:
        take = splice.join([take[span] for span in intersection(file.spans, [take.clip.whole])])
    return replace(take, erased=whole.erased, hidden=whole.hidden, promise=promise)


def _free_paths(
    path: Path,
    files: Sequence[OutputFile],
    protected: Sequence[Path],
    replaceable: Collection[Path],
    drafted: Collection[Path],
) -> list[Path]:
    """Name the files. If any name is taken, all go by STEM-2 and so on, so that two sets are never mixed."""
    names: dict[str, str] = {}
    for file in files:
        plain = _UNSAFE.sub(" ", readable(file.name)).encode()[:_LONGEST_NAME_BYTES].decode(errors="ignore")
        plain = plain.strip(" .") or "part"
        name = next(own for n in count(1) if (own := _numbered(plain, n)).casefold() not in names)
        names[name.casefold()] = name
    if max(len(os.fsencode(path.name + name)) for name in names.values()) > _LONGEST_FILE_NAME_BYTES:
        raise InputError(f"{path}: the names of its parts would be too long. Choose a shorter output")
    ours = {each.resolve() for each in replaceable} - {each.resolve() for each in protected}
    sets = ([path.with_stem(f"{_numbered(path.stem, n)}.{name}") for name in names.values()] for n in count(1))
    sets = (own for own in sets if set(own).isdisjoint(drafted))
    return next(own for own in sets if all(not os.path.lexists(each) or each.resolve() in ours for each in own))


def _numbered(name: str, number: int) -> str:
    return name if number == 1 else f"{name}-{number}"
