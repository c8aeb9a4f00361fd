"""Read and write the markers and regions of WAV and AIFF files."""

import struct
from collections.abc import Iterator, Sequence
from itertools import count

from tools.media import chunks, plain_text
from tools.media.chunks import Named
from tools.media.timeline import Chapter

_CUE = struct.Struct("<II4sIII")
LARGEST_FRAME = 2**32 - 1


def _text(data: bytes) -> str:
    return plain_text.decoded(data.partition(b"\0")[0])


def read(found: Sequence[Named], rate_hz: int) -> list[Chapter]:
    """Return the markers, which end where they start, and the regions."""
    named, chapters = dict(found), []
    lists = (data[4:] for name, data in found if name == b"LIST" and data.startswith(b"adtl"))
    labels = {(name, data[:4]): data[4:] for each in lists for name, data in chunks.unpacked(each)}
    cues = named.get(b"cue ", b"")[4:]
    for number, *_, frame in _CUE.iter_unpack(cues[: len(cues) - len(cues) % _CUE.size]):
        label, note, region = (
            labels.get((name, struct.pack("<I", number)), b"") for name in (b"labl", b"note", b"ltxt")
        )
        end = frame + int.from_bytes(region[:4], "little")
        chapters.append(Chapter(frame / rate_hz, end / rate_hz, _text(label or region[16:]), number, _text(note)))
    marks, at = named.get(b"MARK", b""), 2
    while at + 7 <= len(marks):
        number, frame, size = struct.unpack_from(">HIB", marks, at)
        chapters.append(Chapter(frame / rate_hz, frame / rate_hz, _text(marks[at + 7 : at + 7 + size]), number))
        at += 7 + size + (size + 1) % 2
    return chapters


def for_wav(chapters: Sequence[Chapter], rate_hz: int) -> list[Named]:
    cues, labels = [], []
    for number, chapter in _numbered(chapters):
        start, end = (min(LARGEST_FRAME, round(time_s * rate_hz)) for time_s in (chapter.start_s, chapter.end_s))
        cues.append(_CUE.pack(number, start, b"data", 0, 0, start))
        texts = ((b"labl", chapter.title), (b"note", chapter.note))
        labels += [(name, struct.pack("<I", number) + text.encode() + b"\0") for name, text in texts if text]
        labels += [(b"ltxt", struct.pack("<II4s8x", number, end - start, b"rgn "))] if end > start else []
    labels.sort(key=lambda chunk: chunk[0] != b"labl")  # FFmpeg reads labels only until it meets anything else.
    made = [(b"cue ", struct.pack("<I", len(cues)) + b"".join(cues)), (b"LIST", b"adtl" + chunks.packed(labels))]
    return made[: bool(cues) + bool(labels)]


def for_aiff(chapters: Sequence[Chapter], rate_hz: int) -> list[Named]:
    marks = []
    for number, chapter in _numbered(chapters[: 2**14]):
        title = chapter.title.encode()[:255].decode(errors="ignore").encode()
        mark = struct.pack(">HIB", number % 2**15, min(LARGEST_FRAME, round(chapter.start_s * rate_hz)), len(title))
        marks.append(mark + title + bytes((len(title) + 1) % 2))
    return [(b"MARK", struct.pack(">H", len(marks)) + b"".join(marks))] if marks else []


def _numbered(chapters: Sequence[Chapter]) -> Iterator[tuple[int, Chapter]]:
    """Markers keep their numbers, by which loops refer to them."""
    taken = {chapter.number for chapter in chapters}
    free = (number for number in count(1) if number not in taken)
    return ((next(free) if chapter.number is None else chapter.number, chapter) for chapter in chapters)
