"""Keep what was heard in an input, in a form that can be saved. All times are the input's own, in seconds."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from pydantic import BaseModel

from tools.audio.spans import Span
from tools.backends.capabilities import TRANSCRIBER, VOICE_DETECTOR
from tools.scene import units
from tools.scene.entries import Part, Word
from tools.scene.scene import Scene


class Lane(BaseModel):
    name: str
    spans_s: list[tuple[float, float]]


class HeardWord(NamedTuple):
    start_s: float
    end_s: float
    text: str
    begins_sentence: bool
    language: str = ""
    estimated: bool = False

    @property
    def middle_s(self) -> float:
        return (self.start_s + self.end_s) / 2


class InputScene(BaseModel):
    words: list[HeardWord] = []
    speakers: list[Lane] = []
    sounds: list[Lane] | None = None  # Subtitles do not need them, so they may not have been listened for.

    @classmethod
    def of_speech(cls, scene: Scene) -> Self:
        words = sorted(scene.words_and_lyrics) if scene.has(VOICE_DETECTOR) and scene.has(TRANSCRIBER) else []
        rate_hz = scene.clip.rate_hz
        return cls(words=heard_words(words, rate_hz), speakers=lanes(scene.parts.speakers, rate_hz))

    @cached_property
    def speaker_numbers(self) -> list[int | None]:
        """Give each word the speaker, counted from 1, whose turn covers most of it or else lies nearest."""
        turns = [(*span, number) for number, lane in enumerate(self.speakers, 1) for span in lane.spans_s]
        if not turns:
            return [None] * len(self.words)
        starts_s, ends_s, numbers = np.array(turns).T
        shared_s = (np.minimum(ends_s, word.end_s) - np.maximum(starts_s, word.start_s) for word in self.words)
        return [int(numbers[each.argmax()]) for each in shared_s]


def heard_words(words: Sequence[Word], rate_hz: int) -> list[HeardWord]:
    return [
        HeardWord(*_seconds(word.span, rate_hz), " ".join(word.text.split()), not number, word.language, word.estimated)
        for sentence in units.sentences(words, rate_hz)
        for number, word in enumerate(word for word in sentence if word.text.strip())
    ]


def lanes(parts: Sequence[Part], rate_hz: int) -> list[Lane]:
    return [Lane(name=part.name, spans_s=[_seconds(span, rate_hz) for span in part.spans]) for part in parts]


def _seconds(span: Span, rate_hz: int) -> tuple[float, float]:
    return round(span.start / rate_hz, 4), round(span.end / rate_hz, 4)
