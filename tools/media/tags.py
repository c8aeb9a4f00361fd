"""Carry a file's tags, pictures and chapters over to its edited copy."""

import base64
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import mutagen
from mutagen import apev2, flac, mp4

from tools.media import id3_tags
from tools.media.file_info import FileInfo
from tools.media.tag_names import NAMES, common_name
from tools.media.text_tags import Reviser
from tools.media.timeline import Chapter

_IN_SNDFILE = ("title", "artist", "album", "date", "genre", "track", "comment", "copyright")
_PICTURE = "metadata_block_picture"
_FRONT_COVER = 3


def opened(file: Path | IO[bytes]) -> Any:
    """Open a file's tags, or return None if its format has none or they are damaged. The audio may still be fine."""
    try:
        found = mutagen.File(file)
        return type(found)(file, **id3_tags.AS_WRITTEN) if found is not None and _family(found.tags) == "ID3" else found
    except Exception:  # Damaged tags raise errors of many kinds.
        return None


def common(info: FileInfo, reviser: Reviser) -> dict[str, str]:
    """Return the text tags that a WAV's INFO list has a place for, under libsndfile's names."""
    texts = ((name, reviser.made.get(name) or reviser.revised(name, info.texts.get(name, ""))) for name in _IN_SNDFILE)
    return {NAMES[name].comment: text for name, text in texts if text}


def copy(
    destination: Path, info: FileInfo, reviser: Reviser, chapters: Sequence[Chapter], channel_mask: int | None = None
) -> None:
    """Copy every tag as it is if both files have one tag format, and otherwise translate the texts and pictures."""
    source = reviser.censor.source.path
    old, new = opened(source), opened(destination)
    if new is None:
        return
    if new.tags is None:
        new.add_tags()
    old_tags: Any = getattr(old, "tags", None)
    kind, old_kind, family = type(new).__name__, type(old).__name__, _family(new.tags)
    is_alike = bool(old_tags) and _family(old_tags) == family
    ape = _ape_tags(source, old)
    has_chunks = kind in ("WAVE", "AIFF") and kind == old_kind  # Its texts came from chunks, which were copied.
    texts = _made(reviser) if is_alike or has_chunks else translated(info, reviser)
    pictures = [] if is_alike and family != "VComment" else _pictures(old, info)
    options: dict[str, Any] = {}
    if family == "ID3":
        id3_tags.add(new.tags, texts, pictures)
        if is_alike:
            id3_tags.carry(old_tags, new.tags, reviser)
            # Windows and many players still read only the older version of ID3, so a file that had it keeps it.
            options = {"v2_version": 3, "v23_sep": None} if old_tags.version < (2, 4) else {}
            if options and "date" in texts:
                id3_tags.date_as_year(new.tags)
        if kind == "MP3" or (kind == "AIFF" and any(chapter.number is None for chapter in chapters)):
            id3_tags.add_chapters(new.tags, chapters, old_tags if is_alike else None)
    elif family == "MP4Tags":
        new.tags.update([*(_revised_atoms(old_tags, reviser) if is_alike else ()), *_new_atoms(texts, pictures)])
    else:
        pairs = [(name, reviser.revised(name, text)) for name, text in old_tags] if is_alike else []
        pairs += _new_comments(texts)
        new.tags += [(name, text) for name, text in pairs if text is not None and name.lower() != _PICTURE]
        new.tags += _chapter_comments(chapters, old_tags if is_alike else [])
        if channel_mask and kind == "FLAC":
            new.tags["WAVEFORMATEXTENSIBLE_CHANNEL_MASK"] = f"0x{channel_mask:X}"
        _add_pictures(new, pictures)
    if len(new.tags) or getattr(new, "pictures", None):
        new.save(**options)
        if family == "ID3" and chapters:
            id3_tags.sort_chapters(destination)
    if ape and kind == "MP3":
        _copy_ape_tags(ape, destination, reviser)


def _family(tags: Any) -> str:
    names = (base.__name__ for base in type(tags).__mro__)
    return next((name for name in names if name in ("ID3", "VComment", "MP4Tags")), "other")


def read(path: Path, info: FileInfo) -> dict[str, list[str]]:
    """Return the values of each tag. FFmpeg reads every format, but only the first of several values."""
    file = opened(path)
    tags, ape = getattr(file, "tags", None), _ape_tags(path, file)
    seen_by_ffmpeg = ((name, [text]) for name, text in info.texts.items())
    in_ape = ((name, list(value)) for name, value in ape.items() if value.kind == apev2.TEXT)
    named = ((common_name(name), values) for name, values in (*in_ape, *seen_by_ffmpeg, *_own_texts(tags)))
    return dict({name.lower(): (name, values) for name, values in named}.values())


def translated(info: FileInfo, reviser: Reviser) -> dict[str, list[str]]:
    """Return the values that each tag has after the edit."""
    found = read(reviser.censor.source.path, info)
    revised = {name: [new for text in values if (new := reviser.revised(name, text))] for name, values in found.items()}
    return {name: values for name, values in revised.items() if values and name.lower() != _PICTURE} | _made(reviser)


def _made(reviser: Reviser) -> dict[str, list[str]]:
    return {name: [text] for name, text in reviser.made.items() if text}


def _own_texts(tags: Any) -> Iterable[tuple[str, list[str]]]:
    if _family(tags) == "ID3":
        return id3_tags.texts(tags)
    if _family(tags) == "VComment":
        return ((name, tags[name]) for name, _ in tags if not name.lower().startswith(("track", "disc")))
    return _atom_texts(tags) if _family(tags) == "MP4Tags" else ()


def _atom_texts(tags: Any) -> Iterator[tuple[str, list[str]]]:
    for atom, values in tags.items():
        if atom.startswith("----") and all(value.dataformat == mp4.AtomDataType.UTF8 for value in values):
            yield atom.rpartition(":")[2], [value.decode(errors="replace") for value in values]
        elif common_name(atom) in NAMES and isinstance(values, list) and all(isinstance(each, str) for each in values):
            yield atom, values


def _ape_tags(path: Path, file: Any) -> Any:
    try:
        return apev2.APEv2(path) if type(file).__name__ == "MP3" else {}
    except mutagen.MutagenError:
        return {}


def _copy_ape_tags(old: Any, destination: Path, reviser: Reviser) -> None:
    new = apev2.APEv2()
    for name, value in old.items():
        if value.kind != apev2.TEXT and reviser.keeps(name):
            new[name] = value
        elif value.kind == apev2.TEXT and (texts := [text for each in value if (text := reviser.revised(name, each))]):
            new[name] = texts
    if new:
        new.save(destination)


def _revised_atoms(tags: Any, reviser: Reviser) -> Iterator[tuple[str, Any]]:
    for atom, values in tags.items():
        name = "encoder" if atom == "©too" else common_name(atom.rpartition(":")[2])
        if not reviser.keeps(name):
            continue
        if atom == "tmpo" or (isinstance(values, list) and all(isinstance(value, str) for value in values)):
            texts = [text for value in values if (text := reviser.revised(name, str(value)))]
            values = [min(int(text), 2**15 - 1) for text in texts] if atom == "tmpo" else texts
        elif atom.startswith("----") and all(value.dataformat == mp4.AtomDataType.UTF8 for value in values):
            revised = (reviser.revised(name, value.decode(errors="replace")) for value in values)
            values = [text.encode() for text in revised if text is not None]
        if values != []:
            yield atom, values


def _new_atoms(texts: Mapping[str, list[str]], pictures: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    for name, values in texts.items():
        atom, numbers = NAMES[name].atom if name in NAMES else "", re.fullmatch(r"(\d{1,4})(?:/(\d{1,4}))?", values[0])
        if atom == "cpil":
            yield atom, values[0] == "1"
        elif numbers and atom in ("trkn", "disk", "tmpo"):
            yield atom, [int(numbers[1]) if atom == "tmpo" else (int(numbers[1]), int(numbers[2] or 0))]
        elif atom and atom not in ("trkn", "disk", "tmpo"):
            yield atom, values
        elif name.isascii():
            yield f"----:com.apple.iTunes:{name}", [text.encode() for text in values]
    if pictures:
        kinds = {"image/png": mp4.MP4Cover.FORMAT_PNG}
        yield "covr", [mp4.MP4Cover(each.data, kinds.get(each.mime, mp4.MP4Cover.FORMAT_JPEG)) for each in pictures]


def _new_comments(texts: Mapping[str, list[str]]) -> list[tuple[str, str | None]]:
    allowed = (name for name in texts if re.fullmatch(r"[ -<>-}]+", name))
    return [
        ((NAMES[name].comment if name in NAMES else name).upper(), text) for name in allowed for text in texts[name]
    ]


def _chapter_comments(chapters: Sequence[Chapter], old_tags: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    """Write the chapters, each with the link that it had."""
    old = {name.upper(): text for name, text in old_tags}
    links = {old.get(name[:-3]): text for name, text in old.items() if re.fullmatch(r"CHAPTER\d+URL", name)}
    comments = []
    for number, chapter in enumerate(chapters[:1000]):
        name, link = f"CHAPTER{number:03}", None if chapter.was_at_s is None else links.get(_clock(chapter.was_at_s))
        comments += [(name, _clock(chapter.start_s)), (f"{name}NAME", chapter.title)]
        comments += [(f"{name}URL", link)] if link else []
    return comments


def _clock(time_s: float) -> str:
    minutes, milliseconds = divmod(round(1000 * time_s), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"


def _pictures(old: Any, info: FileInfo) -> list[Any]:
    """Return the file's pictures in FLAC's form, which has a place for all that the others say."""
    tags: Any = getattr(old, "tags", None)
    found = list(getattr(old, "pictures", []))
    if _family(tags) == "ID3":
        found += [_picture(each.mime, each.data, each.type, each.desc) for each in tags.getall("APIC")]
    elif _family(tags) == "MP4Tags":
        kinds = {mp4.MP4Cover.FORMAT_PNG: "image/png"}
        found += [_picture(kinds.get(each.imageformat, "image/jpeg"), bytes(each)) for each in tags.get("covr", [])]
    elif _family(tags) == "VComment":
        found += [flac.Picture(base64.b64decode(text)) for text in tags.get(_PICTURE, [])]
    return found or ([_picture(*info.cover)] if info.cover else [])


def _picture(media_type: str, data: bytes, role: int = _FRONT_COVER, description: str = "") -> Any:
    picture = flac.Picture()
    picture.mime, picture.data, picture.type, picture.desc = media_type, data, int(role), description
    return picture


def _add_pictures(file: Any, pictures: Sequence[Any]) -> None:
    for picture in pictures:
        if hasattr(file, "add_picture"):
            file.add_picture(picture)
        else:
            file.tags.append((_PICTURE, base64.b64encode(picture.write()).decode()))
