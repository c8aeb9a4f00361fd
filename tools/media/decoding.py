"""Decode one audio stream, so that each sound lies at the time at which a player plays it."""

import math
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from tools.audio.clip import Samples
from tools.media import channel_layouts

# Timestamps waver by less than this in files that lost nothing. Smaller dropouts add up until they reach it.
WAVER_S = 0.05
EXACT_S = 0.002
LONGEST_BROADCAST_GAP_S = 10  # In formats whose clock may jump, FFmpeg's own programs take a longer one for a join.
SHORTFALL_S = 0.1
LAST_PICTURE_S = 0.5  # A film's length includes that of its last picture, which its packet may not give.
# The other formats state no length, and FFmpeg guesses it from the bit rate of their first moments.
_STATING_LENGTH = {
    "aiff",
    "ape",
    "asf",
    "au",
    "avi",
    "caf",
    "flac",
    "flv",
    "matroska",
    "mov",
    "tta",
    "w64",
    "wav",
    "wv",
}
# These have no timestamps. FFmpeg counts packets instead, which goes wrong where the rate changes.
_UNTIMED = {"aac", "ac3", "amr", "dts", "eac3", "loas", "mp3"}
_BATCH_FRAMES = 1 << 17
_PADDED_FRAMES = 4
_GAPLESS = re.compile(r"\s*(?:[0-9A-Fa-f]{8} ){3}([0-9A-Fa-f]{16})")
_TAGS = (b"ID3", b"TAG", b"APETAGEX")


class Shape(NamedTuple):
    rate_hz: int
    layout: channel_layouts.Layout


class _Batch:
    """A batch gathers frames of one format, since converting each by itself takes longer than decoding it."""

    def __init__(self, first: Any) -> None:
        import av

        layout, self._rows = _arranged([channel.name for channel in first.layout.channels])
        self.shape, self.frames = Shape(first.sample_rate, layout), 0
        self._queue, self._converter = av.AudioFifo(), av.AudioResampler("flt")

    def add(self, frame: Any) -> None:
        frame.pts = None  # The queue refuses timestamps that waver.
        self._queue.write(frame)
        self.frames += frame.samples

    def drained(self) -> Iterator[tuple[Shape, Samples]]:
        frames, self.frames = self.frames, 0
        for block in self._converter.resample(self._queue.read()) if frames else ():
            samples = np.asarray(block.to_ndarray(), np.float32)
            yield self.shape, samples.reshape(-1, len(self.shape.layout)).T[self._rows]


@dataclass
class Decoder:
    """A decoder notes what it met on the way, with the times in seconds of what it yielded."""

    container: Any
    stream: Any
    position_s: float = 0
    late_s: float = 0  # how long after the picture the sound begins
    gaps_s: list[tuple[float, float]] = field(default_factory=list)
    damage_s: list[float] = field(default_factory=list)
    joins_s: list[float] = field(default_factory=list)
    cut_short: bool = False
    zero_s: float | None = None  # the timestamp of the position 0
    _after_damage: bool = False
    _packets_end_s: float = 0

    @property
    def stated_s(self) -> float | None:
        """Return the length that the file states. An MP3 does so only in the header that also gives its delay."""
        name = self.container.format.name.split(",")[0]
        states = name in _STATING_LENGTH or (name == "mp3" and self.stream.start_time)
        own_s = self.stream.duration and self.stream.duration * self.stream.time_base
        return float(own_s or (self.container.duration or 0) / 1e6) if states else None

    def blocks(self) -> Iterator[tuple[Shape, Samples]]:
        """Yield the samples, with silence for what is missing. The shape can change midway, as in a broadcast."""
        for (_, _, rate_hz), frames in groupby(
            self._unpadded(), lambda f: (f.format.name, f.layout.name, f.sample_rate)
        ):
            batch = None
            for frame in frames:
                batch = batch or _Batch(frame)
                missing = round(self._missing_s(frame.time) * rate_hz)
                if missing or batch.frames >= _BATCH_FRAMES:
                    yield from batch.drained()
                if missing:  # This takes no memory until it is copied, so a gap past the limit is refused at once.
                    yield batch.shape, np.broadcast_to(np.float32(0), (len(batch.shape.layout), missing))
                self.position_s += (missing + frame.samples) / rate_hz
                batch.add(frame)
            yield from batch.drained() if batch else ()

    def _missing_s(self, time_s: float | None) -> float:
        """Return how much silence belongs before the frame with this timestamp."""
        import av

        if time_s is None:
            return 0
        is_exact, self._after_damage = self._after_damage or self.container.format.name == "flac", False
        if self.zero_s is None:
            # Sound by itself begins at once, whatever its first timestamp is.
            shares_clock = len(self.container.streams.audio) > 1 or has_picture(self.container) or self.damage_s
            late_s = time_s - (self.container.start_time or 0) / 1e6 if shares_clock else 0
            self.late_s = late_s if late_s > WAVER_S else 0
            self.zero_s = time_s - self.late_s - self.position_s
            return self.late_s
        ahead_s = time_s - self.zero_s - self.position_s
        may_jump = self.container.format.flags & av.format.Flags.ts_discont.value
        # FFmpeg counts the first page of an Ogg stream from 0, wherever the stream's own clock begins.
        is_clock_found = self.container.format.name == "ogg" and self.position_s < LONGEST_BROADCAST_GAP_S < ahead_s
        if (self.container.format.name in _UNTIMED and not is_exact) or is_clock_found:
            self.zero_s += ahead_s
        elif ahead_s < -2 * WAVER_S or (may_jump and ahead_s > LONGEST_BROADCAST_GAP_S):
            self.joins_s.append(self.position_s)
            self.zero_s += ahead_s
        elif ahead_s > (EXACT_S if is_exact else WAVER_S):
            self.gaps_s.append((self.position_s, self.position_s + ahead_s))
            return ahead_s
        return 0

    def _unpadded(self) -> Iterator[Any]:
        """Yield the frames without the padding that fills up the last ones, which FFmpeg may leave on in an MP4."""
        if "mov" not in self.container.format.name:
            yield from self._frames()
            return
        last: deque[Any] = deque()
        for frame in self._frames():
            last.append(frame)
            if len(last) > _PADDED_FRAMES:
                yield last.popleft()
        end_s = self._true_end_s(last[0].sample_rate) if last else 0
        is_believed = all(frame.time is not None for frame in last) and bool(last) and end_s > last[0].time
        for frame in last:
            wanted = round((end_s - frame.time) * frame.sample_rate) if is_believed else frame.samples
            if wanted >= frame.samples:
                yield frame
            elif wanted > 0:
                yield _shortened(frame, wanted)

    def _true_end_s(self, rate_hz: int) -> float:
        """iTunes states the length in a tag. Others state it in an edit list, which may be rounded to milliseconds."""
        start_s = float((self.stream.start_time or 0) * self.stream.time_base)
        if gapless := _GAPLESS.match(self.container.metadata.get("iTunSMPB", "")):
            return start_s + int(gapless[1], 16) / rate_hz
        stated_s = start_s + (self.stated_s or math.inf)
        return self._packets_end_s if abs(stated_s - self._packets_end_s) < EXACT_S else stated_s

    def _frames(self) -> Iterator[Any]:
        import av

        if self.stream.codec_context.name == "flac":  # Otherwise a frame that fails its checksum is played as noise.
            self.stream.codec_context.options = {"err_detect": "crccheck+explode"}
        start_s, end_s, longest, packets = self.position_s, 0.0, 0, self.container.demux()
        while True:
            try:
                packet = next(packets)
            except (StopIteration, IndexError):  # PyAV fails at the very end if a stream appeared midway.
                break
            except av.FFmpegError:
                self.cut_short = True
                break
            # Matroska states only the length of the whole, which any of its streams may fill.
            if packet.pts is not None and (packet.stream is self.stream or not self.stream.duration):
                end_s = max(end_s, float((packet.pts + (packet.duration or 0)) * packet.time_base))
            if packet.stream is self.stream:
                self._packets_end_s, longest = end_s, max(longest, packet.duration or 0)
                if "mov" in self.container.format.name and 0 < (packet.duration or 0) < longest:
                    _keep_end(packet)
                yield from self._decoded(packet)
        allowed_s = LAST_PICTURE_S if has_picture(self.container) and not self.stream.duration else SHORTFALL_S
        self.cut_short |= max(end_s, self.position_s - start_s) < (self.stated_s or 0) - allowed_s

    def _decoded(self, packet: Any) -> list[Any]:
        import av

        try:
            frames: list[Any] = packet.decode()
        except av.FFmpegError:
            if not bytes(packet).startswith(_TAGS):
                self.damage_s.append(self.position_s)
                self._after_damage = True
            return []
        # The last packet of a WAV file is marked when it is merely short. Its header was checked before.
        if packet.is_corrupt and self.container.format.name not in ("wav", "aiff", "s16le"):
            self.damage_s.append(self.position_s)
        return frames


def _keep_end(packet: Any) -> None:
    """A short packet gives its length exactly, while FFmpeg would trim it by an edit list that may be rounded."""
    if packet.has_sidedata("skip_samples"):
        mark = packet.get_sidedata("skip_samples")
        mark.update(bytes(mark)[:4].ljust(mark.data_size, b"\0"))
        packet.set_sidedata(mark)


def _shortened(frame: Any, samples: int) -> Any:
    import av

    queue, pts = av.AudioFifo(), frame.pts
    frame.pts = None
    queue.write(frame)
    short: Any = queue.read(samples)
    short.pts, short.time_base = pts, frame.time_base
    return short


def has_picture(container: Any) -> bool:
    return bool(pictures(container))


def pictures(container: Any) -> list[Any]:
    """Return the streams that make the file a film. FFmpeg lists cover art as a video stream too."""
    import av

    return [stream for stream in container.streams.video if not stream.disposition & av.stream.Disposition.attached_pic]


def _arranged(names: list[str]) -> tuple[channel_layouts.Layout, list[int] | slice]:
    """Return the layout, and the rows that put the channels into its order."""
    if len(names) > 2 and channel_layouts.are_known(names):
        layout = channel_layouts.in_order(names)
        return layout, [names.index(name) for name in layout]
    return channel_layouts.usual(len(names)), slice(None)
