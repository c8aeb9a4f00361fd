"""Carry the chunks of a WAV or AIFF file through an edit: markers, loops, the broadcast time and the rest."""

import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

from tools.media import chunks, plain_text
from tools.media.chunks import Named
from tools.media.timeline import Chapter, Timeline

# The writer makes these anew, or they are padding, or they describe the old samples' level or waveform.
_NEVER_COPIED = {
    *(b"fmt ", b"fact", b"ds64", b"COMM", b"FVER", b"CHAN", b"id3 ", b"ID3 ", b"cue ", b"MARK", b"CSET"),
    *(b"JUNK", b"junk", b"PAD ", b"FLLR", b"PEAK", b"levl", b"MD5 ", b"rgad", b"DGDA", b"ovwf", b"mext"),
}
# These hold times in forms that belong to one program, or to a standard of their own.
_TIMED = {b"acid", b"strc", b"basc", b"trns", b"plst", b"axml", b"chna", b"_PMX", b"regn", b"qlty", b"COMT", b"r64m"}
NAMES = {b"bext": "broadcast data", b"smpl": "loops", b"INST": "loops", b"cart": "cart data", b"iXML": "iXML data"}
_BEXT_TIME, _BEXT_LOUDNESS = 338, 412
_NOT_MEASURED = b"\xff\x7f"
_CART_TIMERS = range(684, 748, 8)
_CUE, _LOOP = struct.Struct("<II4sIII"), struct.Struct("<IIIIII")
_LARGEST_FRAME = 2**32 - 1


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
        start, end = (min(_LARGEST_FRAME, round(time_s * rate_hz)) for time_s in (chapter.start_s, chapter.end_s))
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
        mark = struct.pack(">HIB", number % 2**15, min(_LARGEST_FRAME, round(chapter.start_s * rate_hz)), len(title))
        marks.append(mark + title + bytes((len(title) + 1) % 2))
    return [(b"MARK", struct.pack(">H", len(marks)) + b"".join(marks))] if marks else []


def _numbered(chapters: Sequence[Chapter]) -> Iterator[tuple[int, Chapter]]:
    """Markers keep their numbers, by which loops refer to them."""
    taken = {chapter.number for chapter in chapters}
    free = (number for number in count(1) if number not in taken)
    return ((next(free) if chapter.number is None else chapter.number, chapter) for chapter in chapters)


@dataclass(frozen=True)
class Carrier:
    """A carrier revises the chunks of a file at `old_hz` for an output of the same format."""

    timeline: Timeline
    old_hz: int
    new_hz: int
    chapters: Sequence[Chapter]  # those of the output

    def carried(self, found: Sequence[Named]) -> tuple[list[Named], list[str]]:
        """Return the chunks to write, and the names of those that had to be dropped."""
        revisers = {b"bext": self._bext, b"smpl": self._smpl, b"cart": self._cart, b"iXML": self._ixml}
        revisers[b"INST"] = self._inst
        kept, lost = [], []
        for name, data in found:
            if name in _NEVER_COPIED or (name == b"LIST" and data.startswith(b"adtl")):
                continue
            if name not in _TIMED or (self.timeline.is_unchanged and self.old_hz == self.new_hz):
                with suppress(struct.error):
                    kept.append((name, revisers[name](bytearray(data)) if name in revisers else data))
                    continue
            lost.append(f"{name.decode().strip()} chunk")
        return kept, lost

    def _since_midnight(self, frames: int) -> int:
        """Move the time of day of the first sample to that of the output's first."""
        return max(0, round((frames / self.old_hz + self.timeline.start_s) * self.new_hz))

    def _bext(self, data: bytearray) -> bytes:
        frames, version = struct.unpack_from("<QH", data, _BEXT_TIME)
        struct.pack_into("<Q", data, _BEXT_TIME, self._since_midnight(frames))
        if version >= 2:
            struct.pack_into("10s", data, _BEXT_LOUDNESS, _NOT_MEASURED * 5)
        return bytes(data)

    def _smpl(self, data: bytearray) -> bytes:
        (number,) = struct.unpack_from("<I", data, 28)
        loops = []
        for at in range(36, end := 36 + number * _LOOP.size, _LOOP.size):
            cue, kind, first, last, *rest = _LOOP.unpack_from(data, at)
            if place := self.timeline.stretch(first / self.old_hz, (last + 1) / self.old_hz):
                first, after = (round(time_s * self.new_hz) for time_s in place)
                loops.append(_LOOP.pack(cue, kind, first, max(first, after - 1), *rest))
        struct.pack_into("<I", data, 28, len(loops))
        if self.new_hz != self.old_hz:
            struct.pack_into("<I", data, 8, 10**9 // self.new_hz)
        return bytes(data[:36] + b"".join(loops) + data[end:])

    def _inst(self, data: bytearray) -> bytes:
        """Turn off each of an AIFF's two loops that lost a marker."""
        for at in (8, 14):
            if not set(struct.unpack_from(">HH", data, at + 2)) <= {chapter.number for chapter in self.chapters}:
                data[at : at + 6] = bytes(6)
        return bytes(data)

    def _cart(self, data: bytearray) -> bytes:
        for at in _CART_TIMERS:
            use, frame = struct.unpack_from("<4sI", data, at)
            if use.strip(b"\0 "):
                time_s = self.timeline.moment(frame / self.old_hz)
                timer = (b"", _LARGEST_FRAME) if time_s is None else (use, round(time_s * self.new_hz))
                struct.pack_into("<4sI", data, at, *timer)
        return bytes(data)

    def _ixml(self, data: bytearray) -> bytes:
        text = bytes(data)
        stale = [b"LOUDNESS", *([] if self.timeline.is_unchanged else [b"SYNC_POINT_LIST"])]
        for name in stale:
            before, opened, rest = text.partition(b"<%b>" % name)
            text = before + rest.partition(b"</%b>" % name)[2] if opened else text
        text = re.sub(rb"<(BWF_(?:LOUDNESS|MAX)_\w{1,40})>[^<]*</\1>", b"", text)
        for name in (rb"TIMESTAMP_SAMPLES_SINCE_MIDNIGHT_", rb"BWF_TIME_REFERENCE_"):
            halves = [re.compile(rb"(<%b%b>)\s*(\d{1,10})" % (name, half)) for half in (b"HI(?:GH)?", b"LOW?")]
            high, low = (int(found[2]) if (found := half.search(text)) else 0 for half in halves)
            for half, value in zip(halves, divmod(self._since_midnight(high << 32 | low), 2**32), strict=True):
                text = half.sub(rb"\g<1>%d" % value, text)
        return text
