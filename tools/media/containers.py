"""Open a media file for FFmpeg, which by itself stops at a wrong size in a header and at the end of a joined file."""

import io
import mmap
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from tools.audio import scratch
from tools.errors import InputError
from tools.media import chunks
from tools.storage import plain_suffix

CUT_SHORT = "it is cut short, and only what is left of it was read"
DAMAGED = "some of its data is damaged, and was left out"
WRONG_LENGTH = "its header does not give its true length, so it was read to its end"
MOST_PARTS = 10_000
# These are the first bytes of Ogg, FLAC, Matroska and MP4. A file in which they come again was made by joining.
_BEGINNINGS = [
    (re.compile(rb"OggS\x00\x02"), 0),
    (re.compile(rb"fLaC[\x00\x80]\x00\x00\x22"), 0),
    (re.compile(rb"\x1a\x45\xdf\xa3.{1,40}?\x42\x82.{1,8}(?:matroska|webm)", re.DOTALL), 0),
    (re.compile(rb"ftyp(?<=\x00\x00\x00.ftyp)[ -~]{4}", re.DOTALL), 4),
]
_UNKNOWN_SIZE = 0x7F00_0000  # Programs that write to a pipe put this size, or a larger one, into the header.
_MOST_STRAY_BYTES = 1024
_WINDOW_BYTES, _LONGEST_BEGINNING_BYTES = 1 << 25, 64
_BITS_REVERSED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


@dataclass(frozen=True)
class ByteRange:
    """A part is a range of bytes that makes a whole file. `header` stands in for its first bytes."""

    start: int
    end: int
    header: bytes = b""
    fault: str | None = None
    pcm: tuple[int, int] | None = None  # the channels and the rate, if the bytes are bare 16-bit samples


def parts(path: Path) -> list[ByteRange]:
    """Return the files that this one was joined from. Most often there is just one."""
    if not path.stat().st_size:
        raise InputError(f"{path} cannot be read as audio: it is empty")
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        found: list[ByteRange] = []
        for part in _chunked_parts(data) if chunks.BEGINNING.match(data) else _signed_parts(data):
            found.append(part)
            if len(found) > MOST_PARTS:
                raise InputError(f"{path} was joined from more files than the limit of {MOST_PARTS}")
        return found


@contextmanager
def opened(path: Path, part: ByteRange) -> Iterator[Any]:
    """Yield the part as a PyAV container."""
    import av

    # Allow no protocols, so that a playlist cannot pull in other files or addresses.
    options = {"protocol_whitelist": "none"}
    if part.pcm:
        options |= {"ch_layout": f"{part.pcm[0]}C", "sample_rate": str(part.pcm[1])}
    with path.open("rb") as file:
        window: Any = _Window(file, part, f"input{plain_suffix(path)}")
        with av.open(window, "r", part.pcm and "s16le", options) as container:
            yield container


def _signed_parts(data: mmap.mmap) -> Iterator[ByteRange]:
    beginning, lead = next(((each, lead) for each, lead in _BEGINNINGS if each.match(data, lead)), (None, 0))
    is_ogg, start, previous = data[:4] == b"OggS", 0, 0
    while beginning and (found := _search(beginning, data, previous + lead + 1)):
        at = found.start() - lead
        # The streams of one Ogg file each open with such a page, and those follow each other.
        if not (is_ogg and at == _page_end(data, previous)):
            yield ByteRange(start, at, fault=_ogg_fault(data, start, at) if is_ogg else None)
            start = at
        previous = at
    yield ByteRange(start, len(data), fault=_ogg_fault(data, start, len(data)) if is_ogg else None)


def _search(pattern: re.Pattern[bytes], data: mmap.mmap, start: int) -> re.Match[bytes] | None:
    """Search window by window, so that a large file never counts as memory all at once."""
    for at in range(start, len(data), _WINDOW_BYTES):
        found = pattern.search(data, at, at + _WINDOW_BYTES + _LONGEST_BEGINNING_BYTES)
        if found and found.start() < at + _WINDOW_BYTES:
            return found
        scratch.release(data)
    return None


def _page_end(data: mmap.mmap, start: int) -> int:
    segments = int.from_bytes(data[start + 26 : start + 27])
    return start + 27 + segments + sum(data[start + 27 : start + 27 + segments])


def _ogg_fault(data: mmap.mmap, start: int, end: int) -> str | None:
    """Ogg states no length, but it marks its last page. FFmpeg skips a damaged page without a word."""
    last = max(start, data.rfind(b"OggS\0", start, end))
    if _page_end(data, last) > end or not data[last + 5] & 4:
        return CUT_SHORT
    while start <= last:
        page = data[start : (start := _page_end(data, start))]
        # Ogg's checksum is zlib's with the order of the bits reversed, and nothing inverted.
        checksum = ~zlib.crc32((page[:22] + bytes(4) + page[26:]).translate(_BITS_REVERSED), 2**32 - 1) % 2**32
        if checksum.to_bytes(4).translate(_BITS_REVERSED) != page[22:26]:
            return DAMAGED
        if start % _WINDOW_BYTES < len(page):
            scratch.release(data)
    return None


def _chunked_parts(data: mmap.mmap) -> Iterator[ByteRange]:
    start = 0
    while start < len(data):
        yield (part := _chunked_part(data, start))
        start = _next_beginning(data, part.end)


def _next_beginning(data: mmap.mmap, after: int) -> int:
    return found.start() if (found := _search(chunks.BEGINNING, data, after)) else len(data)


def _chunked_part(data: mmap.mmap, start: int) -> ByteRange:
    """Find the end of a WAV or AIFF file, and correct the sizes in its header if they are wrong."""
    listed = list(chunks.listed(data, start))
    sound = next((chunk for chunk in listed if chunk.name in chunks.SOUND), None)
    if not sound:
        return ByteRange(start, len(data))
    if sound.end > len(data):
        fault = WRONG_LENGTH if sound.size >= _UNKNOWN_SIZE else CUT_SHORT
    elif sound is listed[-1] and _sound_goes_on(data, start, sound):
        fault = WRONG_LENGTH
    else:
        fault = None
    end, pcm = _next_beginning(data, sound.start) if fault else sound.end, _plain_pcm(data, listed)
    if pcm:
        return ByteRange(sound.start, end - (end - sound.start) % (2 * pcm[0]), fault=fault, pcm=pcm)
    if not fault:
        return ByteRange(start, listed[-1].end)
    header = bytearray(data[start : sound.start])
    order = chunks.byte_order(header)
    header[4:8] = min(end - start - 8, chunks.LARGEST_SIZE).to_bytes(4, order)
    header[-4:] = min(end - sound.start, chunks.LARGEST_SIZE).to_bytes(4, order)
    if header[12:16] == b"ds64":
        header[28:36] = (end - sound.start).to_bytes(8, order)
    return ByteRange(start, end, bytes(header), fault)


def _plain_pcm(data: mmap.mmap, listed: list[chunks.Chunk]) -> tuple[int, int] | None:
    """Recognise a plain 16-bit WAV, whose samples FFmpeg would search for other formats, slowly and not unerringly."""
    for chunk in listed:
        if chunk.name == b"fmt " and chunk.size >= 16:
            kind, channels, rate_hz, _, _, bits = struct.unpack_from("<HHIIHH", data, chunk.start)
            return (channels, rate_hz) if (kind, bits) == (1, 16) and channels and rate_hz else None
    return None


def _sound_goes_on(data: mmap.mmap, start: int, sound: chunks.Chunk) -> bool:
    """Return whether samples follow the stated end, as when a recorder crashed before it updated the header."""
    rest_bytes = _next_beginning(data, sound.end) - sound.end
    if sound.size <= 8:
        return rest_bytes > 8
    stated_end = start + 8 + int.from_bytes(data[start + 4 : start + 8], chunks.byte_order(data[start : start + 4]))
    is_tag = data[sound.end : sound.end + 9].lstrip(b"\0").startswith((b"ID3", b"TAG", b"APETAGEX"))
    is_padding = not re.compile(rb"[^\x00]").search(data, sound.end, sound.end + rest_bytes)
    is_counted = sound.end + 1 < stated_end <= len(data)  # The header knows of these bytes, as something else.
    return rest_bytes > _MOST_STRAY_BYTES and not (is_tag or is_padding or is_counted)


class _Window:
    """A window shows one part of a file as if it were the whole."""

    def __init__(self, file: IO[bytes], part: ByteRange, name: str) -> None:
        self.name = name  # FFmpeg goes by its suffix where the content leaves it in doubt.
        self._file, self._part, self._at = file, part, 0

    def read(self, size: int) -> bytes:
        size = min(size, self._part.end - self._part.start - self._at)
        if size <= 0:
            return b""
        self._file.seek(self._part.start + self._at)
        data = self._part.header[self._at : self._at + size] or self._file.read(size)
        self._at += len(data)
        return data

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        base = {io.SEEK_SET: 0, io.SEEK_CUR: self._at, io.SEEK_END: self._part.end - self._part.start}[whence]
        self._at = min(max(0, base + offset), 2**62)
        return self._at

    def tell(self) -> int:
        return self._at
