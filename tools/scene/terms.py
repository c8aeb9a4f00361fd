"""Read the names that mean the same in every recording: channels, times, bars, sections and faults."""

import re
from typing import Any

from tools.audio import hum
from tools.scene import names, pauses
from tools.scene.faults import Fault
from tools.scene.scene import Scene
from tools.text import times

COUNTS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
PLAIN_HUM_DB = -25
NTH = {"first": 1, "second": 2, "third": 3, "last": -1, "final": -1}
FAULTS: dict[Fault, str] = {
    "hum": r"(?:(?:mains|electrical|ground|power|background|[56]0 ?hz) )*(?:hum|buzz)(?:ming|ing)?(?: noise)?",
    "hiss": r"(?:(?:tape|background|microphone) )?hiss(?:ing)?(?: noise)?",
    "dc offset": r"dc(?: offset| bias)?",
    "clicks": r"(?:(?:mouth|digital) )?clicks(?: and pops)?",
    "sibilance": r"(?:harsh )?(?:sibilan(?:ce|ts)|esses|s sounds)",
    "breaths": r"breaths|breath (?:sounds|noises?)",
    "fillers": r"fillers?(?: words)?|ums(?: and \w+)?",
    "retakes": r"(?:retakes?|false starts?)(?: and (?:retakes|false starts))?",
}


def _plain(name: str) -> str:
    return name.lower().strip().removeprefix("the ")


def keys_for(name: str) -> dict[str, Any] | None:
    """Return the keys of the target that a name stands for, or None if it has to be listened for."""
    name = _plain(name)
    if match := re.fullmatch(r"(left|right)(?: channel| side)", name):
        return {"channel": match[1]}
    if re.fullmatch(r"(?:long )?pauses", name):
        return {"each": "pause"}
    if match := re.fullmatch(r"(bar|beat)s? ([1-9]\d*)(?: ?(?:to|-) ?([1-9]\d*))?", name):
        return {f"{match[1]}s": [int(match[2]), int(match[3] or match[2])]}
    if match := re.fullmatch(r"(first|opening|last|final) (?:(\S+) )?(bar|beat|second|minute)s?", name):
        count = COUNTS.index(match[2]) + 1 if match[2] in COUNTS else times.seconds(match[2] or "1")
        opens = match[1] in ("first", "opening")
        if count and match[3] in ("second", "minute"):
            return {"first_s" if opens else "last_s": count * (60 if match[3] == "minute" else 1)}
        if count and count == int(count):
            return {f"{match[3]}s": [1, int(count)] if opens else [-int(count), -1]}
    edges = [times.seconds(each) for each in re.split(r"\s*(?:-->|-|\bto\b)\s*", name)]
    return {"start_s": edges[0], "end_s": edges[1]} if len(edges) == 2 and None not in edges else None


def section_for(scene: Scene, name: str) -> dict[str, Any] | None:
    match = re.fullmatch(rf"(?:({'|'.join(NTH)}) )?(intro|verse|chorus|outro)(?:s|es)?", _plain(name))
    if not match or not scene.pulse or not scene.is_music([scene.clip.whole]):
        return None
    return {"section": match[2]} | ({"nth": [NTH[match[1]]]} if match[1] else {})


def fault_for(scene: Scene, name: str, is_listed: bool) -> Fault | None:
    """Return the fault that a name means. A bee's buzz or a snake's hiss is a sound instead."""
    fault = next((fault for fault, pattern in FAULTS.items() if re.fullmatch(pattern, _plain(name))), None)
    if fault == "hum":
        # Many recordings have a faint hum, which is not what someone who speaks of buzzing means.
        least_db = PLAIN_HUM_DB if re.match(r"buzz|humming", _plain(name)) else hum.FAINTEST_DB
        if not (found := hum.find(scene.clip)) or found.level_db < least_db:
            return None
    if fault == "hiss" and not pauses.speech_of(scene):
        return None
    if fault in ("hum", "hiss", "clicks", "breaths") and is_listed:
        parts = names.parts_named(scene.parts, _plain(name))
        return None if any(not part.under and part.frames < 0.8 * scene.clip.frames for part in parts) else fault
    return fault
