"""Read the picture of a film, at the times of its sound."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

from tools.errors import InputError
from tools.media import containers
from tools.media.decoding import Decoder, pictures
from tools.media.reading import Source
from tools.media.timecode import Timecode

_FASTEST_FPS = 240
_USUAL_FPS = Fraction(30)
_SEEK_AHEAD_S = 10  # Decoding through a shorter jump costs less than going back to a key frame.


def is_film(path: Path) -> bool:
    import av

    try:
        with containers.opened(path, containers.ByteRange(0, path.stat().st_size)) as container:
            return bool(pictures(container))
    except (av.FFmpegError, OSError, ValueError):
        return False


class Picture:
    """A picture is an open film. Its times count from the first sample of the track that was edited."""

    def __init__(self, source: Source, container: Any) -> None:
        self.source, self.container, self.stream = source, container, pictures(container)[0]
        if self.stream.codec_context is None:
            raise InputError(f"the picture of {source.path} is of an unknown kind. Write its sound alone")
        self.stream.codec_context.thread_type = "AUTO"
        self.start_s: float = (container.start_time or 0) / 1e6
        self.zero_s = zero_s(source)
        self._frames: Iterator[Any] = self._decoded()
        self._shown: Any = None
        self._coming: Any = None

    @property
    def fps(self) -> Fraction:
        """Return the frame rate. A film whose rate varies may state that of its clock instead, which is passed over."""
        rates = (self.stream.guessed_rate, self.stream.average_rate)
        return next((Fraction(rate) for rate in rates if rate and 1 <= rate <= _FASTEST_FPS), _USUAL_FPS)

    @property
    def timecode(self) -> Timecode | None:
        """Return the timecode of the first frame, as a camera records it."""
        places = (self.stream, self.container, *self.container.streams.data)
        texts = (text for each in places for key, text in each.metadata.items() if key.lower() == "timecode")
        return Timecode.parsed(next(texts, ""), float(self.fps))

    @property
    def trimmed_frames(self) -> int:
        """Count the frames that are in the file but never shown, as after trimming it without encoding it again."""
        return sum(entry.is_discard for entry in self.stream.index_entries)

    def at(self, time_s: float) -> Any:
        """Return the frame that is on the screen at that time. The first and the last stay there beyond the ends."""
        stamp_s = self.zero_s + time_s
        if self._shown is None:
            self._shown, self._coming = self._first(), next(self._frames, None)
            self._first_s: float = self._shown.time
        is_behind = max(stamp_s, self._first_s) < self._shown.time
        if is_behind or (self._coming is not None and stamp_s > self._coming.time + _SEEK_AHEAD_S):
            self._seek(max(stamp_s, self._first_s))
        while self._coming is not None and self._coming.time <= stamp_s:
            self._shown, self._coming = self._coming, next(self._frames, None)
        return self._shown

    def lasts_until(self, time_s: float) -> bool:
        frame = self.at(time_s)
        return self._coming is not None or self.zero_s + time_s < frame.time + 1 / self.fps

    def _first(self) -> Any:
        if (frame := next(self._frames, None)) is None:
            raise InputError(f"the picture of {self.source.path} cannot be decoded. Write its sound alone")
        return frame

    def _seek(self, stamp_s: float) -> None:
        """Go to a frame before that time. A file with no index lands anywhere near, so this tries ever earlier."""
        early_s = 0.0
        while True:
            self.container.seek(int((stamp_s - early_s) / self.stream.time_base), stream=self.stream)
            self._frames = self._decoded()
            is_at_start = stamp_s - early_s < self.start_s - 1
            frame = self._first() if is_at_start else next(self._frames, None)
            if is_at_start or (frame is not None and frame.time <= stamp_s):
                self._shown, self._coming = frame, next(self._frames, None)
                return
            early_s = 2 * early_s or 1

    def _decoded(self) -> Iterator[Any]:
        """Yield the frames from where the file stands. The one before a damaged frame stays on the screen."""
        import av

        for packet in packets(self.container, [self.stream]):
            try:
                yield from (frame for frame in packet.decode() if frame.pts is not None)
            except av.FFmpegError:
                continue


def zero_s(source: Source) -> float:
    """Return the timestamp of the first sample of the track that was edited."""
    with container_of(source) as container:
        decoder = Decoder(container, container.streams.audio[source.track - 1])
        next(decoder.blocks(), None)
        return (container.start_time or 0) / 1e6 if decoder.zero_s is None else decoder.zero_s


def packets(container: Any, streams: list[Any]) -> Iterator[Any]:
    """Yield the packets of the streams, as far as the file can be read. Reading its sound has noted any damage."""
    import av

    try:
        yield from container.demux(streams)
    except (av.FFmpegError, IndexError):
        return


def check(source: Source) -> None:
    if source.has_picture and source.is_joined:
        raise InputError(
            "the film was joined from several recordings, so its picture cannot be kept. Write its sound alone"
        )


@contextmanager
def opened(source: Source) -> Iterator[Picture]:
    check(source)
    with container_of(source) as container:
        yield Picture(source, container)


def container_of(source: Source) -> Any:
    return containers.opened(source.path, containers.ByteRange(0, source.path.stat().st_size))
