"""Carry a file's subtitle tracks through an edit."""

from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import count
from typing import Any

from tools.media import picture, streams
from tools.media.censoring import Censor

_TEXT_CODECS = {"matroska": "subrip", "webm": "webvtt", "mp4": "mov_text", "mov": "mov_text"}
_MILLISECOND = Fraction(1, 1000)
_EMPTY = b"\0\0"  # MP4 fills the time between cues with this, which its muxer makes anew.
_ASS_FIELDS = 8  # These come before the text of a cue.
_MOST_CLEARING_BYTES = 64  # A Blu-ray's cues have no length, and each is ended by a packet too small for a picture.


def carried(container: Any, censors: Sequence[Censor], lead_s: float | None) -> tuple[list[Any], int]:
    """Add the tracks to the container. Return their packets in order, and how many tracks it cannot hold.

    If the picture is copied, `lead_s` says how long after it the sound begins. Otherwise the cues follow the edit.
    The texts of joined films share a track for each language, in the container's own form and without their styles.
    """
    found, lost, shared = list[Any](), 0, dict[tuple[str, int], Any]()
    for censor in censors:
        with picture.container_of(censor.source) as source:
            tracks, languages = list(source.streams.subtitles), Counter[str]()
            cues = [each for each in picture.packets(source, tracks) if each.size and each.pts is not None]
            for old in tracks:
                own = [packet for packet in cues if packet.stream is old and bytes(packet) != _EMPTY]
                is_text = old.codec_context and old.codec_context.codec.text_sub
                new = None if is_text and len(censors) > 1 else streams.copy_of(old, container)
                codec = streams.codec_of(old) if is_text else None
                if not new and is_text:
                    languages[language := old.language or "und"] += 1
                    key, codec = (language, languages[language]), _TEXT_CODECS[container.format.name]
                    new = shared[key] = shared.get(key) or _text_stream(old, container, codec)
                    own = list(_as_text(own, codec))
                if new:
                    streams.describe_like(new, old, censor)
                    found += _placed(own, new, codec, censor, lead_s)
                else:
                    lost += 1
    return sorted(found, key=streams.time_s), lost


def _text_stream(old: Any, container: Any, codec: str) -> Any:
    if codec != "mov_text":
        return container.add_mux_stream(codec, time_base=_MILLISECOND)
    stream = container.add_stream(codec, time_base=_MILLISECOND)
    old.codec_context.open(strict=False)
    stream.codec_context.subtitle_header = old.codec_context.subtitle_header
    return stream


def _as_text(packets: list[Any], codec: str) -> Iterator[Any]:
    import av

    for packet in packets:
        try:
            text = b"\n".join(part.dialogue for part in packet.decode())
        except av.FFmpegError:
            continue
        if 0 < len(text) < 2**16:
            yield _holding(packet, len(text).to_bytes(2) + text if codec == "mov_text" else text)


def _holding(old: Any, data: bytes) -> Any:
    import av

    new = av.Packet(data)
    new.pts, new.duration, new.time_base, new.is_keyframe = old.pts, old.duration, old.time_base, True
    for side_data in old.iter_sidedata():  # WebVTT keeps a cue's place on the screen here.
        new.set_sidedata(side_data)
    return new


def _placed(packets: list[Any], stream: Any, codec: str | None, censor: Censor, lead_s: float | None) -> Iterator[Any]:
    """Yield the cues at their new times. Without a `codec`, they are pictures."""
    zero_s, serials = picture.zero_s(censor.source), count(2 * len(packets))
    starts_s = [float(packet.pts * packet.time_base) - zero_s for packet in packets]
    for packet, start_s, next_s in zip(packets, starts_s, [*starts_s[1:], censor.source.duration_s], strict=False):
        end_s = start_s + float(packet.duration * packet.time_base) if packet.duration else next_s
        only_clears = not codec and not packet.duration and packet.size <= _MOST_CLEARING_BYTES
        if (data := bytes(packet) if only_clears else _censored(bytes(packet), codec, censor, start_s, end_s)) is None:
            continue
        if lead_s is None:
            places = censor.timeline.showings(start_s, end_s)
        else:
            places = [(max(0, start_s + lead_s), end_s + lead_s)] if end_s + lead_s > 0 else []
        for number, place in enumerate(places):
            if number and codec == "ass":  # Players show only the first of the cues that share a number.
                data = b"%d,%b" % (next(serials), data.partition(b",")[2])
            new = _holding(packet, data)
            start, end = (round(edge_s / packet.time_base) for edge_s in place)
            new.pts, new.dts, new.duration = start, start, max(1, end - start) if packet.duration else 0
            new.stream = stream
            yield new


def _censored(data: bytes, codec: str | None, censor: Censor, start_s: float, end_s: float) -> bytes | None:
    """Return the cue without what was hidden, or None if it has to go."""
    fields = data.split(b",", _ASS_FIELDS) if codec == "ass" else [data]
    words = data[2 : 2 + int.from_bytes(data[:2])] if codec == "mov_text" else fields[-1] if codec else b""
    old = words.decode(errors="surrogateescape")
    if (new := censor.line(old, start_s, end_s)) == old:
        return data
    if not new:
        return None
    words = new.encode(errors="surrogateescape")
    if codec == "mov_text":  # Its styles are left out, as they count the old letters.
        return len(words).to_bytes(2) + words
    return b",".join([*map(censor.masked_bytes, fields[:-1]), words])
