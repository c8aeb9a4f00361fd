"""Read and add the chunks that WAV and AIFF files are made of."""

import mmap
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

BEGINNING = re.compile(rb"(?:RIFF|RF64|BW64)....WAVE|FORM....AIF[FC]", re.DOTALL)
SOUND = (b"data", b"SSND")
LARGEST_SIZE = 2**32 - 1
_NAME = re.compile(rb"[A-Za-z_][\w ]{3}")
_MOST_CHUNKS = 100_000
Order = Literal["big", "little"]
Named = tuple[bytes, bytes]  # a chunk's name and its content


class Chunk(NamedTuple):
    name: bytes
    start: int  # of its content
    size: int

    @property
    def end(self) -> int:
        return self.start + self.size


def byte_order(header: bytes | bytearray) -> Order:
    return "big" if header.startswith(b"FORM") else "little"


def listed(data: mmap.mmap, start: int = 0) -> Iterator[Chunk]:
    """Yield the chunks of the file that begins at `start`. Only that of the sound may reach past the end."""
    order, at, passed_sound = byte_order(data[start : start + 4]), start + 12, False
    for _ in range(_MOST_CHUNKS):
        name, size = data[at : at + 4], int.from_bytes(data[at + 4 : at + 8], order)
        if name == b"data" and data[start + 12 : start + 16] == b"ds64":
            size = int.from_bytes(data[start + 28 : start + 36], order)
        chunk = Chunk(name, at + 8, size)
        if passed_sound and (not _NAME.fullmatch(name) or BEGINNING.match(data, at)):
            return
        if (chunk.start if name in SOUND else chunk.end) > len(data):
            return
        yield chunk
        passed_sound |= name in SOUND
        # An odd size is followed by a byte of padding, which some programs leave out.
        at = chunk.end + (size % 2 and not _NAME.fullmatch(data[chunk.end : chunk.end + 4]))


def read(path: Path) -> list[Named]:
    """Return every chunk but the sound, or none if the file is of another format."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        found = listed(data) if BEGINNING.match(data) else ()
        return [(chunk.name, data[chunk.start : chunk.end]) for chunk in found if chunk.name not in SOUND]


def unpacked(data: bytes) -> Iterator[Named]:
    """Yield the chunks inside a WAV file's list."""
    at = 0
    while at + 8 <= len(data):
        size = int.from_bytes(data[at + 4 : at + 8], "little")
        yield data[at : at + 4], data[at + 8 : at + 8 + size]
        at += 8 + size + size % 2


def packed(chunks: Iterable[Named], order: Order = "little") -> bytes:
    return b"".join(name + len(data).to_bytes(4, order) + data + bytes(len(data) % 2) for name, data in chunks)


def append(path: Path, chunks: Iterable[Named]) -> None:
    with path.open("r+b") as file:
        order = byte_order(header := file.read(16))
        file.write(bytes(file.seek(0, 2) % 2) + packed(chunks, order))
        size, is_large = file.tell() - 8, header[12:] == b"ds64"
        file.seek(20 if is_large else 4)
        file.write(size.to_bytes(8 if is_large else 4, order))


def overwrite(path: Path, name: bytes, offset: int, content: bytes) -> None:
    """Replace bytes inside the first chunk of that name."""
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as data:
        start = next(chunk.start for chunk in listed(data) if chunk.name == name) + offset
        data[start : start + len(content)] = content
