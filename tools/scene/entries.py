"""Define the entries of a scene. Spans are in frames of the scene's clip."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from tools.audio.spans import Span, shared_frames
from tools.scene.target import VoiceKind

CHILD_HZ = 290
UNSURE = 0.2  # A voice whose height is this near the border may be a man's or a woman's.
UNNAMED, NOISE = "sound", "background noise"


class Audible(Protocol):
    def likeness(self, description: str) -> float: ...


class Word(NamedTuple):
    span: Span
    text: str  # with its punctuation
    language: str
    estimated: bool = False  # whether its time was interpolated from its neighbours', instead of measured


class LabelledSpan(NamedTuple):
    """This marks speech in one language, or a named sound."""

    span: Span
    label: str


class Turn(NamedTuple):
    span: Span
    speaker: int  # from 1, by first appearance
    pitch_hz: float | None  # the speaker's pitch over all of their turns
    height: float | None  # see voice_height
    border: float = 0  # the height above which a voice of this recording is taken for a woman's

    @property
    def voice(self) -> VoiceKind | None:
        if self.pitch_hz is None or self.height is None:
            return None
        return "child" if self.pitch_hz > CHILD_HZ else "woman" if self.height > self.border else "man"

    @property
    def is_borderline(self) -> bool:
        return self.height is not None and abs(self.height - self.border) < UNSURE


class Heard(NamedTuple):
    """This says where something that was asked for is heard. It is absent if there are no spans."""

    spans: list[Span]
    doubt: str | None = None  # why it may be another thing


@dataclass(frozen=True)
class Part:
    kind: Literal["speaker", "sentence", "sound"]
    label: str  # what it is, which other parts may be too
    spans: tuple[Span, ...]
    name: str = ""  # its label, with an ordinal where that is shared
    rivals: tuple[str, ...] = ()  # what else it may be
    under: str | None = None  # what sounds at the same time, so that it must be separated
    words: tuple[Word, ...] = ()  # filled for a sentence only
    views: tuple[Audible, ...] = field(default=(), compare=False)  # a sound that overlaps another, separated and not
    hunches: tuple[str, ...] = ()  # the labels that some of those views give it, if it has no name
    stands_apart: bool = False  # whether it is loud over its bed, and unlike it
    is_bed: bool = False  # whether it is what remains of a long stretch, in which other things may go unlisted
    doubt: str | None = None  # why its label may be wrong

    @property
    def is_named(self) -> bool:
        return self.label != UNNAMED

    @property
    def is_distinct(self) -> bool:
        """Return whether it is a thing of its own. Otherwise it may be a part of the bed, such as a loud chord."""
        return self.is_named or bool(self.hunches) or self.stands_apart

    @property
    def title(self) -> str:
        """Return its name without an ordinal. A planner would take a bare "sound" over a bed for the background."""
        return "sudden sound" if self.views and not self.is_named else self.label

    @property
    def frames(self) -> int:
        return sum(span.frames for span in self.spans)


def overlap(span: Span, others: Iterable[Span]) -> int:
    return shared_frames([span], others)
