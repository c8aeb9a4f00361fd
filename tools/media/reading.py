"""Read audio files, as a player plays them."""

import math
import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from tools.audio import scratch, threads
from tools.audio.clip import Clip, Samples
from tools.audio.spans import Span, tiles
from tools.errors import InputError
from tools.media import containers
from tools.media.channel_layouts import Layout, usual
from tools.media.decoding import Decoder, Shape, has_picture

MAX_CHANNELS = 8
MAX_DURATION_S = 2 * 3600
MAX_RATE_HZ = 768_000
MAX_SAMPLES = 8 * 48_000 * 3600  # This counts all channels together, and comes to 5.5 GB.
_MAX_PEAK = 2**31  # some programs write floats on the scale of integers
_STRAY_S = 0.5  # Damage can look like a few frames of another rate, which should not decide that of the whole.
_MOST_LISTED = 5


@dataclass(frozen=True)
class Source:
    """A source says where a clip was read from. `notes` tell the user what was left out or patched."""

    path: Path
    duration_s: float
    track: int = 1  # counted from 1, among the audio tracks
    tracks: int = 1
    layout: Layout = ()
    notes: tuple[str, ...] = ()
    has_picture: bool = False
    is_joined: bool = False  # from several recordings, each with a clock of its own


def read(path: Path, track: int | None = None) -> Clip:
    return load(path, track)[0]


def load(path: Path, track: int | None = None) -> tuple[Clip, Source]:
    """Read a file at its own rate and channel count. Of several tracks, take `track` or else the one a player would."""
    import av

    if not os.path.isfile(path):  # noqa: PTH113 (never raises)
        raise InputError(f"{path}: no such file")
    reader = _Reader(path, track)
    try:
        runs = reader.plain_run() or [
            (shape, Clip(collected((block for _, block in blocks), len(shape.layout)), shape.rate_hz))
            for shape, blocks in groupby(reader.blocks(), lambda pair: pair[0])
        ]
    except scratch.ScratchError:
        raise
    except (av.FFmpegError, OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as audio: {getattr(error, 'strerror', None) or error}") from error
    if not any(clip.frames for _, clip in runs):
        raise InputError(f"{path} holds no audio")
    if not all(math.isfinite(clip.peak) for _, clip in runs):
        raise InputError(f"{path} holds samples that are not numbers (NaN or infinity)")
    if (peak := max(clip.peak for _, clip in runs)) > _MAX_PEAK:
        raise InputError(f"{path} is damaged: it holds samples {peak:.0e} times over full scale")
    lasting = [shape for shape, clip in runs if clip.duration_s > _STRAY_S] or [shape for shape, _ in runs]
    rate_hz, layout = max(shape.rate_hz for shape in lasting), max((shape.layout for shape in lasting), key=len)
    _check_size(path, len(layout), rate_hz, sum(clip.duration_s for _, clip in runs))
    notes = reader.notes()
    if len(runs) > 1:
        notes.append(f"its format changes midway, and all of it was read at {rate_hz} Hz in {len(layout)} channel(s)")
    clip = Clip.joined([clip.converted(rate_hz, len(layout)) for _, clip in runs])
    track, tracks = reader.track or 1, max(1, len(reader.track_names))
    return clip, Source(
        path, clip.duration_s, track, tracks, layout, tuple(notes), reader.has_picture, reader.is_joined
    )


@dataclass
class _Reader:
    """A reader goes through the parts of a file, and gathers what the user should know about them."""

    path: Path
    track: int | None
    track_names: list[str] = field(default_factory=list)
    has_picture: bool = False
    _faults: list[str] = field(default_factory=list)
    _decoders: list[Decoder] = field(default_factory=list)

    @cached_property
    def _parts(self) -> list[containers.ByteRange]:
        return containers.parts(self.path)

    def plain_run(self) -> list[tuple[Shape, Clip]]:
        """Read a large 16-bit WAV without FFmpeg, which takes several times as long. Return nothing for other files."""
        part, (channels, rate_hz) = self._parts[0], self._parts[0].pcm or (1, 0)
        frames = (part.end - part.start) // (2 * channels)
        if len(self._parts) > 1 or not part.pcm or channels > 2 or not scratch.is_large(channels, frames):
            return []
        _check_size(self.path, channels, rate_hz, frames / rate_hz)
        store = scratch.Store(channels, frames)

        def copy(span: Span) -> None:
            steps = np.fromfile(self.path, "<i2", channels * span.frames, offset=part.start + 2 * channels * span.start)
            store.put(span.start, np.multiply(steps.reshape(span.frames, channels).T, np.float32(2**-15), order="C"))

        list(threads.mapped(copy, tiles(Span(0, frames), scratch.BLOCK_FRAMES)))
        self._faults += [part.fault] if part.fault else []
        return [(Shape(rate_hz, usual(channels)), Clip(store.finished(), rate_hz))]

    def blocks(self) -> Iterator[tuple[Shape, Samples]]:
        import av

        position_s = 0.0
        for number, part in enumerate(self._parts):
            self._faults += [part.fault] if part.fault else []
            try:
                with containers.opened(self.path, part) as container:
                    self._decoders.append(decoder := Decoder(container, self._chosen(container), position_s))
                    self._refuse_by_header(decoder, part)
                    self.has_picture |= has_picture(container)
                    for shape, block in decoder.blocks():
                        position_s += block.shape[1] / shape.rate_hz
                        _check_size(self.path, len(block), shape.rate_hz, round(position_s, 3))
                        yield shape, block
            except av.FFmpegError:
                if not number:
                    raise
                self._faults.append(f"a part that was joined on at {position_s:.2f} s cannot be read, and is left out")

    @property
    def is_joined(self) -> bool:
        return len(self._decoders) > 1 or any(each.joins_s for each in self._decoders)

    def notes(self) -> list[str]:
        decoders, notes = self._decoders, list(self._faults)
        if len(self.track_names) > 1:
            notes.append(
                f"of its audio tracks ({', '.join(self.track_names)}), number {self.track} was edited. "
                "To edit another, give its number as the track"
            )
        if any(each.cut_short for each in decoders):
            notes.append("it holds less sound than it says, so it is cut short or damaged")
        if decoders and decoders[0].late_s:
            notes.append(f"its sound begins {decoders[0].late_s:.2f} s into the file, so silence was put before it")
        joins_s = sorted([*(each.position_s for each in decoders[:-1]), *(s for d in decoders for s in d.joins_s)])
        if joins_s:
            notes.append(f"it was joined from several recordings at {_times(joins_s)}, and all of them were read")
        if damage_s := [time_s for each in decoders for time_s in each.damage_s]:
            notes.append(f"it is damaged at {_times(damage_s)}, and what could not be decoded there is lost")
        if gaps_s := [gap for each in decoders for gap in each.gaps_s]:
            starts, total_s = _times([start for start, _ in gaps_s]), sum(end - start for start, end in gaps_s)
            notes.append(
                f"its sound drops out at {starts}, and {total_s:.2f} s of silence was put in to keep the times"
            )
        return list(dict.fromkeys(notes))

    def _chosen(self, container: Any) -> Any:
        import av

        if not (streams := container.streams.audio):
            raise InputError(f"{self.path} has no audio stream")
        if not self.track_names:
            self.track_names = [_track_name(number, stream) for number, stream in enumerate(streams, 1)]
            marked = (n for n, stream in enumerate(streams, 1) if stream.disposition & av.stream.Disposition.default)
            self.track = 1 if len(streams) == 1 else self.track or next(marked, 1)
        assert self.track
        if not 1 <= self.track <= len(streams):
            raise InputError(f"{self.path} has no audio track {self.track}; it has {', '.join(self.track_names)}")
        codec = streams[self.track - 1].codec_context
        if codec is None or not codec.channels:
            raise InputError(f"{self.path} cannot be read as audio: its sound is damaged, or of an unknown kind")
        return streams[self.track - 1]

    def _refuse_by_header(self, decoder: Decoder, part: containers.ByteRange) -> None:
        """Refuse a file that is too large before decoding it. A length that is only a guess is first measured."""
        container, codec = decoder.container, decoder.stream.codec_context
        _check_size(self.path, codec.channels, codec.sample_rate, 0)
        duration_s = ((container.duration or 0) - max(0, container.start_time or 0)) / 1e6
        if (
            duration_s > min(MAX_DURATION_S, MAX_SAMPLES / (codec.channels * codec.sample_rate))
            and not decoder.stated_s
        ):
            with containers.opened(self.path, part) as again:
                stream = self._chosen(again)
                duration_s = float(sum(packet.duration or 0 for packet in again.demux(stream)) * stream.time_base)
        _check_size(self.path, codec.channels, codec.sample_rate, duration_s)


def _track_name(number: int, stream: Any) -> str:
    tags = {key.lower(): value for key, value in stream.metadata.items()}
    title = tags.get("title") or tags.get("name") or (stream.language if stream.language != "und" else None)
    return f"{number} {title[:60]!r}" if title else str(number)


def _times(times_s: Sequence[float]) -> str:
    """List the first few times, leaving out each that closely follows another."""
    apart = [now for before, now in zip([-math.inf, *times_s], times_s, strict=False) if now - before > 0.25]
    more = f" and {len(apart) - _MOST_LISTED} more places" if len(apart) > _MOST_LISTED else ""
    return ", ".join(f"{time_s:.2f} s" for time_s in apart[:_MOST_LISTED]) + more


def _check_size(path: Path, channels: int, rate_hz: int, duration_s: float) -> None:
    if channels > MAX_CHANNELS:
        raise InputError(f"{path} has {channels} channels; the limit is {MAX_CHANNELS}")
    if not 0 < rate_hz <= MAX_RATE_HZ:
        raise InputError(f"{path} has a sample rate of {rate_hz} Hz; the limit is {MAX_RATE_HZ} Hz")
    if duration_s > MAX_DURATION_S:
        raise InputError(f"{path} is longer than the limit of {MAX_DURATION_S // 60} minutes")
    if duration_s * rate_hz * channels > MAX_SAMPLES:
        limit = f"{MAX_SAMPLES // (60 * rate_hz * channels)} minutes for {channels} channels at {rate_hz} Hz"
        raise InputError(f"{path} is longer than the limit of {limit}")


def collected(blocks: Iterable[Samples], channels: int) -> Samples:
    """Join blocks of unknown total length, freeing each chunk as it is copied so the audio is never held twice."""
    chunks, pending, frames = deque[Samples](), deque[Samples](), 0
    for block in blocks:
        pending.append(block)
        if scratch.is_large(channels, frames := frames + block.shape[1]):
            chunks.append(_emptied(pending, channels))
            frames = 0
    chunks += pending
    pending.clear()
    return _emptied(chunks, channels)


def _emptied(blocks: deque[Samples], channels: int) -> Samples:
    frames = sum(block.shape[1] for block in blocks)
    return scratch.joined((blocks.popleft() for _ in range(len(blocks))), channels, frames)
