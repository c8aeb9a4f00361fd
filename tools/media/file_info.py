"""Read what a file says about itself, in terms that are the same for every format."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from tools.media import chunks, containers, markers, plain_text
from tools.media.timeline import Chapter

_PCM = {"u8": "PCM_U8", "s8": "PCM_S8", "s32": "PCM_32", "f32": "FLOAT", "f64": "DOUBLE", "mul": "ULAW", "ala": "ALAW"}
_LOSSLESS = ("flac", "alac", "wavpack", "ape", "tta", "tak", "truehd", "mlp", "wmalossless")
_CUE_TRACK = re.compile(r'(?:TITLE "(.*)"[^"]*?(?:PERFORMER ".*"[^"]*?)?)?INDEX 01 (\d{1,4}):(\d\d):(\d\d)')
_CD_FRAMES_PER_S = 75


@dataclass(frozen=True)
class FileInfo:
    codec: str = ""
    rate_hz: int = 0
    subtype: str = "PCM_24"  # libsndfile's name for the sample format that loses nothing
    bit_rate: int | None = None  # if the codec is lossy
    bit_rate_varies: bool = False
    texts: Mapping[str, str] = field(default_factory=dict)  # under FFmpeg's names, in lower case
    track_texts: Mapping[str, str] = field(default_factory=dict)
    chapters: tuple[Chapter, ...] = ()
    cover: tuple[str, bytes] | None = None  # its media type and its data
    channels: int = 0
    subtitle_tracks: int = 0
    data_tracks: int = 0  # such as a camera's telemetry, but not its timecode or the chapters


def read(path: Path, track: int = 1) -> FileInfo:
    """Describe a file and one of its audio tracks. Damage here is no reason to lose an edit, so it gives defaults."""
    import av

    part, own_chunks = containers.ByteRange(0, path.stat().st_size), chunks.read(path)
    if own_chunks and (mended := containers.parts(path)[0]).header:
        part = mended
    try:
        with containers.opened(path, part) as container:
            found = _read(container, container.streams.audio[track - 1])
    except (av.FFmpegError, IndexError, ValueError):
        return FileInfo()
    marked = markers.read(own_chunks, found.rate_hz)
    return replace(found, chapters=tuple(marked or found.chapters or _cue_sheet(found.texts.get("cuesheet", ""))))


def _read(container: Any, stream: Any) -> FileInfo:
    import av

    context, own = stream.codec_context, _texts(stream.metadata)
    codec = context.codec.canonical_name
    is_lossless = codec.startswith("pcm_") or codec in _LOSSLESS
    subtype = "PCM_16" if is_lossless and context.format.bits <= 16 else "PCM_24"
    covers = [each for each in container.streams.video if each.disposition & av.stream.Disposition.attached_pic]
    chapters = tuple(map(_chapter, container.chapters()))
    cover = bytes(next(container.demux(covers[0]))) if covers else b""
    has_chapter_track = bool(chapters) and "mov" in container.format.name
    bit_rate, varies = (None, False) if is_lossless else _bit_rate(container, stream)
    return FileInfo(
        codec,
        context.sample_rate,
        _PCM.get(codec[4:7], subtype) if codec.startswith("pcm_") else subtype,
        context.bit_rate or bit_rate if codec == "vorbis" else bit_rate,  # Vorbis states the rate that it aims for.
        varies,
        texts=own if container.format.name == "ogg" else _texts(container.metadata),
        track_texts={} if container.format.name == "ogg" else own,
        chapters=chapters,
        subtitle_tracks=len(container.streams.subtitles),
        data_tracks=max(0, sum("timecode" not in each.metadata for each in container.streams.data) - has_chapter_track),
        cover=("image/png" if cover.startswith(b"\x89PNG") else "image/jpeg", cover) if cover else None,
        channels=context.channels,
    )


def _bit_rate(container: Any, stream: Any) -> tuple[int | None, bool]:
    """Measure the bit rate where there is sound, and say whether it varies. A header may give only that of silence."""
    import av

    packets = []
    try:
        for packet in container.demux(stream):
            packets += [(packet.size, packet.duration)] if packet.duration and packet.duration > 0 else []
    except (av.FFmpegError, IndexError):
        pass
    if not packets:
        return stream.codec_context.bit_rate or None, False
    sizes, durations = np.array(packets, float).T
    rates = 8 * sizes / (durations * float(stream.time_base))
    sounding = rates > np.percentile(rates, 98, method="lower") / 3
    low, high = np.percentile(rates, [2, 98])
    mean = np.average(rates[sounding], weights=durations[sounding]) if sounding.any() else 0
    return round(mean) or None, bool(high > 1.05 * low)


def _chapter(entry: Mapping[str, Any]) -> Chapter:
    start_s, end_s = (float(entry[edge] * entry["time_base"]) for edge in ("start", "end"))
    return Chapter(start_s, max(start_s, end_s), _texts(entry["metadata"]).get("title", ""))


def _cue_sheet(text: str) -> list[Chapter]:
    tracks = [
        (60 * int(found[2]) + int(found[3]) + int(found[4]) / _CD_FRAMES_PER_S, found[1] or "")
        for track in re.split(r"\bTRACK \d+", text)[1:]
        if (found := _CUE_TRACK.search(track[:2000]))
    ]
    return [Chapter(start_s, end_s, title) for (start_s, title), (end_s, _) in pairwise([*tracks, (np.inf, "")])]


def text_of(value: str) -> str:
    """Return a text that FFmpeg read, which may not have been UTF-8."""
    return plain_text.decoded(value.encode(errors="surrogateescape"))


def _texts(metadata: Mapping[str, str]) -> dict[str, str]:
    return {text_of(key).lower(): text_of(value) for key, value in metadata.items()}
