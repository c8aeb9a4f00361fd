"""A part is louder or quieter, fades, or is brought to a loudness."""

from typing import ClassVar

import numpy as np

from agent.outcomes import amounts
from agent.outcomes.amounts import Level, Loudness, Time
from agent.outcomes.comparison import GONE_DB, Comparison, Scale
from agent.outcomes.fates import LOST_DB, Aspect, Fate
from agent.outcomes.kind import Aimed, Call, seen
from agent.outcomes.located import Resolver
from tools.audio import loudness, measures
from tools.audio.levels import gain_to_db
from tools.audio.spans import union
from tools.checks import finish
from tools.result import Check
from tools.scene.target import Target

LEVEL_DB = Scale(3.5, 1)


class LevelChange(Aimed):
    sign: ClassVar[int]
    tools = ("volume",)
    frees, each_alone = ("level",), True
    by: Level | None = None
    to: Level | None = None
    gradual: bool | None = None
    under: Target | None = None

    @property
    def gain_db(self) -> float | None:
        """The verb gives the direction, unless the request has a minus sign or names the new level."""
        amount = self.by or self.to
        if not amount or amount.number is None:
            return None
        if amount.unit == "dB":
            return amount.number if amount.number < 0 else self.sign * amount.number
        ratio = abs(amount.number) / (100 if amount.unit == "%" else 1)
        if self.by and (amount.unit == "%" or (ratio < 1 and self.sign > 0)):
            ratio = 1 + self.sign * ratio
        elif self.by and ratio > 1:  # "Twice as quiet" is half the level.
            ratio **= self.sign
        return max(-80, float(gain_to_db(max(ratio, 1e-4))))

    @property
    def freed(self) -> tuple[Aspect, ...]:
        """What falls far enough measures as lost."""
        return ("level", "presence") if (self.gain_db or 0) < 4 - LOST_DB else self.frees

    @property
    def level_sign(self) -> int:
        return int(np.sign(self.gain_db or self.sign))

    @property
    def detail(self) -> str:
        return f"{'louder' if self.level_sign > 0 else 'quieter'}" + (
            f" by {abs(self.gain_db):.3g} dB" if self.gain_db else ""
        )

    def route(self, audio: Resolver) -> list[Call]:
        change, db = "louder" if self.level_sign > 0 else "quieter", self.gain_db and round(abs(self.gain_db), 2)
        strength = amounts.strength(self.by)
        return self.call("volume", change=change, db=db, strength=strength, gradual=self.gradual, under=self.under)

    def measure(self, compared: Comparison) -> Check:
        def judge(fate: Fate) -> Check:
            if fate.is_silent:
                return seen(len(compared.fates(self)) > 1, "nothing sounds there")
            if np.median(fate.gains_db) < GONE_DB < (self.gain_db or 0):
                return seen(False, "it is gone")
            check = LEVEL_DB.judged(fate, fate.gain_db, self.gain_db, self.level_sign)
            if check.passed and np.mean(fate.gains_db * self.level_sign > 0.3) < 0.7:
                return seen(False, "only some of it is", "amount")
            return check

        def with_headroom(fate: Fate) -> Check:
            """The step went on from the audio as it was before its peaks were limited."""
            check = judge(fate)
            unlimited = fate.before.unlimited
            return judge(Fate(unlimited, fate.spans, fate.after)) if unlimited and not check.passed else check

        return compared.claimed(self) if self.gradual or self.under else compared.each(self, with_headroom)


class Louder(LevelChange):
    """Its volume is higher. gradual ramps up to that. With under, only while that other part sounds."""

    name, wording, sign, opposite = "louder", "be ", 1, "quieter"
    examples = (
        ("Birdsong: increase its volume", "Make the birdsong louder.", {"louder": {"sound": "birdsong"}}),
        ("I can hardly make out the talking", "The speech is too quiet, so louder.", {"louder": "speech"}),
        ("Enhance the voice so it stands out", "Make the speech louder.", {"louder": "speech"}),
        ("Twice as loud please", "Make all louder by 2x.", {"louder": "all", "by": ["Twice", 2, "x"]}),
        (
            "Raise the right side 2 dB",
            "Make the right channel louder by 2 dB.",
            {"louder": "right channel", "by": ["2 dB", 2, "dB"]},
        ),
        ("Let it swell over time", "It gets louder gradually.", {"louder": "all", "gradual": True}),
    )


class Quieter(LevelChange):
    """Its volume is lower, and it is still heard. With under, it ducks while that other part sounds."""

    name, wording, sign, opposite = "quieter", "be ", -1, "louder"
    examples = (
        ("Traffic at a lower volume please", "Make the traffic quieter.", {"quieter": {"sound": "traffic"}}),
        ("The music drowns the talk", "The music is too loud, so quieter.", {"quieter": {"sound": "music"}}),
        ("Bring it down to 40%", "Make all quieter, to 40%.", {"quieter": "all", "to": ["40%", 40, "%"]}),
        (
            "Everything but the speech 3 dB down",
            "Make all but the speech quieter by 3 dB.",
            {"quieter": {"except": "speech"}, "by": ["3 dB", 3, "dB"]},
        ),
    )


class Fade(Aimed):
    direction: ClassVar[str]
    tools = ("fade",)
    frees = ("level", "presence")
    in_the_mix = finishes = True
    over: Time | None = None

    @property
    def detail(self) -> str:
        return f" over {self.over.seconds():g} s" if self.over else ""

    def route(self, audio: Resolver) -> list[Call]:
        return self.call("fade", direction=self.direction, length_s=amounts.seconds(self.over))

    def measure(self, compared: Comparison) -> Check:
        def judge(fate: Fate) -> Check:
            """Check that the gain starts low at the faded end, and rises inwards."""
            gains_db = fate.gains_db[:: 1 if self.direction == "in" else -1]
            if not fate.pairs or len(gains_db) < 2:
                return seen(None, "too little sounds there to measure")
            full_db = float(gains_db.max())
            if full_db < GONE_DB:
                return seen(False, "it is gone")
            faded = int(np.argmax(gains_db > full_db - 0.5))
            if gains_db[0] > full_db - 4 or (faded > 3 and gains_db[faded // 2] < gains_db[0] + 3):
                return seen(False, "it does not fade there")
            faded_s, wanted_s = fate.reach_s(faded, from_end=self.direction == "out"), amounts.seconds(self.over)
            right = not wanted_s or abs(faded_s - wanted_s) <= 0.25 + 0.15 * wanted_s
            return seen(right, f"it fades over {faded_s:.1f} s", "amount")

        # Stretching and shifting move the level of single windows, which hides the shape of a fade.
        is_retimed = any(
            {"speed", "pitch"} & set(each.frees) and each.presence == "stays" for each in compared.outcomes
        )
        return compared.claimed(self) if is_retimed else compared.each(self, judge)


class FadeIn(Fade):
    """It rises from silence at its start."""

    name, wording, direction = "fade_in", "fade in", "in"
    examples = (("Ease it in from silence over 3 s", "Fade in over 3 s.", {"fade_in": "all", "over": ["3 s", 3, "s"]}),)


class FadeOut(Fade):
    """It dies away at its end."""

    name, wording, direction = "fade_out", "fade out", "out"
    examples = (
        ("Put a 4-second fade on the ending", "Fade out over 4 s.", {"fade_out": "all", "over": ["4", 4, "s"]}),
    )


class Normalise(Aimed):
    """It is at a loudness in LUFS, a peak in dB, a standard, or as loud as other audio."""

    name, wording, frees, in_the_mix = "normalise", "be normalised", ("level",), True
    tools, finishes, sets_level = ("normalise",), True, True
    examples = (
        ("Normalize to -14 LUFS", "Normalise to -14 LUFS.", {"normalise": "all", "to": ["-14 LUFS", -14, "LUFS"]}),
        ("Get the loudness right for broadcast", "A standard.", {"normalise": "all", "standard": "EBU R128"}),
    )
    to: Loudness | None = None
    peak: Loudness | None = None
    standard: loudness.Standard | None = None
    like: Target | None = None

    @property
    def figures(self) -> tuple[float | None, float | None]:
        """Return the stated loudness in LUFS and peak in dB."""
        stated = {each.unit: -abs(each.number or 0) for each in (self.peak, self.to) if each}
        return stated.get("LUFS"), stated.get("dB")

    @property
    def detail(self) -> str:
        figures = [f"{each.number:g} {each.unit}" for each in (self.to, self.peak) if each]
        stated = " and ".join([*figures, *([f"the {self.standard} standard"] if self.standard else [])])
        return f" to the level of {self.like.described}" if self.like else stated and f" to {stated}"

    def route(self, audio: Resolver) -> list[Call]:
        lufs, peak_db = self.figures
        return self.call("normalise", lufs=lufs, peak_db=peak_db, like=self.like, standard=self.standard)

    def measure(self, compared: Comparison) -> Check:
        lufs, peak_db = self.figures
        if self.like:
            lufs = measures.loudness(compared.audio.material(self.like).clip).value
        elif lufs is None and peak_db is None and not self.standard:
            lufs = compared.context.defaults.loudness_lufs
        output = compared.output.clip
        if self.target.timed or self.target.listens or len(compared.bases) > 1:
            if not (places := union(span for fate in compared.fates(self) for span in fate.places)):
                return seen(False, "it is not in the result")
            output = output.gathered(places)
        if lufs is None and peak_db is not None and not self.standard:
            return finish.peaks_at(output, peak_db)
        return finish.keeps(output, loudness.promised(self.standard, lufs, peak_db, compared.context.layout))
