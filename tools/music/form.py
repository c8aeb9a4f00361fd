"""Estimate the bars and the sections of a piece of music from its beats."""

from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from tools.audio.clip import Clip, Samples
from tools.audio.levels import level_db
from tools.audio.spans import Span, complement, runs, union
from tools.music import rhythm

Section = Literal["intro", "verse", "chorus", "outro"]
ALIKE = 0.6  # Two bars repeat each other if their notes correlate this well.
SECTION_BARS = 4
PLAIN_DB = 1.5


class Form(NamedTuple):
    sections: dict[Section, list[Span]]
    is_plain: bool  # whether the chorus both returns and stands out, so that a listener would pick the same


def bars(clip: Clip, beats: list[Span]) -> list[Span]:
    """Group beats in fours, or in threes if that is plainly better, from the beat at which chords and accents fall."""
    if len(beats) < 8:
        return []
    notes = _notes(clip, beats)
    changes = np.append(np.nan, 1 - (notes[1:] * notes[:-1]).sum(1))
    changes[0] = np.nanmean(changes)
    accents = np.array([level_db(clip[Span(beat.start, beat.start + beat.frames // 3)]) for beat in beats])
    weights = (changes - changes.mean()) / 0.2 + (accents - accents.mean()) / 4
    scores = {(size, first): float(weights[first::size].mean()) for size in (4, 3) for first in range(size)}
    # Most music is in four, and most recordings start on the first beat of a bar.
    size, first = max(scores, key=lambda each: scores[each] - 0.25 * (each[0] == 3) + 0.15 * (each[1] == 0))
    return [Span(beats[n].start, beats[n + size - 1].end) for n in range(first, len(beats) - size + 1, size)]


def form(clip: Clip, measures: list[Span]) -> Form:
    """Take the loudest passage that returns for the chorus, and name the rest by where it lies."""
    if len(measures) < 3 * SECTION_BARS:
        return Form({}, False)
    notes, levels = _notes(clip, measures), np.array([level_db(clip[bar]) for bar in measures])
    alike = (notes @ notes.T > ALIKE) & (np.abs(levels[:, None] - levels) < 3)
    loud = np.convolve(np.pad(levels, 1, "edge"), np.ones(3) / 3, "valid")
    ranked = np.sort(levels)
    # The bars are split into the two groups whose levels differ most.
    split = max(
        range(2, len(ranked) - 1),
        key=lambda n: n * (len(ranked) - n) * (ranked[n:].mean() - np.median(ranked[:n])) ** 2,
    )
    least = max((ranked[split - 1] + ranked[split]) / 2, float(np.median(levels)) - PLAIN_DB)
    passages = union(runs((levels > least) & (loud > least - 6)), 1)
    passages = [run for run in passages if run.frames >= SECTION_BARS]
    if not passages:
        return Form({}, False)

    def returns(one: Span, other: Span) -> bool:
        block = alike[one.start : one.end, other.start : other.end]
        return any(np.diagonal(block, lag).sum() >= 0.7 * min(block.shape) for lag in range(-one.frames, other.frames))

    again = [one for one in passages if any(returns(one, other) for other in passages if other != one)]
    chosen = again or [max(passages, key=lambda run: levels[run.start : run.end].mean())]
    choruses = [Span(measures[run.start].start, measures[run.end - 1].end) for run in chosen]
    rest = complement(choruses, clip.frames)
    sections: dict[Section, list[Span]] = {
        "chorus": choruses,
        "verse": [Span(one.end, other.start) for one, other in pairwise(choruses)],
        "outro": [span for span in rest if span.end == clip.frames],
    }
    if (opening := choruses[0].start) > measures[0].frames:
        # A first verse is about as long as the second, and what comes before it is the intro.
        verse = max(0, opening - sections["verse"][0].frames) if sections["verse"] else opening
        sections["intro"] = [Span(0, verse)] if verse > measures[0].frames else []
        sections["verse"] = [*union([Span(verse, opening)]), *sections["verse"]]
    stands_out = bool(rest) and level_db(clip.gathered(choruses)) > level_db(clip.gathered(rest)) + PLAIN_DB
    apart = all(other.start - one.end >= SECTION_BARS - 1 for one, other in pairwise(chosen))
    return Form(sections, bool(again) and apart and stands_out)


def _notes(clip: Clip, spans: list[Span]) -> Samples:
    notes = np.array([rhythm.chroma(clip[span]) for span in spans])
    notes -= notes.mean(1, keepdims=True)
    return np.asarray(notes / (np.linalg.norm(notes, axis=1, keepdims=True) + 1e-12))
