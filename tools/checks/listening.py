"""These claims check a step by analysing its output afresh."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tools.audio import timemap
from tools.audio.clip import Clip
from tools.audio.levels import db_to_gain
from tools.audio.measures import envelope_db
from tools.audio.spans import Span, complement, intersection, union
from tools.audio.take import Take
from tools.backends.capabilities import EVENT_DETECTOR, VOICE_DETECTOR
from tools.edit import Edit
from tools.errors import ToolError, Unavailable
from tools.locate.finder import Finder
from tools.result import Cause, Check, Claim
from tools.scene import listing
from tools.scene.entries import Word, overlap
from tools.scene.scene import Scene
from tools.scene.target import Target
from tools.sources.overlaps import sound_of
from tools.text import phrases
from tools.text.descriptions import names_background, stem_of

WHOLE_S = 90  # In longer audio, only the surroundings of the edit are analysed again.
AROUND_S = 8
WORDY = ("word", "sentence", "number", "filler")
GAPS = ("silence", "pause", "beat")  # These are not things that can be heard again.
FAINT = 0.03


@dataclass(frozen=True)
class ListeningChecks:
    """`spans` are where `target` was found in the step's input, and `take` is the step's result."""

    edit: Edit
    target: Target | None
    spans: Sequence[Span]
    take: Take

    def gone(self) -> list[Claim]:
        """Claim that the target is no longer heard where it was, and that everything else still is."""
        return [*self._counted("gone", lambda count, own: count - own), *self.others_remain()]

    def others_remain(self) -> list[Claim]:
        rest = [self.edit.mix.whole] if self._apart_from_speech else complement(self.spans, self.edit.mix.frames)
        return self._claims("others remain", lambda output: self._remains(output, rest))

    def alone(self) -> list[Claim]:
        kept = [] if self._apart_from_speech else self.spans
        return self._claims("only it remains", lambda output: self._remains(output, kept, only=True))

    def still_there(self, copies: int = 0) -> list[Claim]:
        return self._counted("still heard", lambda count, own: count + own * copies)

    def _counted(self, name: str, expected: Callable[[float, float], float]) -> list[Claim]:
        audible = [content for content in self._contents if content.each not in GAPS]
        return self._claims(name, self._count(audible, expected)) if audible else []

    def _claims(self, name: str, listen: Callable[[Clip], tuple[bool, str]]) -> list[Claim]:
        def claim(output: Clip) -> Check:
            try:
                passed, evidence = listen(output)
            except Unavailable as error:
                return Check(name=name, passed=None, evidence=f"it could not be heard again: {error}")
            cause: Cause = "seed" if self.edit.separated else "target"
            return Check(name=name, passed=passed, evidence=evidence, blames=cause)

        return [claim] if self.target and self._contents else []

    @property
    def _contents(self) -> list[Target]:
        """Return what the target itself is, without what it lies before or after."""
        members = [self.target, *(self.target.any_of or [])] if self.target else []
        # A part's name or a topic may match something else once the part is gone, so listen for its kind.
        contents = (member.model_copy(update={"name": None, "about": None}).content for member in members)
        return [content for content in contents if content]

    @property
    def _apart_from_speech(self) -> bool:
        """Return whether the target is a sound that was separated from any speech around it."""
        sounds = [sound_of(content) for content in self._contents]
        return self.edit.separated and all(sound and stem_of(sound) != "vocals" for sound in sounds)

    @property
    def _heard_in(self) -> list[Span]:
        clip = self.edit.mix
        around = union(span.widened(clip.to_frames(AROUND_S), clip.frames) for span in self.spans)
        return [clip.whole] if clip.duration_s <= WHOLE_S or not around else around

    def _scenes(self, output: Clip) -> tuple[Scene, Scene]:
        if self._heard_in == [self.edit.mix.whole]:
            return self.edit.context.scene(self.edit.mix), self.edit.context.scene(output)
        anchors = [anchor for span in self._heard_in for anchor in timemap.anchors_of(self.edit.take.pieces, span)]
        after = union([*timemap.spans_of(self.take.pieces, anchors), *self.take.footprint])
        return self.edit.context.scene(self.edit.mix.gathered(self._heard_in)), self.edit.context.scene(
            output.gathered(after)
        )

    def _within(self, spans: Sequence[Span]) -> list[Span]:
        """Map spans of the input to the excerpt that is analysed again."""
        found, start = [], 0
        for part in self._heard_in:
            found += [span.shifted(start - part.start) for span in intersection(spans, [part])]
            start += part.frames
        return found

    def _count(
        self, contents: Sequence[Target], expected: Callable[[float, float], float]
    ) -> Callable[[Clip], tuple[bool, str]]:
        """Return a test of how much of the target is heard.

        Words and fillers are counted. Speech and sounds are timed, since their parts run together.
        """

        def listen(output: Clip) -> tuple[bool, str]:
            (before, after), own, passed, evidence = self._scenes(output), self._within(self.spans), True, []
            for content in contents:
                counted = bool(content.words and not content.each) or content.each in ("number", "filler")
                if self.edit.separated and (sound := sound_of(content)):
                    was, now = _strengths(before, after, sound, own)
                    passed &= now <= 0.5 * was + FAINT / 2 if expected(1, 1) == 0 else now >= 0.25 * was
                    strength = "is still heard" if now > 0.5 * was + FAINT / 2 else "is faint or gone"
                    evidence.append(f"{listing.quoted(sound)} {strength}")
                    continue
                old, new = (_occurrences(scene, content) for scene in (before, after))
                if counted:
                    were, changed, are = len(old), sum(2 * overlap(s, own) > s.frames for s in old), len(new)
                    passed &= are == expected(were, changed)
                    evidence.append(f"{_name(content)} is heard {are} times, and was {were}, of which {changed} edited")
                else:
                    frames = (sum(s.frames for s in old), sum(overlap(s, own) for s in old), sum(s.frames for s in new))
                    were_s, changed_s, are_s = (each / output.rate_hz for each in frames)
                    right = abs(are_s - expected(were_s, changed_s)) <= 0.1 + 0.35 * changed_s + 0.08 * were_s
                    if not right and (sound := sound_of(content)) and expected(were_s, changed_s) < 0.1:
                        # Once the sound is gone, a detector may offer the next best thing.
                        right = after.likeness(sound) <= 0.3 * before.likeness(sound)
                    passed &= right and (were_s > 0 or not expected(1, 1))  # what was never there is not still there
                    earlier = f"was {were_s:.1f} s, of which {changed_s:.1f} s edited"
                    evidence.append(f"{_name(content)} is heard for {are_s:.1f} s, and {earlier}")
            return passed, "; ".join(evidence)

        return listen

    def _remains(self, output: Clip, kept: Sequence[Span], only: bool = False) -> tuple[bool, str]:
        (before, after), kept = self._scenes(output), self._within(kept)
        if not any(content.words or content.each in WORDY for content in self._contents):
            if not before.has(VOICE_DETECTOR):
                raise Unavailable("no voice detector is available")
            wanted_s = sum(overlap(span, kept) for span in before.speech) / output.rate_hz
            heard_s = sum(span.frames for span in after.speech) / output.rate_hz
            passed = abs(heard_s - wanted_s) <= 0.5 + 0.2 * wanted_s
            return passed, f"{heard_s:.1f} s of speech is heard, where {wanted_s:.1f} s should be"
        words = [word for word in before.words if 2 * overlap(word.span, kept) > word.span.frames]
        wanted = [word.text for word in words]

        def kept_in(heard: Sequence[Word]) -> bool:
            texts = [word.text for word in heard]
            return (
                min(phrases.likeness(wanted, texts), phrases.likeness(texts, wanted) if only and wanted else 1) >= 0.7
            )

        # Whisper may stop at a beep, or make little of a few words, where the second model carries on.
        passed = kept_in(after.transcript) or kept_in(after.other_words)
        return (
            passed,
            f"{listing.spoken(after.transcript, 25)} is heard, where {listing.spoken(words, 25)} should be",
        )


def _strengths(before: Scene, after: Scene, sound: str, spans: Sequence[Span]) -> tuple[float, float]:
    """Score a sound before and after the edit, since separation leaves a trace that a detector may still find."""
    old, new = (Scene(each.clip.gathered(spans), each.backends) for each in (before, after))
    if names_background(sound):  # It has no name to listen for, but it sets the level of the quietest moments.
        was_db, now_db = (float(np.percentile(envelope_db(each.clip, 0.05), 15)) for each in (old, new))
        return 1, db_to_gain(now_db - was_db)
    if not before.has(EVENT_DETECTOR) or (was := old.likeness(sound)) <= FAINT:
        raise Unavailable(f"{listing.quoted(sound)} was not recognised before the edit either")
    return was, new.likeness(sound)


def _occurrences(scene: Scene, content: Target) -> list[Span]:
    """Find the content in the scene. Speakers and sentences count as speech, since a removal renumbers them."""
    try:
        if content.words and not content.each:
            return Finder(scene).phrase(content.words)
        if content.each in ("number", "filler", "sound") or content.sound:
            return intersection(
                Finder(scene).find(content), scene.edges.islands if not content.each else [scene.clip.whole]
            )
        return scene.speech
    except Unavailable:
        raise
    except ToolError:
        return []


def _name(content: Target) -> str:
    if named := content.sound or (not content.each and content.words):
        return listing.quoted(named)
    return f"a {content.each}" if content.each in ("number", "filler", "sound") else "speech"
