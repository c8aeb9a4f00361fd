"""Carry a film's subtitle tracks through an edit."""

from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

from tools.media import picture, streams
from tools.media.censoring import Censor
from tools.media.picture import Picture

_TEXT_CODECS = {"matroska": "subrip", "webm": "webvtt", "mp4": "mov_text", "mov": "mov_text"}
_MILLISECOND = Fraction(1, 1000)
_EMPTY = b"\0\0"  # MP4 fills the time between cues with this, which its muxer makes anew.
_MOST_CLEARING_BYTES = 64  # A Blu-ray's cues have no length, and each is ended by a packet too small for a picture.


def carried(container: Any, films: Sequence[tuple[Picture, Censor]], lead_s: float | None) -> tuple[list[Any], int]:
    """Add the tracks to the container. Return their packets in order, and how many tracks it cannot hold.

    If the picture is copied, `lead_s` says how long after it the sound begins. Otherwise the cues follow the edit.
    The texts of joined films share a track for each language, in the container's own form and without their styles.
    """
    films = [(film, censor) for film, censor in films if film.container.streams.subtitles]
    found, lost, shared = list[Any](), 0, dict[tuple[str, int], Any]()
    for film, censor in films:
        with picture.container_of(film.source) as source:
            tracks, languages = list(source.streams.subtitles), Counter[str]()
            cues = [each for each in picture.packets(source, tracks) if each.size and each.pts is not None]
            for old in tracks:
                own = [packet for packet in cues if packet.stream is old and bytes(packet) != _EMPTY]
                is_text = old.codec_context and old.codec_context.codec.text_sub
                new = None if is_text and len(films) > 1 else streams.copy_of(old, container)
                if not new and is_text:
                    languages[language := old.language or "und"] += 1
                    key, codec = (language, languages[language]), _TEXT_CODECS[container.format.name]
                    new = shared[key] = shared.get(key) or _text_stream(old, container, codec)
                    own = list(_as_text(own, codec))
                if not new:
                    lost += 1
                    continue
                streams.describe_like(new, old, censor)
                for packet in _placed(own, film.zero_s, censor, lead_s):
                    packet.stream = new
                    found.append(packet)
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
            new = av.Packet(len(text).to_bytes(2) + text if codec == "mov_text" else text)
            new.pts, new.duration, new.time_base, new.is_keyframe = packet.pts, packet.duration, packet.time_base, True
            yield new


def _placed(packets: list[Any], zero_s: float, censor: Censor, lead_s: float | None) -> Iterator[Any]:
    starts_s = [float(packet.pts * packet.time_base) - zero_s for packet in packets]
    for packet, start_s, next_s in zip(packets, starts_s, [*starts_s[1:], censor.source.duration_s], strict=False):
        end_s = start_s + float(packet.duration * packet.time_base) if packet.duration else next_s
        only_clears = not packet.duration and packet.size <= _MOST_CLEARING_BYTES
        if lead_s is None:
            place = censor.timeline.stretch(start_s, end_s)
        else:
            place = (max(0, start_s + lead_s), end_s + lead_s) if end_s + lead_s > 0 else None
        if place and (only_clears or censor.allows(start_s, end_s)):
            start, end = (round(edge_s / packet.time_base) for edge_s in place)
            packet.pts, packet.dts, packet.duration = start, start, max(1, end - start) if packet.duration else 0
            yield packet
