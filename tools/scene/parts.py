"""Divide a recording into the things that a listener would name: its speakers, its sentences and its sounds."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from tools.audio.spans import Span, hull
from tools.backends.capabilities import DIARIZER, TRANSCRIBER, VOICE_DETECTOR
from tools.scene import units
from tools.scene.detections import Detections
from tools.scene.entries import Part, Word
from tools.scene.sound_parts import SoundLister

ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")


class Parts:
    """Each kind of part is computed on first use, since transcribing a long recording takes minutes."""

    def __init__(self, scene: Detections) -> None:
        self.scene = scene

    @cached_property
    def speakers(self) -> list[Part]:
        scene = self.scene
        if not self._speech:
            return []
        if not scene.has(DIARIZER):
            return _named([Part("speaker", "speaker", tuple(scene.passages(self._speech)))])
        found = []
        for number, last in {turn.speaker: turn for turn in scene.turns}.items():
            own = [turn.span for turn in scene.turns if turn.speaker == number]
            others = [turn.span for turn in scene.turns if turn.speaker != number]
            if spans := scene.passages(own, others):
                doubt = scene.doubt_about(last)
                found.append(Part("speaker", last.voice or "speaker", tuple(spans), doubt=doubt))
        return _named(found)

    @cached_property
    def sentences(self) -> list[Part]:
        """Return the sentences, ending each at a change of speaker, whatever the recogniser's punctuation says."""
        if not self._speech or not self.scene.has(TRANSCRIBER):
            return []
        found: list[list[Word]] = []
        for sentence in units.sentences(self.scene.words, self.scene.clip.rate_hz):
            found.append([])
            for word in sentence:
                if found[-1] and self.speaker_of(word.span) is not self.speaker_of(found[-1][-1].span):
                    found.append([])
                found[-1].append(word)
        return [
            Part("sentence", "sentence", (hull(word.span for word in words),), f"sentence {number}", words=tuple(words))
            for number, words in enumerate(found, 1)
        ]

    @cached_property
    def sounds(self) -> list[Part]:
        return _named(SoundLister(self.scene, self._speech).parts())

    def speaker_of(self, span: Span) -> Part | None:
        def nearness(part: Part) -> int:
            return max(min(span.end, own.end) - max(span.start, own.start) for own in part.spans)

        return max(self.speakers, key=nearness, default=None)

    @property
    def _speech(self) -> list[Span]:
        return self.scene.speech if self.scene.has(VOICE_DETECTOR) else []


def _named(parts: Sequence[Part]) -> list[Part]:
    totals, seen, named = Counter(part.title for part in parts), Counter[str](), []
    for part in parts:
        seen[part.title] += 1
        number = seen[part.title]
        if totals[part.title] == 1:
            name = part.title
        elif number <= len(ORDINALS):
            name = f"{ORDINALS[number - 1]} {part.title}"
        else:
            name = f"{part.title} {number}"
        named.append(replace(part, name=name))
    return named
