"""Write an edit's timeline for finishing in another program. It points at the inputs, and holds no effects."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from tools.audio.take import Take
from tools.errors import readable
from tools.media import chunks, file_info, picture, source_ranges, timecode
from tools.media.reading import Source
from tools.media.source_ranges import SourceRange
from tools.media.timecode import Timecode
from tools.storage import write_text

SUFFIXES = (".otio", ".edl", ".txt")
SOUND_FPS = 25  # An EDL counts in frames, even where there is no picture.
_SOUND_RATE = re.compile(rb"<TIMECODE_RATE>(\d{1,5})(?:/([1-9]\d{0,3}))?<")  # in a recorder's iXML
_LEAST_S = 0.001


@dataclass(frozen=True)
class _Media:
    path: Path
    duration_s: float
    address: str  # as seen from the list
    has_picture: bool
    clock: Timecode  # how it counts frames
    first_s: float = 0  # when it begins by that clock

    @property
    def name(self) -> str:
        return " ".join(readable(self.path.name).split())


def write(take: Take, path: Path, sources: Mapping[str, Source], originals: Mapping[str, Path]) -> list[str]:
    """Write the list in the suffix's format, naming the inputs by their `originals`. Return notes on what it lacks."""
    import opentimelineio as otio

    media = {name: _media(source, originals[name], path) for name, source in sources.items()}
    rows, suffix = source_ranges.layers(take, sources) or [[]], path.suffix.lower()
    films_s = {name: each.duration_s for name, each in media.items() if each.has_picture}
    seen = source_ranges.for_picture(take, films_s) if films_s else []
    clock = media[(seen or rows[0])[0].source if seen or rows[0] else next(iter(media))].clock
    title = " ".join(readable(path.stem).split())
    if suffix == ".otio":
        tracks = [_track(seen, media, clock.fps, "Video")] if seen else []
        tracks += [_track(row, media, take.clip.rate_hz, "Audio") for row in rows]
        text = otio.adapters.write_to_string(otio.schema.Timeline(title, tracks), "otio_json")
    elif suffix == ".edl":
        channels = ("AA/V" if seen else "AA") if take.clip.channels > 1 else "B" if seen else "A"
        rate = min(timecode.RATES, key=lambda each: abs(each - clock.fps))
        text = "".join(_edl(rows[0], media, title, replace(clock, fps=rate), channels))
    else:
        text = "".join(f"{start:.6f}\t{end:.6f}\t{label}\n" for start, end, label in sorted(_labels(rows[0], media)))
    write_text(path, text)
    notes = []
    if suffix != ".otio" and len(rows) > 1:
        notes.append(f"{readable(path.name)} has one track, and lacks what was mixed in. An .otio file has all")
    if any(piece.origin.source not in sources for piece in take.pieces):
        notes.append(f"{readable(path.name)} points at the inputs, and lacks the sound or silence that was added")
    return notes


def _media(source: Source, original: Path, list_path: Path) -> _Media:
    address = _address(original, list_path.absolute().parent)
    if source.has_picture and not source.is_joined:
        with picture.opened(source) as film:
            start = film.timecode or Timecode(0, float(film.fps))
        return _Media(original, source.duration_s, address, True, replace(start, frames=0), start.time_s)
    info, recorder = file_info.read(source.path, source.track), dict(chunks.read(source.path)).get(b"iXML", b"")
    stamp, rate = info.texts.get("time_reference", ""), _SOUND_RATE.search(recorder)
    fps = max(1, int(rate[1]) / int(rate[2] or 1)) if rate else SOUND_FPS
    clock = Timecode(0, fps, b"<TIMECODE_FLAG>DF<" in recorder and round(fps) % 30 == 0)
    first_s = int(stamp) / info.rate_hz if re.fullmatch("[0-9]{1,18}", stamp) else 0
    return _Media(original, source.duration_s, address, False, clock, first_s)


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
    from opentimelineio import opentime, schema

    def frames(start: float, length: float) -> Any:
        return opentime.TimeRange(opentime.RationalTime(start, rate), opentime.RationalTime(length, rate))

    track, reached = schema.Track(kind, kind=kind), 0
    for used, start, end, from_s in _in_frames(row, rate):
        if start > reached:
            track.append(schema.Gap(source_range=frames(0, start - reached)))
        own, reached = media[used.source], end
        first = round(own.first_s * rate)
        reference = schema.ExternalReference(own.address, frames(first, round(own.duration_s * rate)))
        clip = schema.Clip(own.name, reference, frames(first + round(from_s * rate), end - start))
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
