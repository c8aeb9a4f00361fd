"""Name General MIDI instruments, and write simple notes for them over a run of chords."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from tools.audio.clip import Clip
from tools.audio.spans import Span
from tools.music import accompaniment, composing, rhythm
from tools.music.soundfont import DRUM_KIT


class Instrument(NamedTuple):
    program: int
    key: int  # the lowest note that it is given, or the drum that it is
    manner: Literal["broken", "held", "line", "hits"]


class Chord(NamedTuple):
    times_s: list[float]  # when each of its beats starts, and when the last ends
    triad: list[int]  # in semitones above C, the root first


PIANO = Instrument(0, 55, "broken")
# A longer name stands before any name that it contains.
INSTRUMENTS = {
    r"electric piano|rhodes": Instrument(4, 55, "broken"),
    r"(?:grand )?piano|keyboard": PIANO,
    r"harpsichord": Instrument(6, 55, "broken"),
    r"glockenspiel": Instrument(9, 72, "broken"),
    r"music box": Instrument(10, 72, "broken"),
    r"vibraphone": Instrument(11, 60, "broken"),
    r"marimba": Instrument(12, 55, "broken"),
    r"xylophone": Instrument(13, 67, "broken"),
    r"(?:church |pipe )?organ": Instrument(19, 55, "held"),
    r"accordion": Instrument(21, 55, "held"),
    r"harmonica": Instrument(22, 62, "line"),
    r"electric guitar": Instrument(27, 52, "broken"),
    r"(?:classical|nylon|spanish) guitar": Instrument(24, 50, "broken"),
    r"guitar": Instrument(25, 50, "broken"),
    r"violin|fiddle": Instrument(40, 67, "line"),
    r"viola": Instrument(41, 57, "line"),
    r"cello": Instrument(42, 45, "line"),
    r"harp": Instrument(46, 55, "broken"),
    r"string(?: ensemble| section| orchestra)?": Instrument(48, 55, "held"),
    r"choir": Instrument(52, 55, "held"),
    r"trumpet": Instrument(56, 60, "line"),
    r"trombone": Instrument(57, 46, "line"),
    r"tuba": Instrument(58, 34, "line"),
    r"french horn": Instrument(60, 53, "line"),
    r"brass(?: section)?": Instrument(61, 55, "held"),
    r"sax(?:ophone)?": Instrument(66, 53, "line"),
    r"oboe": Instrument(68, 64, "line"),
    r"bassoon": Instrument(70, 43, "line"),
    r"clarinet": Instrument(71, 58, "line"),
    r"pan ?(?:flute|pipe)": Instrument(75, 67, "line"),
    r"flute": Instrument(73, 69, "line"),
    r"synth(?:esi[sz]er)?(?: pad)?": Instrument(89, 55, "held"),
    r"sitar": Instrument(104, 55, "broken"),
    r"banjo": Instrument(105, 55, "broken"),
    r"kalimba": Instrument(108, 60, "broken"),
    r"(?:hand ?)?clap": Instrument(DRUM_KIT, 39, "hits"),
    r"tambourine": Instrument(DRUM_KIT, 54, "hits"),
    r"bongo": Instrument(DRUM_KIT, 60, "hits"),
    r"conga": Instrument(DRUM_KIT, 63, "hits"),
    r"shaker|maraca": Instrument(DRUM_KIT, 70, "hits"),
}
IDLE = re.compile(r"\b(?:with|on|play(?:ing|ed)|solo|line|layer|chords?|rhythm|harmony|arpeggios?)\b")


def instruments(description: str) -> list[Instrument]:
    """Return the instruments named, or none if a word asks for more than plain playing, such as a style."""
    rest, found = description, []
    for pattern, instrument in INSTRUMENTS.items():
        rest, count = re.subn(rf"\b(?:{pattern})s?\b", " ", rest)
        strummed = instrument.manner == "broken" and "chord" in description
        found += [instrument._replace(manner="held") if strummed else instrument] if count else []
    rest = IDLE.sub(" ", rest).strip(" ,")
    return found if not rest or composing.PLAIN.fullmatch(rest) else []


def progression(description: str, duration_s: float, seed: int) -> list[Chord]:
    """Return the chords of new music, in the mood that the description asks for."""
    beat_s, chords = composing.mood(description)
    keynote, count = int(np.random.default_rng(seed).integers(12)), int(np.ceil(duration_s / beat_s / 8))
    return [
        Chord(
            [(8 * bar + beat) * beat_s for beat in range(9)], [(keynote + root + step) % 12 for step in (0, third, 7)]
        )
        for bar, (root, third) in enumerate((chords * count)[:count])
    ]


def heard_chords(clip: Clip, key: str, beats_s: Sequence[float]) -> list[Chord]:
    """Return the key's best-fitting triad for each two beats of the music."""
    scale, times_s = (
        accompaniment.scale_of(key),
        [*(at_s for at_s in beats_s if at_s < clip.duration_s), clip.duration_s],
    )
    triads = np.array([[scale[(degree + step) % 7] % 12 for step in (0, 2, 4)] for degree in range(7)])
    chords = []
    for own_s in (times_s[first : first + 3] for first in range(0, len(times_s) - 1, 2)):
        weights = rhythm.chroma(clip[Span(clip.to_frames(own_s[0]), clip.to_frames(own_s[-1]))])[triads]
        chords.append(Chord(own_s, triads[(weights @ [1.2, 1, 1]).argmax()].tolist()))
    return chords


def notes(instrument: Instrument, chords: Sequence[Chord], seed: int) -> Iterator[tuple[float, float, int, float]]:
    """Yield each note's start and length in seconds, MIDI key and strength. Only the chords' own notes are played."""
    random, low, last, count = np.random.default_rng(seed), instrument.key, instrument.key + 7, 0
    for times_s, triad in chords:
        keys, end_s = sorted(low + (note - low) % 12 for note in triad), times_s[-1]
        if instrument.manner == "held":
            yield from ((times_s[0], end_s - times_s[0], key, 0.7) for key in keys)
        elif instrument.manner == "line":
            for start_s, stop_s in pairwise([*times_s[:-1:2], end_s]):
                others = [key for key in (*keys, keys[0] + 12) if key != last]
                last = others[int(np.argsort(np.abs(np.array(others) - last), kind="stable")[random.integers(2)])]
                yield start_s, stop_s - start_s, last, 0.8
        elif instrument.manner == "hits":
            yield from ((start_s, 0.3, low, 0.9) for start_s in times_s[:-1])
        else:
            yield times_s[0], end_s - times_s[0], low - 12 + (triad[0] - low) % 12, 0.7
            for start_s in times_s[:-1]:
                key, count = [*keys, keys[0] + 12, keys[2], keys[1]][count % 6], count + 1
                yield start_s, end_s - start_s, key, round(random.uniform(0.6, 0.8), 2)
