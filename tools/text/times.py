"""Read a time that a person or a tool wrote, and that the planner copied out."""

import re

_NUMBER = r"(?:\d+(?:[.,]\d+)?|\.\d+)"
_CLOCK = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]?\d(?:[.,]\d+)?)")
_UNITS = re.compile(
    rf"(?:({_NUMBER})\s*h(?:ours?|rs?)?)?\s*(?:({_NUMBER})\s*m(?:in(?:ute)?s?)?)?\s*"
    rf"(?:({_NUMBER})\s*(s(?:ec(?:ond)?s?)?)?)?"
)
# The mark in these may part thousands as well as decimals.
_AMBIGUOUS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:,\d{3}(?!\d)|\.\d{3}\s*ms)")


def seconds(text: str) -> float | None:
    """Return the seconds in 65.5, 1:05.5, 00:01:05,500, 1m5s, 1h30 or 500 ms.

    Return None for anything else, and for what could be read in two ways.
    """
    text = text.strip().lower()
    if match := _CLOCK.fullmatch(text):
        return _total(*match.groups())
    if _AMBIGUOUS.search(text):
        return None
    if match := re.fullmatch(rf"({_NUMBER})\s*ms", text):
        return _total(None, None, match[1]) / 1000
    if not text or not (match := _UNITS.fullmatch(text)):
        return None
    hours, minutes, rest, unit = match.groups()
    return _total(hours, rest, None) if hours and not (minutes or unit) else _total(hours, minutes, rest)


def _total(*parts: str | None) -> float:
    hours, minutes, rest = (float(part.replace(",", ".")) if part else 0 for part in parts)
    return 3600 * hours + 60 * minutes + rest
