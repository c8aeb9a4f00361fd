"""Match a name to parts of a scene. A name that fits no part matches nothing, not the nearest thing."""

import re
from collections.abc import Sequence

from tools.audio.spans import Span
from tools.backends.capabilities import EVENT_DETECTOR
from tools.scene import sounds
from tools.scene.detections import Detections
from tools.scene.parts import NOISE, ORDINALS, UNNAMED, Part, Parts
from tools.text.descriptions import core, is_bed, is_music, word_stems

VOICES = {"man": "man|men|male", "woman": "woman|women|female", "child": "child|children|boy|girl"}
ANY_SPEAKER = "speaker|voice|person"
SENTENCES = re.compile(r"sentences? (\d+) ?(?:to|-) ?(?:sentence )?(\d+)")
NUMBERED = re.compile(rf"(?P<ordinal>{'|'.join(ORDINALS)}|last) (?P<label>.+)|(?P<counted>.+) (?P<number>\d+)")
RECOGNISED = 0.2  # From this detector score up, a part is taken to be what a name says.
FAINTLY = 0.02  # This is the same threshold for a part under speech.


def parts_named(parts: Parts, name: str) -> list[Part]:
    # A name may come back with what the listing says in brackets after it.
    name = re.sub(r"^the |\s*\(.*|'s (?:voice|speech)$", "", " ".join(name.lower().split()))
    if run := SENTENCES.fullmatch(name):
        return parts.sentences[max(0, int(run[1]) - 1) : int(run[2])]
    if not (numbered := NUMBERED.fullmatch(name)):
        return _labelled(parts, name)
    alike = _labelled(parts, numbered["label"] or numbered["counted"])
    if numbered["ordinal"] == "last":
        return alike[-1:]
    number = int(numbered["number"] or ORDINALS.index(numbered["ordinal"]) + 1)
    return alike[number - 1 : number] if number else []


def voice_named(name: str) -> str | None:
    """Return "man", "woman" or "child" if the name says no more than that, and otherwise None."""
    fitting = (voice for voice, words in VOICES.items() if re.fullmatch(rf"(?:{words})(?: (?:{ANY_SPEAKER})s?)?", name))
    return next(fitting, None)


def _labelled(parts: Parts, label: str) -> list[Part]:
    if label == "sentence":
        return parts.sentences
    if re.fullmatch(ANY_SPEAKER, label):
        return parts.speakers
    if voice := voice_named(label):
        return [part for part in parts.speakers if part.label == voice]
    listed = parts.sounds
    if exact := [part for part in listed if part.label == label]:
        return exact
    if not (wanted := word_stems(core(label))):
        return listed if label == "sound" else []
    by_label = [part for part in listed if wanted <= word_stems(part.label)]
    by_rival = [part for part in listed if wanted <= word_stems(" ".join([part.label, *part.rivals]))]
    return by_label or by_rival or _recognised(parts.scene, label, listed) or _hidden(parts.scene, label, listed)


def _recognised(scene: Detections, description: str, listed: Sequence[Part]) -> list[Part]:
    if not listed or not scene.has(EVENT_DETECTOR):
        return []
    scores = [likeness(scene, part.spans, description, part.under == "speech") for part in listed]
    return [part for part, score in zip(listed, scores, strict=True) if score >= max(RECOGNISED, 0.6 * max(scores))]


def _hidden(scene: Detections, description: str, listed: Sequence[Part]) -> list[Part]:
    """Match the one sound under speech if it is of the right kind, since speech keeps the detector from naming it.

    An edit of such a part is never verified by measurement alone.
    """
    hidden = [part for part in listed if part.under == "speech" and part.label != "music"]
    if len(hidden) != 1 or is_music(description):
        return []
    (part,) = hidden
    possible = is_bed(description) if part.label == NOISE else part.label == UNNAMED and not is_bed(description)
    return hidden if possible or likeness(scene, part.spans, description, True) >= FAINTLY else []


def likeness(scene: Detections, spans: Sequence[Span], description: str, under_speech: bool) -> float:
    heard = (under_speech and sounds.behind_speech(scene)) or scene
    return heard.excerpt(spans).likeness(description)
