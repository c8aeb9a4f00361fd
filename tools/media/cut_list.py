"""Write an edit's timeline for finishing in another program. It points at the inputs, and holds no effects."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tools.audio.take import Take
from tools.errors import readable
from tools.media import picture, source_ranges
from tools.media.reading import Source
from tools.media.source_ranges import SourceRange
from tools.storage import write_text

SUFFIXES = (".otio", ".edl", ".txt")
SOUND_FPS = 25  # An EDL counts in frames, even where there is no picture.
_TIMECODE_RATES = (24000 / 1001, 24, 25, 30000 / 1001, 30, 50, 60000 / 1001, 60)
_EVENT = re.compile(r"^(\d+  )(.{8}) [VA] {4}( C +)(\S+) \S+( \S+ \S+)$", re.MULTILINE)
_LEAST_S = 0.001


@dataclass(frozen=True)
class _Media:
    path: Path
    duration_s: float
    fps: float | None = None  # if it has a picture
    first_s: float = 0  # the timecode at which it begins

    @property
    def name(self) -> str:
        return " ".join(readable(self.path.name).split())


def write(take: Take, path: Path, sources: Mapping[str, Source], originals: Mapping[str, Path]) -> list[str]:
    """Write the list in the suffix's format, naming the inputs by their `originals`. Return notes on what it lacks."""
    import opentimelineio as otio

    media = {name: _media(source, originals[name]) for name, source in sources.items()}
    rows, suffix = source_ranges.layers(take, sources) or [[]], path.suffix.lower()
    films_s = {name: each.duration_s for name, each in media.items() if each.fps}
    seen = source_ranges.for_picture(take, films_s) if films_s else []
    fps = media[seen[0].source].fps if seen else None
    title = " ".join(readable(path.stem).split())
    if suffix == ".otio":
        tracks = [_track(seen, media, fps, "Video")] if fps else []
        tracks += [_track(row, media, take.clip.rate_hz, "Audio") for row in rows]
        text = otio.adapters.write_to_string(otio.schema.Timeline(title, tracks), "otio_json")
    elif suffix == ".edl":
        channels = ("AA/V" if fps else "AA") if take.clip.channels > 1 else "B" if fps else "A"
        rate = min(_TIMECODE_RATES, key=lambda each: abs(each - fps)) if fps else SOUND_FPS
        text = _edl(_track(rows[0], media, rate, "Video"), title, rate, channels)
    else:
        text = "".join(f"{start:.6f}\t{end:.6f}\t{label}\n" for start, end, label in sorted(_labels(rows[0], media)))
    write_text(path, text)
    notes = []
    if suffix != ".otio" and len(rows) > 1:
        notes.append(f"{readable(path.name)} has one track, and lacks what was mixed in. An .otio file has all")
    if any(piece.origin.source not in sources for piece in take.pieces):
        notes.append(f"{readable(path.name)} points at the inputs, and lacks the sound or silence that was added")
    return notes


def _media(source: Source, original: Path) -> _Media:
    from opentimelineio import opentime

    if not source.has_picture or source.is_joined:
        return _Media(original, source.duration_s)
    with picture.opened(source) as film:
        fps, timecode = float(film.fps), film.timecode
    try:
        return _Media(original, source.duration_s, fps, opentime.from_timecode(timecode or "", fps).to_seconds())
    except ValueError:
        return _Media(original, source.duration_s, fps)


def _track(row: Sequence[SourceRange], media: Mapping[str, _Media], rate: float, kind: str) -> Any:
    """Build a track in whole frames or samples. Each edge is rounded by itself, so that no error adds up."""
    from opentimelineio import opentime, schema

    def frames(start: float, length: float) -> Any:
        return opentime.TimeRange(opentime.RationalTime(start, rate), opentime.RationalTime(length, rate))

    track, reached = schema.Track(kind, kind=kind), 0
    for used in row:
        start, end, own = round(used.start_s * rate), round(used.end_s * rate), media[used.source]
        if end <= start:
            continue
        if start > reached:
            track.append(schema.Gap(source_range=frames(0, start - reached)))
        first, reached = round(own.first_s * rate), end
        # A clip that plays backwards begins with the frame before the time at which it begins.
        offset = max(0, round(used.source_s(start / rate) * rate) - (used.speed < 0))
        reference = schema.ExternalReference(own.path.as_uri(), frames(first, round(own.duration_s * rate)))
        clip = schema.Clip(own.name, reference, frames(first + offset, end - start))
        if used.speed != 1:
            clip.effects.append(
                schema.LinearTimeWarp(time_scalar=round(used.speed, 9)) if used.speed else schema.FreezeFrame()
            )
        track.append(clip)
    return track


def _edl(track: Any, title: str, rate: float, channels: str) -> str:
    """Write an EDL with the adapter, and mend what that gets wrong: the channels, and a change of speed."""
    import opentimelineio as otio

    clips = list(track.find_clips())
    speeds = [clip.effects.pop().time_scalar if clip.effects else 1 for clip in clips]
    events = zip(clips, speeds, strict=True)

    def mended(found: re.Match[str]) -> str:
        (clip, speed), (number, reel, kind, source_in, record) = next(events), found.groups()
        offset = clip.source_range
        out = otio.opentime.RationalTime(max(0, offset.start_time.value + round(offset.duration.value * speed)), rate)
        line = f"{number}{reel} {channels:5}{kind}{source_in} {otio.opentime.to_timecode(out, rate)}{record}"
        return line if speed == 1 else f"{line}\nM2   {reel}       {speed * rate:05.1f}                {source_in}"

    for clip in clips:
        clip.metadata["cmx_3600"] = {"reel": "AX"}  # This tells an editor to find the file by the clip's name.
    body = otio.adapters.write_to_string(otio.schema.Timeline("", [track]), "cmx_3600", rate=rate) if clips else ""
    drops_frames = ";" in otio.opentime.to_timecode(otio.opentime.RationalTime(0, rate), rate)
    return f"TITLE: {title}\nFCM: {'' if drops_frames else 'NON-'}DROP FRAME\n\n{_EVENT.sub(mended, body)}"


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
