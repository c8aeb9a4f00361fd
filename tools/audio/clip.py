"""`Clip` holds audio samples together with their sample rate."""

import hashlib
from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property, wraps
from itertools import accumulate
from typing import Concatenate, ParamSpec, TypeVar, cast

import numpy as np
import soxr

from tools.audio import progress, scratch, threads
from tools.audio.scratch import Samples as Samples
from tools.audio.spans import Span, tiles

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")
LONG_SAMPLES = 1 << 23  # 95 s of CD audio
PART_SAMPLES = 1 << 20  # A long clip is worked on, and stored, in parts of about this size.
_BLOCK_FRAMES = 1 << 16
_MOST_ARRAYS_READ = 3
# Channels cancel if their sum has less than this share of their power. Under a second, that can happen by chance.
_CANCELLING_SHARE, _BRIEF_CANCELLING_SHARE = 0.25, 0.02


@dataclass(frozen=True, eq=False)
class Clip:
    """A clip holds read-only float32 samples, shaped (channels, frames), which may exceed full scale.

    An edit of a long clip shares what it left alone with the original. Slices and `blocks` of it cost nothing, while
    `samples` makes a whole copy. A large clip lies on the disk, and takes little memory if it is read slice by slice.
    """

    samples: Samples
    rate_hz: int

    def __post_init__(self) -> None:
        if self.samples.ndim != 2:
            raise ValueError(f"samples must be shaped (channels, frames), not {self.samples.shape}")
        frozen = self.samples.astype(np.float32, copy=False).view()
        frozen.flags.writeable = False
        object.__setattr__(self, "samples", frozen)

    @staticmethod
    def joined(clips: Sequence["Clip"]) -> "Clip":
        """Concatenate the clips, with no fades at the joins."""
        if len(clips) == 1:
            return clips[0]
        if sum(clip.frames * clip.channels for clip in clips) > LONG_SAMPLES:
            filled = [clip for clip in clips if clip.frames]
            return filled[0] if len(filled) == 1 else _Chain([part for clip in filled for part in clip.parts])
        return clips[0].holding(np.concatenate([clip.samples for clip in clips], 1))

    @staticmethod
    def stacked(clips: Sequence["Clip"]) -> "Clip":
        """Return one clip with the channels of all of these, which are equally long."""
        channels = sum(clip.channels for clip in clips)
        return clips[0].remade(lambda span: np.vstack([clip[span].samples for clip in clips]), channels=channels)

    @staticmethod
    def spooled(clips: Iterable["Clip"]) -> list["Clip"]:
        """Collect clips as they are made, moving them to the disk if they are large together."""
        places: list[Clip | int] = []  # Each is a clip that takes no memory, or the rate of one that is moved.

        def arrays() -> Iterator[Samples]:
            for clip in clips:
                places.append(clip if clip.is_large else clip.rate_hz)
                if not clip.is_large:
                    yield clip.samples

        moved = iter(scratch.spooled(arrays()))
        return [place if isinstance(place, Clip) else Clip(next(moved), place) for place in places]

    @property
    def parts(self) -> Sequence["Clip"]:
        """Return the consecutive parts of the clip, each of which is backed by one array."""
        return [self]

    @property
    def is_long(self) -> bool:
        return self.frames * self.channels > LONG_SAMPLES

    @property
    def is_large(self) -> bool:
        return scratch.is_large(self.channels, self.frames)

    @property
    def fills_memory(self) -> bool:
        """Return whether a large part of the clip lies in memory, and not on the disk."""
        return self.is_large and any(self.samples.strides) and not scratch.is_on_disk(self.samples)

    @property
    def is_interleaved(self) -> bool:
        return abs(self.samples.strides[0]) < abs(self.samples.strides[1])

    @property
    def channels(self) -> int:
        return int(self.samples.shape[0])

    @property
    def frames(self) -> int:
        return int(self.samples.shape[1])

    @property
    def duration_s(self) -> float:
        return self.frames / self.rate_hz

    @property
    def whole(self) -> Span:
        return Span(0, self.frames)

    @property
    def arrays_read(self) -> int:
        """Return from how many stored arrays a sample is worked out."""
        return 1

    @property
    def part_frames(self) -> int:
        return max(1, PART_SAMPLES // self.channels)

    @cached_property
    def peak(self) -> float:
        peaks = threads.mapped(lambda view: max(view.max(initial=0), -view.min(initial=0)), self.views(), self.is_large)
        return float(np.max(list(peaks)))  # Unlike the built-in, NumPy's maximum passes on a NaN from any view.

    @cached_property
    def sha256(self) -> str:
        """Hash the samples, rate and channel count, so that the file format makes no difference."""
        digest = hashlib.sha256(f"{self.rate_hz}:{self.channels}:".encode())
        for channel in range(self.channels):
            for view in self.channel(channel).views():
                digest.update(np.ascontiguousarray(view, "<f4").data)
        return digest.hexdigest()

    @cached_property
    def mixable(self) -> list[int] | slice:
        """Return the channels to mix down: all of them, unless some are inverted and would cancel the others."""
        products = np.zeros((self.channels, self.channels))
        for block in self.blocks():
            products += np.einsum("it,jt->ij", block.samples, block.samples)
        powers, share = products.diagonal(), _CANCELLING_SHARE if self.duration_s >= 1 else _BRIEF_CANCELLING_SHARE
        if not products.sum() < share * powers.sum():
            return slice(None)
        leading = np.argmax(powers >= powers.max() / 2)
        return [int(channel) for channel in np.flatnonzero(products[leading] >= 0)]

    def equals(self, other: "Clip") -> bool:
        """Compare two clips sample for sample, skipping the memory that they share."""
        if (self.channels, self.frames) != (other.channels, other.frames):
            return False
        edges = sorted({0, *(end for clip in (self, other) for end in accumulate(p.frames for p in clip.parts))})
        spans = (tile for span in map(Span, edges, edges[1:]) for tile in tiles(span, scratch.BLOCK_FRAMES))
        pairs = ((self[span].samples, other[span].samples) for span in spans)
        return all((a.ctypes.data, a.strides) == (b.ctypes.data, b.strides) or np.array_equal(a, b) for a, b in pairs)

    def blocks(self, frames: int = _BLOCK_FRAMES) -> Iterator["Clip"]:
        starts = range(0, self.frames, frames)
        for start in progress.counted(starts, len(starts)) if self.is_long else starts:
            yield self[Span(start, start + frames)]

    def views(self) -> Iterator[Samples]:
        """Yield all the samples in order, without joining parts. A part that is not long comes in one piece."""
        for part in self.parts:
            spans = tiles(part.whole, scratch.BLOCK_FRAMES) if part.is_long else [part.whole]
            yield from (part._slice(span).samples for span in spans)

    def remade(
        self, make: Callable[[Span], Samples], block_frames: int | None = None, channels: int | None = None
    ) -> "Clip":
        """Return a clip of the same length. `make` gives each block's samples, and runs in several threads."""
        channels = channels or self.channels
        if not block_frames and max(channels, self.channels) * self.frames <= LONG_SAMPLES:
            return self.holding(make(self.whole))
        store = scratch.Store(channels, self.frames, self.is_interleaved and channels > 1)
        spans = tiles(self.whole, block_frames or min(scratch.BLOCK_FRAMES, self.part_frames))
        is_threaded = len(spans) > 1 and spans[0].frames <= 2 * self.part_frames  # Each thread holds a block.
        counted = progress.counted(spans, len(spans)) if self.is_long else spans
        list(threads.mapped(lambda span: store.put(span.start, make(span)), counted, is_threaded))
        return self.holding(store.finished())

    def in_blocks(self, effect: Callable[["Clip"], "Clip"], reach: int, block_frames: int | None = None) -> "Clip":
        """Apply an effect that keeps the shape, and for which only the `reach` frames on either side matter.

        A long clip is given to it in overlapping blocks, each of which begins at a multiple of `reach`.
        """
        if not self.is_long:
            return effect(self)

        def block(span: Span) -> Samples:
            around = span.widened(reach, self.frames)
            return effect(self[around])[span.shifted(-around.start)].samples

        return self.remade(block, max(4, (block_frames or self.part_frames) // reach) * reach)

    def __add__(self, other: "Clip") -> "Clip":
        return self._combined(np.add, other)

    def __sub__(self, other: "Clip") -> "Clip":
        return self._combined(np.subtract, other)

    def __mul__(self, other: "Clip") -> "Clip":
        return self._combined(np.multiply, other)

    def _combined(self, operation: np.ufunc, other: "Clip") -> "Clip":
        """`other` is as long, and may be mono. To combine a few arrays at each reading is quicker than to store it."""
        if self.is_large and self.arrays_read + other.arrays_read <= _MOST_ARRAYS_READ:
            return _Combined(operation, self, other)
        return self.remade(lambda span: operation(self[span].samples, other[span].samples))

    def scaled(self, gain: float) -> "Clip":
        if self.is_large:
            return _chained([_Scaled(part, gain) for part in self.parts])
        return Clip.joined([part.holding(part.samples * np.float32(gain)) for part in self.parts])

    def channel(self, number: int) -> "Clip":
        return _chained([part._channel(number) for part in self.parts])

    def _channel(self, number: int) -> "Clip":
        return self.holding(self.samples[number][None])

    def backwards(self) -> "Clip":
        def read(span: Span) -> Samples:
            return self[Span(self.frames - span.end, self.frames - span.start)].samples[:, ::-1]

        return Lazy(read, self.channels, self.frames, self.rate_hz) if self.is_large else self.holding(read(self.whole))

    def to_frames(self, seconds: float) -> int:
        return round(seconds * self.rate_hz)

    def __getitem__(self, span: Span) -> "Clip":
        # A large clip is returned as it is, since it may know its peak and its hash already.
        return self if span == (0, self.frames) and self.is_large else self._slice(span)

    def _slice(self, span: Span) -> "Clip":
        scratch.mappings.note_reading(samples := self.samples[:, span.start : span.end])
        return self.holding(samples)

    def gathered(self, spans: Sequence[Span]) -> "Clip":
        """Concatenate the given spans for measuring, with no fades at the joins."""
        return Clip.joined([self[span] for span in spans])

    def holding(self, samples: Samples) -> "Clip":
        return Clip(samples, self.rate_hz)

    def silence(self, frames: int) -> "Clip":
        if self.is_large or scratch.is_large(self.channels, frames):  # One zero stands for all.
            return self.holding(np.broadcast_to(np.float32(0), (self.channels, frames)))
        return self.holding(np.zeros((self.channels, frames), np.float32))

    def fitted(self, frames: int) -> "Clip":
        """Return the clip cut, or padded with silence, to a length of `frames`."""
        if frames <= self.frames:
            return self[Span(0, frames)]
        if frames * self.channels > LONG_SAMPLES:
            return Clip.joined([self, self.silence(frames - self.frames)])
        return self.holding(np.pad(self.samples, ((0, 0), (0, frames - self.frames))))

    def padded(self, span: Span) -> Samples:
        """Return the samples of a span that overlaps the clip, with silence where it reaches past either end."""
        inside = self[Span(max(0, span.start), span.end)].samples
        return np.pad(inside, ((0, 0), (max(0, -span.start), max(0, span.end - self.frames))))

    def converted(self, rate_hz: int, channels: int) -> "Clip":
        if (rate_hz, channels) == (self.rate_hz, self.channels):
            return self
        mixed = channels != self.channels and not 1 < self.channels < channels
        frames = max(1, round(self.duration_s * rate_hz)) if self.frames else 0
        parts = self.blocks(32 * _BLOCK_FRAMES // max(2, self.channels)) if self.is_long else [self]
        blocks: Iterable[Samples] = (part.samples for part in parts)
        if mixed:
            rows = slice(None) if self.channels == 1 else self.mixable
            blocks = (block[rows].mean(0, keepdims=True) for block in blocks)
        if rate_hz != self.rate_hz:
            blocks = _resampled(blocks, self.rate_hz, rate_hz, 1 if mixed else self.channels)
        # The rounding of sums depends on memory layout, and keeping the resampler's layout saves a copy.
        interleaved = rate_hz != self.rate_hz and self.channels > 1 and not mixed
        return Clip(
            scratch.joined((_spread(block, channels) for block in blocks), channels, frames, interleaved), rate_hz
        )

    def mono(self, rate_hz: int | None = None) -> Samples:
        """Return the samples mixed down to one channel, for analysis."""
        return np.asarray(self.converted(rate_hz or self.rate_hz, 1).samples[0])


def remembered(measure: Callable[Concatenate[Clip, Arguments], Value]) -> Callable[Concatenate[Clip, Arguments], Value]:
    """Measure a long clip only once, since a tool, its checks and the limiter often ask the same of it."""

    @wraps(measure)
    def once(clip: Clip, /, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Value:
        known = vars(clip).setdefault("_measured", {}) if clip.is_long else {}
        if (key := (measure, arguments, *keywords.items())) not in known:
            known[key] = measure(clip, *arguments, **keywords)
        return cast(Value, copy(known[key]))

    return once


class _Assembled(Clip, ABC):
    """This is a clip with no array of its own. One is put together, and kept, only if `samples` is asked for."""

    @property
    def samples(self) -> Samples:
        # In Python 3.11, `cached_property` would let only one thread at a time work on any clip.
        if "samples" not in vars(self):
            shape = self.channels, self.frames
            made = scratch.joined(self.views(), *shape, self.is_interleaved) if self.is_large else self._in_memory()
            vars(self)["samples"] = self.holding(made).samples
        return cast(Samples, vars(self)["samples"])

    @abstractmethod
    def _in_memory(self) -> Samples: ...


class _Chain(_Assembled):
    """A chain is a long clip, or a slice of one, that is stored as the parts it was joined from."""

    _parts: Sequence[Clip]
    _edges: list[int]

    def __init__(self, parts: Sequence[Clip]) -> None:
        edges = list(accumulate((part.frames for part in parts), initial=0))
        vars(self).update(rate_hz=parts[0].rate_hz, _parts=parts, _edges=edges)

    def _in_memory(self) -> Samples:
        return np.concatenate(list(self.views()), 1)

    @property
    def arrays_read(self) -> int:
        return max(part.arrays_read for part in self._parts)

    @property
    def is_interleaved(self) -> bool:
        return all(part.is_interleaved for part in self._parts)

    @property
    def fills_memory(self) -> bool:
        return any(part.fills_memory for part in self._parts)

    @property
    def parts(self) -> Sequence[Clip]:
        return self._parts

    @property
    def channels(self) -> int:
        return self._parts[0].channels

    @property
    def frames(self) -> int:
        return self._edges[-1]

    def _slice(self, span: Span) -> Clip:
        start, end, _ = slice(*span).indices(self.frames)
        if start >= end:
            return self.silence(0)
        inside = slice(bisect_right(self._edges, start) - 1, bisect_left(self._edges, end))
        placed = zip(self._parts[inside], self._edges[inside], strict=True)
        return _chained([part[Span(max(0, start - edge), end - edge)] for part, edge in placed])


def _chained(parts: Sequence[Clip]) -> Clip:
    return parts[0] if len(parts) == 1 else _Chain(parts)


class Lazy(_Assembled):
    """A lazy clip knows its shape, and gets the samples of a span from `read` only when they are needed."""

    _read: Callable[[Span], Samples]
    _channels: int
    _span: Span  # what it holds of all that `read` can give

    def __init__(
        self, read: Callable[[Span], Samples], channels: int, frames: int, rate_hz: int, start: int = 0
    ) -> None:
        vars(self).update(rate_hz=rate_hz, _read=read, _channels=channels, _span=Span(start, start + frames))

    def _in_memory(self) -> Samples:
        return self._read(self._span)

    @property
    def is_interleaved(self) -> bool:
        return False

    @property
    def fills_memory(self) -> bool:
        return False

    @property
    def channels(self) -> int:
        return self._channels

    @property
    def frames(self) -> int:
        return self._span.frames

    def _slice(self, span: Span) -> Clip:
        start, end, _ = slice(*span).indices(self.frames)
        return Lazy(self._read, self.channels, max(0, end - start), self.rate_hz, self._span.start + start)

    def _channel(self, number: int) -> Clip:
        return Lazy(lambda span: self._slice(span).samples[number][None], 1, self.frames, self.rate_hz)


class _Scaled(Lazy):
    """A large clip at another level is worked out as it is read, since most are read only once or twice."""

    _base: Clip
    _gain: float

    def __init__(self, base: Clip, gain: float) -> None:
        super().__init__(lambda span: base[span].samples * np.float32(gain), base.channels, base.frames, base.rate_hz)
        vars(self).update(_base=base, _gain=gain)

    @cached_property
    def peak(self) -> float:
        return float(np.float32(self._base.peak) * np.float32(abs(self._gain)))

    @property
    def is_interleaved(self) -> bool:
        return self._base.is_interleaved

    @property
    def fills_memory(self) -> bool:
        return self._base.fills_memory

    @property
    def arrays_read(self) -> int:
        return self._base.arrays_read

    def _slice(self, span: Span) -> Clip:
        return _Scaled(self._base[span], self._gain)

    def _channel(self, number: int) -> Clip:
        return _Scaled(self._base.channel(number), self._gain)


class _Combined(Lazy):
    _operation: np.ufunc
    _operands: tuple[Clip, Clip]

    def __init__(self, operation: np.ufunc, one: Clip, other: Clip) -> None:
        if one.frames != other.frames or other.channels not in (1, one.channels):
            raise ValueError("only clips of one shape can be combined")
        super().__init__(lambda s: operation(one[s].samples, other[s].samples), one.channels, one.frames, one.rate_hz)
        vars(self).update(_operation=operation, _operands=(one, other))

    @property
    def arrays_read(self) -> int:
        return sum(each.arrays_read for each in self._operands)

    def _slice(self, span: Span) -> Clip:
        return _Combined(self._operation, *(each[span] for each in self._operands))

    def _channel(self, number: int) -> Clip:
        return _Combined(self._operation, *(each.channel(min(number, each.channels - 1)) for each in self._operands))


def _spread(block: Samples, channels: int) -> Samples:
    """Mono goes to every channel. Stereo in a surround layout belongs in the front pair, which comes first."""
    if len(block) in (1, channels):
        return np.broadcast_to(block, (channels, block.shape[1]))
    return np.pad(block, ((0, channels - len(block)), (0, 0)))


def _resampled(blocks: Iterable[Samples], from_hz: int, to_hz: int, channels: int) -> Iterator[Samples]:
    stream = soxr.ResampleStream(from_hz, to_hz, channels)
    for block in blocks:
        yield stream.resample_chunk(np.ascontiguousarray(block.T)).T
    yield stream.resample_chunk(np.zeros((0, channels), np.float32), last=True).T
