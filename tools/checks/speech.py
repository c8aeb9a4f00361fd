"""These claims check the words and the voice of new or changed speech."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tools.audio import measures, timemap
from tools.audio.clip import Clip
from tools.audio.spans import Span, intersection, touching, union
from tools.audio.take import Take
from tools.audio.voicing import median_pitch_hz
from tools.backends.capabilities import TRANSCRIBER, VOICE_DETECTOR, VOICE_MATCHER
from tools.context import Context
from tools.edit import Edit
from tools.result import Cause, Check, Claim
from tools.scene import listing
from tools.scene.entries import Word
from tools.scene.scene import Scene
from tools.sources.rehearing import Block, Finding, throughout
from tools.text import phrases
from tools.text.spelling import tokens

SAME_VOICE = 0.72
EXACTLY, NEARLY = phrases.SAME - 0.02, 0.8  # a recogniser may get a word of a longer phrase wrong
REPLACED_S = 30  # A gap this long in what is left of the input is taken to be the speech that was replaced.
SAMPLE_S = 1.5  # less than this says little about whose voice it is


@dataclass(frozen=True)
class TranscriptChecks:
    """`places` are where `take`, the step's result, holds new speech."""

    edit: Edit
    take: Take
    places: Sequence[Span]

    def now_says(self, new: str, old: str = "") -> list[Claim]:
        """Claim that each place now says `new` instead of `old`, and that all other words remain."""

        def heard(before: Scene, after: Scene, places: int) -> Finding:
            least = NEARLY if len(tokens(new)) > 3 else EXACTLY
            were, are = (len(_found(new, _words(scene), least)) for scene in (before, after))
            passed = are >= were + places * (1 - _times_in(old, new, least))
            return passed, f"{listing.quoted(new)} should be said, and {listing.spoken(_words(after), 25)} is heard"

        def gone(before: Scene, after: Scene, places: int) -> Finding:
            were, are = (_count(old, _words(scene)) for scene in (before, after))
            passed = are <= max(0, were - places) + places * _times_in(new, old)
            return passed, f"{listing.quoted(old)} is heard {are} times, and was {were}"

        def told_apart(_: Clip) -> Check:
            evidence = f"the recogniser cannot tell {listing.quoted(new)} from {listing.quoted(old)}"
            return Check(name="told apart", passed=None, evidence=evidence)

        # Words are compared by their sound, and Mandarin without its tones.
        is_alike = bool(old) and tokens(old) != tokens(new) and _times_in(old, new) and _times_in(new, old)
        claims = [self._claim("new words", heard), *([self._claim("old words", gone, "target")] if old else [])]
        return self._if_heard([*claims, *([told_apart] if is_alike else [])]) + self.remain(old)

    def remain(self, but: str = "", least: float = 0.8) -> list[Claim]:
        def listen(before: Scene, after: Scene, _: int) -> Finding:
            gone = {n for each in _found(but, _words(before)) for n in range(each.first, each.last + 1)}
            wanted = [word.text for n, word in enumerate(_words(before)) if n not in gone]
            if (share := phrases.likeness(wanted, _texts(_words(after)))) < least:
                share = max(share, phrases.likeness(wanted, _texts(after.other_words)))
            return share >= least, f"{share:.0%} of the words that should stay are heard"

        return self._if_heard([self._claim("words remain", listen)])

    def _if_heard(self, claims: list[Claim]) -> list[Claim]:
        if self.edit.context.backends.has(TRANSCRIBER, VOICE_DETECTOR):
            return claims
        return [lambda _: Check(name="words", passed=None, evidence="no recogniser can listen to the result")]

    def _claim(self, name: str, listen: Callable[[Scene, Scene, int], Finding], blames: Cause = "seed") -> Claim:
        """`listen` is given each block before and after, and the number of places in it."""
        context, clip = self.edit.context, self.edit.clip

        def claim(output: Clip) -> Check:
            def in_block(block: Block) -> Finding:
                anchors = [anchor for span in block.spans for anchor in timemap.anchors_of(self.take.pieces, span)]
                sources = union(timemap.spans_of(self.edit.take.pieces, anchors), clip.to_frames(REPLACED_S))
                before = Block([clip.whole] if block.spans == [output.whole] else sources)
                places = len(touching(self.places, block.spans))
                return listen(before.scene(context, clip), block.scene(context, output), places)

            passed, evidence = throughout(output, self.places, in_block)
            return Check(name=name, passed=passed, evidence=evidence, blames=blames)

        return claim


def same_voice(context: Context, heard: Clip, like: Clip, ready_made: bool = False) -> Check:
    """Check that two clips have the same voice, by pitch alone if there is too little speech for a voice matcher.

    A `ready_made` voice that is not close enough leaves the check undecided, since no other draw would be closer.
    """
    if sum(span.frames for span in measures.sounding(heard)) >= heard.to_frames(SAMPLE_S) and context.backends.has(
        VOICE_MATCHER
    ):
        alike = likeness(context, heard, like)
        evidence = f"the voice is {alike:.0%} like the one it should be"
        if ready_made and alike < SAME_VOICE:
            return Check(name="voice", passed=None, evidence=f"{evidence}; nothing here clones a voice")
        return Check(name="voice", passed=alike >= SAME_VOICE, evidence=evidence, blames="seed")
    if not (own_hz := median_pitch_hz(heard)) or not (hz := median_pitch_hz(like)):
        return Check(name="voice", passed=None, evidence="too little is voiced to compare the voices")
    evidence = f"the new speech lies at {own_hz:.0f} Hz, and the speaker at {hz:.0f}"
    return Check(name="voice", passed=bool(abs(np.log2(own_hz / hz)) < 0.5), evidence=evidence, blames="seed")


def likeness(context: Context, clip: Clip, other: Clip) -> float:
    one, two = (each[Span(0, each.to_frames(30))].converted(16000, 1) for each in (clip, other))
    return float(context.backends.voice_matcher.same_voice(clip=one, other=two))


def _words(scene: Scene) -> list[Word]:
    if scene.speech or not intersection(scene.edges.islands, [scene.clip.whole]):
        return scene.transcript
    return scene.unfiltered_words if scene.is_music([scene.clip.whole]) else []


def _texts(words: Sequence[Word]) -> list[str]:
    return [word.text for word in words]


def _found(phrase: str, words: Sequence[Word], least: float = EXACTLY) -> list[phrases.Match]:
    found = phrases.matches(phrase, _texts(words), [word.language for word in words]) if tokens(phrase) else []
    return [match for match in found if match.score >= least]


def _count(phrase: str, words: Sequence[Word]) -> int:
    return len(_found(phrase, words))


def _times_in(text: str, phrase: str, least: float = EXACTLY) -> int:
    return len(_found(phrase, [Word(Span(0, 0), token, "en") for token in tokens(text)], least))
