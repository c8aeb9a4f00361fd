"""These claims check a step by analysing its output afresh."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from tools.audio.clip import Clip
from tools.audio.levels import db_to_gain
from tools.audio.measures import envelope_db
from tools.audio.spans import Span, intersection, shared_frames, touching, union
from tools.audio.take import Take
from tools.backends.capabilities import EVENT_DETECTOR, VOICE_DETECTOR
from tools.edit import INPUT, Edit
from tools.errors import ToolError, Unavailable
from tools.locate.finder import Finder
from tools.result import Cause, Check, Claim
from tools.scene import listing
from tools.scene.entries import Word, overlap
from tools.scene.scene import Scene
from tools.scene.target import Target
from tools.sources.overlaps import sound_of
from tools.sources.rehearing import Block, Finding, talk, throughout
from tools.text import phrases
from tools.text.descriptions import names_background, stem_of

WORDY = ("word", "sentence", "number", "filler")
GAPS = ("silence", "pause", "beat")  # These are not things that can be heard again.
FAINT = 0.03


class Rehearing(NamedTuple):
    """This holds one block of the audio before and after a step. `own` is where the target was in it."""

    before: Scene
    after: Scene
    own: list[Span]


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
        return self._claims("others remain", self._others_remain)

    def alone(self) -> list[Claim]:
        return self._claims("only it remains", self._alone)

    def still_there(self, copies: int = 0) -> list[Claim]:
        return self._counted("still heard", lambda count, own: count + own * copies)

    def _counted(self, name: str, expected: Callable[[float, float], float]) -> list[Claim]:
        audible = [content for content in self._contents if content.each not in GAPS]
        return self._claims(name, partial(self._count, audible, expected)) if audible else []

    def _claims(self, name: str, listen: Callable[[Rehearing], Finding]) -> list[Claim]:
        def in_block(output: Clip, block: Block) -> Finding:
            try:
                return listen(self._reheard(block, output))
            except Unavailable as error:
                return None, f"it could not be heard again: {error}"

        def claim(output: Clip) -> Check:
            passed, evidence = throughout(self.edit.mix, self.spans, partial(in_block, output))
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
    def _is_wordy(self) -> bool:
        return any(content.words or content.each in WORDY for content in self._contents)

    def _reheard(self, block: Block, output: Clip) -> Rehearing:
        mix, context = self.edit.mix, self.edit.context
        times_s = [(span.start / mix.rate_hz, span.end / mix.rate_hz) for span in block.spans]
        pieces = [piece for piece in self.take.pieces if piece.origin.source == INPUT]  # Copies are among these.
        places = union((piece.place(*each) for piece in pieces for each in times_s), bridge=2)
        after = Block([output.whole] if block.spans == [mix.whole] else places)
        return Rehearing(block.scene(context, mix), after.scene(context, output), block.within(self.spans))

    def _count(
        self, contents: Sequence[Target], expected: Callable[[float, float], float], heard: Rehearing
    ) -> Finding:
        """Test how much of the target is heard.

        Words and fillers are counted. Speech and sounds are timed, since their parts run together.
        """
        (before, after, own), passed, evidence = heard, True, []
        if not own:
            return True, "nothing was changed"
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
                were, changed, are = len(old), sum(_is_among(span, own) for span in old), len(new)
                passed &= are == expected(were, changed)
                evidence.append(f"{_name(content)} is heard {are} times, and was {were}, of which {changed} edited")
            else:
                were_s, changed_s, are_s = _seconds(before, old), _seconds(before, old, own), _seconds(after, new)
                right = abs(are_s - expected(were_s, changed_s)) <= 0.1 + 0.35 * changed_s + 0.08 * were_s
                if not right and (sound := sound_of(content)) and expected(were_s, changed_s) < 0.1:
                    # Once the sound is gone, a detector may offer the next best thing.
                    right = after.likeness(sound) <= 0.3 * before.likeness(sound)
                passed &= right and (were_s > 0 or not expected(1, 1))  # what was never there is not still there
                earlier = f"was {were_s:.1f} s, of which {changed_s:.1f} s edited"
                evidence.append(f"{_name(content)} is heard for {are_s:.1f} s, and {earlier}")
        return passed, "; ".join(evidence)

    def _others_remain(self, heard: Rehearing) -> Finding:
        before, after, own = heard
        edited = [] if self._apart_from_speech else own
        if self._is_wordy:
            return _words_remain([word for word in before.words if not _is_among(word.span, edited)], after)
        wanted = _talk(before)
        return _speech_remains(_seconds(before, wanted) - _seconds(before, wanted, edited), after)

    def _alone(self, heard: Rehearing) -> Finding:
        before, after, own = heard
        kept = [] if self._apart_from_speech else own
        if self._is_wordy:
            return _words_remain([word for word in before.words if _is_among(word.span, kept)], after, only=True)
        # A voice that was buried or sung may be heard as speech once it is alone, so all its time is allowed for.
        wanted_s, allowed_s = _seconds(before, _talk(before), kept), _seconds(before, kept)
        # Where nobody spoke, no speech can have leaked, though a voice detector may take separated notes for some.
        if before.speech and (stray_s := _seconds(after, talk(after)) - allowed_s) > 0.5:
            return False, f"{stray_s:.1f} s of other speech is still heard"
        return _speech_remains(wanted_s, after)


def _is_among(span: Span, edited: Sequence[Span]) -> bool:
    """Return whether a word was edited. A recogniser may give it far too long a span, of which an edit takes part."""
    near = touching(edited, [span])
    return 2 * overlap(span, near) > min(span.frames, sum(each.frames for each in near))


def _seconds(scene: Scene, spans: Sequence[Span], within: Sequence[Span] | None = None) -> float:
    return shared_frames(spans, [scene.clip.whole] if within is None else within) / scene.clip.rate_hz


def _talk(scene: Scene) -> list[Span]:
    if not scene.has(VOICE_DETECTOR):
        raise Unavailable("no voice detector is available")
    return talk(scene)


def _speech_remains(wanted_s: float, after: Scene) -> Finding:
    heard_s = _seconds(after, after.speech)
    return heard_s >= 0.8 * wanted_s - 0.5, f"{heard_s:.1f} s of speech is heard, where {wanted_s:.1f} s should be"


def _words_remain(words: Sequence[Word], after: Scene, only: bool = False) -> Finding:
    wanted = [word.text for word in words]

    def kept_in(heard: Sequence[Word]) -> bool:
        texts = [word.text for word in heard]
        return min(phrases.likeness(wanted, texts), phrases.likeness(texts, wanted) if only and wanted else 1) >= 0.7

    # Whisper may stop at a beep, or make little of a few words, where the second model carries on.
    passed = kept_in(after.transcript) or kept_in(after.other_words)
    return passed, f"{listing.spoken(after.transcript, 25)} is heard, where {listing.spoken(words, 25)} should be"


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
