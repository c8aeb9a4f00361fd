"""Interpret a description of a voice, or of a way of speaking."""

import re
from typing import Literal, NamedTuple

from tools.text.spelling import HAN

Kind = Literal["man", "woman", "child"]
KINDS: dict[Kind, str] = {
    "child": r"child(?:ish|like|ren)?|kids?|boy|girl|baby|toddler",
    "woman": r"wom[ae]n|female|feminine|womanly|lady|grand(?:ma|mother)",
    "man": r"m[ae]n|male|masculine|manly|guy|gentleman|grand(?:pa|father)",
}
# Each trait multiplies the pitch, the formants and the width of the intervals.
TRAITS = {
    r"old(?:er)?|elderly|aged|senior|grand\w+": (0.88, 0.96, 0.85),
    r"young(?:er)?|youthful|teen\w*|little": (1.13, 1.05, 1.1),
    r"deep(?:er)?(?:-voiced)?|low(?:er)?(?:-pitched)?|bass": (0.82, 0.94, 1),
    r"high(?:er)?(?:-pitched)?|light(?:er)?|bright(?:er)?": (1.2, 1.05, 1),
    r"gentle|soft(?:er)?|warm|calm|soothing": (1, 1, 0.8),
}
IDLE = re.compile(
    r"an?|the|and|of|with|like|s|very|much|more|voices?|voice-?over|timbre|tone|sound(?:s|ing)?|speakers?|speech|person"
    r"|narrator|one|version|natural|adult|mature|human|clear|realistic|typical|singer|singing|vocals?"
    r"|middle-aged|pitch(?:ed)?|normal|ordinary|regular|plain|neutral|different|new|announcer|speaking"
)
# Each pattern matches from the start of a word.
DELIVERIES = {
    "no accent": r"(?:no|without|remove|neutral|standard|less)\b.*\b(?:accent|dialect)|standard mandarin",
    "accent": r"accent(?!uat)|dialect",
    "aloud": r"aloud|normal (?:speech|voice|speaking)|voiced|out loud",
    "whisper": r"whisper",
    "stress": r"stress|emphas|accentuat|highlight",
    "question": r"question|rising|interrogat|asking|upward",
    "statement": r"statement|falling|declarative|downward",
    "calm": r"calm|neutral|flat|relax|monoton|gentl|sooth|less emotion|peaceful|compos",
    "lively": r"livel|excit|energ|enthusias|animated|expressive|emotional|upbeat|vivid|passion",
    "happy": r"happ[iy]|cheer|joy|delight|glad",
    "angry": r"ang(?:er|r)|furious|rage|irritat|mad\b",
    "sad": r"sad|unhapp|sorrow|melanchol|depress|tearful|crying",
    "fearful": r"fear|afraid|scared|frighten|terrif|nervous|anxious",
    "surprised": r"surpris|astonish|amaze|shock",
    "disgusted": r"disgust|contempt|revuls",
}
LESS = re.compile(r"\b(?:less|not|no|without|stop|remove)\b")
OPPOSITES = {"whisper": "aloud", "question": "statement", "statement": "question", "calm": "lively", "stress": None}
SCRIPTS = {"ja": "\u3040-\u30ff", "ko": "\uac00-\ud7af", "zh": HAN, "ru": "\u0400-\u04ff", "ar": "\u0600-\u06ff"}


class Wanted(NamedTuple):
    kind: Kind | None
    pitch: float
    formants: float
    intervals: float
    beyond: list[str]  # the words that pitch and formants cannot account for


def wanted(description: str) -> Wanted:
    """Parse a description of a voice. In "this into that", only the second part counts."""
    words = re.findall(r"[^\W_]+(?:-[^\W_]+)*", re.sub(r"^.*\b(?:in)?to ", "", description.lower()))
    kind = next((kind for kind, pattern in KINDS.items() if any(re.fullmatch(pattern, word) for word in words)), None)
    pitch = formants = intervals = 1.0
    for pattern, trait in TRAITS.items():
        if any(re.fullmatch(pattern, word) for word in words):
            pitch, formants, intervals = pitch * trait[0], formants * trait[1], intervals * trait[2]
    known = re.compile("|".join([*KINDS.values(), *TRAITS, IDLE.pattern]))
    return Wanted(kind, pitch, formants, intervals, [word for word in words if not known.fullmatch(word)])


def delivery_of(style: str) -> str | None:
    """Return the delivery that a style asks for, or None.

    In "from this to that" and "not this but that", only the second part counts. Less of any emotion means calm.
    """
    style = re.sub(r"^(?:from .+?|\w+) (?:to|into) |^.*\bbut\b|\b(?:instead of|rather than)\b.*", "", style.lower())
    for name, pattern in DELIVERIES.items():
        if found := re.search(rf"\b(?:{pattern})", style):
            negated = LESS.search(re.split(r",|\b(?:and|more)\b", style[: found.start()])[-1])
            return OPPOSITES.get(name, "calm") if negated and "accent" not in name else name
    return None


def language_of(text: str, spoken: str | None = None) -> str:
    """Guess the text's language from its script. Latin letters mean the `spoken` language, if that uses them."""
    by_script = next((code for code, letters in SCRIPTS.items() if re.search(f"[{letters}]", text)), None)
    if by_script == "zh" and spoken in ("ja", "yue"):
        return spoken
    unwritten = not any(map(str.isalpha, text))
    return by_script or (spoken if spoken and (unwritten or spoken not in (*SCRIPTS, "yue")) else "en")
