"""Match a name to parts of a scene. A name that fits no part matches nothing, not the nearest thing."""

import re
from collections.abc import Sequence

from tools.audio.spans import Span, touching
from tools.backends.capabilities import EVENT_DETECTOR
from tools.scene.detections import Detections
from tools.scene.entries import NOISE, Part
from tools.scene.parts import ORDINALS, Parts
from tools.text.descriptions import BED_LABELS, core, is_bed, is_music, names_song_part, word_stems

VOICES = {"man": "man|men|male", "woman": "woman|women|female", "child": "child|children|boy|girl"}
ANY_SPEAKER = "speaker|voice|person"
SENTENCES = re.compile(r"sentences? (\d+) ?(?:to|-) ?(?:sentence )?(\d+)")
NUMBERED = re.compile(rf"(?P<ordinal>{'|'.join(ORDINALS)}|last) (?P<label>.+)|(?P<counted>.+) (?P<number>\d+)")
RECOGNISED = 0.2  # From this detector score up, a part is taken to be what a name says.
SEARCHED = 0.1  # From this score up, a sound that the scene missed is taken to be there.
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


def counts_speakers(name: str) -> bool:
    """Return whether the name picks a speaker by number, as "speaker 2" and "second woman" do."""
    if not (numbered := NUMBERED.fullmatch(name.lower().removeprefix("the ").strip())):
        return False
    label = numbered["label"] or numbered["counted"]
    return bool(re.fullmatch(ANY_SPEAKER, label) or voice_named(label))


def _labelled(parts: Parts, label: str) -> list[Part]:
    if label == "sentence":
        return parts.sentences
    if re.fullmatch(ANY_SPEAKER, label):
        return parts.speakers
    if voice := voice_named(label):
        return [part for part in parts.speakers if part.label == voice]
    return recognised(parts, label) or hidden(parts, label)


def recognised(parts: Parts, label: str) -> list[Part]:
    """Return the sounds that are labelled, or heard, as the label says."""
    listed = parts.sounds
    if exact := [part for part in listed if part.title == label]:
        return exact
    if not (wanted := word_stems(core(label))):
        return listed if label == "sound" else []
    by_label = [part for part in listed if wanted <= word_stems(part.label)]
    by_rival = [part for part in listed if wanted <= word_stems(" ".join([part.label, *part.rivals]))]
    return by_label or by_rival or _by_ear(parts.scene, label, listed)


def _by_ear(scene: Detections, description: str, listed: Sequence[Part]) -> list[Part]:
    if not listed or not scene.has(EVENT_DETECTOR):
        return []
    # A bed is heard together with what lies over it, so it would score as well as that does.
    layers = [part for part in listed if part.views and _score(scene, part, description) >= RECOGNISED]
    listed = [part for part in listed if part.views or not any(touching(part.spans, each.spans) for each in layers)]
    scores = [_score(scene, part, description) for part in listed]
    return [part for part, score in zip(listed, scores, strict=True) if score >= max(RECOGNISED, 0.6 * max(scores))]


def hidden(parts: Parts, description: str) -> list[Part]:
    """Match the one sound that another hides, if it is of the right kind, since the detector cannot name it.

    An edit of such a part is never verified by measurement alone.
    """
    covered = [part for part in parts.sounds if (part.under == "speech" or part.views) and part.label != "music"]
    if len(covered) != 1 or is_music(description) or not core(description):
        return []
    (part,), scene = covered, parts.scene
    lasts = is_bed(description) or bool(BED_LABELS.search(description))
    possible = lasts if part.label == NOISE else not part.is_named and not lasts
    if part.views and part.under != "speech":
        possible = possible and not names_song_part(description)
    return covered if possible or _score(scene, part, description) >= FAINTLY else []


def _score(scene: Detections, part: Part, description: str) -> float:
    if part.views:
        return max(view.likeness(description) for view in part.views)
    return likeness(scene, part.spans, description, part.under == "speech")


def likeness(scene: Detections, spans: Sequence[Span], description: str, under_speech: bool) -> float:
    heard = (under_speech and scene.behind_speech) or scene
    return heard.excerpt(spans).likeness(description)
