"""Synthesise parts to accompany a piece of music: drums on its beats, and notes in its key."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from tools.audio.clip import Clip, Samples
from tools.audio.copy_on_write import added_to, patched
from tools.audio.filters import band_passed
from tools.audio.levels import level_db, window
from tools.audio.psola import revoiced
from tools.audio.spans import Span
from tools.audio.stretch import SECTION_S, quiet_places
from tools.music import rhythm

SCALES = {"major": (0, 2, 4, 5, 7, 9, 11), "minor": (0, 2, 3, 5, 7, 8, 10)}


def scale_of(key: str) -> list[int]:
    """Return the notes of the key's scale in semitones above C, from the keynote up."""
    note, mode = key.split()
    return [rhythm.NOTES.index(note) + step for step in SCALES[mode]]


def drums(clip: Clip, beats: Sequence[int], seed: int) -> Clip:
    """Alternate a kick and a snare, with a hi-hat on each beat and a softer one between beats.

    The kick falls on the beats that have more bass.
    """
    time_s = np.arange(clip.to_frames(0.3)) / clip.rate_hz
    noise = clip.holding(np.random.default_rng(seed).standard_normal((1, len(time_s))))
    kick = np.sin(2 * np.pi * (50 * time_s + 3 * (1 - np.exp(-time_s / 0.03)))) * np.exp(-time_s / 0.07)
    snare = band_passed(noise, 900, 9000, 2).samples[0] * 0.5 + 0.5 * np.sin(2 * np.pi * 190 * time_s)
    hat = band_passed(noise, min(6000, clip.rate_hz / 3), None, 2).samples[0] * 0.25 * np.exp(-time_s / 0.015)
    lows = band_passed(clip.converted(clip.rate_hz, 1), None, 150, 2)
    heavy = int(
        np.argmax([level_db(lows.gathered([Span(at, at + len(time_s)) for at in beats[n::2]])) for n in (0, 1)])
    )
    edges = window(len(time_s), clip.to_frames(0.001), clip.to_frames(0.05))
    low, high, off = (hit * edges for hit in (hat + kick, hat + snare * np.exp(-time_s / 0.05), 0.4 * hat))
    hits = [(at, low if n % 2 == heavy else high) for n, at in enumerate(beats)]
    hits += [((one + other) // 2, off) for one, other in pairwise(beats)]
    additions = [(Span(at, at + len(hit)), partial(_part_of, hit)) for at, hit in hits]
    return added_to(lows.silence(clip.frames), additions)


def _part_of(hit: Samples, span: Span) -> Samples:
    return hit[span.start : span.end]


def chords(clip: Clip, key: str, changes: Sequence[int], bass: bool = False) -> Clip:
    """Play the key's best-fitting triad between each two chord changes, or only its root if `bass` is set."""
    scale, spans = scale_of(key), list(map(Span, changes, changes[1:]))
    triads = [[scale[(degree + step) % 7] % 12 for step in (0, 2, 4)] for degree in range(7)]

    def chord(span: Span) -> Clip:
        weights = rhythm.chroma(clip[span])
        triad = max(triads, key=lambda notes: weights[notes].sum() + 0.2 * weights[notes[0]])
        time_s = np.arange(span.frames) / clip.rate_hz
        notes = [33 + (triad[0] - 33) % 12] if bass else [57 + (note - 57) % 12 for note in triad]
        hz = np.outer(440 * 2 ** ((np.array(notes) - 69) / 12), [1, 2, 3, 4])
        wave = np.einsum("npt,p->t", np.sin(2 * np.pi * hz[..., None] * time_s), [1, 0.4, 0.12, 0.08])
        edge = clip.to_frames(0.01 if bass else 0.06)
        return clip.holding((wave * np.exp(-time_s * 1.5 * bass) * window(span.frames, edge, edge))[None])

    return patched(clip.channel(0).silence(clip.frames), dict(zip(spans, Clip.spooled(map(chord, spans)), strict=True)))


def harmony(lead: Clip, key: str, degrees: int) -> Clip:
    """Return a second voice that lies `degrees` scale steps away from a single melodic line."""
    from scipy.ndimage import median_filter

    ladder = np.array([12 * octave + note for octave in range(-1, 12) for note in scale_of(key)])

    def contour(_: Samples, hz: Samples) -> Samples:
        notes = median_filter(69 + 12 * np.log2(hz / 440), 9, mode="nearest")
        rungs = np.abs(notes[:, None] - ladder).argmin(1)
        return np.asarray(hz * 2 ** ((ladder[rungs + degrees] - ladder[rungs]) / 12))

    edges = [0, *(quiet_places(lead, SECTION_S) if lead.is_long else []), lead.frames]
    return Clip.joined(Clip.spooled(revoiced(lead[Span(*each)], contour) for each in pairwise(edges)))
