"""Read, revise and write ID3 tags. Mutagen would tidy them by default, which loses what it does not expect."""

import mmap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from mutagen import id3

from tools.media import chunks
from tools.media.tag_names import NAMES
from tools.media.text_tags import Reviser
from tools.media.timeline import Chapter

# These frames give levels, or places among the old file's bytes. The last two are written anew.
_STALE_FRAMES = {"RVA2", "RVAD", "RGAD", "MLLT", "ASPI", "SEEK", "TSIZ", "CHAP", "CTOC"}
_TIMED_FRAMES = {"SYTC", "POSS", "SYLT", "ETCO"}
_MILLISECONDS = 2  # ID3's name for times that are not counted in MPEG frames
# A date is read as plain text, since Mutagen would take the 15 of 15.03.2021 for the year.
_DATES = {name: type(name, (id3.TextFrame,), {}) for name in ("TDRC", "TDOR", "TDRL", "TDEN", "TDTG")}
_FRAMES = {**id3.Frames, **id3.Frames_2_2, **_DATES}
AS_WRITTEN = {"known_frames": _FRAMES, "translate": False, "v2_version": 3}  # the options for loading a file


def texts(tags: Any) -> Iterator[tuple[str, list[str]]]:
    """Yield the name and the values of each frame of text."""
    for frame in tags.values():
        if frame.FrameID == "TCON":
            yield "genre", frame.genres
        elif isinstance(frame, id3.TextFrame) and frame.FrameID not in ("TYER", "TDAT", "TIME"):  # FFmpeg joins these.
            yield getattr(frame, "desc", "") or frame.FrameID, list(map(str, frame.text))
        elif frame.FrameID == "WOAR":
            yield "website", [frame.url]


def carry(old: Any, new: Any, reviser: Reviser) -> None:
    for frame in _revised_frames(old, reviser):
        new.add(frame)
    # Frames that Mutagen cannot read are written as they are, if it is told that their version is the same.
    new.unknown_frames = [reviser.censor.masked_bytes(data) for data in old.unknown_frames]
    new._unknown_v2_version = old.version[1]


def add(tags: Any, texts: Mapping[str, list[str]], pictures: Sequence[Any]) -> None:
    for name, values in texts.items():
        frame = NAMES[name].frame if name in NAMES else ""
        if frame:
            tags.add(_FRAMES[frame](encoding=id3.Encoding.UTF8, text="\n".join(values) if frame == "USLT" else values))
        else:
            tags.add(id3.TXXX(encoding=id3.Encoding.UTF8, desc=name, text=values))
    for each in pictures:
        picture = id3.APIC(encoding=id3.Encoding.UTF8, mime=each.mime, type=each.type, desc=each.desc, data=each.data)
        while picture.HashKey in tags:  # Pictures are told apart by their descriptions.
            picture.desc += " "
        tags.add(picture)


def date_as_year(tags: Any) -> None:
    """The older version of ID3 has its date in another frame."""
    tags.add(id3.TYER(encoding=id3.Encoding.UTF8, text=tags.pop("TDRC").text))


def _revised_frames(tags: Any, reviser: Reviser) -> Iterator[Any]:
    for frame in tags.values():
        name = getattr(frame, "desc", "") or getattr(frame, "owner", "") or frame.FrameID
        if frame.FrameID in _STALE_FRAMES or (frame.FrameID != "APIC" and not reviser.keeps(name)):
            continue
        if frame.FrameID == "GEOB" and reviser.timeline.hidden:  # An embedded file may be a transcript.
            continue
        if frame.FrameID == "SYLT" and frame.format == _MILLISECONDS:
            lines = reviser.lines([(time_ms / 1000, words) for words, time_ms in frame.text])
            frame.text = [(words, round(1000 * start_s)) for start_s, words in lines]
        elif frame.FrameID == "ETCO" and frame.format == _MILLISECONDS:
            events = ((kind, reviser.timeline.moment(time_ms / 1000)) for kind, time_ms in frame.events)
            frame.events = sorted(((kind, round(1000 * s)) for kind, s in events if s is not None), key=lambda e: e[1])
        elif frame.FrameID in _TIMED_FRAMES and not reviser.timeline.is_intact:
            continue
        elif frame.FrameID == "USLT":
            frame.text = reviser.revised("lyrics", frame.text) or ""
        elif isinstance(frame, id3.TextFrame):
            frame.text = [new for text in frame.text if (new := reviser.revised(name, text)) is not None]
        if getattr(frame, "text", True):
            yield frame


def add_chapters(tags: Any, chapters: Sequence[Chapter], old_tags: Any) -> None:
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


def sort_chapters(path: Path) -> None:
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
