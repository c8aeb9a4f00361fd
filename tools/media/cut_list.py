"""Write an edit's timeline for finishing in another program. It points at the inputs, and holds no effects."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from tools.audio.clip import Clip
from tools.audio.take import Take
from tools.errors import InputError, readable
from tools.media import chunks, clip_levels, editor_timelines, file_info, picture, source_ranges, timecode
from tools.media.file_info import FileInfo
from tools.media.reading import Source
from tools.media.source_ranges import SourceRange
from tools.media.timecode import Timecode
from tools.media.timeline import Chapter
from tools.storage import write_text

SUFFIXES = (".otio", ".edl", ".txt", ".xml", ".fcpxml")
SOUND_FPS = 25  # An EDL counts in frames, even where there is no picture.
_SOUND_RATE = re.compile(rb"<TIMECODE_RATE>(\d{1,5})(?:/([1-9]\d{0,3}))?<")  # in a recorder's iXML
_LEAST_S = 0.001


@dataclass(frozen=True)
class _Media:
    path: Path
    duration_s: float
    address: str  # as seen from the list
    info: FileInfo
    size: tuple[int, int] | None  # of its picture
    clock: Timecode  # how it counts frames
    first_s: float = 0  # when it begins by that clock

    @property
    def name(self) -> str:
        return _printable(readable(self.path.name))

    @property
    def facts(self) -> dict[str, int]:
        width, height = self.size or (0, 0)
        sound = {"rate_hz": self.info.rate_hz, "channels": max(1, self.info.channels)}
        return {"width": width, "height": height, "drops": self.clock.drops, **sound}


def write(
    take: Take,
    path: Path,
    sources: Mapping[str, Source],
    originals: Mapping[str, Path],
    clips: Mapping[str, Clip],
    chapters: Sequence[Chapter],
) -> list[str]:
    """Write the list in the suffix's format, naming the inputs by their `originals`. Return notes on what it lacks."""
    media = {name: _media(source, originals[name], path) for name, source in sources.items()}
    rows, suffix = source_ranges.layers(take, sources) or [[]], path.suffix.lower()
    films_s = {name: each.duration_s for name, each in media.items() if each.size}
    seen = source_ranges.for_picture(take, films_s) if films_s else []
    clock = media[(seen or rows[0])[0].source if seen or rows[0] else next(iter(media))].clock
    title, lacks = _printable(readable(path.stem)), []
    usual_fps = min(timecode.RATES, key=lambda each: abs(each - clock.fps))
    if suffix in (".edl", ".txt") and len(rows) > 1:
        lacks.append("has one track, and lacks what was mixed in. An .otio file has all")
    if suffix == ".edl":
        channels = ("AA/V" if seen else "AA") if take.clip.channels > 1 else "B" if seen else "A"
        text = "".join(_edl(rows[0], media, title, replace(clock, fps=usual_fps), channels))
    elif suffix == ".txt":
        text = "".join(f"{start:.6f}\t{end:.6f}\t{label}\n" for start, end, label in sorted(_labels(rows[0], media)))
    else:
        import opentimelineio as otio

        fps, markers = clock.fps if suffix == ".otio" else usual_fps, [(each.start_s, each.title) for each in chapters]
        retimed = [(used.start_s, f"speed {used.speed:.4g}") for row in rows for used in row if used.speed != 1]
        rows, has_effects = clip_levels.levelled(rows, take, clips, fps)
        lacks += ["has steady levels and mutes, and lacks the fades and effects"] * has_effects
        if suffix != ".otio":
            seen, *rows = ([_at_normal_speed(used) for used in row] for row in (seen, *rows))
            markers += retimed
            lacks += ["plays every clip forwards at normal speed, with a marker where that is wrong"] * bool(retimed)
        tracks = [_track(seen, media, fps, "Video")] if seen else []
        tracks += [_track(row, media, take.clip.rate_hz if suffix == ".otio" else fps, "Audio") for row in rows]
        timeline = otio.schema.Timeline(title, tracks)
        for time_s, name in sorted(markers):
            place = editor_timelines.frames(round(time_s * fps), 0, fps)
            timeline.tracks.markers.append(otio.schema.Marker(_printable(name), place, otio.schema.MarkerColor.BLUE))
        text = otio.adapters.write_to_string(timeline) if suffix == ".otio" else _for_editor(timeline, suffix, fps)
    write_text(path, text)
    if any(piece.origin.source not in sources for piece in take.pieces):
        lacks.append("points at the inputs, and lacks the sound or silence that was added")
    return [f"{readable(path.name)} {each}" for each in lacks]


def _for_editor(timeline: Any, suffix: str, fps: float) -> str:
    if not any(True for _ in timeline.find_clips()):
        raise InputError(f"not a frame of the inputs is left, so there is nothing to put in an {suffix} file")
    return (editor_timelines.for_premiere if suffix == ".xml" else editor_timelines.for_final_cut)(timeline, fps)


def _at_normal_speed(used: SourceRange) -> SourceRange:
    """The range keeps its start, and leaves a gap if it was slower. A still picture becomes a gap."""
    from_s, length_s = min(used.from_s, used.to_s), min(used.duration_s, abs(used.to_s - used.from_s))
    return (
        used if used.speed == 1 else replace(used, end_s=used.start_s + length_s, from_s=from_s, to_s=from_s + length_s)
    )


def _printable(text: str) -> str:
    """XML cannot hold a control character."""
    return " ".join("".join(each if each.isprintable() else " " for each in text).split())


def _media(source: Source, original: Path, list_path: Path) -> _Media:
    address = _address(original, list_path.absolute().parent)
    info = file_info.read(source.path, source.track)
    if source.has_picture and not source.is_joined:
        with picture.opened(source) as film:
            codec = film.stream.codec_context
            start, size = film.timecode or Timecode(0, float(film.fps)), (codec.width, codec.height)
        return _Media(original, source.duration_s, address, info, size, replace(start, frames=0), start.time_s)
    recorder = dict(chunks.read(source.path)).get(b"iXML", b"")
    stamp, rate = info.texts.get("time_reference", ""), _SOUND_RATE.search(recorder)
    fps = max(1, int(rate[1]) / int(rate[2] or 1)) if rate else SOUND_FPS
    clock = Timecode(0, fps, b"<TIMECODE_FLAG>DF<" in recorder and round(fps) % 30 == 0)
    first_s = int(stamp) / info.rate_hz if re.fullmatch("[0-9]{1,18}", stamp) else 0
    return _Media(original, source.duration_s, address, info, None, clock, first_s)


def _address(file: Path, folder: Path) -> str:
    """Return the way from the folder to the file, or its name alone if the way would spell out the user's folders."""
    file, folder = file.absolute().parent.resolve() / file.name, folder.resolve()
    shared = Path(os.path.commonpath([file, folder]))
    is_far = shared == shared.parent or (file.is_relative_to(Path.home()) and not shared.is_relative_to(Path.home()))
    return quote(os.fsencode(file.name if is_far else os.path.relpath(file, folder)))


def _in_frames(row: Sequence[SourceRange], rate: float) -> Iterator[tuple[SourceRange, int, int, float]]:
    """Yield each range with its start and end, and the time of its first frame in the source.

    Each edge is rounded by itself, so that no error adds up.
    """
    for used in row:
        start, end = round(used.start_s * rate), round(used.end_s * rate)
        if end > start:  # What plays backwards begins with the frame before the time at which it begins.
            yield used, start, end, max(0, used.source_s(start / rate) - (used.speed < 0) / rate)


def _track(row: Sequence[SourceRange], media: Mapping[str, _Media], rate: float, kind: str) -> Any:
    """Build an OpenTimelineIO track in whole frames or samples."""
    from opentimelineio import schema

    frames = partial(editor_timelines.frames, fps=rate)
    track, reached = schema.Track(kind, kind=kind), 0
    for used, start, end, from_s in _in_frames(row, rate):
        if start > reached:
            track.append(schema.Gap(source_range=frames(0, start - reached)))
        own, reached = media[used.source], end
        first = round(own.first_s * rate)
        reference = schema.ExternalReference(own.address, frames(first, round(own.duration_s * rate)), own.facts)
        clip = schema.Clip(own.name, reference, frames(first + round(from_s * rate), end - start))
        clip.enabled, clip.metadata["gain"] = bool(used.gain), used.gain
        if used.speed != 1:
            clip.effects.append(
                schema.LinearTimeWarp(time_scalar=round(used.speed, 9)) if used.speed else schema.FreezeFrame()
            )
        track.append(clip)
    return track


def _edl(
    row: Sequence[SourceRange], media: Mapping[str, _Media], title: str, clock: Timecode, channels: str
) -> Iterator[str]:
    """Yield the lines of a CMX 3600 list. The reel AX tells an editor to find each file by the clip's name."""
    yield f"TITLE: {title}\n{_counting(clock)}\n"
    drops = clock.drops
    for number, (used, start, end, from_s) in enumerate(_in_frames(row, clock.fps), 1):
        own = media[used.source]
        # A source keeps the labels of its own timecode, even if that counts at another rate.
        zero = replace(clock, drops=own.clock.drops and round(own.clock.fps) == round(clock.fps))
        first = round(own.first_s * own.clock.fps * round(clock.fps) / round(own.clock.fps) + from_s * clock.fps)
        source_in, source_out = zero + first, zero + max(0, first + round((end - start) * used.speed))
        if zero.drops != drops:
            yield _counting(zero)
        drops = zero.drops
        yield f"{number:03}  AX       {channels:5} C        {source_in} {source_out} {clock + start} {clock + end}\n"
        if used.speed != 1:
            yield f"M2   AX             {used.speed * clock.fps:05.1f}                {source_in}\n"
        yield f"* FROM CLIP NAME:  {own.name}\n"


def _counting(clock: Timecode) -> str:
    return f"FCM: {'' if clock.drops else 'NON-'}DROP FRAME\n"


def _labels(row: Sequence[SourceRange], media: Mapping[str, _Media]) -> Iterator[tuple[float, float, str]]:
    """Yield Audacity's labels for the first input. Only cuts are regions, so deleting the labelled audio makes them."""
    name = row[0].source if row else next(iter(media))
    own = [used for used in row if used.source == name]
    reached_s = 0.0
    for from_s, to_s in [*sorted(sorted((s.from_s, s.to_s)) for s in own), [media[name].duration_s] * 2]:
        if from_s - reached_s > _LEAST_S:
            yield reached_s, from_s, "cut"
        reached_s = max(reached_s, to_s)
    before = SourceRange(name, 0, 0, 0, 0)
    for used in own:
        from_s, to_s = sorted((used.from_s, used.to_s))
        if used.start_s - before.end_s > _LEAST_S:
            yield from_s, from_s, f"put in {used.start_s - before.end_s:.3f} s before this"
        if from_s < before.to_s - _LEAST_S:
            yield from_s, from_s, f"from here to {to_s:.3f} s plays at {used.start_s:.3f} s of the output"
        if used.speed != 1:
            yield from_s, from_s, f"from here to {to_s:.3f} s plays at speed {used.speed:.4g}"
        before = replace(used, to_s=to_s)
