"""Turn a take's time map into source ranges, which say what part of which input plays when."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from tools.audio.spans import Span, complement, intersection, union
from tools.audio.take import Take
from tools.audio.timemap import Piece

_ROUNDING_S = 0.0005
# New sound that is within this factor of the length of what it stands for, as a replaced word is, keeps that picture.
_MOST_STRETCH = 3


@dataclass(frozen=True)
class SourceRange:
    """From `start_s` to `end_s` of the output, `source` runs from `from_s` to `to_s`. It may stand still or go back."""

    source: str
    start_s: float
    end_s: float
    from_s: float
    to_s: float
    gain: float = 1

    @property
    def duration_s(self) -> float:
        return self.end_s - self.start_s

    @property
    def speed(self) -> float:
        used_s = self.to_s - self.from_s
        if abs(abs(used_s) - self.duration_s) < _ROUNDING_S:
            return 1 if used_s > 0 else -1
        return used_s / self.duration_s

    def source_s(self, time_s: float) -> float:
        return self.from_s + (time_s - self.start_s) * self.speed


def layers(take: Take, names: Iterable[str]) -> list[list[SourceRange]]:
    """Return all that is heard of those inputs, in as many rows as play at once. The first row is the bottom layer."""
    wanted, rows = set(names), list[list[Piece]]()
    for piece in (piece for piece in take.pieces if piece.origin.source in wanted and piece.span.frames):
        free = (row for row in rows if not intersection([each.span for each in row], [piece.span]))
        if (row := next(free, None)) is None:
            rows.append(row := [])
        row.append(piece)
    return [_merged([_range_of(piece, take.clip.rate_hz) for piece in row]) for row in rows]


def for_picture(take: Take, films_s: Mapping[str, float]) -> list[SourceRange]:
    """Return ranges that cover the whole take, from the films whose sound has those lengths."""
    taken, found = list[Span](), []
    for piece in (piece for piece in take.pieces if piece.origin.source in films_s):
        parts = intersection(complement(taken, take.clip.frames), [piece.span])
        found += [_range_of(piece.within(part), take.clip.rate_hz) for part in parts]
        taken = union([*taken, piece.span])
    end_s = take.clip.duration_s
    if not (found := _merged(found)):  # All of the sound was replaced.
        return [SourceRange(next(iter(films_s)), 0, end_s, 0, end_s)]
    first, last = found[0], found[-1]
    opening = SourceRange(first.source, 0, 0, 0, 0)
    closing = SourceRange(last.source, end_s, end_s, films_s[last.source], films_s[last.source])
    covered = []
    for before, after in zip([opening, *found], [*found, closing], strict=True):
        hole = SourceRange(before.source, before.end_s, after.start_s, before.to_s, after.from_s)
        if hole.duration_s > 0:
            if before.source != after.source or not 1 / _MOST_STRETCH < hole.speed < _MOST_STRETCH:
                still_s = after.from_s if before is opening else before.to_s - _ROUNDING_S * before.speed
                hole = replace(hole, from_s=still_s, to_s=still_s)
            covered.append(hole)
        covered.append(after)
    return _merged(covered[:-1])


def is_untouched(ranges: Sequence[SourceRange], source_s: float) -> bool:
    """Return whether the ranges are one source, whole and at its own speed."""
    first = ranges[0]
    edges = (first.start_s, first.from_s, first.end_s - source_s, first.to_s - source_s)
    return len(ranges) == 1 and all(abs(edge) < _ROUNDING_S for edge in edges)


def _range_of(piece: Piece, rate_hz: int) -> SourceRange:
    start, end = piece.span
    return SourceRange(piece.origin.source, start / rate_hz, end / rate_hz, piece.source_s(start), piece.source_s(end))


def _merged(ranges: Iterable[SourceRange]) -> list[SourceRange]:
    """Sort the ranges, and make one of those that run on without a cut."""
    merged: list[SourceRange] = []
    for used in sorted(ranges, key=lambda each: each.start_s):
        if merged and _runs_on(merged[-1], used):
            merged[-1] = replace(merged[-1], end_s=used.end_s, to_s=used.to_s)
        else:
            merged.append(used)
    return merged


def _runs_on(before: SourceRange, after: SourceRange) -> bool:
    errors_s = (before.end_s - after.start_s, before.to_s - after.from_s, before.source_s(after.end_s) - after.to_s)
    return before.source == after.source and all(abs(error_s) < _ROUNDING_S for error_s in errors_s)
