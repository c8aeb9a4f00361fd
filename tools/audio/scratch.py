"""Hold large arrays of samples in nameless files, so that the memory used does not grow with a recording's length.

The system frees such a file when the last array that looks at it is gone, or when the process ends in any way.
"""

import errno
import mmap
import shutil
import tempfile
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

from tools.storage import cache_folder

Samples = NDArray[np.floating[Any]]
LARGE_SAMPLES = 1 << 24  # 190 s of CD audio
BLOCK_FRAMES = 1 << 17
SPARE_BYTES = 1 << 28  # This much of the disk is left for the run's own files.
_RESIDENT_BYTES = 1 << 25
_FAULT_BYTES = 1 << 21  # Reading one sample can bring in this much.


class ScratchError(OSError):
    """The scratch folder is full or cannot be written to, which is no fault of the audio."""


class _Mappings:
    """The pages of a file that were read count as the process's memory until they are handed back."""

    def __init__(self) -> None:
        self._open, self._lock, self._read_bytes = WeakSet[mmap.mmap](), threading.Lock(), 0

    def add(self, file: IO[bytes]) -> mmap.mmap:
        with self._lock:
            self._open.add(mapping := mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        return mapping

    def note_reading(self, samples: Samples) -> None:
        if not self._open:
            return
        with self._lock:
            self._read_bytes += max(samples.nbytes, _FAULT_BYTES)
            if self._read_bytes > _RESIDENT_BYTES:
                self._read_bytes = 0
                for mapping in self._open:
                    release(mapping)


mappings = _Mappings()


def release(mapping: mmap.mmap) -> None:
    """Hand back the pages that were read. They stay in the system's cache, and come back when they are read again."""
    if hasattr(mapping, "madvise"):  # Windows lacks it, and trims a process's pages by itself.
        mapping.madvise(mmap.MADV_DONTNEED)


def is_large(channels: int, frames: int) -> bool:
    return channels * frames > LARGE_SAMPLES


def is_on_disk(samples: Samples) -> bool:
    owner: object = samples
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return isinstance(getattr(owner, "obj", owner), mmap.mmap)


class Store:
    """A store is an array that is written once, by any number of threads. A large one lies on the disk.

    The rounding of sums depends on the layout in memory, so an array that stands in for an interleaved one must be too.
    """

    def __init__(self, channels: int, frames: int, interleaved: bool = False) -> None:
        self._shape, self._interleaved, self._lock = (channels, frames), interleaved, threading.Lock()
        self._held: Samples | IO[bytes]
        if not is_large(channels, frames):
            self._held = np.zeros(self._shape, np.float32, "F" if interleaved else "C")
            return
        self._size_bytes = 4 * channels * frames
        with _explaining(self._size_bytes):
            self._held = tempfile.TemporaryFile(dir=_folder_with_room(self._size_bytes))  # noqa: SIM115 (see `finished`)
            self._held.truncate(self._size_bytes)

    def put(self, start: int, samples: Samples, channel: int = 0) -> None:
        """Write from that frame and channel on. An interleaved store takes all channels at once."""
        channels, frames = self._shape
        if isinstance(self._held, np.ndarray):
            self._held[channel : channel + len(samples), start : start + samples.shape[1]] = samples
            return
        for offset in range(0, samples.shape[1], BLOCK_FRAMES):
            block, at = samples[:, offset : offset + BLOCK_FRAMES], start + offset
            mappings.note_reading(block)
            planar = [(number * frames + at, row) for number, row in enumerate(block, channel)]
            for place, values in [(at * channels, block.T)] if self._interleaved else planar:
                data = np.ascontiguousarray(values, np.float32).data
                # A write through the mapping would kill the process if the disk were full.
                with self._lock, _explaining(self._size_bytes):
                    self._held.seek(4 * place)
                    self._held.write(data)

    def finished(self) -> Samples:
        """Return the samples. What was never written is silent."""
        if isinstance(self._held, np.ndarray):
            return self._held
        with _explaining(self._size_bytes), self._held as file:
            return _mapped(file).reshape(self._shape, order="F" if self._interleaved else "C")


def joined(blocks: Iterable[Samples], channels: int, frames: int, interleaved: bool = False) -> Samples:
    """Return the blocks one after another, cut or padded with silence to a length of `frames`."""
    store, filled = Store(channels, frames, interleaved), 0
    for block in blocks:
        store.put(filled, block := block[:, : frames - filled])
        filled += block.shape[1]
    return store.finished()


def spooled(arrays: Iterable[Samples]) -> list[Samples]:
    """Collect arrays of any number and size. Once they are large together, all of them move to one file."""
    arrays, first, size = iter(arrays), deque[Samples](), 0
    while size <= LARGE_SAMPLES:
        if (array := next(arrays, None)) is None:
            return list(first)
        first.append(array)
        size += array.size
    shapes = []
    with ExitStack() as stack:
        with _explaining(4 * size):
            file = stack.enter_context(tempfile.TemporaryFile(dir=_folder_with_room(4 * size)))
        for array in chain((first.popleft() for _ in range(len(first))), arrays):
            shapes.append(array.shape)
            with _explaining(4 * max(array.size, LARGE_SAMPLES)):
                _folder_with_room(4 * array.size)
                for row in array:
                    file.write(np.ascontiguousarray(row, np.float32).data)
        with _explaining(4 * size):
            parts = np.split(
                _mapped(file), np.cumsum([channels * frames for channels, frames in shapes[:-1]], dtype=int)
            )
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


def _mapped(file: IO[bytes]) -> Samples:
    file.flush()
    return np.frombuffer(mappings.add(file), np.float32)


def _folder_with_room(size_bytes: int) -> Path:
    if shutil.disk_usage(folder := cache_folder("scratch")).free < size_bytes + SPARE_BYTES:
        raise OSError(errno.ENOSPC, "No space left on device")
    return folder


@contextmanager
def _explaining(size_bytes: int) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        need = f"long audio needs {size_bytes / 1e6:.0f} MB more here; AGENT_CACHE_DIR moves this folder"
        place = error.filename or str(cache_folder("scratch"))
        raise ScratchError(error.errno, f"{error.strerror}: {need}", place) from error
