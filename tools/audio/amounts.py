"""Convert amounts in everyday units to signal-processing numbers. None means that no amount was stated."""

from typing import Annotated, Literal, TypeVar, get_args

from pydantic import Field

from tools.audio.levels import gain_to_db
from tools.errors import ToolError

# The intervals are in order of size, from one semitone up.
Interval = Literal[
    "half step",
    "whole step",
    "minor third",
    "major third",
    "fourth",
    "tritone",
    "fifth",
    "minor sixth",
    "major sixth",
    "minor seventh",
    "major seventh",
    "octave",
]
Note = Literal["C", "C#", "Db", "D", "D#", "Eb", "E", "F", "F#", "Gb", "G", "G#", "Ab", "A", "A#", "Bb", "B"]
Tempo = Annotated[float, Field(gt=0, le=1000)]
Value = TypeVar("Value")
Change = tuple[Value | None, Value | None]  # (old value, new value)
NATURALS = {"C": 0, "D": 2, "E": 4, "F": 5, "G": 7, "A": 9, "B": 11}


def gain_db(louder: bool, db: float | None, percent: float | None, factor: float | None) -> float | None:
    sign = 1 if louder else -1
    if percent is not None:
        factor = max(0, 1 + sign * percent / 100)
    if factor is not None:
        db = gain_to_db(factor)
        sign = -1 if factor < 1 else sign  # Half is quieter, whatever else was said.
    return db and sign * abs(db)


def speed_factor(
    faster: bool, factor: float | None, percent: float | None, to_percent: float | None, bpm: Change[float]
) -> float | None:
    if tempos := _both(bpm, "from_bpm and to_bpm"):
        return tempos[1] / tempos[0]
    if percent is not None:
        return 1 + percent / 100 if faster else 1 - percent / 100
    if to_percent is not None:
        return to_percent / 100
    if factor is not None and factor > 1 and not faster:  # "Twice as slow" is half the speed.
        return 1 / factor
    return factor


def shift_semitones(
    higher: bool, semitones: float | None, octaves: float | None, interval: Interval | None, keys: Change[Note]
) -> float | None:
    """Return the size of the pitch shift, without its sign."""
    if notes := _both(keys, "from_key and to_key"):
        old, new = (NATURALS[key[0]] + key.count("#") - key.count("b") for key in notes)
        return (new - old if higher else old - new) % 12
    if octaves is not None:
        return 12 * octaves
    if interval:
        return get_args(Interval).index(interval) + 1
    return semitones and abs(semitones)


def _both(change: Change[Value], names: str) -> tuple[Value, Value] | None:
    old, new = change
    if old is not None and new is not None:
        return old, new
    if change != (None, None):
        raise ToolError(f"give both {names}")
    return None
