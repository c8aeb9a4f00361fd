"""Carry a file's tags, pictures and chapters over to its edited copy."""

import base64
import mmap
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import mutagen
from mutagen import flac, id3, mp4

from tools.media import chunks, file_info
from tools.media.file_info import FileInfo
from tools.media.text_tags import Reviser
from tools.media.timeline import Chapter

# Each of FFmpeg's names has its ID3 frame, its MP4 atom and its Vorbis comment.
NAMES = {
    "title": ("TIT2", "©nam", "title"),
    "artist": ("TPE1", "©ART", "artist"),
    "album": ("TALB", "©alb", "album"),
    "album_artist": ("TPE2", "aART", "albumartist"),
    "composer": ("TCOM", "©wrt", "composer"),
    "date": ("TDRC", "©day", "date"),
    "genre": ("TCON", "©gen", "genre"),
    "track": ("TRCK", "trkn", "tracknumber"),
    "disc": ("TPOS", "disk", "discnumber"),
    "copyright": ("TCOP", "cprt", "copyright"),
    "grouping": ("TIT1", "©grp", "grouping"),
    "comment": ("COMM", "©cmt", "comment"),
    "lyrics": ("USLT", "©lyr", "lyrics"),
    "bpm": ("TBPM", "tmpo", "bpm"),
    "publisher": ("TPUB", "", "publisher"),
    "isrc": ("TSRC", "", "isrc"),
}
_BY_ID3 = {frame.lower(): name for name, (frame, _, _) in NAMES.items()}
_BY_ATOM = {atom: name for name, (_, atom, _) in NAMES.items()}
_IN_SNDFILE = ("title", "artist", "album", "date", "genre", "track", "comment", "copyright")
# These frames give levels, or places among the old file's bytes. The last two are written anew.
_STALE_FRAMES = {"RVA2", "RVAD", "RGAD", "MLLT", "ASPI", "SEEK", "TSIZ", "CHAP", "CTOC"}
_TIMED_FRAMES = {"SYTC", "POSS", "SYLT", "ETCO"}
_MILLISECONDS = 2  # ID3's name for times that are not counted in MPEG frames
_PICTURE = "metadata_block_picture"
_FRONT_COVER = 3


def opened(file: Path | IO[bytes]) -> Any:
    """Open a file's tags, or return None if its format has none or they are damaged. The audio may still be fine."""
    try:
        return mutagen.File(file)
    except Exception:  # Damaged tags raise errors of many kinds.
        return None


def common(path: Path) -> dict[str, str]:
    """Return the text tags that a WAV's INFO list has a place for, under libsndfile's names."""
    texts = file_info.read(path).texts
    return {NAMES[name][2]: texts[name] for name in _IN_SNDFILE if texts.get(name)}


def copy(
    source: Path,
    destination: Path,
    info: FileInfo,
    reviser: Reviser,
    chapters: Sequence[Chapter],
    channel_mask: int | None = None,
) -> None:
    """Copy every tag as it is if both files have one tag format, and otherwise translate the texts and the cover."""
    old, new = opened(source), opened(destination)
    if new is None:
        return
    if new.tags is None:
        new.add_tags()
    old_tags: Any = getattr(old, "tags", None)
    kind, old_kind = type(new).__name__, type(old).__name__
    is_alike = bool(old_tags) and _family(old_tags) == _family(new.tags)
    texts = {} if is_alike else dict(_translated(info.texts, reviser))
    if kind in ("WAVE", "AIFF") and kind == old_kind:
        texts = {}  # They came from its chunks, which were copied.
    if _family(new.tags) == "ID3":
        for frame in _revised_frames(old_tags, reviser) if is_alike else _new_frames(texts, info):
            new.tags.add(frame)
        if kind == "MP3" or (kind == "AIFF" and any(chapter.number is None for chapter in chapters)):
            _add_id3_chapters(new.tags, chapters, old_tags if is_alike else None)
    elif _family(new.tags) == "MP4Tags":
        new.tags.update(_revised_atoms(old_tags, reviser) if is_alike else _new_atoms(texts, info))
    else:
        pairs = [(name, reviser.revised(name, text)) for name, text in old_tags] if is_alike else _new_comments(texts)
        new.tags += [(name, text) for name, text in pairs if text is not None and name.lower() != _PICTURE]
        new.tags += _chapter_comments(chapters, old_tags if is_alike else [])
        if channel_mask and kind == "FLAC":
            new.tags["WAVEFORMATEXTENSIBLE_CHANNEL_MASK"] = f"0x{channel_mask:X}"
        _add_pictures(new, _pictures(old, info))
    if len(new.tags) or getattr(new, "pictures", None):
        # Windows and many players still read only the older version of ID3, so a file that had it keeps it.
        older = is_alike and _family(new.tags) == "ID3" and getattr(old_tags, "version", ()) < (2, 4)
        if older:
            new.tags.update_to_v23()
        new.save(**({"v2_version": 3} if older else {}))
        if _family(new.tags) == "ID3" and chapters:
            _sort_id3_chapters(destination)


def _family(tags: Any) -> str:
    names = (base.__name__ for base in type(tags).__mro__)
    return next((name for name in names if name in ("ID3", "VComment", "MP4Tags")), "other")


def _translated(texts: Mapping[str, str], reviser: Reviser) -> Iterator[tuple[str, str]]:
    for name, text in texts.items():
        name = "lyrics" if name.startswith(("lyrics", "unsyncedlyrics")) else _BY_ID3.get(name, name)
        if revised := reviser.revised(name, text):
            yield name, revised


def _revised_frames(tags: Any, reviser: Reviser) -> Iterator[Any]:
    for frame in tags.values():
        name = getattr(frame, "desc", "") or getattr(frame, "owner", "") or frame.FrameID
        if frame.FrameID in _STALE_FRAMES or (frame.FrameID != "APIC" and not reviser.keeps(name)):
            continue
        if frame.FrameID == "SYLT" and frame.format == _MILLISECONDS:
            starts_s = reviser.lines([time_ms / 1000 for _, time_ms in frame.text])
            frame.text = _in_milliseconds([words for words, _ in frame.text], starts_s)
            if not frame.text:
                continue
        elif frame.FrameID == "ETCO" and frame.format == _MILLISECONDS:
            times_s = [reviser.timeline.moment(time_ms / 1000) for _, time_ms in frame.events]
            frame.events = _in_milliseconds([kind for kind, _ in frame.events], times_s)
        elif frame.FrameID in _TIMED_FRAMES and not reviser.timeline.is_unchanged:
            continue
        elif frame.FrameID == "USLT":
            frame.text = reviser.revised("lyrics", frame.text) or ""
        elif frame.FrameID in ("TXXX", "TBPM"):
            frame.text = [new for text in frame.text if (new := reviser.revised(name, text)) is not None]
            if not frame.text:
                continue
        yield frame


def _in_milliseconds(things: Sequence[Any], times_s: Sequence[float | None]) -> list[tuple[Any, int]]:
    pairs = ((thing, round(1000 * time_s)) for thing, time_s in zip(things, times_s, strict=True) if time_s is not None)
    return sorted(pairs, key=lambda pair: pair[1])


def _new_frames(texts: Mapping[str, str], info: FileInfo) -> Iterator[Any]:
    for name, text in texts.items():
        if name in NAMES:
            yield id3.Frames[NAMES[name][0]](encoding=id3.Encoding.UTF8, text=text)
        else:
            yield id3.TXXX(encoding=id3.Encoding.UTF8, desc=name, text=text)
    if info.cover:
        yield id3.APIC(mime=info.cover[0], type=_FRONT_COVER, data=info.cover[1])


def _add_id3_chapters(tags: Any, chapters: Sequence[Chapter], old_tags: Any) -> None:
    """Write the chapters, each with the link and the picture that it had."""
    before = {frame.start_time: frame.sub_frames for frame in old_tags.getall("CHAP")} if old_tags else {}
    names = [f"chapter{number:06}" for number in range(len(chapters))]
    for name, chapter in zip(names, chapters, strict=True):
        own = before.get(None if chapter.was_at_s is None else round(1000 * chapter.was_at_s))
        frames = list(own.values()) if own else [id3.TIT2(encoding=id3.Encoding.UTF8, text=chapter.title)]
        start_ms, end_ms = round(1000 * chapter.start_s), round(1000 * chapter.end_s)
        tags.add(id3.CHAP(element_id=name, start_time=start_ms, end_time=end_ms, sub_frames=frames))
    if chapters:
        flags = id3.CTOCFlags.TOP_LEVEL | id3.CTOCFlags.ORDERED
        tags.add(id3.CTOC(element_id="contents", flags=flags, child_element_ids=names[:255]))  # It holds no more.


def _sort_id3_chapters(path: Path) -> None:
    """Put the chapters in the order of their names. Mutagen stores them by size, and many players list them so."""
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as data:
        inside = chunks.listed(data) if chunks.BEGINNING.match(data) else ()
        header = next((chunk.start for chunk in inside if chunk.name.upper() == b"ID3 "), 0)
        end = header + 10 + id3.BitPaddedInt(data[header + 6 : header + 10])
        frames, at, bits = [], header + 10, 7 if data[header + 3] == 4 else 8
        while at < end and data[at]:
            frames.append(data[at : (at := at + 10 + id3.BitPaddedInt(data[at + 4 : at + 8], bits))])
        frames.sort(key=lambda frame: frame[10:] if frame.startswith(b"CHAP") else b"")
        data[header + 10 : at] = b"".join(frames)


def _revised_atoms(tags: Any, reviser: Reviser) -> Iterator[tuple[str, Any]]:
    for atom, values in tags.items():
        name = "encoder" if atom == "©too" else _BY_ATOM.get(atom, atom.rpartition(":")[2])
        if not reviser.keeps(name):
            continue
        if atom in ("©lyr", "tmpo"):
            texts = [text for value in values if (text := reviser.revised(name, str(value)))]
            values = [min(int(text), 2**15 - 1) for text in texts] if atom == "tmpo" else texts
        elif atom.startswith("----") and all(value.dataformat == mp4.AtomDataType.UTF8 for value in values):
            revised = (reviser.revised(name, value.decode(errors="replace")) for value in values)
            values = [text.encode() for text in revised if text is not None]
        if values != []:
            yield atom, values


def _new_atoms(texts: Mapping[str, str], info: FileInfo) -> Iterator[tuple[str, Any]]:
    for name, text in texts.items():
        atom, numbers = NAMES[name][1] if name in NAMES else "", re.fullmatch(r"(\d{1,4})(?:/(\d{1,4}))?", text)
        if numbers and atom in ("trkn", "disk", "tmpo"):
            yield atom, [int(numbers[1]) if atom == "tmpo" else (int(numbers[1]), int(numbers[2] or 0))]
        elif atom and atom not in ("trkn", "disk", "tmpo"):
            yield atom, [text]
        elif name.isascii():
            yield f"----:com.apple.iTunes:{name}", [text.encode()]
    if info.cover:
        kind = mp4.MP4Cover.FORMAT_PNG if info.cover[0] == "image/png" else mp4.MP4Cover.FORMAT_JPEG
        yield "covr", [mp4.MP4Cover(info.cover[1], kind)]


def _new_comments(texts: Mapping[str, str]) -> list[tuple[str, str | None]]:
    allowed = (name for name in texts if re.fullmatch(r"[ -<>-}]+", name))
    return [((NAMES[name][2] if name in NAMES else name).upper(), texts[name]) for name in allowed]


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
    if getattr(old, "pictures", None) or not info.cover:
        return list(getattr(old, "pictures", []))
    picture = flac.Picture()
    picture.type, (picture.mime, picture.data) = _FRONT_COVER, info.cover
    return [picture]


def _add_pictures(file: Any, pictures: Sequence[Any]) -> None:
    for picture in pictures:
        if hasattr(file, "add_picture"):
            file.add_picture(picture)
        else:
            file.tags.append((_PICTURE, base64.b64encode(picture.write()).decode()))
