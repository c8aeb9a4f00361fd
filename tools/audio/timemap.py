"""A time map records where each stretch of an output came from."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from tools.audio.spans import Span, complement, intersection, union


@dataclass(frozen=True)
class Anchor:
    """An anchor names a stretch of a source. `copy` tells its repeats apart, and is empty for the original."""

    source: str
    start_s: float
    end_s: float
    copy: str = ""


@dataclass(frozen=True)
class Piece:
    """A piece maps `origin` linearly onto `span` of the output."""

    origin: Anchor
    span: Span
    backwards: bool = False

    def source_s(self, frame: float) -> float:
        share = (frame - self.span.start) / self.span.frames
        return self.origin.start_s + (1 - share if self.backwards else share) * (
            self.origin.end_s - self.origin.start_s
        )

    def frame_at(self, source_s: float) -> int:
        share = (source_s - self.origin.start_s) / (self.origin.end_s - self.origin.start_s)
        return self.span.start + round((1 - share if self.backwards else share) * self.span.frames)

    def within(self, span: Span) -> "Piece":
        start_s, end_s = sorted((self.source_s(span.start), self.source_s(span.end)))
        return Piece(replace(self.origin, start_s=start_s, end_s=end_s), span, self.backwards)

    def place(self, start_s: float, end_s: float) -> Span:
        """Return where a stretch of the source lies in the output, or an empty span if it is not in this piece."""
        start_s, end_s = max(start_s, self.origin.start_s), min(end_s, self.origin.end_s)
        return Span(*sorted((self.frame_at(start_s), self.frame_at(end_s)))) if end_s > start_s else Span(0, 0)


# Pieces may overlap, as in a mix. The bottom layer comes first.
TimeMap = tuple[Piece, ...]


def sliced(pieces: TimeMap, span: Span) -> TimeMap:
    parts = (piece.within(part) for piece in _over(pieces, span) for part in intersection([piece.span], [span]))
    return shifted(tuple(parts), -span.start)


def _over(pieces: TimeMap, span: Span) -> list[Piece]:
    start, end = span
    return [piece for piece in pieces if piece.span.start < end and piece.span.end > start]


def shifted(pieces: TimeMap, frames: int) -> TimeMap:
    return tuple(replace(piece, span=piece.span.shifted(frames)) for piece in pieces)


def scaled(pieces: TimeMap, ratio: float) -> TimeMap:
    parts = (replace(p, span=Span(round(p.span.start * ratio), round(p.span.end * ratio))) for p in pieces)
    return tuple(part for part in parts if part.span.frames)


def mirrored(pieces: TimeMap, frames: int) -> TimeMap:
    return tuple(Piece(p.origin, Span(frames - p.span.end, frames - p.span.start), not p.backwards) for p in pieces)


def copied(pieces: TimeMap, label: str) -> TimeMap:
    return tuple(replace(piece, origin=replace(piece.origin, copy=piece.origin.copy + label)) for piece in pieces)


def composed(outer: TimeMap, inner: Mapping[str, tuple[TimeMap, int]]) -> TimeMap:
    """Trace `outer` back through each of its sources that has a time map and a rate in `inner`."""
    pieces = []
    for piece in outer:
        if piece.origin.source not in inner:
            pieces.append(piece)
            continue
        below, rate_hz = inner[piece.origin.source]
        used = Span(round(piece.origin.start_s * rate_hz), round(piece.origin.end_s * rate_hz))
        parts = sliced(below, used)
        if piece.backwards:
            parts = mirrored(parts, used.frames)
        parts = scaled(parts, piece.span.frames / max(1, used.frames))
        pieces += copied(shifted(parts, piece.span.start), piece.origin.copy)
    return tuple(pieces)


def anchors_of(pieces: TimeMap, span: Span) -> list[Anchor]:
    """Return the source stretches that are heard in `span`, taking the lowest layer at each moment."""
    anchors: list[Anchor] = []
    left = [span]
    for piece in _over(pieces, span):
        if parts := intersection(left, [piece.span]):
            anchors += [piece.within(part).origin for part in parts]
            left = intersection(left, complement([piece.span], span.end))
    return anchors


def spans_of(pieces: TimeMap, anchors: Iterable[Anchor]) -> list[Span]:
    """Return where the anchors lie in the output, or an empty list if they were all cut out."""
    places = (
        piece.place(anchor.start_s, anchor.end_s)
        for anchor in anchors
        for piece in pieces
        if piece.origin.start_s < anchor.end_s
        and piece.origin.end_s > anchor.start_s
        and (piece.origin.source, piece.origin.copy) == (anchor.source, anchor.copy)
    )
    return union(places, bridge=2)  # stretched pieces round to the frame


def in_common(old: Piece, new: Piece) -> tuple[Span, Span, bool] | None:
    """Return where the audio that two pieces of a source share lies in each, and whether it was turned round."""
    start_s, end_s = max(old.origin.start_s, new.origin.start_s), min(old.origin.end_s, new.origin.end_s)
    if end_s - start_s <= 0.002:
        return None
    was, now = old.place(start_s, end_s), new.place(start_s, end_s)
    return (was, now, old.backwards != new.backwards) if was.frames and now.frames else None
