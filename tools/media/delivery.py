"""Write an edit for its user: the sound, the other tracks of its input, and what the input said about itself."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import count, zip_longest
from pathlib import Path

import soundfile

from tools.audio import splice, timemap
from tools.audio.levels import level_db, limited
from tools.audio.loudness import Promise
from tools.audio.spans import union
from tools.audio.take import Take
from tools.errors import InputError, readable
from tools.media import (
    carried_chunks,
    channel_layouts,
    chunks,
    encoding,
    file_info,
    film,
    markers,
    promises,
    reading,
    tags,
)
from tools.media.censoring import Censor
from tools.media.encoding import Track
from tools.media.export_checks import Delivered, clipped_samples, clipping_fault
from tools.media.extras import Extras
from tools.media.file_info import FileInfo
from tools.media.reading import Source
from tools.media.text_tags import Reviser
from tools.media.timeline import Chapter
from tools.storage import replacing, temporary_folder

_AUDIOBOOK_RATE_HZ = 44100  # Shops that ask for a bit rate ask for this too, and for that bit rate to be constant.
_MUSIC_BIT_RATE = 64_000  # for each channel
_LASTING_S, _QUIET_DB = 3, -50


def deliver(
    take: Take,
    path: Path,
    sources: Mapping[str, Source],
    protected: Sequence[Path] = (),
    replaceable: Collection[Path] = (),
    extras: Extras = Extras(),  # noqa: B008 (frozen)
) -> Delivered:
    """Write the take like the input that it begins with, in the suffix's format. If that fails, nothing is written.

    A track that goes beside the output takes a free name, or that of a `replaceable` file that is not `protected`.
    Of the `extras`, it gets the chapters and the tags.
    """
    with ExitStack() as drafts:
        return drafted(take, path, sources, protected, replaceable, extras, drafts)


def drafted(
    take: Take,
    path: Path,
    sources: Mapping[str, Source],
    protected: Sequence[Path],
    replaceable: Collection[Path],
    extras: Extras,
    drafts: ExitStack,
) -> Delivered:
    """Write as `deliver` does. The files get their names only when `drafts` closes without an error."""
    names = _in_turn(take, sources)
    heard = dict.fromkeys([*names, *(piece.origin.source for piece in take.pieces if piece.origin.source in sources)])
    infos = {name: file_info.read(sources[name].path, sources[name].track) for name in heard}
    censors = {name: Censor.of(take, name, source) for name, source in sources.items()}
    chapters = _carried(names, censors, infos) if extras.chapters is None else list(extras.chapters)
    report, suffix, source = Delivered(paths=[path]), path.suffix.lower(), sources[names[0]]
    writer = _Writer(censors[names[0]], infos[names[0]], chapters, report, extras.tags)

    if extras.chapters is None and (gone := sum(len(infos[name].chapters) for name in names) - len(chapters)):
        report.notes.append(f"{gone} chapter(s) or marker(s) lay in what was cut out, and are gone")
    if source.has_picture and suffix not in film.WITH_PICTURE:
        report.notes.append(f"the input's picture is not in the output, as {suffix} holds only sound")
    subtitled = [name for name in names if infos[name].subtitle_tracks]
    if subtitled and suffix not in film.MUXERS:
        report.notes.append(f"the input's subtitle track(s) are not in the {suffix} file; an .mka would hold them")
    if data_tracks := sum(infos[name].data_tracks for name in names):
        report.notes.append(f"{data_tracks} data track(s) of the input, such as telemetry, are not in the output")
    tracks = [_edited_track(take, {names[0]: source, **sources}, list(infos.values()), suffix)]
    for number, own_suffix, other in _other_tracks([censors[name] for name in names], suffix, report):
        where = f"track {len(tracks) + 1} of the output"
        if encoding.MUXERS.get(suffix) == "ipod" or suffix in film.MUXERS:
            tracks.append(other)
        else:
            beside = _beside(
                path if own_suffix == suffix else path.with_suffix(own_suffix), number, protected, replaceable
            )
            writer.write_audio([other], beside, drafts.enter_context(replacing(beside)), Promise())
            report.paths.append(beside)
            where = readable(beside.name)
        same = "cuts and silences" if writer.censor.timeline.hidden else "cuts"
        report.notes.append(f"track {number} has the same {same} and no other change, and is kept as {where}")
    draft = drafts.enter_context(replacing(path))
    if suffix in film.MUXERS:
        films = {name: censor for name, censor in censors.items() if censor.source.has_picture}
        films = films if suffix in film.WITH_PICTURE else {}
        writer.write_film(take, tracks, films, [censors[name] for name in subtitled], path, draft)
    else:
        writer.write_audio(tracks, path, draft, take.promise)
    report.notes += [track.note for track in tracks if track.note]
    if any(censor.has_removed for censor in censors.values()):
        report.notes.append("subtitles, lyrics, titles or tags that could tell what was hidden or cut were taken out")
    if suffix not in encoding.LOSSLESS or encoding.subtype_for(suffix, tracks[0].like) not in ("FLOAT", "DOUBLE"):
        report.clipped_samples = clipped_samples(take.clip)
        report.faults += filter(None, [clipping_fault(take.clip)])
    if extras.chapters or extras.tags:
        in_turn = _end_to_end(extras.chapters or (), take.clip.duration_s)
        report.faults += _not_read_back(draft, path.name, in_turn, extras.tags)
    return report


def carried_chapters(sources: Mapping[str, Source], take: Take) -> list[Chapter]:
    """Return the chapters and markers of the inputs, as they lie in the take."""
    names = _in_turn(take, sources)
    infos = {name: file_info.read(sources[name].path, sources[name].track) for name in names}
    return _carried(names, {name: Censor.of(take, name, sources[name]) for name in names}, infos)


def _in_turn(take: Take, sources: Mapping[str, Source]) -> list[str]:
    """Return the inputs that the take is made of, without those that are only mixed in."""
    lowest = (anchor.source for anchor in timemap.anchors_of(take.pieces, take.clip.whole))
    return [name for name in dict.fromkeys(lowest) if name in sources] or list(sources)[:1]


def _carried(names: Sequence[str], censors: Mapping[str, Censor], infos: Mapping[str, FileInfo]) -> list[Chapter]:
    chapters = censors[names[0]].chapters(infos[names[0]].chapters)
    for name in names[1:]:
        chapters += [replace(each, number=None, was_at_s=None) for each in censors[name].chapters(infos[name].chapters)]
    return sorted(chapters, key=lambda chapter: chapter.start_s)


def _not_read_back(path: Path, file_name: str, chapters: Sequence[Chapter], texts: Mapping[str, str]) -> list[str]:
    """Say which of the chapters and tags that a step made are not in the written file."""
    info = file_info.read(path)
    found = tags.read(path, info)
    lost = [f"the {name} tag" for name, text in texts.items() if text not in found.get(name, [""])]
    titles = {(round(each.start_s, 1), each.title) for each in info.chapters}
    nearby_s = (-0.05, 0, 0.05)
    if any(titles.isdisjoint((round(each.start_s + by_s, 1), each.title) for by_s in nearby_s) for each in chapters):
        lost.append("the chapters")
    return [readable(f"{file_name} could not be given {' and '.join(lost)}")] if lost else []


def _edited_track(take: Take, sources: Mapping[str, Source], infos: Sequence[FileInfo], suffix: str) -> Track:
    clip = take.clip
    if _holds_new_sound(take, sources) or clip.rate_hz > (infos[0].rate_hz or clip.rate_hz):
        infos = [
            *infos,
            FileInfo(rate_hz=clip.rate_hz, channels=clip.channels, bit_rate=_MUSIC_BIT_RATE * clip.channels),
        ]
    like = encoding.best_of(infos, clip)
    if take.promise.least_kbps and suffix == ".mp3":
        bit_rate = max(like.bit_rate or 0, 1000 * take.promise.least_kbps)
        clip, like = (
            clip.converted(_AUDIOBOOK_RATE_HZ, clip.channels),
            replace(like, bit_rate=bit_rate, bit_rate_varies=False),
        )
    layout = next((each.layout for each in sources.values() if len(each.layout) == clip.channels), ())
    return encoding.prepared(clip, layout, like, suffix)


def _holds_new_sound(take: Take, inputs: Collection[str]) -> bool:
    """Return whether a step added a lasting sound, such as music from a library. A pause or a bleep is not one."""
    made = union(piece.span for piece in take.pieces if piece.origin.source not in inputs)
    return any(
        span.frames >= take.clip.to_frames(_LASTING_S) and level_db(take.clip[span]) > _QUIET_DB for span in made
    )


def _other_tracks(censors: Sequence[Censor], suffix: str, report: Delivered) -> Iterator[tuple[int, str, Track]]:
    """Yield each one's number, a suffix that can hold it, and its sound. Those of joined inputs are joined in order."""
    numbered = ([(each, n) for n in range(1, each.source.tracks + 1) if n != each.source.track] for each in censors)
    for alike in zip_longest(*numbered):
        loaded = []
        for censor, number in filter(None, alike):
            try:
                clip, source = reading.load(censor.source.path, number)
                loaded.append((censor.timeline.followed_by(clip), source))
            except InputError:
                report.notes.append(f"track {number} cannot be read, and is not in the output")
        if loaded:
            rate_hz, widest = max(clip.rate_hz for clip, _ in loaded), max((own.layout for _, own in loaded), key=len)
            first, *rest = (Take.of(clip.converted(rate_hz, len(widest)), "track") for clip, _ in loaded)
            clip = limited(splice.overlaid(first, [(0, each) for each in rest]).clip, 1) if rest else first.clip
            like = encoding.best_of([file_info.read(own.path, own.track) for _, own in loaded], clip)
            own_suffix = ".flac" if suffix == ".mp3" and clip.channels > 2 else suffix
            yield loaded[0][1].track, own_suffix, encoding.prepared(clip, widest, like, own_suffix)


def _beside(path: Path, track: int, protected: Sequence[Path], replaceable: Collection[Path]) -> Path:
    names = (path.with_stem(f"{path.stem}.track{track}{f'-{n}' if n > 1 else ''}") for n in count(1))
    ours = {each.resolve() for each in replaceable} - {each.resolve() for each in protected}
    return next(name for name in names if not os.path.lexists(name) or name.resolve() in ours)


@dataclass(frozen=True)
class _Writer:
    """A writer makes files like one input, and adds to the report what they have no place for."""

    censor: Censor
    info: FileInfo
    chapters: Sequence[Chapter]  # those of the output
    report: Delivered
    made_tags: Mapping[str, str]

    def write_audio(self, tracks: Sequence[Track], path: Path, draft: Path, promise: Promise) -> None:
        import av

        clip, suffix, reviser = tracks[0].clip, path.suffix.lower(), self._reviser(tracks[0])
        container, in_turn = encoding.LOSSLESS.get(suffix), _end_to_end(self.chapters, clip.duration_s)
        found = chunks.read(self.censor.source.path)
        is_alike = any(name == {"WAV": b"fmt ", "AIFF": b"COMM"}.get(container or "") for name, _ in found)
        if is_alike:
            carried, lost = carried_chunks.Carrier(reviser, self.chapters).carried(found)
        else:
            carried, lost = [], [carried_chunks.NAMES[name] for name, _ in found if name in carried_chunks.NAMES]
        texts = tags.common(self.info, reviser) if container in ("WAV", "AIFF") and not is_alike else {}

        def encode(first: Track) -> Path:
            encoding.encode([self._titled(track) for track in (first, *tracks[1:])], draft, texts, in_turn)
            return draft

        try:
            if promises.are_at_risk(tracks[0], promise):
                promises.kept(tracks[0], promise, encode, self.report)
            else:
                encode(tracks[0])
        except (soundfile.SoundFileError, av.FFmpegError, ValueError) as error:
            shape = f"{clip.channels} channels at {clip.rate_hz} Hz"
            raise InputError(f"{path}: {shape} cannot be written as {suffix} ({error}). Try .wav") from error
        if container in ("WAV", "AIFF"):
            marked = (markers.for_wav if container == "WAV" else markers.for_aiff)(self.chapters, clip.rate_hz)
            chunks.append(draft, [*marked, *carried])
        with self._sparing_the_edit():
            mask = channel_layouts.mask(tracks[0].layout) if clip.channels > 2 else None
            tags.copy(draft, self.info, reviser, in_turn, mask)
        if lost:
            self.report.notes.append(f"the output does not have the input's {', '.join(lost)}")

    def write_film(
        self,
        take: Take,
        tracks: Sequence[Track],
        films: Mapping[str, Censor],
        subtitled: Sequence[Censor],
        path: Path,
        draft: Path,
    ) -> None:
        import av

        first, reviser = tracks[0], self._reviser(tracks[0])
        texts = {name: new for name, text in self.info.texts.items() if (new := reviser.revised(name, text))}
        texts |= {name: text for name, text in self.made_tags.items() if text}
        if film.MUXERS[draft.suffix] in ("matroska", "webm"):
            with self._sparing_the_edit():
                texts = {name: ";".join(values) for name, values in tags.translated(self.info, reviser).items()}
        in_turn = _end_to_end(self.chapters, take.clip.duration_s)
        try:
            if promises.are_at_risk(first, take.promise):
                first = self._tried_alone(first, take.promise)
            titled = [self._titled(track) for track in (first, *tracks[1:])]
            self.report.notes += film.write(take, titled, films, subtitled, draft, texts, in_turn, self.info.cover)
        except (av.FFmpegError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise InputError(f"{path} cannot be written ({reason}). Try .mkv, or .wav for the sound alone") from error
        if film.MUXERS[draft.suffix] in ("mp4", "mov") and not film.has_camera_tags(texts):
            with self._sparing_the_edit():
                tags.copy(draft, self.info, reviser, in_turn)

    def _tried_alone(self, track: Track, promise: Promise) -> Track:
        """Find how to encode a film's sound without encoding its picture each time."""
        with temporary_folder() as folder:
            path = folder / f"trial{encoding.LOSSY[track.encoder]}"

            def encode(trial: Track) -> Path:
                encoding.encode([trial], path, {}, ())
                return path

            return promises.kept(track, promise, encode, self.report)

    def _reviser(self, track: Track) -> Reviser:
        rate_hz = track.clip.rate_hz
        return Reviser(self.censor, self.info.texts, self.info.rate_hz or rate_hz, rate_hz, self.made_tags)

    def _titled(self, track: Track) -> Track:
        texts = {name: self.censor.masked(text) for name, text in track.like.track_texts.items()}
        return replace(track, like=replace(track.like, track_texts=texts))

    @contextmanager
    def _sparing_the_edit(self) -> Iterator[None]:
        """A damaged tag can fail in any way, and is no reason to lose the edit."""
        try:
            yield
        except Exception as error:
            if isinstance(error, OSError) or isinstance(error.__context__, OSError):
                raise
            self.report.notes.append("the output does not have the input's tags, which are damaged")


def _end_to_end(chapters: Sequence[Chapter], duration_s: float) -> list[Chapter]:
    """Let each chapter last until the next, for formats that know neither single moments nor overlaps."""
    firsts = {round(chapter.start_s, 3): chapter for chapter in reversed(chapters) if chapter.start_s < duration_s}
    starts_s = sorted(firsts)
    ends_s = [*starts_s[1:], duration_s]
    return [replace(firsts[start_s], end_s=end_s) for start_s, end_s in zip(starts_s, ends_s, strict=False)]
