"""Define what a step makes besides its audio: several files, chapters and tags. They follow every later edit."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from tools.audio import timemap
from tools.audio.clip import Clip
from tools.audio.spans import Span, complement, intersection, union
from tools.audio.take import Take
from tools.audio.timemap import Anchor, Piece
from tools.media.censoring import TitleCensor
from tools.media.timeline import Chapter, Timeline

_EARLIER = "earlier"


@dataclass(frozen=True)
class OutputFile:
    """This is one of several files that a result is delivered as. Its name goes between the stem and the suffix."""

    name: str
    spans: tuple[Span, ...] = ()  # the stretches that it holds in turn, or none for all of it
    clip: Clip | None = None  # its own sound, as long as the result, if it is a stem or a track
    tags: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Extras:
    """Times and spans are those of the audio that these go with. Tags have the names in `tag_names.NAMES`."""

    files: tuple[OutputFile, ...] = ()
    files_only: bool = False  # whether the files take the place of the one output
    chapters: tuple[Chapter, ...] | None = None  # These take the place of the input's.
    tags: Mapping[str, str] = field(default_factory=dict)
    turns: tuple[Chapter, ...] = ()  # who speaks when, with the speaker's name as the title, if a step knows it

    def updated(self, later: "Extras") -> "Extras":
        with_files = later if later.files else self
        chapters = self.chapters if later.chapters is None else later.chapters
        return replace(with_files, chapters=chapters, tags={**self.tags, **later.tags}, turns=later.turns or self.turns)

    def followed(self, made_for: Take, now: Take) -> "Extras":
        """Carry them through the cuts, moves and changes of speed, and keep out of them what was hidden since."""
        if (made_for.pieces, made_for.hidden) == (now.pieces, now.hidden) and _is_alike(made_for.clip, now.clip):
            return self
        timeline = Timeline(_as_edit_of(made_for, now), _EARLIER, made_for.clip.duration_s)
        censor = TitleCensor(timeline)
        files = (_followed(file, censor, made_for.clip.rate_hz) for file in self.files)
        turns = (
            Chapter(*place, censor.masked(turn.title))
            for turn in self.turns
            for place in timeline.showings(turn.start_s, turn.end_s)
        )
        return replace(
            self,
            files=tuple(filter(None, files)),
            chapters=self.chapters and tuple(sorted(censor.chapters(self.chapters), key=lambda each: each.start_s)),
            tags=_masked(self.tags, censor),
            turns=tuple(sorted(turns, key=lambda each: each.start_s)),
        )


def _is_alike(one: Clip, other: Clip) -> bool:
    return (one.frames, one.rate_hz) == (other.frames, other.rate_hz)


def _followed(file: OutputFile, censor: TitleCensor, old_hz: int) -> OutputFile | None:
    """Return the file as it is now, or None if all of it was cut out."""
    timeline, now = censor.timeline, censor.timeline.take
    anchors = [Anchor(_EARLIER, span.start / old_hz, span.end / old_hz) for span in file.spans]
    spans = timemap.spans_of(now.pieces, anchors)
    if file.spans and not spans:
        return None
    # A pause or a sound that was put in belongs to the file in which it lies.
    added = complement((piece.span for piece in now.pieces), now.clip.frames)
    edges = {span.end for span in spans} | {0 for span in spans if added and span.start == added[0].end}
    spans = union([*spans, *(span for span in added if span.start in edges)], bridge=2)
    own = file.clip and timeline.followed_by(file.clip).converted(now.clip.rate_hz, file.clip.channels)
    clip = own and own.fitted(now.clip.frames)
    return OutputFile(censor.masked(file.name), tuple(spans), clip, _masked(file.tags, censor))


def _masked(tags: Mapping[str, str], censor: TitleCensor) -> dict[str, str]:
    return {name: censor.masked(text) for name, text in tags.items()}


def _as_edit_of(old: Take, new: Take) -> Take:
    """Return the new take with a time map that points at the old one, where both point at the original inputs."""
    rate_hz, pieces = old.clip.rate_hz, []

    def anchor(span: Span) -> Anchor:
        return Anchor(_EARLIER, span.start / rate_hz, span.end / rate_hz)

    for was in _lowest_layer(old):
        for now in new.pieces:
            is_same = now.origin.source == was.origin.source and now.origin.copy.startswith(was.origin.copy)
            if is_same and (shared := timemap.in_common(was, now)):
                pieces.append(Piece(anchor(shared[0]), *shared[1:]))
    hidden = (
        each._replace(anchor=anchor(span))
        for each in new.hidden
        if each not in old.hidden
        for span in timemap.spans_of(old.pieces, [each.anchor])
    )
    # Audio that the old take held twice is found twice, and its first place is the one that counts.
    once = {piece.span: piece for piece in reversed(pieces)}
    return Take(new.clip, tuple(once[span] for span in sorted(once)), hidden=tuple(hidden))


def _lowest_layer(take: Take) -> Iterator[Piece]:
    left = [take.clip.whole]
    for piece in take.pieces:
        if parts := intersection(left, [piece.span]):
            yield from map(piece.within, parts)
            left = intersection(left, complement([piece.span], take.clip.frames))
