"""A part is faster, slower, of another length, higher or lower."""

from math import log2
from typing import ClassVar, Self

from pydantic import model_validator

from agent.outcomes import amounts
from agent.outcomes.amounts import Pace, Share, Shift, Time
from agent.outcomes.comparison import GONE_DB, SAME_LENGTH_S, Comparison, Scale
from agent.outcomes.fates import Fate
from agent.outcomes.kind import Aimed, Call, seen, worst
from agent.outcomes.located import Resolver
from tools.audio.amounts import Note, shift_semitones
from tools.music import rhythm
from tools.result import Check
from tools.scene import music
from tools.scene.target import Target

SPEED_DOUBLINGS, PITCH_SEMITONES = Scale(0.05, 0.025), Scale(0.6, 0.4)


def _still_heard(fate: Fate) -> Check:
    is_heard = fate.is_silent or fate.gain_db > GONE_DB
    return seen(is_heard, "it is still heard" if is_heard else "it is gone")


class SpeedChange(Aimed):
    sign: ClassVar[int]
    tools = ("speed",)
    frees = ("speed", "waveform")
    by: Pace | None = None
    to: Pace | None = None
    was: Pace | None = None

    @model_validator(mode="after")
    def _agrees_with_its_verb(self) -> Self:
        if self.factor is not None and self.factor <= 0:
            raise ValueError("that would leave no speed at all")
        if self.to and self.to.unit == "%" and self.factor and (self.factor - 1) * self.sign < 0:
            raise ValueError(f'{self.to.number:g}% of the speed is not {self.name}; a change of that much is "by"')
        return self

    @property
    def to_bpm(self) -> float | None:
        return self.to.number if self.to and self.to.unit == "BPM" else None

    @property
    def factor(self) -> float | None:
        amount = self.to or self.by
        if not amount or amount.number is None:
            return None
        if amount.unit == "BPM":
            was_bpm = self.was.number if self.was else None
            return was_bpm and (amount.number if self.to else was_bpm + self.sign * abs(amount.number)) / was_bpm
        ratio = abs(amount.number) / (100 if amount.unit == "%" else 1)
        if self.to:
            return ratio
        if amount.unit == "%" or (ratio < 1 and self.sign > 0):
            return 1 + self.sign * ratio
        return float(ratio**self.sign) if ratio > 1 else ratio  # "Twice as slow" is half the speed.

    @property
    def detail(self) -> str:
        if self.factor:
            return f"at {self.factor:.3g} times the speed"
        return f"at {self.to_bpm:g} BPM" if self.to_bpm else self.name

    def route(self, audio: Resolver) -> list[Call]:
        factor = self._wanted(audio) if self.by else self.factor
        change = self.name if not factor else "faster" if factor > 1 else "slower"
        to_bpm = None if factor else self.to_bpm
        return self.call("speed", change=change, factor=factor, to_bpm=to_bpm, strength=amounts.strength(self.by))

    def measure(self, compared: Comparison) -> Check:
        wanted = log2(factor) if (factor := self._wanted(compared.audio)) else None
        sign = self.sign if not wanted else 1 if wanted > 0 else -1

        def judge(fate: Fate) -> Check:
            return worst([SPEED_DOUBLINGS.judged(fate, log2(fate.speed), wanted, sign), _still_heard(fate)])

        return compared.each(self, judge)

    def _wanted(self, audio: Resolver) -> float | None:
        """Return the factor, with the tempo measured if a new one is stated and the old one is not."""
        amount = self.to or self.by
        if self.factor or not amount or amount.unit != "BPM" or not amount.number:
            return self.factor
        part = audio.locate(self.target)[0]
        was_bpm = music.tempo_bpm(audio.tracks[part.track].clip.gathered(part.spans))
        return (self.to_bpm or was_bpm + self.sign * abs(amount.number)) / was_bpm


class Faster(SpeedChange):
    """It is faster, at the same pitch. by is the change, to is the new speed, and was is the old tempo if stated."""

    name, wording, sign, opposite = "faster", "be ", 1, "slower"
    examples = (
        ("Raise the tempo, 15% more speed", "Make all faster by 15%.", {"faster": "all", "by": ["15%", 15, "%"]}),
        ("It drags a little", "It is too slow, so a little faster.", {"faster": "all", "by": ["a little", "a little"]}),
        (
            "It's at 90 BPM, take it to 104",
            "Make all faster, to 104 BPM from 90.",
            {"faster": "all", "to": ["104", 104, "BPM"], "was": ["90 BPM", 90, "BPM"]},
        ),
    )


class Slower(SpeedChange):
    """It is slower, at the same pitch."""

    name, wording, sign, opposite = "slower", "be ", -1, "faster"
    examples = (
        ("Run it at 70% of its speed", "Make all slower, to 70%.", {"slower": "all", "to": ["70%", 70, "%"]}),
        ("They talk too quickly, reduce the rate", "Make the speech slower.", {"slower": "speech"}),
    )


class Stretch(Aimed):
    """Its speed changes so that it has a length: a stated one, that of other audio, or longer or shorter by some."""

    name, wording, frees = "stretch", "last ", ("speed", "waveform")
    tools = ("fit_duration",)
    examples = (
        ("Squeeze it into 20 seconds", "Stretch all to 20 s.", {"stretch": "all", "to": ["20 seconds", 20, "s"]}),
        (
            "Retime clip 2 to the duration of clip 1",
            "Stretch audio2 to last like audio1.",
            {"stretch": "audio2", "like": "audio1"},
        ),
        (
            "It should run a tenth longer",
            "Stretch all, longer by 10%.",
            {"stretch": "all", "longer_by": ["a tenth", 10, "%"]},
        ),
    )
    to: Time | None = None
    like: Target | None = None
    longer_by: Share | None = None
    shorter_by: Share | None = None

    @model_validator(mode="after")
    def _has_a_length(self) -> Self:
        if not (self.to or self.like or self.longer_by or self.shorter_by):
            raise ValueError("give one of to, like, longer_by and shorter_by")
        return self

    @property
    def detail(self) -> str:
        if self.like or self.to:
            return f"as long as {self.like.described}" if self.like else f"{amounts.seconds(self.to):g} s"
        share = self.longer_by or self.shorter_by
        assert share
        return f"{share.number:g} {share.unit} {'longer' if self.longer_by else 'less'}"

    def route(self, audio: Resolver) -> list[Call]:
        length_s = None if self.like else self._wanted_s(0 if self.to else audio.length_s(self.target))
        return self.call("fit_duration", length_s=length_s, like=self.like)

    def measure(self, compared: Comparison) -> Check:
        fates = compared.fates(self)
        wanted_s = self._wanted_s(sum(fate.old_s for fate in fates))
        if self.like:
            wanted_s = compared.audio.material(self.like).clip.duration_s
        lasts_s = sum(fate.new_s for fate in fates)
        lasts = seen(abs(lasts_s - wanted_s) <= SAME_LENGTH_S, f"it lasts {lasts_s:.2f} s, against {wanted_s:.2f} s")
        return worst([lasts, *map(_still_heard, fates)])

    def _wanted_s(self, old_s: float) -> float:
        if self.to:
            return self.to.seconds()
        longer_s, shorter_s = (each.seconds(old_s) if each else 0 for each in (self.longer_by, self.shorter_by))
        return old_s + longer_s - shorter_s


class PitchChange(Aimed):
    sign: ClassVar[int]
    tools = ("pitch",)
    frees = ("pitch", "waveform")
    by: Shift | None = None
    from_key: Note | None = None
    to_key: Note | None = None

    @property
    def semitones(self) -> float | None:
        if self.from_key and self.to_key:
            return self.sign * (shift_semitones(self.sign > 0, None, None, None, (self.from_key, self.to_key)) or 0)
        size = self.by.semitones if self.by else None
        return size and (size if size < 0 else self.sign * size)

    @property
    def change(self) -> str:
        return "higher" if (self.semitones or self.sign) > 0 else "lower"

    @property
    def detail(self) -> str:
        if self.semitones:
            return f"{self.change} by {abs(self.semitones):g} semitones"
        return f"in {self.to_key}" if self.to_key else self.change

    def route(self, audio: Resolver) -> list[Call]:
        size, to_key = self.semitones and abs(self.semitones), None if self.semitones else self.to_key
        return self.call("pitch", change=self.change, semitones=size, to_key=to_key, strength=amounts.strength(self.by))

    def measure(self, compared: Comparison) -> Check:
        def judge(fate: Fate) -> Check:
            if not (heard := _still_heard(fate)).passed:
                return heard
            if fate.shift_semitones is None:
                return seen(None, "too little of it is pitched to measure")
            if self.to_key and not self.semitones:
                old = fate.before.clip.gathered(fate.spans)
                off = (fate.shift_semitones - music.semitones_to(old, self.to_key) + 6) % 12 - 6
                moved = f"it was in {rhythm.key(old)}, and moved by {fate.shift_semitones:+.1f} semitones"
                if abs(off) <= PITCH_SEMITONES.tolerance and not rhythm.has_plain_key(old):
                    return seen(None, f"{moved}, but another key fits it almost as well")
                return seen(abs(off) <= PITCH_SEMITONES.tolerance, moved)
            sign = 1 if self.change == "higher" else -1
            return PITCH_SEMITONES.judged(fate, fate.shift_semitones, self.semitones, sign)

        return compared.each(self, judge)


class PitchUp(PitchChange):
    """Its pitch or key is higher, at the same speed. With to_key alone, the old key is measured."""

    name, wording, sign = "pitch_up", "be ", 1
    examples = (
        ("Transpose it up an octave", "Pitch up by 1 octave.", {"pitch_up": "all", "by": ["an octave", 1, "octaves"]}),
        (
            "Raise it from G major to B-flat",
            "Pitch up from G to Bb.",
            {"pitch_up": "all", "from_key": "G", "to_key": "Bb"},
        ),
    )


class PitchDown(PitchChange):
    """Its pitch or key is lower, at the same speed."""

    name, wording, sign = "pitch_down", "be ", -1
    examples = (
        (
            "Drop the pitch a minor third",
            "Pitch down by 3 semitones.",
            {"pitch_down": "all", "by": ["a minor third", 3, "semitones"]},
        ),
        ("The voice should be deeper", "Pitch down.", {"pitch_down": "all"}),
    )
