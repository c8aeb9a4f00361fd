"""Read a time that a person or a tool wrote, and that the planner copied out."""

import re

_NUMBER = r"\d+(?:[.,]\d+)?"
_CLOCK = re.compile(rf"(?:(\d+):)?(\d+):({_NUMBER})")
_UNITS = re.compile(
    rf"(?:({_NUMBER})\s*h(?:ours?|rs?)?)?\s*(?:({_NUMBER})\s*m(?:in(?:ute)?s?)?)?\s*"
    rf"(?:({_NUMBER})\s*(?:s(?:ec(?:ond)?s?)?)?)?"
)


def seconds(text: str) -> float | None:
    """Return the seconds in 65.5, 1:05.5, 00:01:05,500, 1m5s, 00h01m05.500s or 500 ms, or None for anything else."""
    text = text.strip().lower()
    if match := re.fullmatch(rf"({_NUMBER})\s*ms", text):
        return float(match[1].replace(",", ".")) / 1000
    match = _CLOCK.fullmatch(text) or _UNITS.fullmatch(text)
    if not match or not any(match.groups()):
        return None
    hours, minutes, rest = (float(part.replace(",", ".")) if part else 0 for part in match.groups())
    return 3600 * hours + 60 * minutes + rest
