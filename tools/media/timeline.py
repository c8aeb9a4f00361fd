"""Follow the times of one input through an edit, for everything that has to stay in step with its sound."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

from tools.audio import timemap
from tools.audio.clip import Clip
from tools.audio.levels import CEILING, limited
from tools.audio.spans import Span, complement, intersection, union
from tools.audio.splice import join, overlaid, overwritten
from tools.audio.stretch import stretched
from tools.audio.take import Hidden, Take
from tools.audio.timemap import Anchor, Piece

_ROUNDING_S = 0.001  # Chapters are stored in milliseconds, so a cut at a chapter's edge may leave less than one.


@dataclass(frozen=True)
class Chapter:
    start_s: float
    end_s: float
    title: str = ""
    number: int | None = None  # that of a marker in a WAV or AIFF file
    note: str = ""
    was_at_s: float | None = None  # its start before the edit, if it keeps its link and its picture


@dataclass(frozen=True)
class Timeline:
    """A timeline tells where the times of the input `name`, which lasts `source_s`, lie in `take`."""

    take: Take
    name: str
    source_s: float

    @cached_property
    def pieces(self) -> list[Piece]:
        """Return what is heard of the input. The original comes before its repeats, so its times are found first."""
        own = (piece for piece in self.take.pieces if piece.origin.source == self.name)
        return sorted(own, key=lambda piece: (bool(piece.origin.copy), piece.span.start))

    @property
    def duration_s(self) -> float:
        return self.take.clip.duration_s

    @cached_property
    def is_unchanged(self) -> bool:
        """Return whether every moment is still where it was."""
        rate_hz = self.take.clip.rate_hz
        edges = ((piece.source_s(edge), edge / rate_hz) for piece in self.pieces for edge in piece.span)
        kept_s = sum(span.frames for span in union(piece.span for piece in self.pieces)) / rate_hz
        pairs = [*edges, (kept_s, self.source_s), (self.duration_s, self.source_s)]
        return all(abs(one - other) < 1.5 / rate_hz for one, other in pairs)

    @cached_property
    def hidden(self) -> list[Hidden]:
        return [each for each in self.take.hidden if each.anchor.source == self.name]

    @property
    def is_intact(self) -> bool:
        """Return whether all that was said is still heard, and when it was."""
        return self.is_unchanged and not self.hidden

    @cached_property
    def unnamed_cuts_s(self) -> list[tuple[float, float]]:
        """Return the stretches of the input that are nowhere in the take, and of which no step said what they held."""
        clip, named = self.take.clip, [*self.take.erased, *(each.anchor for each in self.hidden)]
        known = [*(piece.origin for piece in self.pieces), *(each for each in named if each.source == self.name)]
        gone = complement(_spans(clip, known), clip.to_frames(self.source_s))
        return [(span.start / clip.rate_hz, span.end / clip.rate_hz) for span in gone]

    @property
    def speed(self) -> float | None:
        """Return how much faster the input plays, or None if that varies."""
        rate_hz = self.take.clip.rate_hz
        lasting = (piece for piece in self.pieces if piece.span.frames > rate_hz / 10)
        speeds = [(piece.origin.end_s - piece.origin.start_s) * rate_hz / piece.span.frames for piece in lasting] or [1]
        return speeds[0] if max(speeds) < 1.01 * min(speeds) else None

    @property
    def start_s(self) -> float:
        """Return the input's time at the start of the output. It is negative if something was put before it."""
        first = min(self.pieces, key=lambda piece: piece.span.start, default=None)
        return first.origin.start_s - first.span.start / self.take.clip.rate_hz if first else 0

    def moment(self, time_s: float) -> float | None:
        """Return when a moment is heard, or None if it was cut out."""
        rate_hz = self.take.clip.rate_hz
        inside = (p for p in self.pieces if p.origin.start_s <= time_s + 0.5 / rate_hz < p.origin.end_s)
        at_edge = (p for p in self.pieces if abs(time_s - p.origin.end_s) <= 1 / rate_hz)
        piece = next(inside, None) or next(at_edge, None)
        return None if piece is None else max(0, piece.frame_at(time_s)) / rate_hz

    def stretch(self, start_s: float, end_s: float) -> tuple[float, float] | None:
        """Return when what is left of a stretch is heard, or None if all of it was cut out."""
        rate_hz = self.take.clip.rate_hz
        if end_s - start_s <= _ROUNDING_S:
            return None if (time_s := self.moment(start_s)) is None else (time_s, time_s)
        left = [
            piece
            for piece in self.pieces
            if min(end_s, piece.origin.end_s) - max(start_s, piece.origin.start_s) > _ROUNDING_S
        ]
        if not left:
            return None
        left = sorted((p for p in left if p.origin.copy == left[0].origin.copy), key=lambda p: p.origin.start_s)
        places = [piece.place(start_s, end_s) for piece in left]
        # It is where its earliest moment is. A part that was moved to before that is no longer in it.
        first = next(span for span in union(places, bridge=2) if span.end >= places[0].end)
        return first.start / rate_hz, max(span.end for span in places) / rate_hz

    def showings(self, start_s: float, end_s: float) -> list[tuple[float, float]]:
        """Return when what is left of a stretch is heard, and when each repeat of it is."""
        inside = (p for p in self.pieces if p.origin.start_s < end_s and start_s < p.origin.end_s)
        copies = (self._by_copy[label] for label in dict.fromkeys(piece.origin.copy for piece in inside))
        return [place for copy in copies if (place := copy.stretch(start_s, end_s))]

    @cached_property
    def _by_copy(self) -> dict[str, "Timeline"]:
        pieces = groupby(sorted(self.pieces, key=lambda piece: piece.origin.copy), lambda piece: piece.origin.copy)
        return {label: replace(self, take=Take(self.take.clip, tuple(own))) for label, own in pieces}

    def followed_by(self, other: Clip) -> Clip:
        """Cut, move and stretch another track of the input in the same way, and silence it where speech was hidden."""
        if spans := intersection(_spans(other, (each.anchor for each in self.hidden)), [other.whole]):
            other = overwritten(Take.of(other, self.name), [(span, other.silence(span.frames)) for span in spans]).clip
        if self.is_unchanged:
            return other
        ratio = other.rate_hz / self.take.clip.rate_hz
        parts, layers, end = [], [], 0
        for piece in sorted(timemap.scaled(tuple(self.pieces), ratio), key=lambda each: each.span.start):
            part = _made_from(other, piece)
            if piece.span.start < end:
                layers.append((piece.span.start, part))
                continue
            parts += [Take.of(other.silence(piece.span.start - end), "silence"), part]
            end = piece.span.end
        parts.append(Take.of(other.silence(max(0, other.to_frames(self.duration_s) - end)), "silence"))
        joined = join(parts, by_waveform=True)
        return limited((overlaid(joined, layers) if layers else joined).clip, max(CEILING, other.peak))


def _spans(clip: Clip, anchors: Iterable[Anchor]) -> list[Span]:
    return union(Span(clip.to_frames(anchor.start_s), clip.to_frames(anchor.end_s)) for anchor in anchors)


def _made_from(clip: Clip, piece: Piece) -> Take:
    used = Span(clip.to_frames(piece.origin.start_s), clip.to_frames(piece.origin.end_s))
    if abs(used.frames - piece.span.frames) <= 2:  # The rates of two tracks round differently.
        sound = clip[used].fitted(piece.span.frames)
    else:
        sound = stretched(clip[used].fitted(max(1, used.frames)), piece.span.frames)
    take = Take(sound, (Piece(piece.origin, sound.whole),))
    return take.backwards() if piece.backwards else take
