"""Find the faults of a spoken recording that lie at certain moments."""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np

from tools.audio import blemishes
from tools.audio.levels import level_db
from tools.audio.measures import active_level_db
from tools.audio.spans import Span, complement, intersection, touching, union
from tools.audio.voicing import pitch_hz
from tools.backends.capabilities import DIARIZER
from tools.scene import pauses, units
from tools.scene.entries import Word, overlap
from tools.scene.scene import Scene

Fault = Literal["hum", "hiss", "dc offset", "clicks", "sibilance", "breaths", "fillers", "retakes"]
SPOKEN: tuple[Fault, ...] = ("fillers", "retakes")
CLEAN_DB = 12  # A cut is clean where the sound is this far below that of what is cut.
LONGEST_TAKE = 30  # words
LONGEST_ASIDE = 7  # words between a take and its retake
APOLOGY = re.compile(r"sorry|again|oops|rephrase")


def spans(scene: Scene, fault: Fault) -> list[Span]:
    match fault:
        case "clicks":
            return blemishes.clicks(scene.clip)
        case "sibilance":
            return blemishes.sibilants(scene.clip)
        case "breaths":
            return _breaths(scene)
        case "fillers":
            return units.fillers(scene)
        case "retakes":
            return _retakes(scene)
    return []


def cuts_cleanly(scene: Scene, span: Span) -> bool:
    """Return whether both edges lie in quiet, so that no sliver is left and no neighbour is clipped."""
    clip, most_db = scene.clip, scene.edges.peak_db(span) - CLEAN_DB
    edges = [Span(at, at).widened(clip.to_frames(0.008), clip.frames) for at in span if 0 < at < clip.frames]
    return all(level_db(clip[edge]) < most_db for edge in edges)


def _breaths(scene: Scene) -> list[Span]:
    """Find the soft, unpitched sounds that stand apart from the words, shortly before or after them."""
    clip, frames = scene.clip, scene.clip.to_frames
    if not (speech := pauses.speech_of(scene)):
        return []
    most_db = active_level_db(clip.gathered(speech)) - 10
    between = complement((span.widened(frames(pauses.GUARD_S), clip.frames) for span in speech), clip.frames)
    near = [span.widened(frames(0.6), clip.frames) for span in speech]
    return [
        span
        for span in touching(intersection(pauses.over_bed(clip), between), near)
        if frames(0.15) <= span.frames <= frames(1)
        if level_db(clip[span]) < most_db and np.isfinite(pitch_hz(clip[span])).mean() < 0.2
    ]


def _retakes(scene: Scene) -> list[Span]:
    """Find the words that a speaker broke off or got wrong, and then said again. The last take stays."""
    words, found = [word for word in scene.words if not units.is_filler(word)], []
    texts = [units.bare(word) for word in words]
    for first in range(len(words)):
        for again in range(first + 2, min(len(words) - 1, first + LONGEST_TAKE)):
            same = 0
            while first + same < again and again + same < len(texts) and texts[first + same] == texts[again + same]:
                same += 1
            if (
                same >= 2
                and _is_abandoned(words[first:again], same)
                and _one_speaker(scene, words[first], words[again])
            ):
                found.append(Span(words[first].span.start, words[again].span.start))
                break
    return union(found)


def _is_abandoned(take: Sequence[Word], same: int) -> bool:
    """Sentences that only begin alike are no retakes, so what follows the shared words must be a slip or an apology."""
    rest = take[same:]
    if not rest:
        return not all(units.NUMBER.fullmatch(units.bare(word)) for word in take)
    if len(rest) == 1 and same >= 3 and rest[0].text.endswith(("-", "...", "…")):
        return True
    return len(rest) <= LONGEST_ASIDE and same >= 3 and any(APOLOGY.fullmatch(units.bare(word)) for word in rest)


def _one_speaker(scene: Scene, one: Word, other: Word) -> bool:
    if not scene.has(DIARIZER) or not scene.turns:
        return True
    return len({max(scene.turns, key=lambda turn: overlap(w.span, [turn.span])).speaker for w in (one, other)}) == 1
