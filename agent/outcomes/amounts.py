"""An amount is a quotation from the request, with its number and unit. Code checks it, and does the arithmetic."""

import re
from typing import ClassVar, Self, get_args

from tools.audio.amounts import Interval
from tools.edit import Strength
from tools.errors import ToolError
from tools.scene.target import Strict
from tools.text import times

VAGUE: dict[str, Strength | None] = {"a little": "slight", "some": None, "a lot": "strong"}
SECONDS_IN = {"s": 1, "ms": 0.001, "min": 60, "h": 3600}
_NUMBER = re.compile(r"(?:(?<![\w)])-)?(?:\d+(?:[.,]\d+)?|(?<![\w.])\.\d+)")
_QUANTITY = re.compile(
    r"(?<!audio)\d|\b(?:zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|twen|thir|fort|fif|hund"
    r"|hal[fv]|quarter|twice|thrice|doubl|tripl|couple|second|minute|hour|octave|semitone|tritone|step|tone|db|deci)",
    re.IGNORECASE,
)
_CLOCK = re.compile(r"\d+(?::\d+){1,2}(?:[.,]\d+)?")


class Amount(Strict):
    """Without a number, the unit is one of `VAGUE`."""

    units: ClassVar[tuple[str, ...]] = ()
    may_be_vague: ClassVar[bool] = True
    number: float | None = None
    unit: str

    @classmethod
    def quoted(cls, quote: str, number: float, unit: str) -> Self:
        """Where the quotation has digits or a unit's symbol, those outrank what the planner made of them."""
        if unit not in cls.units:
            raise ToolError(f"the unit of {quote or number} must be one of {', '.join(cls.units)}")
        written = _NUMBER.split(quote)[-1].strip().lower()
        unit = next((each for each in cls.units if each.lower() == written), unit)
        return cls(number=_agreed(quote, number), unit=unit)

    @property
    def strength(self) -> Strength | None:
        return VAGUE.get(self.unit)


class Level(Amount):
    units = ("dB", "%", "x")


class Pace(Amount):
    units = ("x", "%", "BPM")


class Shift(Amount):
    units = ("semitones", "tones", "octaves")

    @classmethod
    def quoted(cls, quote: str, number: float, unit: str) -> Self:
        unit = "semitones" if re.search(r"half[- ]?(?:step|tone)|semi-?tone", quote.lower()) else unit
        sizes = enumerate(get_args(Interval), 1)
        named = [size for size, name in sizes if name in quote.lower() and name.split()[-1] not in ("step", "octave")]
        is_plain = len(named) == 1 and not re.search("augmented|diminished|octave|tone", quote.lower())
        return cls(number=named[0], unit="semitones") if is_plain else super().quoted(quote, number, unit)

    @property
    def semitones(self) -> float | None:
        return self.number and self.number * {"semitones": 1, "tones": 2, "octaves": 12}[self.unit]


class Time(Amount):
    units = tuple(SECONDS_IN)
    may_be_vague = False

    @classmethod
    def quoted(cls, quote: str, number: float, unit: str) -> Self:
        clocks = _CLOCK.findall(quote)
        has_unit = len(clocks) == 1 or (not clocks and quote[-1:].isalpha())
        if has_unit and (seconds := times.seconds(clocks[0] if clocks else quote)) is not None:
            return cls(number=seconds, unit="s")
        return super().quoted(quote, number, unit)

    def seconds(self, whole_s: float = 0) -> float:
        assert self.number is not None
        return abs(self.number) * (whole_s / 100 if self.unit == "%" else SECONDS_IN[self.unit])


class Share(Time):
    """A time, or a share of some length."""

    units = (*SECONDS_IN, "%")


class Extent(Time):
    """A time, a share of the audio, or a count of what it is made of."""

    units = (*SECONDS_IN, "%", "bars", "beats", "words", "sentences")


class Count(Amount):
    units = ("times", "more times")
    may_be_vague = False


class Loudness(Amount):
    units = ("LUFS", "dB")
    may_be_vague = False


class Frequency(Amount):
    units = ("Hz", "kHz")
    may_be_vague = False

    @property
    def hz(self) -> float | None:
        return self.number and self.number * (1000 if self.unit == "kHz" else 1)


AMOUNTS: dict[str, type[Amount]] = {
    each.__name__: each for each in (Level, Pace, Shift, Time, Share, Extent, Count, Loudness, Frequency)
}


def states_quantity(text: str) -> bool:
    return bool(_QUANTITY.search(text))


def seconds(time: Time | None) -> float | None:
    return time.seconds() if time else None


def strength(amount: Amount | None) -> Strength | None:
    return amount.strength if amount else None


def _agreed(quote: str, number: float) -> float:
    """Return the quotation's own number. A comma may mark decimals or thousands."""
    texts = _NUMBER.findall(quote)
    written = [float(text.replace(",", ".")) for text in texts]
    thousands = [float(text.replace(",", "")) for text in texts if re.fullmatch(r"-?\d+,\d{3}", text)]
    if not written:
        return number
    if same := [each for each in (*written, *thousands) if abs(each) == abs(number)]:
        return same[0]
    if fraction := re.search(r"(?<![\d ])(\d+)/([1-9]\d*)", f"_{quote}"):
        if abs(number / (int(fraction[1]) / int(fraction[2]) or 1)) in (1, 100):
            return number
    elif len(written) == 1:
        is_mixed = len(quote.split()) > 3 and int(number) == written[0]  # as in "2 and a half seconds"
        return number if is_mixed else written[0]
    raise ToolError(f'{number:g} is not the number in "{quote}"')
