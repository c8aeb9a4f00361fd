"""Say in one line what a run loses with a model that it cannot have, and how to get it."""

import re
from collections.abc import Sequence

from tools.backends.memory import TOO_LITTLE

WITHOUT = {
    "captioner": "captions are composed from the scene",
    "voice_detector": "speech is not found",
    "transcriber": "words cannot be found or changed",
    "diarizer": "speakers are not told apart",
    "voice_extractor": "two people who talk at once cannot be parted",
    "event_detector": "sounds cannot be found by name",
    "second_detector": "only common kinds of sound are found by name",
    "speech_separator": "speech cannot be parted from its background",
    "stem_separator": "a song cannot be split into stems",
    "sound_separator": "a sound cannot be parted from others",
    "text_matcher": "descriptions are matched by their words alone",
    "voice_matcher": "voices are compared by pitch alone",
    "speaker": "words cannot be added or replaced",
    "second_speaker": "only the first speaker's languages can be spoken",
    "sound_finder": "ordinary sounds need --sound-library",
    "note_player": "named instruments cannot be played",
}
LONGEST_CAUSE = 200
NOT_INSTALLED = "not installed: "


def lost(part: str, reasons: Sequence[str]) -> str:
    """Describe a part of which no choice could be had. `reasons` has one for each choice."""
    without = f", so {WITHOUT[part]}" if part in WITHOUT else ""
    return f"No {_spoken(part)}{without}: {_cause(reasons[0])}.{_remedy(part, reasons)}"


def replaced(part: str, reasons: Sequence[str], used: str) -> str:
    """Describe a part for which the choice named `used` stands in. `reasons` has one for each earlier choice."""
    choice = f"Using the {'second' if len(reasons) == 1 else 'next'} choice of {_spoken(part)}"
    return f"{choice}, {used.rpartition(':')[2]}: {_cause(reasons[0])}.{_remedy(part, reasons)}"


def _spoken(part: str) -> str:
    return part.replace("_", " ")


def _cause(reason: str) -> str:
    """Keep the first cause, without a download client's own words, and of a log only its last line."""
    first, *log = reason.strip().splitlines() or [""]
    if refused := re.match(r"(\S+ could not be downloaded) \((\d{3}\b)?", first):
        return refused[1] + (f" ({refused[2]})" if refused[2] else "")
    cause = f"{first.partition('. The end of ')[0]} ({log[-1].strip()})" if log else first
    return cause[:LONGEST_CAUSE].rstrip(".")


def _remedy(part: str, reasons: Sequence[str]) -> str:
    if any(each in _cause(reasons[0]) for each in (NOT_INSTALLED, TOO_LITTLE)):  # No download helps.
        return ""
    folders = re.findall(r"(?:^|; )([/.~$][^:;]*): [^;]* not found in ", "; ".join(reasons))
    by_hand = f", or copy the model to {folders[0]}" if folders else ""
    return f" Try `audio-editing-agent doctor --download --only {part}`{by_hand}."
