"""Keep a file's musical key true when the edit changes the pitch."""

import re
from statistics import mode

from tools.audio import measures
from tools.audio.clip import Clip
from tools.audio.spans import Span, tiles
from tools.media.timeline import Timeline

_EXCERPTS, _EXCERPT_S = 5, 8
_NOTES = {"C": 0, "D": 2, "E": 4, "F": 5, "G": 7, "A": 9, "B": 11}
_MAJOR = ("C", "Db", "D", "Eb", "E", "F", "F#", "G", "Ab", "A", "Bb", "B")
_MINOR = ("C", "C#", "D", "Eb", "E", "F", "F#", "G", "G#", "A", "Bb", "B")
_ACCIDENTALS = {"": 0, "#": 1, "\u266f": 1, "b": -1, "\u266d": -1}
_NAMED = re.compile("([A-G])([#b\u266f\u266d]?)( ?(?:m|(?i:min|minor|maj|major))?)")
_ON_WHEEL = re.compile(r"(\d\d?)([ABabdm])")  # Camelot and Open Key number the keys round the circle of fifths.
_FIFTH = 7


def shift_semitones(original: Clip, timeline: Timeline) -> int | None:
    """Measure how far most of the input was transposed, or return None if it cannot be recognised in the output."""
    output, shifts = timeline.take.clip, []
    parts = [
        piece.within(part) for piece in timeline.pieces for part in tiles(piece.span, output.to_frames(_EXCERPT_S))
    ]
    longest = max((part.span.frames for part in parts), default=0)
    parts = [part for part in parts if part.span.frames > longest / 2]
    for part in parts[:: max(1, len(parts) // _EXCERPTS)]:
        before = original[Span(original.to_frames(part.origin.start_s), original.to_frames(part.origin.end_s))]
        before = before.holding(before.samples[:, ::-1]) if part.backwards else before
        if before.frames and (shift := measures.pitch_shift_semitones(before, output[part.span])) is not None:
            shifts.append(round(shift))
    return mode(shifts) if shifts else None


def transposed(key: str, semitones: int) -> str | None:
    """Return the key in the same notation, or None if that is not known."""
    if not semitones % 12:
        return key
    if found := _ON_WHEEL.fullmatch(key.strip()):
        return f"{(int(found[1]) - 1 + _FIFTH * semitones) % 12 + 1}{found[2]}"
    if found := _NAMED.fullmatch(key.strip()):
        names = _MINOR if found[3].strip().lower() in ("m", "min", "minor") else _MAJOR
        return names[(_NOTES[found[1]] + _ACCIDENTALS[found[2]] + semitones) % 12] + found[3]
    return None
