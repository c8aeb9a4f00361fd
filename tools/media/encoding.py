"""Encode clips in the format that a suffix names, at the quality of the files that they came from."""

import io
import os
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from tools import cancelling
from tools.audio import progress, threads
from tools.audio.clip import Clip
from tools.errors import InputError
from tools.media import channel_layouts, chunks, tags
from tools.media.channel_layouts import Layout
from tools.media.file_info import FileInfo
from tools.media.timeline import Chapter

BLOCK_FRAMES = 1 << 16
MOST_CODED_CHANNELS = 8  # Only plain samples are written with more.
PCM_BITS = {"PCM_U8": 8, "PCM_S8": 8, "PCM_16": 16, "PCM_24": 24, "PCM_32": 32}
LOSSLESS = {".wav": "WAV", ".bwf": "WAV", ".flac": "FLAC", ".aif": "AIFF", ".aiff": "AIFF"}
MUXERS = {".mp3": "mp3", ".m4a": "ipod", ".m4b": "ipod", ".opus": "opus", ".ogg": "ogg", ".oga": "ogg"}
LOSSY = {"libmp3lame": ".mp3", "aac": ".m4a", "libopus": ".opus", "vorbis": ".ogg"}  # each with a format for it
_SAME_AS = {".m4b": ".m4a", ".oga": ".ogg", ".mka": ".mkv"}
_SURROUND = [channel_layouts.usual(channels) for channels in range(3, 9)]
_BACK_CENTRE: Layout = ("FL", "FR", "FC", "BC")
# The layouts of more than two channels that each encoder can name, smallest first. The others can name any.
_LAYOUTS: dict[str, list[Layout]] = {
    "vorbis": [channel_layouts.OGG[channels] for channels in range(3, 9)],
    "libopus": _SURROUND,
    "aac": sorted([*_SURROUND, _BACK_CENTRE], key=len),
    "alac": [
        *(_SURROUND[0], _BACK_CENTRE, *_SURROUND[2:4]),
        ("FL", "FR", "FC", "LFE", "BL", "BR", "BC"),
        ("FL", "FR", "FC", "LFE", "BL", "BR", "FLC", "FRC"),
    ],
}
_SUBTYPES = ("PCM_U8", "PCM_S8", "ULAW", "ALAW", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")  # worst first
_AMPLE_BIT_RATE = 128_000  # for each channel
_LARGEST_WAV_BYTES = 2**32 - 2**26  # This leaves room for tags.
_MP3_PUSHING_FRAMES = 1 << 17  # The encoder holds back under half of this.
_MP3_LEAST_FRAMES = 48  # Fewer fit into one packet, which players do not take for an MP3.
_MASK_OFFSET = 20  # in the "fmt " chunk of an extensible WAV
_BY_BITMAP = 0x10000  # Core Audio's tag for a layout that is given as a mask


@dataclass(frozen=True)
class Track:
    """A track is a clip that is ready for its encoder: at a rate that it takes, with the channels in its order."""

    clip: Clip
    layout: Layout
    encoder: str  # FFmpeg's name, or "vorbis" or "pcm" for those of libsndfile
    like: FileInfo
    note: str | None = None

    @property
    def is_lossy(self) -> bool:
        return self.encoder in LOSSY


def best_of(infos: Sequence[FileInfo], clip: Clip) -> FileInfo:
    """Return the first input's description, at a quality that does justice to all of them in that clip."""
    first = infos[0]
    subtypes = ["PCM_16" if each.bit_rate else each.subtype for each in infos]
    subtype = max(first.subtype, *subtypes, key=_SUBTYPES.index)
    ample = _AMPLE_BIT_RATE * clip.channels

    def needed(info: FileInfo) -> int:
        """More channels or a higher rate than the input had take more bits."""
        growth = clip.channels * clip.rate_hz / ((info.channels * info.rate_hz) or 1)
        own = info.bit_rate or ample
        return max(own, min(ample, round(own * growth)))

    return replace(first, subtype=subtype, bit_rate=first.bit_rate and max(map(needed, infos)))


def prepared(clip: Clip, layout: Layout, like: FileInfo, suffix: str) -> Track:
    encoder = {
        ".mp3": "libmp3lame",
        ".m4a": "alac" if like.codec == "alac" else "aac",
        ".opus": "libopus",
        ".ogg": "libopus" if like.codec == "opus" else "vorbis",
        ".mp4": "alac" if like.codec == "alac" else "aac",
        ".m4v": "aac",
        ".mov": "aac" if like.bit_rate else "pcm_s16le" if like.subtype == "PCM_16" else "pcm_s24le",
        ".mkv": "libopus" if like.codec in ("opus", "vorbis") else "aac" if like.bit_rate else "flac",
        ".webm": "libopus",
    }.get(_SAME_AS.get(suffix, suffix), "pcm")
    if encoder not in ("pcm", "vorbis"):
        import av

        rates = av.Codec(encoder, "w").audio_rates or [clip.rate_hz]
        clip = clip.converted(min(rates, key=lambda hz: (hz < clip.rate_hz, abs(hz - clip.rate_hz))), clip.channels)
    layout = layout if len(layout) == clip.channels else channel_layouts.usual(clip.channels)
    if clip.channels > MOST_CODED_CHANNELS and (suffix == ".flac" or not encoder.startswith("pcm")):
        raise InputError(f"{clip.channels} channels cannot be written as {suffix}. Try .wav")
    if clip.channels <= 2 or not channel_layouts.are_known(layout):
        return Track(clip, layout, encoder, like)
    offered, note = _LAYOUTS.get(encoder, [channel_layouts.in_order(layout)]), None
    if not (seating := channel_layouts.seated(layout, offered)):
        nearest = next(each for each in offered if len(each) == clip.channels)
        seating = nearest, [nearest.index(name) for name in channel_layouts.in_order(nearest)]
        note = (
            f"{suffix} cannot name the speakers {' '.join(layout)}, "
            f"so they are {' '.join(channel_layouts.in_order(nearest))}"
        )
    elif added := len(seating[0]) - clip.channels:
        note = f"{suffix} cannot name the speakers {' '.join(layout)} alone, so it has {added} silent channel(s) more"
    return Track(channel_layouts.rearranged(clip, len(seating[0]), seating[1]), seating[0], encoder, like, note)


def subtype_for(suffix: str, like: FileInfo) -> str:
    """Return the sample format of a lossless output."""
    if soundfile.check_format(LOSSLESS[suffix], like.subtype):
        return like.subtype
    return "PCM_16" if like.subtype in ("PCM_U8", "PCM_S8", "ULAW", "ALAW") else "PCM_24"


def encode(tracks: Sequence[Track], path: Path, texts: Mapping[str, str], chapters: Sequence[Chapter]) -> None:
    """Write the tracks, of which the first is the one to play. Only an M4A or M4B takes several, and `chapters`."""
    track, suffix = tracks[0], path.suffix
    with progress.stage("writing", track.clip.duration_s):
        if track.encoder == "vorbis":
            write_sndfile(track.clip, path, "OGG", "VORBIS", level=_vorbis_level(track.clip, track.like.bit_rate))
        elif track.encoder == "pcm":
            _write_lossless(track, path, texts)
        else:
            _write_ffmpeg(tracks, path, MUXERS[suffix], chapters if MUXERS[suffix] == "ipod" else ())


def _write_lossless(track: Track, path: Path, texts: Mapping[str, str]) -> None:
    clip, container, subtype = track.clip, LOSSLESS[path.suffix], subtype_for(path.suffix, track.like)
    sample_bytes = PCM_BITS.get(subtype, {"FLOAT": 32, "DOUBLE": 64}.get(subtype, 8)) // 8
    if container != "FLAC" and clip.frames * clip.channels * sample_bytes > _LARGEST_WAV_BYTES:
        if container == "AIFF":
            raise ValueError("it would be larger than 4 GB")
        container = "RF64"
    elif container == "WAV" and clip.channels > 2:
        container = "WAVEX"
    write_sndfile(clip, path, container, subtype, texts)
    mask = channel_layouts.mask(track.layout)
    if container in ("WAVEX", "RF64"):
        chunks.overwrite(path, b"fmt ", _MASK_OFFSET, mask.to_bytes(4, "little"))
    elif container == "AIFF" and clip.channels > 2:
        chunks.append(path, [(b"CHAN", _BY_BITMAP.to_bytes(4) + mask.to_bytes(4) + bytes(4))])


def _vorbis_level(clip: Clip, bit_rate: int | None) -> float:
    """Find the strongest compression whose nominal bit rate reaches `bit_rate`, which Vorbis cannot set directly."""
    for level in np.linspace(1, 0, 11) if bit_rate else ():
        probe = io.BytesIO()
        write_sndfile(clip.silence(1024), probe, "OGG", "VORBIS", level=float(level))
        probe.seek(0)
        if tags.opened(probe).info.bitrate >= bit_rate:
            return float(level)
    return 0.2


def _interleaved(clip: Clip, subtype: str) -> Any:
    """Return the frames for libsndfile. Integers are left-aligned, and rounded so that PCM comes back exactly."""
    bits, samples = PCM_BITS.get(subtype, 16), clip.samples
    if subtype in ("FLOAT", "DOUBLE", "VORBIS"):
        return np.stack(list(samples), 1)
    scale, width = 2.0 ** (bits - 1), 16 if subtype == "PCM_16" else 32
    steps = np.multiply(samples, scale, dtype=np.float32 if bits <= 24 else np.float64)
    np.clip(np.rint(steps, out=steps), -scale, scale - 1, out=steps)
    frames = np.stack(list(steps), 1, dtype=f"i{width // 8}", casting="unsafe")
    return frames << (width - bits) if width > bits else frames


class _Unsynced(soundfile.SoundFile):  # type: ignore[misc]
    def flush(self) -> None:
        """Do not wait for the disk on closing, which no other writer here does either."""


def write_sndfile(
    clip: Clip,
    to: Path | io.BytesIO,
    container: str,
    subtype: str,
    texts: Mapping[str, str] | None = None,
    level: float | None = None,
) -> None:
    place = os.fsencode(to) if isinstance(to, Path) else to
    with _Unsynced(place, "w", clip.rate_hz, clip.channels, subtype, format=container, compression_level=level) as file:
        for name, text in (texts or {}).items():
            setattr(file, name, text)
        for frames in threads.mapped(partial(_interleaved, subtype=subtype), _blocks(clip), clip.is_long):
            file.write(frames)


def _blocks(clip: Clip) -> Iterator[Clip]:
    return cancelling.counted(clip.blocks(BLOCK_FRAMES), clip.frames / BLOCK_FRAMES)


def _write_ffmpeg(tracks: Sequence[Track], path: Path, muxer: str, chapters: Sequence[Chapter]) -> None:
    import av

    # An MP4 states its length in these units, which would otherwise be milliseconds.
    options = {"movie_timescale": str(tracks[0].clip.rate_hz)} if muxer == "ipod" else {}
    with av.open(str(path.absolute()), "w", muxer, container_options=options) as container:
        streams = [add_stream(container, track) for track in tracks]
        set_chapters(container, chapters)
        for stream, track in zip(streams, tracks, strict=True):
            for packet in packets(stream, track.clip):
                container.mux(packet)


def set_chapters(container: Any, chapters: Sequence[Chapter]) -> None:
    if chapters and chapters[0].start_s >= 0.001:  # MP4 would move the first chapter to the start.
        chapters = [Chapter(0, chapters[0].start_s), *chapters]
    if chapters:
        container.set_chapters([_chapter_entry(number, chapter) for number, chapter in enumerate(chapters)])


def packets(stream: Any, clip: Clip, start_s: float = 0) -> Iterator[Any]:
    return _mp3_packets(stream, clip) if stream.codec_context.name == "libmp3lame" else _packets(stream, clip, start_s)


def _mp3_packets(stream: Any, clip: Clip) -> Iterator[Any]:
    """Push the end out with silence, since the encoder holds back more than FFmpeg has room for when it is flushed.

    The header takes its delay from the first packet and its padding from the last, so those are marked here.
    """
    coded = _packets(stream, Clip.joined([clip, clip.silence(_MP3_PUSHING_FRAMES)]))
    first = next(coded)
    mark = first.get_sidedata("skip_samples")
    for packet in chain([first], coded):
        past_frames = packet.pts + packet.duration - max(clip.frames, _MP3_LEAST_FRAMES)
        if packet.pts < 0 or past_frames > 0:
            mark.update(struct.pack("<II2x", -packet.pts if packet is first else 0, max(0, past_frames)))
            packet.set_sidedata(mark)
        yield packet
        if past_frames >= 0:
            return


def _packets(stream: Any, clip: Clip, start_s: float = 0) -> Iterator[Any]:
    import av

    for number, block in enumerate(_blocks(clip)):
        interleaved = np.ascontiguousarray(block.samples.T, np.float32).reshape(1, -1)
        frame = av.AudioFrame.from_ndarray(interleaved, "flt", stream.codec_context.layout.name)
        frame.sample_rate, frame.pts = block.rate_hz, clip.to_frames(start_s) + number * BLOCK_FRAMES
        yield from stream.encode(frame)
    yield from stream.encode(None)


def add_stream(container: Any, track: Track) -> Any:
    clip, like = track.clip, track.like
    layout = "+".join(track.layout) if channel_layouts.are_known(track.layout) else f"{clip.channels} channels"
    stream = container.add_stream(track.encoder, clip.rate_hz, layout=layout)
    stream.metadata.update({name: like.track_texts[name] for name in ("title", "language") if name in like.track_texts})
    if track.encoder == "alac":
        stream.codec_context.format = "s16p" if like.subtype == "PCM_16" else "s32p"
        return stream
    if track.encoder == "flac":
        stream.codec_context.format = "s16" if like.subtype == "PCM_16" else "s32"
    if track.encoder.startswith(("flac", "pcm_")):
        return stream
    stream.codec_context.bit_rate = bit_rate(track)
    if track.encoder == "libmp3lame" and like.codec == "mp3" and like.bit_rate_varies:
        stream.codec_context.options = {"abr": "1"}
    elif track.encoder == "libopus" and clip.channels > 2:
        stream.codec_context.options = {
            "mapping_family": "1"
        }  # Without this, FFmpeg mixes up the channels of 5.0 and 6.1.
    return stream


def bit_rate(track: Track) -> int:
    channels = track.clip.channels
    most = 320_000 if track.encoder == "libmp3lame" else 250_000 * channels
    return max(min(track.like.bit_rate or _AMPLE_BIT_RATE * channels, most), 8000 * channels)


def _chapter_entry(number: int, chapter: Chapter) -> Any:
    times = {"start": round(1000 * chapter.start_s), "end": round(1000 * chapter.end_s)}
    return {"id": number, **times, "time_base": Fraction(1, 1000), "metadata": {"title": chapter.title}}
