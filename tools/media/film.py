"""Write a film: the edited sound, with the picture copied or cut to follow it."""

import heapq
import io
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from fractions import Fraction
from itertools import count, takewhile
from pathlib import Path
from typing import Any

from tools.audio.take import Take
from tools.media import decoding, encoding, picture, source_ranges
from tools.media.encoding import Track
from tools.media.picture import Picture
from tools.media.reading import Source
from tools.media.source_ranges import SourceRange
from tools.media.timeline import Chapter

MUXERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska", ".webm": "webm"}
_ENCODERS = {
    "libx264": {"crf": "18", "preset": "veryfast"},
    "libx265": {"crf": "20", "preset": "veryfast", "x265-params": "log-level=none"},
    "libvpx-vp9": {"crf": "24", "b": "0", "deadline": "good", "cpu-used": "5", "row-mt": "1"},
    "prores_ks": {},
}
_TURNS = {90: [("transpose", "cclock")], 180: [("hflip", ""), ("vflip", "")], 270: [("transpose", "clock")]}
_COLOUR = ("color_range", "color_primaries", "color_trc", "colorspace")
_FULL_RANGE = 2
_BACKWARDS_PIXELS = 100_000_000  # so many are held at once, since a film can only be decoded forwards
# These tags describe the input's container, or times that an edit may have changed.
_STALE_TAGS = ("major_brand", "minor_version", "compatible_brands", "encoder", "duration", "timecode", "replaygain")


def write(
    take: Take,
    tracks: Sequence[Track],
    films: Mapping[str, Source],
    path: Path,
    texts: Mapping[str, str],
    chapters: Sequence[Chapter],
) -> list[str]:
    """Write the tracks with the picture of the inputs in `films`, if any, and return notes on what became of it."""
    import av

    muxer = MUXERS[path.suffix]
    options = {"movflags": "+faststart"} if muxer in ("mp4", "mov") else {}
    with ExitStack() as stack:
        container = stack.enter_context(av.open(str(path.absolute()), "w", muxer, container_options=options))
        seen, lead_s, notes = _picture(container, take, films, stack) if films else (iter(()), 0, [])
        streams = [encoding.add_stream(container, track) for track in tracks]
        streams[0].disposition = av.stream.Disposition.default.value
        container.metadata.update({key: text for key, text in texts.items() if not key.startswith(_STALE_TAGS)})
        encoding.set_chapters(container, chapters)
        container.start_encoding()
        heard = [encoding.packets(stream, track.clip, lead_s) for stream, track in zip(streams, tracks, strict=True)]
        for packet in heapq.merge(seen, *heard, key=_time_s):
            container.mux(packet)
    return notes


def _time_s(packet: Any) -> float:
    return float((packet.dts if packet.dts is not None else packet.pts or 0) * packet.time_base)


def _picture(
    container: Any, take: Take, films: Mapping[str, Source], stack: ExitStack
) -> tuple[Iterator[Any], float, list[str]]:
    """Add the picture's streams. Return their packets, how long after them the sound begins, and notes."""
    cut = source_ranges.for_picture(take, {name: source.duration_s for name, source in films.items()})
    pictures = {name: stack.enter_context(picture.opened(films[name])) for name in dict.fromkeys(s.source for s in cut)}
    first = pictures[cut[0].source]
    is_untouched = source_ranges.is_untouched(cut, first.source.duration_s)
    copies = _copies(container, first) if is_untouched else {}
    if copies:
        packets, lead_s, notes = _copied(first, copies), max(0, first.zero_s - first.start_s), []
    else:
        stream = _encoder(container, first, cut[0].from_s)
        packets, lead_s = _encoded(stream, _frames(cut, pictures, first.fps), first.fps), 0
        why = "to follow the edit" if not is_untouched else f"as its {_codec(first)} cannot be copied into this format"
        notes = [f"the picture was encoded again, {why}"]
    if still_s := sum(used.duration_s for used in cut if not used.speed):
        notes.append(f"the picture stands still for {still_s:.2f} s, where sound was put in")
    others = sum(len(_with_picture(each)) - 1 for each in pictures.values()) - max(0, len(copies) - 1)
    if others:
        notes.append(f"{others} subtitle track(s) or further picture(s) of the input are not in the output")
    return packets, lead_s, notes


def _codec(film: Picture) -> str:
    return str(film.stream.codec_context.codec.canonical_name)


def _with_picture(film: Picture) -> list[Any]:
    """Return the picture's stream, and after it the others that go by its times."""
    return [*decoding.pictures(film.container), *film.container.streams.subtitles]


def _copies(container: Any, film: Picture) -> dict[int, Any]:
    """Add a copy of each stream that the format can hold, by its index in the film, or none without the picture."""
    copies = {}
    if film.container.format.name == "avi":  # It does not say when a frame is shown, which these formats must.
        return {}
    for stream in _with_picture(film):
        codec = stream.codec_context and stream.codec_context.codec.canonical_name
        if not _holds(container.format.name, codec, stream):
            if stream is film.stream:
                return {}
            continue
        copies[stream.index] = copy = container.add_stream_from_template(stream, opaque=True)
        copy.metadata.update({key: stream.metadata[key] for key in ("title", "language") if key in stream.metadata})
        copy.disposition = stream.disposition.value
        if codec == "hevc" and container.format.name != "matroska":
            copy.codec_context.codec_tag = "hvc1"  # Apple's players refuse the other tag.
    return copies


def _holds(muxer: str, codec: str | None, stream: Any) -> bool:
    """Try writing a header with that stream, since a muxer lists codecs that it then refuses."""
    import av

    try:
        with av.open(io.BytesIO(), "w", muxer) as trial:
            trial.add_stream_from_template(stream, opaque=True)
            trial.start_encoding()
    except (av.FFmpegError, ValueError):
        return False
    return bool(codec)


def _copied(film: Picture, copies: Mapping[int, Any]) -> Iterator[Any]:
    for packet in picture.packets(film.container, [film.container.streams[index] for index in copies]):
        if packet.size:
            shift = round(film.start_s / packet.time_base)
            packet.pts, packet.dts = (None if stamp is None else stamp - shift for stamp in (packet.pts, packet.dts))
            packet.stream = copies[packet.stream.index]
            yield packet


def _encoder(container: Any, film: Picture, time_s: float) -> Any:
    """Add a stream with the film's size, rate and colours, turned upright."""
    muxer, frame = container.format.name, film.at(time_s)
    name = {"hevc": "libx265", "prores": "libx264" if muxer == "mp4" else "prores_ks"}.get(_codec(film), "libx264")
    name = "libvpx-vp9" if muxer == "webm" else name
    stream = container.add_stream(name, film.fps, dict(_ENCODERS[name]))
    context, aspect = stream.codec_context, film.stream.sample_aspect_ratio or Fraction(1)
    width, height = frame.width, frame.height
    if frame.rotation % 180 == 90:
        width, height, aspect = height, width, 1 / aspect
    context.width, context.height = width + width % 2, height + height % 2
    context.sample_aspect_ratio, context.thread_type = aspect, "AUTO"
    # Few players show more colour than 4:2:0, while a greater depth has to stay for the sake of HDR.
    if name == "prores_ks":
        context.pix_fmt = frame.format.name.replace("12le", "10le")
    else:
        context.pix_fmt = frame.format.name if frame.format.name == "yuv420p10le" else "yuv420p"
    for key in () if frame.format.is_rgb else _COLOUR:
        setattr(context, key, getattr(film.stream.codec_context, key))
    if name == "libx265" and muxer != "matroska":
        context.codec_tag = "hvc1"
    return stream


def _frames(
    cut: Sequence[SourceRange], pictures: Mapping[str, Picture], fps: Fraction
) -> Iterator[tuple[Any, Picture]]:
    """Yield each frame of the output. Each is found from its own time, so that no rounding adds up over the cuts."""
    for used in cut:
        film = pictures[used.source]
        first, end = (math.ceil(edge_s * fps - 0.5) for edge_s in (used.start_s, used.end_s))
        times_s = [used.source_s(float((number + 0.5) / fps)) for number in range(first, max(end, 1))]
        if used.speed >= 0:
            yield from ((film.at(time_s), film) for time_s in times_s)
        else:
            size = max(1, _BACKWARDS_PIXELS // (film.stream.width * film.stream.height))
            for start in range(0, len(times_s), size):
                frames = [film.at(time_s) for time_s in reversed(times_s[start : start + size])]
                yield from ((frame, film) for frame in reversed(frames))
    if used.speed > 0 and abs(used.to_s - film.source.duration_s) < 1 / fps:  # The picture may outlast its sound.
        later_s = (used.source_s(float((number + 0.5) / fps)) for number in count(max(end, 1)))
        yield from ((film.at(time_s), film) for time_s in takewhile(film.lasts_until, later_s))


def _encoded(stream: Any, frames: Iterator[tuple[Any, Picture]], fps: Fraction) -> Iterator[Any]:
    import av

    shape, graph = None, None
    for number, (frame, film) in enumerate(frames):
        if graph is None or shape != (film, frame.width, frame.height, frame.format.name):
            shape, graph = (film, frame.width, frame.height, frame.format.name), _fitting(frame, film, stream)
        graph.push(frame)
        fitted = graph.pull()
        fitted.pts, fitted.time_base, fitted.duration = number, 1 / fps, 1
        fitted.pict_type = av.video.frame.PictureType.NONE  # The encoder chooses its own key frames.
        yield from stream.encode(fitted)
    yield from stream.encode(None)


def _fitting(frame: Any, film: Picture, stream: Any) -> Any:
    """Make a filter that turns such frames upright, and fits them into the stream's with black bars."""
    import av

    graph, context = av.filter.Graph(), stream.codec_context
    width, height = (frame.height, frame.width) if frame.rotation % 180 == 90 else (frame.width, frame.height)
    filters = list(_TURNS.get(frame.rotation % 360, []))
    if (width + width % 2, height + height % 2) != (context.width, context.height):
        fit = f"{context.width}:{context.height}:force_original_aspect_ratio=decrease:force_divisible_by=2"
        filters += [("scale", fit), ("pad", f"{context.width}:{context.height}:-1:-1")]
    elif width % 2 or height % 2:  # Most encoders take only even sizes.
        filters.append(("scale", f"{context.width}:{context.height}"))
    colour_range = "pc" if context.color_range == _FULL_RANGE else "tv"
    filters.append(("format", f"pix_fmts={context.pix_fmt}:color_ranges={colour_range}"))
    source = graph.add(
        "buffer",
        video_size=f"{frame.width}x{frame.height}",
        pix_fmt=frame.format.name,
        time_base=str(film.stream.time_base),
        colorspace=str(frame.colorspace),
        range=str(frame.color_range),
    )
    graph.link_nodes(source, *(graph.add(name, text or None) for name, text in filters), graph.add("buffersink"))
    graph.configure()
    return graph
