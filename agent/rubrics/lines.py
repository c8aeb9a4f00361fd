"""A rubric says what must be true of the output, before any tool is named. What it does not mention must stay."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from agent.trace.requirements import NOTHING_ELSE, Requirement
from tools.audio import amounts
from tools.audio.loudness import Standard, wanted
from tools.audio.routing import Routing
from tools.scene.faults import Fault
from tools.scene.target import Place, Strict, Target, Text

Aspect = Literal["presence", "level", "speed", "pitch", "direction", "copies", "order", "waveform"]
EVERYTHING: tuple[Aspect, ...] = ("presence", "level", "speed", "pitch", "direction", "copies", "order", "waveform")


@dataclass(frozen=True)
class Kind:
    """This describes one kind of line. The planner writes it as {"part": target, "must_be": kind, ...details}."""

    wording: str  # completes "The dog should ..."
    frees: tuple[Aspect, ...] = ()  # what may change in its targets
    details: tuple[str, ...] = ()
    required: tuple[str, ...] = ()
    adds: bool = False  # whether the output may hold audio that no input has


LEVEL, SPEED = ("db", "percent", "factor"), ("factor", "percent", "to_percent", "from_bpm", "to_bpm")
PITCH = ("semitones", "octaves", "interval", "from_key", "to_key")
AS_IT_IS = "kept as is"  # The planner may write this, but every rubric already implies it.
KINDS = {
    "removed": Kind("be gone", EVERYTHING, ("close_gap",)),
    "muted": Kind("be silent", EVERYTHING),
    "isolated": Kind("be all that is left"),
    "louder": Kind("be louder", ("level",), LEVEL),
    "quieter": Kind("be quieter", ("level", "presence"), LEVEL),
    "faster": Kind("be faster", ("speed", "waveform"), SPEED),
    "slower": Kind("be slower", ("speed", "waveform"), SPEED),
    "stretched": Kind("be stretched", ("speed", "waveform"), ("length_s", "like")),
    "higher": Kind("be higher", ("pitch", "waveform"), PITCH),
    "lower": Kind("be lower", ("pitch", "waveform"), PITCH),
    "reversed": Kind("run backwards", ("direction",)),
    "faded in": Kind("fade in", ("level", "presence"), ("length_s",)),
    "faded out": Kind("fade out", ("level", "presence"), ("length_s",)),
    "repeated": Kind("be repeated", ("copies",), ("times",)),
    "moved": Kind("be moved", ("order",), ("place",), ("place",)),
    "swapped": Kind("change places", ("order",)),
    "in this order": Kind("play in that order", ("order",)),
    "added": Kind("be added", (), ("place",), adds=True),
    "replaced": Kind("be replaced", EVERYTHING, ("by",), ("by",), adds=True),
    "bleeped": Kind("be bleeped", EVERYTHING, adds=True),
    "changed": Kind("be changed", ("level", "speed", "pitch", "waveform"), ("how",), adds=True),
    "normalised": Kind("be normalised", ("level",), ("standard", "lufs", "peak_db", "like")),
    "levelled": Kind("have equally loud voices", ("level", "waveform")),
    "cleaned": Kind("be gone", ("level", "waveform", "presence")),
    "polished": Kind("be ready to publish", (), ("standard", "lufs")),
    "routed": Kind("have its channels", ("level", "waveform", "presence"), ("to",), ("to",)),
    "intro": Kind("be an intro that plays alone, ducks and fades", adds=True),
    "outro": Kind("be an outro that rises from under the speech, plays alone and fades", adds=True),
    "undone": Kind("be undone"),
}
ADDING = ("added", "intro", "outro")
UNWRITTEN = "cleaned"  # The planner writes that a fault is removed, and code makes this kind of line of that.


class Details(Strict):
    db: Annotated[float, Field(ge=-120, le=120)] | None = None
    factor: Annotated[float, Field(gt=0, le=100)] | None = None
    percent: Annotated[float, Field(ge=0, le=2000)] | None = None
    to_percent: Annotated[float, Field(gt=0, le=1000)] | None = None
    from_bpm: amounts.Tempo | None = None
    to_bpm: amounts.Tempo | None = None
    semitones: Annotated[float, Field(ge=-36, le=36)] | None = None
    octaves: Annotated[float, Field(ge=0, le=3)] | None = None
    interval: amounts.Interval | None = None
    from_key: amounts.Note | None = None
    to_key: amounts.Note | None = None
    close_gap: bool | None = None
    length_s: Annotated[float, Field(gt=0, le=86400)] | None = None
    times: Annotated[int, Field(ge=1, le=1000)] | None = None
    like: Target | None = None
    place: Place | None = None
    by: Text | None = None
    how: Text | None = None
    standard: Standard | None = None
    lufs: Annotated[float, Field(ge=-70, le=0)] | None = None
    peak_db: Annotated[float, Field(ge=-70, le=0)] | None = None
    to: Routing | None = None


class Line(Details):
    id: str
    kind: str
    written: str = ""  # as the planner wrote it
    targets: tuple[Target, ...] = ()  # for a line that adds something, the audio that is added
    new: Text | None = None  # the sound or the words that are added
    spoken: bool = False  # whether `new` is words
    steps: tuple[str, ...] = ()
    fault: Fault | None = None
    implied: bool = False  # The line is part of a whole job, so it holds if there is nothing to do for it.

    @model_validator(mode="after")
    def _has_whole_amounts(self) -> Self:
        if (self.from_bpm and not self.to_bpm) or (self.from_key and not self.to_key):
            raise ValueError("give the new tempo or key too")
        return self

    @property
    def gain_db(self) -> float | None:
        return amounts.gain_db(self.kind == "louder", self.db, self.percent, self.factor)

    @property
    def speed_factor(self) -> float | None:
        bpm = self.from_bpm, self.from_bpm and self.to_bpm
        return amounts.speed_factor(self.kind == "faster", self.factor, self.percent, self.to_percent, bpm)

    @property
    def shift_semitones(self) -> float | None:
        keys = self.from_key, self.from_key and self.to_key
        size = amounts.shift_semitones(self.kind == "higher", self.semitones, self.octaves, self.interval, keys)
        return size and (size if self.kind == "higher" else -size)

    @property
    def text(self) -> str:
        """Return the line as a sentence, without its full stop."""
        subjects = [*(each.described for each in self.targets), *(f"step {step}" for step in self.steps)]
        subject = f'"{self.new}"' if self.new else " and ".join(subjects)
        subject = f"the {self.fault}" if self.fault else subject
        if self.to_bpm and not self.from_bpm:
            return f"{subject[:1].upper()}{subject[1:]} should be at {self.to_bpm:g} BPM"
        if self.to_key and not self.from_key:
            return f"{subject[:1].upper()}{subject[1:]} should be in {self.to_key}"
        return f"{subject[:1].upper()}{subject[1:]} should {KINDS[self.kind].wording}{self._detail}"

    @property
    def _detail(self) -> str:
        if self.kind == "normalised":
            figures = zip(wanted(self.standard, self.lufs, self.peak_db), ("LUFS", "dB at its peak"), strict=True)
            stated = " and ".join(f"{value:g} {unit}" for value, unit in figures if value is not None)
            return f" to the level of {self.like.described}" if self.like else stated and f" to {stated}"
        if self.to:
            return f" made {self.to}"
        if self.kind in ("louder", "quieter") and self.gain_db:
            return f" by {abs(self.gain_db):.3g} dB"
        if self.kind in ("faster", "slower") and self.speed_factor:
            return f", at {self.speed_factor:.3g} times the speed"
        if self.shift_semitones:
            return f" by {abs(self.shift_semitones):g} semitones"
        if self.length_s:
            return f" {'to' if self.kind == 'stretched' else 'over'} {self.length_s:g} s"
        if self.like:
            return f" to the length of {self.like.described}"
        if self.times:
            return f", to play {self.times} times"
        if self.place:
            return f" {self.place.described}"
        if self.how:
            return f" ({self.how})"
        return f' ("{self.by}")' if self.by else ""


@dataclass(frozen=True)
class Rubric:
    """A question has an `answer` in place of lines, and a request that is no audio edit has a `refusal`."""

    meaning: str
    lines: tuple[Line, ...] = ()
    answer: str | None = None
    refusal: str | None = None


def requirements(rubric: Rubric) -> list[Requirement]:
    return [*(Requirement(id=line.id, text=line.text) for line in rubric.lines), NOTHING_ELSE]
