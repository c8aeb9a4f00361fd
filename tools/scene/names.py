"""Read the names under which a scene lists its parts, such as "second dog bark", "speaker 2" and "sentence 3"."""

import re
from dataclasses import replace

from tools.scene.entries import Part
from tools.scene.parts import ORDINALS, Parts
from tools.text.descriptions import core, word_stems

SENTENCES = re.compile(r"sentences? (\d+) ?(?:to|-) ?(?:sentence )?(\d+)")
NUMBERED = re.compile(rf"(?P<ordinal>{'|'.join(ORDINALS)}|last) (?P<label>.+)|(?P<counted>.+) (?P<number>\d+)")


def plain(name: str) -> str:
    """Return the name without its article, and without what the listing says in brackets after it."""
    return re.sub(r"^the |\s*\(.*|'s (?:voice|speech)$", "", " ".join(name.lower().split()))


def is_numbered(name: str) -> bool:
    return bool(NUMBERED.fullmatch(plain(name)))


def parts_named(parts: Parts, name: str) -> list[Part]:
    """Return the parts that are listed under that name. How they sound plays no part in this."""
    if run := SENTENCES.fullmatch(name := plain(name)):
        return parts.sentences[max(0, int(run[1]) - 1) : int(run[2])]
    if not (numbered := NUMBERED.fullmatch(name)):
        return _labelled(parts, name)
    alike = _labelled(parts, numbered["label"] or numbered["counted"])
    if numbered["ordinal"] == "last":
        return alike[-1:]
    number = int(numbered["number"] or ORDINALS.index(numbered["ordinal"]) + 1)
    return alike[number - 1 : number] if number else []


def is_labelled(part: Part, description: str) -> bool:
    """Return whether the part's label has all the description's words, as "dog bark" has those of "the barking"."""
    wanted = word_stems(core(description))
    return bool(wanted) and wanted <= word_stems(part.label)


def may_be(part: Part, description: str) -> bool:
    return any(is_labelled(replace(part, label=rival), description) for rival in part.rivals)


def _labelled(parts: Parts, label: str) -> list[Part]:
    if label == "sentence":
        return parts.sentences
    if label in ("speaker", "voice"):
        return parts.speakers
    if label in ("man", "woman", "child"):
        return [part for part in parts.speakers if part.label == label]
    exact = [part for part in parts.sounds if part.title == label]
    return exact or [part for part in parts.sounds if label == "sound" or is_labelled(part, label)]
