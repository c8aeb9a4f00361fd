"""Read audio files, as a player plays them."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from tools.audio import progress, scratch, threads
from tools.audio.clip import Clip, Samples
from tools.audio.spans import Span, tiles
from tools.errors import InputError
from tools.media import chunks, containers
from tools.media.channel_layouts import Layout, usual
from tools.media.decoding import Decoder, Shape, has_picture

MAX_CHANNELS = 32
MAX_DURATION_S = 24 * 3600
MAX_RATE_HZ = 768_000
MAX_SAMPLES = MAX_CHANNELS * 48_000 * MAX_DURATION_S  # This counts all channels together.
_PROBES, _PROBE_BYTES, _PROBING_ERROR = 24, 1 << 16, 0.02
_PART_BLOCKS = 8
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
    reader, stated_s = _Reader(path, track), checked_duration_s(path, track)
    try:
        with progress.stage("reading", stated_s):
            runs = reader.plain_run() or [
                (shape, _collected((block for _, block in blocks), shape, stated_s))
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


def checked_duration_s(path: Path, track: int | None = None) -> float:
    """Return about how long a file lasts, or raise if it is past the limits, without decoding it.

    A file that cannot be opened counts as 0 s, and is left for `load` to report.
    """
    import av

    with suppress(av.FFmpegError, OSError, ValueError):
        with path.open("rb") as file:
            is_chunked = chunks.BEGINNING.match(file.read(16))
        # The header of a WAV may need mending first. Other files would be searched for joins from end to end.
        part = containers.parts(path)[0] if is_chunked else containers.ByteRange(0, path.stat().st_size)
        if part.pcm:
            _check_size(path, *part.pcm, duration_s := (part.end - part.start) / (2 * math.prod(part.pcm)))
            return duration_s
        if part.end > part.start:
            with containers.opened(path, part) as container:
                reader = _Reader(path, track)
                return reader.checked_duration_s(Decoder(container, reader.chosen(container)), part)
    return 0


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
        if len(self._parts) > 1 or not part.pcm or not scratch.is_large(channels, frames):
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
                    self._decoders.append(decoder := Decoder(container, self.chosen(container), position_s))
                    if number:
                        self.checked_duration_s(decoder, part)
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

    def chosen(self, container: Any) -> Any:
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

    def checked_duration_s(self, decoder: Decoder, part: containers.ByteRange) -> float:
        """Refuse a file that is too large before decoding it. A length that is only a guess is first measured."""
        container, codec = decoder.container, decoder.stream.codec_context
        _check_size(self.path, codec.channels, codec.sample_rate, 0)
        duration_s = ((container.duration or 0) - max(0, container.start_time or 0)) / 1e6
        limit_s = min(MAX_DURATION_S, MAX_SAMPLES / (codec.channels * codec.sample_rate))
        if duration_s > limit_s and not decoder.stated_s and container.format.name != "ogg":
            duration_s, error_s = self._probed_s(part)
            if abs(duration_s - limit_s) <= error_s:
                duration_s = self._packets_s(part)
        _check_size(self.path, codec.channels, codec.sample_rate, duration_s)
        return duration_s

    def _probed_s(self, part: containers.ByteRange) -> tuple[float, float]:
        """Estimate the length from short stretches all over the file, and say how far off that may be."""
        import av

        if (size_bytes := part.end - part.start) > _PROBES * _PROBE_BYTES:
            starts = np.linspace(part.start, part.end - _PROBE_BYTES, _PROBES).astype(int).tolist()
            with suppress(av.FFmpegError, InputError):  # Not every format can be read from the middle.
                probed_s = np.array([self._packets_s(containers.ByteRange(at, at + _PROBE_BYTES)) for at in starts])
                lengths_s = probed_s * size_bytes / _PROBE_BYTES
                return float(lengths_s.mean()), float(lengths_s.std() + _PROBING_ERROR * lengths_s.mean())
        return 0, math.inf

    def _packets_s(self, part: containers.ByteRange) -> float:
        with containers.opened(self.path, part) as container:
            stream = self.chosen(container)
            return float(sum(packet.duration or 0 for packet in container.demux(stream)) * stream.time_base)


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
        raise InputError(f"{path} is longer than the limit of {MAX_DURATION_S / 3600:g} hours")
    if duration_s * rate_hz * channels > MAX_SAMPLES:
        limit = f"{MAX_SAMPLES // (60 * rate_hz * channels)} minutes for {channels} channels at {rate_hz} Hz"
        raise InputError(f"{path} is longer than the limit of {limit}")


def _collected(blocks: Iterable[Samples], shape: Shape, stated_s: float) -> Clip:
    """Join blocks of unknown total length. Those of a large file go to the disk as they come."""
    channels = len(shape.layout)
    part_frames, stated = max(1, 2 * _PART_BLOCKS // channels) * scratch.BLOCK_FRAMES, round(stated_s * shape.rate_hz)
    coming = _regrouped(blocks, channels, part_frames)
    if scratch.is_large(channels, stated):
        coming = progress.counted(threads.ahead(coming), stated // part_frames + 1)
    parts = scratch.spooled(coming)
    if scratch.is_large(channels, frames := sum(part.shape[1] for part in parts)):
        return Clip.joined([Clip(part, shape.rate_hz) for part in parts])
    return Clip(scratch.joined(parts, channels, frames), shape.rate_hz)


def _regrouped(blocks: Iterable[Samples], channels: int, frames: int) -> Iterator[Samples]:
    """Yield the samples in parts of one length, so that the blocks in which they are read later seldom span two."""
    part, filled = np.empty((channels, frames), np.float32), 0
    for block in blocks:
        while count := min(block.shape[1], frames - filled):
            part[:, filled : filled + count], block, filled = block[:, :count], block[:, count:], filled + count
            if filled == frames:
                yield part
                part, filled = np.empty_like(part), 0
    yield part[:, :filled]
