"""Write a film: the edited sound, with the picture copied or cut to follow it, and all else that the film held."""

import heapq
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tools.audio.take import Take
from tools.media import (
    decoding,
    encoding,
    file_info,
    picture,
    picture_encoding,
    source_ranges,
    streams,
    subtitle_tracks,
)
from tools.media.censoring import Censor
from tools.media.encoding import Track
from tools.media.picture import Picture
from tools.media.timeline import Chapter

MUXERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska", ".webm": "webm", ".mka": "matroska"}
WITH_PICTURE = MUXERS.keys() - {".mka"}
_PRE_ROLL_FRAMES = 2  # Phones hide this many frames at the start of a film that nobody trimmed.
_HARMLESS = ("font", "image/", "opentype", "truetype")  # These are in the media types of files that quote no speech.


def write(
    take: Take,
    tracks: Sequence[Track],
    films: Mapping[str, Censor],
    subtitled: Sequence[Censor],
    path: Path,
    texts: Mapping[str, str],
    chapters: Sequence[Chapter],
    cover: tuple[str, bytes] | None,
) -> list[str]:
    """Write the tracks with the picture of the inputs in `films`, if any, and return notes on what became of it."""
    import av

    muxer, options = MUXERS[path.suffix], {}
    if muxer in ("mp4", "mov"):
        flags = "+faststart+use_metadata_tags" if has_camera_tags(texts) else "+faststart"
        # Dolby Vision and the projection of a spherical film are written only if unofficial boxes are allowed.
        options = {"movflags": flags, "strict": "unofficial", "movie_timescale": str(tracks[0].clip.rate_hz)}
    with ExitStack() as stack:
        container = stack.enter_context(av.open(str(path.absolute()), "w", muxer, container_options=options))
        container.metadata.update(texts)
        seen = _picture(container, take, films, stack) if films else _Seen()
        cues, lost = subtitle_tracks.carried(container, subtitled, seen.lead_s if seen.is_untouched else None)
        seen.notes += [f"{lost} subtitle track(s) are not in the output, as it cannot hold pictures of text"] * bool(
            lost
        )
        audio = [encoding.add_stream(container, track) for track in tracks]
        audio[0].disposition = av.stream.Disposition.default.value
        if muxer == "matroska":
            if cover and all(data != cover[1] for _, _, data in seen.attachments):
                seen.attachments.append((f"cover.{cover[0].removeprefix('image/').replace('jpeg', 'jpg')}", *cover))
            for name, kind, data in seen.attachments:
                container.add_attachment(name, kind, data)
        elif fonts := sum(not kind.startswith("image/") for _, kind, _ in seen.attachments):
            seen.notes.append(f"{fonts} attached file(s) of the input are not in the output, as only .mkv holds them")
        encoding.set_chapters(container, chapters)
        container.start_encoding()
        heard = [encoding.packets(stream, track.clip, seen.lead_s) for stream, track in zip(audio, tracks, strict=True)]
        for packet in heapq.merge(seen.packets, cues, *heard, key=streams.time_s):
            container.mux(packet)
    return seen.notes


def has_camera_tags(texts: Mapping[str, str]) -> bool:
    """Phones write tags such as com.apple.quicktime.model, in a list that cannot also hold those of iTunes."""
    return any(name.startswith("com.") for name in texts)


@dataclass
class _Seen:
    """This is a film's picture and its attached files. The sound begins `lead_s` after the picture."""

    packets: Iterable[Any] = ()
    lead_s: float = 0
    is_untouched: bool = False
    attachments: list[tuple[str, str, bytes]] = field(default_factory=list)  # name, media type and content
    notes: list[str] = field(default_factory=list)


def _picture(container: Any, take: Take, films: Mapping[str, Censor], stack: ExitStack) -> _Seen:
    """Add the streams of the picture."""
    cut = source_ranges.for_picture(take, {name: each.source.duration_s for name, each in films.items()})
    names = dict.fromkeys(used.source for used in cut)
    pictures = {name: stack.enter_context(picture.opened(films[name].source)) for name in names}
    first, censor = pictures[cut[0].source], films[cut[0].source]
    is_untouched = source_ranges.is_untouched(cut, first.source.duration_s)
    why = _against_copying(first, censor, container.format.name) if is_untouched else "to follow the edit"
    copies = {} if why else _copies(container, first, censor)
    if copies:
        stream, seen = copies[first.stream.index], _Seen(_copied(first, copies), max(0, first.zero_s - first.start_s))
    else:
        stream = picture_encoding.add_stream(container, first, cut[0].from_s)
        streams.describe_like(stream, first.stream, censor)
        seen = _Seen(picture_encoding.packets(stream, picture_encoding.frames(cut, pictures, first.fps), first.fps))
        why = why or f"as its {streams.codec_of(first.stream)} cannot be copied into this format"
        seen.notes += [f"the picture was encoded again, {why}", *_losses(first.at(cut[0].from_s), stream)]
    if start := first.timecode:
        start += 0 if copies else round((cut[0].from_s + first.zero_s - first.start_s) * first.fps)
        (container if container.format.name in ("matroska", "webm") else stream).metadata["timecode"] = str(start)
    attached = (file for name, each in pictures.items() for file in _attachments(each, films[name]))
    seen.attachments, seen.is_untouched = list(dict.fromkeys(attached)), is_untouched
    if still_s := sum(used.duration_s for used in cut if not used.speed):
        seen.notes.append(f"the picture stands still for {still_s:.2f} s, where sound was put in")
    lost = sum(len(decoding.pictures(each.container)) - 1 for each in pictures.values()) - max(0, len(copies) - 1)
    if lost:
        seen.notes.append(f"{lost} further picture(s) of the input are not in the output")
    return seen


def _against_copying(film: Picture, censor: Censor, muxer: str) -> str | None:
    """Say why a picture that no cut touches must be encoded again all the same, if it must."""
    if film.container.format.name == "avi":
        return "as an AVI does not say when each frame is shown"
    if film.trimmed_frames > (_PRE_ROLL_FRAMES if muxer in ("mp4", "mov") else 0):
        return "to leave out the frames that were trimmed from the input"
    if censor.timeline.hidden:
        with picture.opened(film.source) as again:
            if again.at(censor.timeline.hidden[0].anchor.start_s).side_data.get("A53_CC"):
                return "as its closed captions may hold what was hidden"
    return None


def _losses(frame: Any, stream: Any) -> Iterator[str]:
    if picture_encoding.has_high_range_data(frame) and streams.codec_of(stream) not in ("h264", "hevc"):
        yield "the new picture lacks the input's HDR10 mastering data, which an .mp4 would hold"
    for kind, name in (
        ("A53_CC", "closed captions"),
        ("DOVI_RPU_BUFFER", "Dolby Vision"),
        ("DYNAMIC_HDR_PLUS", "HDR10+"),
    ):
        if frame.side_data.get(kind):
            yield f"the new picture lacks the input's {name}"


def _copies(container: Any, film: Picture, censor: Censor) -> dict[int, Any]:
    """Add a copy of each picture that the format can hold, by its index in the film, or none without the first."""
    copies = {}
    for stream in decoding.pictures(film.container):
        if not (copy := streams.copy_of(stream, container)):
            if stream is film.stream:
                return {}
            continue
        copies[stream.index] = copy
        streams.describe_like(copy, stream, censor)
        copy.codec_context.framerate = stream.average_rate or film.fps  # A timecode track counts in this.
        if streams.codec_of(stream) == "hevc" and container.format.name != "matroska":
            copy.codec_context.codec_tag = "hvc1"  # Apple's players refuse the other tag.
    return copies


def _copied(film: Picture, copies: Mapping[int, Any]) -> Iterator[Any]:
    for packet in picture.packets(film.container, [film.container.streams[index] for index in copies]):
        if packet.size:
            shift = round(film.start_s / packet.time_base)
            packet.pts, packet.dts = (None if stamp is None else stamp - shift for stamp in (packet.pts, packet.dts))
            packet.stream = copies[packet.stream.index]
            yield packet


def _attachments(film: Picture, censor: Censor) -> Iterator[tuple[str, str, bytes]]:
    """Yield the files in a Matroska film. FFmpeg lists the pictures among them as streams of one frame."""
    for stream in film.container.streams.attachments:
        kind = stream.mimetype or "application/octet-stream"
        name = file_info.text_of(stream.name or "attachment")
        is_harmless = any(part in kind for part in _HARMLESS) or name.lower().endswith((".ttf", ".otf", ".ttc"))
        if is_harmless or not censor.timeline.hidden:
            yield name, kind, stream.data
        else:
            censor.has_removed = True
    for stream in film.container.streams.video:
        if {"filename", "mimetype"} <= stream.metadata.keys():
            with picture.container_of(film.source) as again:
                data = bytes(next(again.demux(again.streams[stream.index])))
            yield file_info.text_of(stream.metadata["filename"]), stream.metadata["mimetype"], data
