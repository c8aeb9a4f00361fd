"""Carry the chunks of a WAV or AIFF file through an edit: loops, the broadcast time and the rest."""

import re
import struct
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from tools.media import chunks
from tools.media.chunks import Named
from tools.media.markers import LARGEST_FRAME
from tools.media.text_tags import Reviser
from tools.media.timeline import Chapter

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
_LOOP = struct.Struct("<IIIIII")
_ROOT_NOTE = 12  # in the "smpl" chunk
_WITH_TEXT = {b"LIST", b"bext", b"iXML", b"cart", b"NAME", b"AUTH", b"ANNO"}
# These are the chunks that hold a tag, in a WAV's INFO list and in an AIFF.
_INFO = {"title": b"INAM", "artist": b"IART", "album": b"IPRD", "date": b"ICRD", "genre": b"IGNR", "track": b"ITRK"}
_INFO |= {"comment": b"ICMT", "copyright": b"ICOP"}
_IN_AIFF = {b"NAME": "title", b"AUTH": "artist", b"ANNO": "comment", b"(c) ": "copyright"}


@dataclass(frozen=True)
class Carrier:
    """A carrier revises the chunks of a file for an output of the same format."""

    reviser: Reviser
    chapters: Sequence[Chapter]  # those of the output

    def carried(self, found: Sequence[Named]) -> tuple[list[Named], list[str]]:
        """Return the chunks to write, and the names of those that had to be dropped."""
        revisers = {b"bext": self._bext, b"smpl": self._smpl, b"cart": self._cart, b"iXML": self._ixml}
        revisers[b"INST"] = self._inst
        kept, lost = [], []
        for name, data in self._with_made_tags(found):
            if name in _NEVER_COPIED or (name == b"LIST" and data.startswith(b"adtl")):
                continue
            data = self.reviser.censor.masked_bytes(data) if name in _WITH_TEXT else data
            if name not in _TIMED or self._still_holds(name):
                with suppress(struct.error):
                    kept.append((name, revisers[name](bytearray(data)) if name in revisers else data))
                    continue
            lost.append(f"{name.decode().strip()} chunk")
        return kept, lost

    def _with_made_tags(self, found: Sequence[Named]) -> Sequence[Named]:
        """Put the tags that a step made into a WAV's INFO list. An AIFF loses its own, and has the new ones in ID3."""
        made = self.reviser.made
        if not (made and any(name == b"fmt " for name, _ in found)):
            return [(name, data) for name, data in found if _IN_AIFF.get(name) not in made]
        lists = [(name, data) for name, data in found if name == b"LIST" and data.startswith(b"INFO")]
        texts = {name: text for _, data in lists for name, text in chunks.unpacked(data[4:])}
        if "track" in made:
            texts.pop(b"IPRT", None)  # FFmpeg writes the track's number there.
        texts |= {_INFO[name]: text.encode() + b"\0" for name, text in made.items() if name in _INFO}
        info = b"INFO" + chunks.packed([(name, text) for name, text in texts.items() if text.strip(b"\0")])
        return [*(each for each in found if each not in lists), (b"LIST", info)]

    def _still_holds(self, name: bytes) -> bool:
        reviser = self.reviser
        is_in_key = name not in (b"acid", b"basc") or reviser.semitones == 0
        return reviser.timeline.is_intact and reviser.old_hz == reviser.new_hz and is_in_key

    def _since_midnight(self, frames: int) -> int:
        """Move the time of day of the first sample to that of the output's first."""
        return max(0, round((frames / self.reviser.old_hz + self.reviser.timeline.start_s) * self.reviser.new_hz))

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
            if place := self.reviser.timeline.stretch(first / self.reviser.old_hz, (last + 1) / self.reviser.old_hz):
                first, after = (round(time_s * self.reviser.new_hz) for time_s in place)
                loops.append(_LOOP.pack(cue, kind, first, max(first, after - 1), *rest))
        struct.pack_into("<I", data, 28, len(loops))
        data[_ROOT_NOTE] = min(max(0, data[_ROOT_NOTE] + (self.reviser.semitones or 0)), 127)
        if self.reviser.new_hz != self.reviser.old_hz:
            struct.pack_into("<I", data, 8, 10**9 // self.reviser.new_hz)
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
                time_s = self.reviser.timeline.moment(frame / self.reviser.old_hz)
                timer = (b"", LARGEST_FRAME) if time_s is None else (use, round(time_s * self.reviser.new_hz))
                struct.pack_into("<4sI", data, at, *timer)
        return bytes(data)

    def _ixml(self, data: bytearray) -> bytes:
        text = bytes(data)
        stale = [b"LOUDNESS", *([] if self.reviser.timeline.is_intact else [b"SYNC_POINT_LIST"])]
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
