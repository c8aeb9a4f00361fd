"""Define what a program can read of the audio as it stands. Times are in seconds from its start."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from agent.session.carried_words import PlacedWord
from tools.audio import loudness, measures
from tools.audio.clip import Clip
from tools.audio.levels import gain_to_db, level_db
from tools.audio.spans import Span
from tools.scene.scene import Scene

SHORTEST_SILENCE_S = 0.5


@dataclass(frozen=True)
class Word:
    text: str
    start_s: float
    end_s: float
    speaker: int | None

    @classmethod
    def of(cls, word: PlacedWord, rate_hz: int) -> Self:
        return cls(word.text, word.span.start / rate_hz, word.span.end / rate_hz, word.speaker)


@dataclass(frozen=True)
class Part:
    """A part of the scene is a speaker or a sound."""

    name: str
    kind: str
    spans_s: tuple[tuple[float, float], ...]
    overlaps: str | None  # what is heard at the same time


@dataclass(frozen=True)
class Measurements:
    duration_s: float
    rate_hz: int
    channels: int
    loudness_lufs: float | None  # None where the audio is too short or too quiet to have one
    rms_db: float
    peak_db: float
    true_peak_db: float
    silences_s: tuple[tuple[float, float], ...]

    @classmethod
    def of(cls, clip: Clip, layout: Sequence[str]) -> Self:
        value, unit = measures.loudness(clip, layout)
        return cls(
            duration_s=clip.duration_s,
            rate_hz=clip.rate_hz,
            channels=clip.channels,
            loudness_lufs=value if unit == "LUFS" else None,
            rms_db=level_db(clip),
            peak_db=gain_to_db(clip.peak),
            true_peak_db=loudness.true_peak_db(clip),
            silences_s=_seconds(measures.silences(clip, SHORTEST_SILENCE_S), clip),
        )


def parts_of(scene: Scene) -> list[Part]:
    found = (*scene.parts.speakers, *scene.parts.sounds)
    return [Part(part.name, part.kind, _seconds(part.spans, scene.clip), part.under) for part in found]


def _seconds(spans: Sequence[Span], clip: Clip) -> tuple[tuple[float, float], ...]:
    return tuple((start / clip.rate_hz, end / clip.rate_hz) for start, end in spans)
