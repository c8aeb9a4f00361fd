"""Listen to a separation with models and measurements that had no part in it.

These listeners miss a leak of most sounds, so they can vouch only for a voice against music. For the rest, they can
find a fault but not rule one out. docs/results.md has their precision and recall.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tools.audio.clip import Clip
from tools.audio.levels import level_db
from tools.audio.measures import envelope_db
from tools.audio.spans import Span, complement, intersection, shared_frames, union
from tools.backends.capabilities import EVENT_DETECTOR, TRANSCRIBER, VOICE_DETECTOR
from tools.context import Context
from tools.result import Check
from tools.scene.listing import quoted
from tools.scene.scene import Scene
from tools.scene.target import Target
from tools.sources.overlaps import ANOTHER_VOICE, SPEECH, sound_of
from tools.text import descriptions, phrases

NO_LEAK = "no leak"
LONGEST_S = 90  # Longer audio is only sampled, and so is never vouched for.
GONE_DB, LEFT_DB = 18, 10  # how far the pauses fall when a bed is gone, and when it is plainly still there
KEPT_DB = 3
SAME_WORDS = 0.75
HEARD, FAINT = 0.2, 0.03
LEAST_PAUSE_S = 0.25


@dataclass(frozen=True)
class Separation:
    """`target` was removed from what `other` names, or else kept without it. Both clips share one timeline."""

    context: Context
    before: Clip
    after: Clip
    spans: Sequence[Span]
    target: Target
    other: str
    removed: bool

    def check(self) -> Check:
        passed, evidence = self._heard()
        if passed and self.before.duration_s > LONGEST_S:
            passed, evidence = None, f"in the first {LONGEST_S} s, {evidence}"
        return Check(name=NO_LEAK, passed=passed, evidence=evidence, blames="backend")

    def _heard(self) -> tuple[bool | None, str]:
        sound = sound_of(self.target) or ""
        is_voice = not sound or descriptions.stem_of(sound) == "vocals"
        with_voice = self.other == SPEECH or descriptions.names_accompaniment(sound)
        can_listen = self.context.backends.has(VOICE_DETECTOR, EVENT_DETECTOR)
        if not can_listen or self.other == ANOTHER_VOICE or not (is_voice or with_voice):
            return None, self._doubt
        start = self.spans[0].start if self.before.duration_s > LONGEST_S else 0
        heard = Span(start, min(self.before.frames, start + self.before.to_frames(LONGEST_S)))
        old, new = (self.context.scene(clip[heard]) for clip in (self.before, self.after))
        spans = [span.shifted(-start) for span in intersection(self.spans, [heard])]
        if is_voice == self.removed:
            return self._voice_gone(old, new, spans)
        is_music = old.may_be_song(spans) and (is_voice or descriptions.is_bed(sound))
        return self._voice_kept(old, new, spans, "music" if is_music else sound or self.other)

    @property
    def _doubt(self) -> str:
        return f"it sounds together with {self.other}, and only a listener can tell how cleanly they were separated"

    def _voice_gone(self, old: Scene, new: Scene, spans: Sequence[Span]) -> tuple[bool | None, str]:
        was_s, left_s = (shared_frames(each.speech, spans) / each.clip.rate_hz for each in (old, new))
        if left_s > 0.3 + 0.4 * was_s:
            return False, f"{left_s:.1f} s of {was_s:.1f} s of the voice is still heard"
        fall_db = _fall_db(old, new, _pauses(old, spans))
        is_clean = was_s > 1 and left_s <= 0.05 * was_s and new.excerpt(spans).likeness(SPEECH) < HEARD
        if is_clean and fall_db is not None and fall_db < KEPT_DB and new.is_music(spans):
            return True, f"no voice is heard, and the music between the words is within {abs(fall_db):.1f} dB"
        return None, self._doubt

    def _voice_kept(self, old: Scene, new: Scene, spans: Sequence[Span], sound: str) -> tuple[bool | None, str]:
        was, left = (each.excerpt(spans).likeness(sound) for each in (old, new))
        fall_db = _fall_db(old, new, _pauses(new, spans))
        if left >= max(HEARD, 0.5 * was):
            return False, f"{quoted(sound)} is still heard"
        if sound != "music" or fall_db is None:
            return None, self._doubt
        if fall_db < LEFT_DB:
            return False, f"between the words, the music fell by only {fall_db:.0f} dB"
        loud_db = [np.percentile(envelope_db(each.clip.gathered(spans), 0.05), 90) for each in (old, new)]
        is_clean = was >= HEARD and left < FAINT and fall_db >= GONE_DB and abs(loud_db[0] - loud_db[1]) < KEPT_DB
        if is_clean and _same_words(old, new):
            return True, f"the music fell by {fall_db:.0f} dB between the words, which are the same and as loud"
        return None, self._doubt


def _pauses(scene: Scene, spans: Sequence[Span]) -> list[Span]:
    """Return the gaps in the speech, without the tails of its words."""
    clip = scene.clip
    spoken = union(span.widened(clip.to_frames(0.1), clip.frames) for span in scene.speech)
    return intersection(complement(spoken, clip.frames), spans)


def _fall_db(old: Scene, new: Scene, spans: Sequence[Span]) -> float | None:
    if sum(span.frames for span in spans) < old.clip.to_frames(LEAST_PAUSE_S):
        return None
    return level_db(old.clip.gathered(spans)) - level_db(new.clip.gathered(spans))


def _same_words(old: Scene, new: Scene) -> bool:
    if not old.has(TRANSCRIBER):
        return False
    was, now = ([word.text for word in each.transcript] for each in (old, new))
    return bool(was) and phrases.likeness(was, now) >= SAME_WORDS
