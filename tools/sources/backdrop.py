"""Measure what goes on around a target, and so presumably under it. This needs no list of a scene's sounds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tools.audio import bed
from tools.audio.clip import Clip
from tools.audio.levels import db_to_gain, level_db
from tools.audio.measures import likeness
from tools.audio.spans import Span, complement, intersection, overlapping, runs, union
from tools.backends.capabilities import EVENT_DETECTOR, VOICE_DETECTOR
from tools.scene.scene import Scene
from tools.text.descriptions import BED_LABELS

NEAR_S, FLANK_S, LEAST_S = 6, 1.5, 0.25  # Within the first of a target, the second is sampled on each side.
TAIL_S = 0.1
FLOOR_PERCENTILE = 25
# Room tone can stand in for a floor that is further below the target than these: any, a named ambience, and music.
PLAIN_DB, NAMED_DB, MUSIC_DB = 24, 32, 38
HOLE_DB, OWN_SHARE = 10, 0.5
MUSICAL = 0.1
LONGEST_S = 30


@dataclass(frozen=True)
class Backdrop:
    """`flanks` are the nearest moments before and after `span` that hold neither the target nor speech."""

    scene: Scene
    span: Span
    flanks: list[list[Span]]

    @cached_property
    def floor_db(self) -> float:
        """Return the level of the quiet moments, on the side where they are quieter."""
        sides = (bed.levels_db(self.scene.clip.gathered(side)) for side in self.flanks)
        return min(float(np.percentile(side, FLOOR_PERCENTILE)) for side in sides)

    @cached_property
    def depth_db(self) -> float:
        """Return how far the floor lies below the target."""
        own = self.scene.clip[self.span]
        return float(np.percentile(bed.levels_db(own[Span(0, own.to_frames(LONGEST_S))]), 90)) - self.floor_db

    @property
    def is_heard(self) -> bool:
        if self.depth_db < PLAIN_DB or self.is_music:
            return True
        if self.depth_db > NAMED_DB or not self.scene.has(EVENT_DETECTOR):
            return False
        heard = self.scene.excerpt([span for side in self.flanks for span in side])
        return any(BED_LABELS.search(tag.label) for tag in heard.tags)

    @cached_property
    def is_music(self) -> bool:
        if self.depth_db > MUSIC_DB or not self.scene.has(EVENT_DETECTOR):
            return False
        return all(self.scene.excerpt(side).likeness("music") >= MUSICAL for side in self.flanks)

    def lost_s(self, after: Clip, depth_db: float = HOLE_DB) -> float:
        """Return for how long the edited audio has a hole where this should go on."""
        old, new = (bed.levels_db(clip[self.span]) for clip in (self.scene.clip, after))
        holes = runs((old > self.floor_db) & (new < self.floor_db - depth_db))
        return sum(hole.frames * bed.HOP_S for hole in holes if hole.frames * bed.HOP_S >= LEAST_S)

    def is_own(self, after: Clip) -> bool:
        """Return whether what is left is part of the old waveform, and no filler."""
        old, new = self.scene.clip[self.span], after[self.span]
        return likeness(old, new) > OWN_SHARE * db_to_gain(level_db(new) - level_db(old))


def backdrops(scene: Scene, spans: Sequence[Span], sound: str | None) -> list[Backdrop]:
    """Return the backdrop of each occurrence of the sound, or of each utterance if `sound` is None."""
    clip, speech = scene.clip, scene.speech if scene.has(VOICE_DETECTOR) else []
    # The next knock of a run is no backdrop, and nor is the rest of a piece of music.
    busy = [*spans, *speech, *scene.sound(sound)] if sound and scene.has(EVENT_DETECTOR) else [*spans, *speech]
    if not sound:
        spans, busy = intersection(speech, spans), speech
    free = complement((span.widened(clip.to_frames(TAIL_S), clip.frames) for span in busy), clip.frames)
    least = clip.to_frames(LEAST_S)

    def around(span: Span) -> Backdrop:
        near = span.widened(clip.to_frames(NEAR_S), clip.frames)
        sides = Span(near.start, span.start), Span(span.end, near.end)
        before, after = (intersection(overlapping(free, side), [side]) for side in sides)
        flanks = _nearest(clip, before[::-1], backwards=True), _nearest(clip, after, backwards=False)
        return Backdrop(scene, span, [side for side in flanks if sum(each.frames for each in side) >= least])

    found = map(around, union(spans, clip.to_frames(LEAST_S + 2 * TAIL_S)))
    return [each for each in found if each.flanks]


def _nearest(clip: Clip, free: Sequence[Span], backwards: bool) -> list[Span]:
    found, left = [], clip.to_frames(FLANK_S)
    for span in free:
        frames = min(left, span.frames)
        found.append(Span(span.end - frames, span.end) if backwards else Span(span.start, span.start + frames))
        left -= frames
    return union(found)
