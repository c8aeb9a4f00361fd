"""Write an edit for its user: the sound, the other tracks of its input, and what the input said about itself."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

import soundfile

from tools.audio import timemap
from tools.audio.take import Take
from tools.errors import InputError, readable
from tools.media import channel_layouts, chunks, encoding, file_info, film, markers, reading, tags
from tools.media.encoding import Track
from tools.media.export_checks import Delivered, clipped_samples, clipping_fault
from tools.media.file_info import FileInfo
from tools.media.reading import Source
from tools.media.text_tags import Reviser
from tools.media.timeline import Chapter, Timeline
from tools.storage import replacing


def deliver(
    take: Take,
    path: Path,
    sources: Mapping[str, Source],
    protected: Sequence[Path] = (),
    replaceable: Collection[Path] = (),
) -> Delivered:
    """Write the take like the input that it begins with, in the suffix's format.

    A track that goes beside the output takes a free name, or that of a `replaceable` file that is not `protected`.
    """
    heard = [anchor.source for anchor in timemap.anchors_of(take.pieces, take.clip.whole) if anchor.source in sources]
    names, suffix = list(dict.fromkeys(heard)) or list(sources)[:1], path.suffix.lower()
    timelines = {name: Timeline(take, name, sources[name].duration_s) for name in names}
    infos = {name: file_info.read(sources[name].path, sources[name].track) for name in names}
    source, timeline, info = sources[names[0]], timelines[names[0]], infos[names[0]]
    chapters = timeline.chapters(info.chapters)
    for name in names[1:]:
        chapters += [
            replace(each, number=None, was_at_s=None) for each in timelines[name].chapters(infos[name].chapters)
        ]
    chapters.sort(key=lambda chapter: chapter.start_s)
    layouts = (each.layout for each in (source, *sources.values()) if len(each.layout) == take.clip.channels)
    tracks = [encoding.prepared(take.clip, next(layouts, ()), info, suffix)]

    result = Delivered(paths=[path])
    if gone := sum(len(each.chapters) for each in infos.values()) - len(chapters):
        result.notes.append(f"{gone} chapter(s) or marker(s) lay in what was cut out, and are gone")
    if info.has_picture and suffix not in film.MUXERS:
        result.notes.append(f"the input's picture is not in the output, as {suffix} holds only sound")
    result.notes += [
        f"the other audio tracks of {name} are not in the output" for name in names[1:] if sources[name].tracks > 1
    ]
    for number, other in _other_tracks(source, timeline, suffix, result.notes):
        where = f"track {len(tracks) + 1} of the output"
        if encoding.MUXERS.get(suffix) == "ipod" or suffix in film.MUXERS:
            tracks.append(other)
        else:
            beside = _beside(path, number, protected, replaceable)
            result.paths.append(beside)
            _write([other], beside, source, info, timeline, chapters)
            where = readable(beside.name)
        result.notes.append(f"track {number} has the same cuts and no other change, and is kept as {where}")
    if suffix in film.MUXERS:
        films = {name: each for name, each in sources.items() if each.has_picture}
        result.notes += _write_film(take, tracks, films, path, info, chapters)
    else:
        result.notes += _write(tracks, path, source, info, timeline, chapters)
    if suffix not in encoding.LOSSLESS or encoding.subtype_for(suffix, info) not in ("FLOAT", "DOUBLE"):
        result.clipped_samples = clipped_samples(take.clip)
        result.faults += filter(None, [clipping_fault(take.clip)])
    return result


def _other_tracks(source: Source, timeline: Timeline, suffix: str, notes: list[str]) -> Iterator[tuple[int, Track]]:
    for number in (number for number in range(1, source.tracks + 1) if number != source.track):
        try:
            clip, own = reading.load(source.path, number)
        except InputError:
            notes.append(f"track {number} cannot be read, and is not in the output")
            continue
        clip = timeline.followed_by(clip)
        if suffix == ".mp3" and clip.channels > 2:
            notes.append(f"track {number} has more channels than an MP3 holds, and is not in the output")
            continue
        yield number, encoding.prepared(clip, own.layout, file_info.read(source.path, number), suffix)


def _beside(path: Path, track: int, protected: Sequence[Path], replaceable: Collection[Path]) -> Path:
    names = (path.with_stem(f"{path.stem}.track{track}{f'-{n}' if n > 1 else ''}") for n in count(1))
    ours = {each.resolve() for each in replaceable} - {each.resolve() for each in protected}
    return next(name for name in names if not os.path.lexists(name) or name.resolve() in ours)


def _write(
    tracks: Sequence[Track],
    path: Path,
    source: Source,
    info: FileInfo,
    timeline: Timeline,
    chapters: Sequence[Chapter],
) -> list[str]:
    """Write one file, and return notes on what it has no place for."""
    import av

    clip, layout, suffix = tracks[0].clip, tracks[0].layout, path.suffix.lower()
    container, old_hz = encoding.LOSSLESS.get(suffix), info.rate_hz or clip.rate_hz
    found, in_turn = chunks.read(source.path), _end_to_end(chapters, clip.duration_s)
    is_alike = any(name == {"WAV": b"fmt ", "AIFF": b"COMM"}.get(container or "") for name, _ in found)
    if is_alike:
        carried, lost = markers.Carrier(timeline, old_hz, clip.rate_hz, chapters).carried(found)
    else:
        carried, lost = [], [markers.NAMES[name] for name, _ in found if name in markers.NAMES]
    with replacing(path) as draft:
        try:
            texts = tags.common(source.path) if container in ("WAV", "AIFF") and not is_alike else {}
            encoding.encode(tracks, draft, texts, in_turn)
        except (soundfile.SoundFileError, av.FFmpegError, ValueError) as error:
            shape = f"{clip.channels} channels at {clip.rate_hz} Hz"
            raise InputError(f"{path}: {shape} cannot be written as {suffix} ({error}). Try .wav") from error
        if container in ("WAV", "AIFF"):
            marked = (markers.for_wav if container == "WAV" else markers.for_aiff)(chapters, clip.rate_hz)
            chunks.append(draft, [*marked, *carried])
        mask = channel_layouts.mask(layout) if clip.channels > 2 else None
        try:
            tags.copy(source.path, draft, info, Reviser(timeline, info.texts, old_hz, clip.rate_hz), in_turn, mask)
        except Exception as error:  # A damaged tag can fail in any way, and is no reason to lose the edit.
            if isinstance(error, OSError) or isinstance(error.__context__, OSError):
                raise
            lost.append("tags, which are damaged")
    notes = [track.note for track in tracks if track.note]
    return notes + ([f"the output does not have the input's {', '.join(lost)}"] if lost else [])


def _write_film(
    take: Take,
    tracks: Sequence[Track],
    films: Mapping[str, Source],
    path: Path,
    info: FileInfo,
    chapters: Sequence[Chapter],
) -> list[str]:
    import av

    with replacing(path) as draft:
        try:
            notes = film.write(take, tracks, films, draft, info.texts, _end_to_end(chapters, take.clip.duration_s))
        except (av.FFmpegError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise InputError(f"{path} cannot be written ({reason}). Try .mkv, or .wav for the sound alone") from error
    return [*notes, *(track.note for track in tracks if track.note)]


def _end_to_end(chapters: Sequence[Chapter], duration_s: float) -> list[Chapter]:
    """Let each chapter last until the next, for formats that know neither single moments nor overlaps."""
    firsts = {round(chapter.start_s, 3): chapter for chapter in reversed(chapters) if chapter.start_s < duration_s}
    starts_s = sorted(firsts)
    ends_s = [*starts_s[1:], duration_s]
    return [replace(firsts[start_s], end_s=end_s) for start_s, end_s in zip(starts_s, ends_s, strict=False)]
