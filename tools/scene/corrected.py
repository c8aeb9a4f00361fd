"""A scene whose words are those of a transcript that a person corrected, at the times at which they are said."""

from collections.abc import Sequence
from functools import cached_property
from itertools import groupby, pairwise

import numpy as np
from rapidfuzz.distance import Levenshtein

from tools.audio.clip import Clip
from tools.audio.spans import Span, hull, intersection
from tools.backends.capabilities import MAX_UTTERANCE_S
from tools.backends.client import Backends
from tools.errors import InputError
from tools.scene.entries import Word
from tools.scene.scene import Scene
from tools.scene.units import bare
from tools.text.spelling import tokens

LEAST_SHARE = 0.4  # of the words of the longer of the two texts, which they must have in common
SHORTEST_WORD_S = 0.04


class CorrectedScene(Scene):
    """Words that the recogniser heard alike keep its times. The others are aligned between those."""

    def __init__(self, clip: Clip, backends: Backends, text: str) -> None:
        super().__init__(clip, backends)
        self._texts = tokens(text)

    @cached_property
    def words(self) -> list[Word]:
        heard, texts = self.transcript, self._texts
        given = [Word(Span(0, 0), text, "") for text in texts]
        changes = Levenshtein.opcodes(list(map(bare, heard)), list(map(bare, given)))
        same = sum(each.src_end - each.src_start for each in changes if each.tag == "equal")
        if same < LEAST_SHARE * max(len(heard), len(texts)):
            raise InputError(
                f"the transcript is not that of this whole recording: it has {len(texts)} words, "
                f"{len(heard)} are heard, and only {same} are the same"
            )
        words = list[Word]()
        for is_same, run in groupby(changes, lambda each: each.tag == "equal"):
            own = list(run)
            old, new = slice(own[0].src_start, own[-1].src_end), texts[own[0].dest_start : own[-1].dest_end]
            if is_same or len(heard[old]) == len(new) == 1:
                words += [word._replace(text=text) for word, text in zip(heard[old], new, strict=True)]
            elif new:
                words += self._between(heard[: old.start][-1:], heard[old], heard[old.stop :][:1], new)
        return words

    def _between(
        self, before: Sequence[Word], old: Sequence[Word], after: Sequence[Word], texts: list[str]
    ) -> list[Word]:
        """Place new words in the stead of the old ones, between the word before and the word after, if there is one."""
        clip, language = self.clip, [*old, *before, *after][0].language
        start = before[0].span.end if before else 0
        room = Span(start, max(start, after[0].span.start if after else clip.frames))
        sounds = intersection(self.speech, [room]) or [word.span for word in old] or [room]
        window = hull([*sounds, *(word.span for word in (*before, *old, *after))])
        if window.frames <= clip.to_frames(MAX_UTTERANCE_S):
            around = [*(word.text for word in before), *texts, *(word.text for word in after)]
            times = self.backends.transcriber.align(clip[window], words=around, language=language)
            timed = (Span(*map(clip.to_frames, time)) for time in times[len(before) :][: len(texts)] if time)
            spans = intersection((span.shifted(window.start) for span in timed), [room])
            if len(spans) == len(texts) and all(one.end <= other.start for one, other in pairwise(spans)):
                widened = self.edges.between_words([*(word.span for word in before), *spans, *(w.span for w in after)])
                if len(spans := intersection(widened[len(before) :][: len(texts)], [room])) == len(texts):
                    return [Word(span, text, language) for span, text in zip(spans, texts, strict=True)]
        # Where no room is left, the recogniser gave the words' sound to a neighbour.
        end = max(sounds[-1].end, sounds[0].start + len(texts) * clip.to_frames(SHORTEST_WORD_S))
        cuts = np.linspace(sounds[0].start, min(end, clip.frames), len(texts) + 1).astype(int).tolist()
        return [Word(Span(*edges), text, language, True) for edges, text in zip(pairwise(cuts), texts, strict=True)]
