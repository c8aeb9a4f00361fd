"""A step names a part of the audio with a `Target`, and a point in it with a `Place`."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from tools.audio.routing import Channel
from tools.music.form import Section
from tools.text import times


def _read_time(value: object) -> object:
    if isinstance(value, bool) or (isinstance(value, str) and times.seconds(value) is None):
        raise ValueError(f"{value!r} is not plainly a time; write it like 65.5, 1:05.5 or 1m5s")
    return times.seconds(value) if isinstance(value, str) else value


def _said(text: str) -> str:
    if not any(map(str.isalnum, text)):
        raise ValueError("it has no letter or digit, so it names nothing")
    return text


Seconds = Annotated[float, Field(ge=0, le=86400), BeforeValidator(_read_time)]

Portion = Literal[
    "first half",
    "second half",
    "first third",
    "middle third",
    "last third",
    "first quarter",
    "last quarter",
]
Unit = Literal["speech", "turn", "sentence", "word", "number", "filler", "sound", "silence", "pause", "beat"]
StepPart = Literal["changed", "result", "removed", "added", "original"]
VoiceKind = Literal["man", "woman", "child"]
Name = Annotated[str, Field(min_length=1)]
Text = Annotated[str, Field(min_length=1, max_length=300), AfterValidator(_said)]
CONTENT_KEYS = ("name", "about", "each", "words", "sound", "speaker", "says", "language")
_SCOPE_KEYS = {"input", "part", "channel", "nth"}  # None of these picks a moment by itself.


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


@dataclass(frozen=True)
class Selects:
    """This says what a key selects. It goes into the manual, and not into the schemas that a model reads."""

    text: str


class Target(Strict):
    """Each key narrows the choice, so an empty target is the whole audio."""

    input: Annotated[Name | None, Selects('An input, such as `"audio2"`')] = None
    step: Annotated[Name | None, Selects("Where a step made its change, by the step's id")] = None
    part: Annotated[StepPart | None, Selects("Which audio of that step or input")] = None
    # A `sound` or `each` beside a name only says what kind of part it is.
    name: Annotated[Text | None, Selects('A part of the scene, such as `"second dog bark"`')] = None
    about: Annotated[Text | None, Selects("The passage on a topic")] = None
    each: Annotated[Unit | None, Selects("Every one of a kind")] = None
    words: Annotated[Text | None, Selects("A word or phrase, wherever it is said")] = None
    sound: Annotated[Text | None, Selects('A sound, such as `"dog barking"`, `"vocals"` or `"background"`')] = None
    speaker: Annotated[int | VoiceKind | None, Selects("A speaker, by number from 1 or back from -1, or by kind")] = (
        None
    )
    says: Annotated[Text | None, Selects("The speaker who says a phrase")] = None
    language: Annotated[Text | None, Selects("Speech in a language")] = None
    start_s: Annotated[Seconds | None, Selects("From this time on")] = None
    end_s: Annotated[Seconds | None, Selects("Up to this time")] = None
    for_s: Annotated[Seconds | None, Selects("This long, from `start_s` or from the start of a section")] = None
    first_s: Annotated[Seconds | None, Selects("This much at the beginning")] = None
    last_s: Annotated[Seconds | None, Selects("This much at the end")] = None
    portion: Annotated[Portion | None, Selects("A share of the length")] = None
    section: Annotated[Section | None, Selects("A section of a song")] = None
    bars: Annotated[tuple[int, int] | None, Selects("The first bar and the last, from 1 or back from -1")] = None
    beats: Annotated[tuple[int, int] | None, Selects("The first beat and the last, counted like bars")] = None
    channel: Annotated[Channel | None, Selects("One channel, for a tool that keeps the length")] = None
    any_of: Annotated["list[Target] | None", Selects("All that any of these targets selects")] = None
    before: Annotated["Target | None", Selects("What comes before another target")] = None
    after: Annotated["Target | None", Selects("What comes after another target")] = None
    during: Annotated["Target | None", Selects("What sounds during another target")] = None
    nth: Annotated[list[int] | None, Selects("A list of occurrences, from 1 or back from -1")] = None
    without: Annotated["Target | None", Selects("Everything except another target")] = None

    @model_validator(mode="before")
    @classmethod
    def _is_not_everything_by_accident(cls, given: Any) -> Any:
        """A value that went missing must not widen the target. Beside a key that does select, null means absent."""
        if not isinstance(given, dict):
            return given
        if empty := [key for key in ("any_of", "nth") if given.get(key) == []]:
            raise ValueError(f"{empty[0]} is empty, so it selects nothing")
        selects = any(value is not None for key, value in given.items() if key not in _SCOPE_KEYS)
        # A target that was written out with all its keys has lost none of them.
        missing = [key for key, value in given.items() if value is None] if set(given) != set(cls.model_fields) else []
        if not selects and (missing or given.get("nth")):
            fault = f"{missing[0]} is null" if missing else "nth has nothing to count"
            raise ValueError(f"{fault}, and no other key selects anything; for the whole audio, write {{}}")
        return given

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        clock = (self.start_s, self.end_s, self.for_s) != (None, None, None)
        if clock + sum(way is not None for way in (self.first_s, self.last_s, self.portion)) > 1:
            raise ValueError("give one of: start_s with end_s or for_s, first_s, last_s, portion")
        if self.end_s is not None and self.for_s is not None:
            raise ValueError("give end_s or for_s, not both")
        if self.end_s is not None and self.end_s <= (self.start_s or 0):
            raise ValueError("end_s must be later than start_s")
        if self.input and self.step:
            raise ValueError("give input or step, not both")
        if self.part not in (None, "original") and not self.step:
            raise ValueError(f'part "{self.part}" needs a step')
        if 0 in (self.nth or []):
            raise ValueError("nth counts from 1, or back from -1")
        if 0 in (*(self.bars or ()), *(self.beats or ())):
            raise ValueError("bars and beats count from 1, or back from -1")
        if self.is_musical and (self.start_s, self.end_s, self.last_s, self.portion) != (None,) * 4:
            raise ValueError("beside a section, give only for_s, bars or beats")
        if self.any_of and Target() in self.any_of:
            raise ValueError("any_of holds an empty target, which would be the whole audio")
        if 0 in (self.for_s, self.first_s, self.last_s):
            raise ValueError("a length must be more than 0")
        if self.speaker == 0:
            raise ValueError("speaker counts from 1, or back from -1")
        return self

    @property
    def content(self) -> "Target | None":
        """Return a target with only the keys that say what is heard, not when, or None if there are none."""
        keys = {key: value for key in CONTENT_KEYS if (value := getattr(self, key)) is not None}
        return Target(**keys) if keys else None

    @property
    def local(self) -> "Target":
        """Return the target without the keys that say which audio it lies in."""
        return self.model_copy(update={"input": None, "step": None, "part": None})

    @property
    def members(self) -> list["Target"]:
        """Return this target and every target nested inside it."""
        inside = [*(self.any_of or []), self.before, self.after, self.during, self.without]
        return [self, *(member for each in inside if each for member in each.members)]

    @property
    def listens(self) -> bool:
        return any(member.content for member in self.members)

    @property
    def described(self) -> str:
        """Describe the target in words, for a person."""
        if self.any_of:
            words = [" and ".join(each.described for each in self.any_of)]
        elif self.name or self.sound:
            words = [f"the {self.name or self.sound}".replace("the sentence", "sentence")]
        else:
            speaker = f"speaker {self.speaker}" if isinstance(self.speaker, int) else f"the {self.speaker}"
            words = [
                *([f"each {self.each}".replace("each speech", "the speech")] if self.each else []),
                *([f'"{self.words}"'] if self.words else []),
                *([f"the passage about {self.about}"] if self.about else []),
                *([speaker] if self.speaker else []),
                *([f'whoever says "{self.says}"'] if self.says else []),
                *([f"what is said in {self.language}"] if self.language else []),
            ]
        words += [f"number {', '.join(map(str, self.nth))}"] if self.nth else []
        words += [self._described_time] if self.timed else []
        words += [f"the {self.channel} channel"] if self.channel else []
        for relation in ("after", "before", "during", "without"):
            words += [f"{relation} {other.described}"] if (other := getattr(self, relation)) else []
        if source := self.input or (self.step and f"what step {self.step} made"):
            words.append(f"in {source}" if words else source)
        return ", ".join(words) or "the whole audio"

    @property
    def _described_time(self) -> str:
        if self.is_musical:
            runs = [f"{unit} {run[0]} to {run[1]}" for unit in ("bars", "beats") if (run := getattr(self, unit))]
            length = [f"{length_s:g} s"] if (length_s := self.for_s or self.first_s) else []
            return " of ".join([*runs, *length, *([f"the {self.section}"] if self.section else [])])
        if self.portion:
            return f"the {self.portion}"
        if self.first_s is not None:
            return f"the first {self.first_s:g} s"
        if self.last_s is not None:
            return f"the last {self.last_s:g} s"
        end_s = self.end_s or (self.for_s and (self.start_s or 0) + self.for_s)
        return f"{self.start_s or 0:g} s to {f'{end_s:g} s' if end_s else 'the end'}"

    @property
    def is_musical(self) -> bool:
        return bool(self.section or self.bars or self.beats)

    @property
    def timed(self) -> bool:
        return self.is_musical or any(
            v is not None for v in (self.start_s, self.end_s, self.for_s, self.first_s, self.last_s, self.portion)
        )


class Place(Strict):
    """A point, or one for each thing that `before` or `after` finds. `times` and `every_s` make a series of each."""

    at_s: Seconds | None = None
    at: Literal["start", "middle", "end"] | None = None
    before: Target | None = None
    after: Target | None = None
    times: Annotated[int, Field(ge=1, le=200)] | None = None
    every_s: Annotated[float, Field(ge=0.01, le=3600)] | None = None

    @model_validator(mode="after")
    def _one_point(self) -> Self:
        if sum(way is not None for way in (self.at_s, self.at, self.before, self.after)) > 1:
            raise ValueError("give one of: at_s, at, before, after")
        is_placed = any(way is not None for way in (self.at_s, self.at, self.before, self.after))
        if not is_placed and 0 < len({"at_s", "at", "before", "after"} & self.model_fields_set) < 4:
            raise ValueError("a place cannot be null; for the start, write {}")
        return self

    @property
    def described(self) -> str:
        if self.before:
            return f"before {self.before.described}"
        if self.after:
            return f"after {self.after.described}"
        return f"at {self.at_s:g} s" if self.at_s else f"at the {self.at or 'start'}"
