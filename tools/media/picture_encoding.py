"""Encode a picture anew, so that it follows an edit."""

import math
import struct
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import count, takewhile
from typing import Any

from tools.media import streams
from tools.media.picture import Picture
from tools.media.source_ranges import SourceRange

_ENCODERS = {
    "libx264": {"crf": "18", "preset": "veryfast", "a53cc": "0"},
    "libx265": {"crf": "20", "preset": "veryfast", "a53cc": "0"},
    "libvpx-vp9": {"crf": "24", "b": "0", "deadline": "good", "cpu-used": "5", "row-mt": "1"},
    "prores_ks": {},
}
_TURNS = {90: [("transpose", "cclock")], 180: [("hflip", ""), ("vflip", "")], 270: [("transpose", "clock")]}
_COLOUR = ("color_range", "color_primaries", "color_trc", "colorspace")
_FULL_RANGE = 2
_BACKWARDS_PIXELS = 100_000_000  # so many are held at once, since a film can only be decoded forwards
_PROGRESSIVE = 1  # FFmpeg's field orders above this are interlaced.


def add_stream(container: Any, film: Picture, time_s: float) -> Any:
    """Add a stream with the film's size, rate, colours and interlacing, turned upright."""
    muxer, frame = container.format.name, film.at(time_s)
    name = {"hevc": "libx265", "prores": "libx264" if muxer == "mp4" else "prores_ks"}.get(
        streams.codec_of(film.stream) or "", "libx264"
    )
    name = "libvpx-vp9" if muxer == "webm" else name
    stream = container.add_stream(name, film.fps, _ENCODERS[name] | _high_range_options(name, frame))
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
        context.pix_fmt = "yuv420p10le" if frame.format.components[0].bits > 8 else "yuv420p"
    for key in () if frame.format.is_rgb else _COLOUR:
        setattr(context, key, getattr(film.stream.codec_context, key))
    if frame.interlaced_frame or film.stream.codec_context.field_order > _PROGRESSIVE:
        context.field_order = film.stream.codec_context.field_order
        context.options["flags"] = "+ildct+ilme"
    if name == "libx265" and muxer != "matroska":
        context.codec_tag = "hvc1"
    return stream


def has_high_range_data(frame: Any) -> bool:
    return any(frame.side_data.get(kind) for kind in ("MASTERING_DISPLAY_METADATA", "CONTENT_LIGHT_LEVEL"))


def _high_range_options(encoder: str, frame: Any) -> dict[str, str]:
    """Pass on HDR10's mastering display and light levels, which an encoder does not take from its frames."""
    display, light = "", ""
    if data := frame.side_data.get("MASTERING_DISPLAY_METADATA"):
        terms = struct.unpack_from("20i", bytes(data))  # red, green, blue and white as x and y, then two luminances
        *colours, darkest, brightest = (
            above / (below or 1) for above, below in zip(terms[::2], terms[1::2], strict=True)
        )
        units = [round(50_000 * each) for each in colours]
        display = "G({2},{3})B({4},{5})R({0},{1})WP({6},{7})".format(*units)
        display += f"L({round(10_000 * brightest)},{round(10_000 * darkest)})"
    if data := frame.side_data.get("CONTENT_LIGHT_LEVEL"):
        light = "{},{}".format(*struct.unpack_from("2I", bytes(data)))
    option, values = {
        "libx264": ("x264-params", {"mastering-display": display, "cll": light}),
        "libx265": ("x265-params", {"master-display": display, "max-cll": light, "log-level": "none"}),
    }.get(encoder, ("", {}))
    text = ":".join(f"{key}={value}" for key, value in values.items() if value)
    return {option: text} if text else {}


def frames(cut: Sequence[SourceRange], pictures: Mapping[str, Picture], fps: Fraction) -> Iterator[tuple[Any, Picture]]:
    """Yield each frame of the output. Each is found from its own time, so that no rounding adds up over the cuts."""
    for used in cut:
        film = pictures[used.source]
        first, end = (math.ceil(edge_s * fps - 0.5) for edge_s in (used.start_s, used.end_s))
        times_s = [used.source_s(float((number + 0.5) / fps)) for number in range(first, max(end, 1))]
        if used.speed >= 0:
            yield from ((film.at(time_s), film) for time_s in times_s)
        else:
            size = max(1, _BACKWARDS_PIXELS // (film.stream.codec_context.width * film.stream.codec_context.height))
            for start in range(0, len(times_s), size):
                held = [film.at(time_s) for time_s in reversed(times_s[start : start + size])]
                yield from ((frame, film) for frame in reversed(held))
    if used.speed > 0 and abs(used.to_s - film.source.duration_s) < 1 / fps:  # The picture may outlast its sound.
        later_s = (used.source_s(float((number + 0.5) / fps)) for number in count(max(end, 1)))
        yield from ((film.at(time_s), film) for time_s in takewhile(film.lasts_until, later_s))


def packets(stream: Any, shown: Iterator[tuple[Any, Picture]], fps: Fraction) -> Iterator[Any]:
    import av

    shape, graph = None, None
    for number, (frame, film) in enumerate(shown):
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
    import av.filter

    graph, context = av.filter.Graph(), stream.codec_context
    width, height = (frame.height, frame.width) if frame.rotation % 180 == 90 else (frame.width, frame.height)
    filters = list(_TURNS.get(frame.rotation % 360, []))
    if (width + width % 2, height + height % 2) != (context.width, context.height):
        fit = f"{context.width}:{context.height}:force_original_aspect_ratio=decrease:force_divisible_by=2"
        filters += [("scale", fit), ("pad", f"{context.width}:{context.height}:-1:-1")]
    elif width % 2 or height % 2:  # Most encoders take only even sizes.
        filters.append(("scale", f"{context.width}:{context.height}"))
    if frame.interlaced_frame:  # Each field has to be scaled, and its colour thinned, by itself.
        filters = [(name, f"{text}:interl=1" if name == "scale" else text) for name, text in filters]
        filters.append(("scale", "interl=1"))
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
