"""Listen to a separation with models and measurements that had no part in it.

These listeners miss a leak of most sounds, so they can vouch only for a voice against music. For the rest, they can
find a fault but not rule one out. docs/results.md has their precision and recall.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from tools.audio.clip import Clip
from tools.audio.levels import level_db
from tools.audio.measures import envelope_db, likeness
from tools.audio.spans import Span, complement, describe, intersection, shared_frames, union
from tools.backends.capabilities import EVENT_DETECTOR, TRANSCRIBER, VOICE_DETECTOR
from tools.context import Context
from tools.result import Check
from tools.scene.listing import quoted
from tools.scene.scene import Scene
from tools.scene.target import Target
from tools.sources.backdrop import Backdrop, backdrops
from tools.sources.overlaps import ANOTHER_VOICE, SPEECH, sound_of
from tools.sources.rehearing import Block, Finding, talk, throughout
from tools.text import descriptions, phrases

NO_LEAK, REST_KEPT = "no leak", "rest kept"
GONE_DB, LEFT_DB = 18, 10  # how far the pauses fall when a bed is gone, and when it is plainly still there
KEPT_DB = 3
SAME_WORDS = 0.75
HEARD, FAINT = 0.2, 0.03
LEAST_PAUSE_S = 0.25
LOST_S = 1
SAME_WAVEFORM = 0.95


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
    _findings: list[Finding] = field(default_factory=list)

    def check(self) -> Check:
        sound = sound_of(self.target) or ""
        # The listeners take singing for speech or for music as they please, so they are no judges of a song.
        is_known = self.other != ANOTHER_VOICE and not descriptions.names_song_part(sound)
        is_with_voice = not sound or self.other == SPEECH
        passed, evidence = self._doubt
        if is_known and is_with_voice and self.context.backends.has(VOICE_DETECTOR, EVENT_DETECTOR):
            passed, evidence = throughout(self.before, self.spans, self._heard)
        return Check(name=NO_LEAK, passed=passed, evidence=evidence, blames="backend")

    def _heard(self, block: Block) -> Finding:
        old, new = (block.scene(self.context, clip) for clip in (self.before, self.after))
        spans, sound = block.within(self.spans), sound_of(self.target)
        voice_goes = (not sound) == self.removed
        if block.spans != [self.before.whole] and not shared_frames(old.speech, spans):
            finding = self._without_voice(old, new, spans, voice_goes)
        elif voice_goes:
            finding = self._voice_gone(old, new, spans)
        else:
            may_be_music = not sound or descriptions.is_music(sound) or descriptions.names_background(sound)
            is_music = may_be_music and old.may_be_song(spans)
            finding = self._voice_kept(old, new, spans, "music" if is_music else sound or self.other)
        if finding[0] and all(passed for passed, _ in self._findings) and old.speech and old.layers:
            # The listeners attend only to the voice and the music.
            finding = None, f"only a listener can tell what became of the {old.layers[0].name}"
        self._findings.append(finding)
        return finding

    @property
    def _doubt(self) -> Finding:
        return None, doubt(self.other)

    def _without_voice(self, old: Scene, new: Scene, spans: Sequence[Span], rest_stays: bool) -> Finding:
        """Judge a block of a long recording in which nobody speaks."""
        fall_db = _fall_db(old, new, spans)
        if fall_db is None or not old.is_music(spans):
            return self._doubt
        if rest_stays and abs(fall_db) < KEPT_DB and likeness(old.clip, new.clip) > SAME_WAVEFORM:
            return True, "the music is as it was"
        return (True, f"the music fell by {fall_db:.0f} dB") if fall_db >= GONE_DB and not rest_stays else self._doubt

    def _voice_gone(self, old: Scene, new: Scene, spans: Sequence[Span]) -> Finding:
        voices = old.speech, new.speech, talk(new)
        was_s, left_s, talk_s = (shared_frames(own, spans) / old.clip.rate_hz for own in voices)
        if talk_s > 0.3 + 0.4 * was_s:
            return False, f"{talk_s:.1f} s of {was_s:.1f} s of the voice is still heard"
        fall_db = _fall_db(old, new, _pauses(old, spans))
        is_clean = was_s > 1 and left_s <= 0.05 * was_s and new.excerpt(spans).likeness(SPEECH) < HEARD
        if is_clean and fall_db is not None and fall_db < KEPT_DB and new.is_music(spans) and _goes_on(old, new, spans):
            return True, f"no voice is heard, and the music between the words is within {abs(fall_db):.1f} dB"
        return self._doubt

    def _voice_kept(self, old: Scene, new: Scene, spans: Sequence[Span], sound: str) -> Finding:
        was, left = (each.excerpt(spans).likeness(sound) for each in (old, new))
        fall_db = _fall_db(old, new, _pauses(new, spans))
        if left >= max(HEARD, 0.5 * was):
            return False, f"{quoted(sound)} is still heard"
        if sound != "music" or fall_db is None:
            return self._doubt
        # A breath or a word that the voice detector missed stays in a pause, and says nothing about the music.
        if fall_db < LEFT_DB and _most_fall_db(old, new, _pauses(new, spans)) < LEFT_DB:
            return False, f"between the words, the music fell by only {fall_db:.0f} dB"
        loud_db = [np.percentile(envelope_db(each.clip.gathered(spans), 0.05), 90) for each in (old, new)]
        is_clean = was >= HEARD and left < FAINT and fall_db >= GONE_DB and abs(loud_db[0] - loud_db[1]) < KEPT_DB
        # Recognising words is slow, and of no use once an earlier block has left a doubt.
        if is_clean and all(passed for passed, _ in self._findings) and _same_words(old, new):
            return True, f"the music fell by {fall_db:.0f} dB between the words, which are the same and as loud"
        return self._doubt


def doubt(other: str) -> str:
    return f"it sounds together with {other}, and only a listener can tell how cleanly they were separated"


def rest_kept(around: Sequence[Backdrop], after: Clip, separated: bool) -> Check:
    """Check that each backdrop goes on through its span. Only a separator can be asked to do better.

    A brief dip leaves a doubt, since the bed may have had a rest there.
    """
    passed, evidence = True, "whatever was heard around it goes on"
    for each in around:
        where = describe([each.span], after.rate_hz)
        if (lost_s := each.lost_s(after)) and each.is_heard:
            evidence = f"at {where}, {lost_s:.1f} s of what goes on under it went too"
            if separated and lost_s >= min(LOST_S, each.span.frames / after.rate_hz / 3):
                return Check(name=REST_KEPT, passed=False, evidence=evidence, blames="backend")
            passed = False
        if passed and not separated and not each.is_own(after) and each.is_music:
            passed, evidence = False, f"at {where}, something else is in the place of the music under it"
    return Check(name=REST_KEPT, passed=passed or None, evidence=evidence)


def _goes_on(old: Scene, new: Scene, spans: Sequence[Span]) -> bool:
    """Return whether the music is about as loud under the words as between them, and never dips."""
    spoken = intersection(old.speech, spans)
    under_db, between_db = (level_db(new.clip.gathered(own)) for own in (spoken, _pauses(old, spans)))
    dips = (each.lost_s(new.clip, KEPT_DB) for each in backdrops(old, spans, None))
    return abs(under_db - between_db) < KEPT_DB and not any(dips)


def _pauses(scene: Scene, spans: Sequence[Span]) -> list[Span]:
    """Return the gaps in the speech, without the tails of its words."""
    clip = scene.clip
    spoken = union(span.widened(clip.to_frames(0.1), clip.frames) for span in scene.speech)
    return intersection(complement(spoken, clip.frames), spans)


def _fall_db(old: Scene, new: Scene, spans: Sequence[Span]) -> float | None:
    if sum(span.frames for span in spans) < old.clip.to_frames(LEAST_PAUSE_S):
        return None
    return level_db(old.clip.gathered(spans)) - level_db(new.clip.gathered(spans))


def _most_fall_db(old: Scene, new: Scene, spans: Sequence[Span]) -> float:
    """Return the fall that a quarter of the moments reach."""
    was_db, now_db = (envelope_db(each.clip.gathered(spans), 0.05) for each in (old, new))
    return float(np.percentile(was_db - now_db, 75))


def _same_words(old: Scene, new: Scene) -> bool:
    if not old.has(TRANSCRIBER):
        return False
    was, now = ([word.text for word in each.transcript] for each in (old, new))
    return bool(was) and phrases.likeness(was, now) >= SAME_WORDS
