"""Divide a recording into the things that a listener would name: its speakers, its sentences and its sounds."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from tools.audio.levels import level_db
from tools.audio.measures import active_level_db, sounding
from tools.audio.spans import Span, complement, hull, intersection, shared_frames
from tools.backends.capabilities import DIARIZER, EVENT_DETECTOR, TRANSCRIBER, VOICE_DETECTOR
from tools.scene import sounds, units
from tools.scene.detections import Detections
from tools.scene.entries import Word, overlap
from tools.text.descriptions import MAY_BE_SPEECH, MUSICAL

ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")
UNNAMED, NOISE = "sound", "background noise"
RUN_GAP_S = 0.8  # Similar sounds with a shorter gap are one occurrence, like the knocks of a run.
BRIEF_S = 3  # in a longer stretch of sound, one thing may happen over another
FAINT_DB = 16  # An unnamed sound this far below the recording's level is not listed.
CLICK_DB = 20  # A brief sound this far below the speech is a mouth or a chair, whatever the detector calls it.
OVER_DB = 3  # A passing sound must raise the level by this much, or its label is just another name for the main sound.
MOST_RIVALS = 2


@dataclass(frozen=True)
class Part:
    kind: Literal["speaker", "sentence", "sound"]
    label: str  # what it is, which other parts may be too
    spans: tuple[Span, ...]
    name: str = ""  # its label, with an ordinal where that is shared
    rivals: tuple[str, ...] = ()  # what else it may be
    under: str | None = None  # what sounds at the same time, so that it must be separated
    words: tuple[Word, ...] = ()  # filled for a sentence only

    @property
    def frames(self) -> int:
        return sum(span.frames for span in self.spans)


class Parts:
    """Each kind of part is computed on first use, since transcribing a long recording takes minutes."""

    def __init__(self, scene: Detections) -> None:
        self.scene = scene

    @cached_property
    def speakers(self) -> list[Part]:
        scene = self.scene
        if not self._speech:
            return []
        if not scene.has(DIARIZER):
            return _named([Part("speaker", "speaker", tuple(scene.passages(self._speech)))])
        found = []
        for number, last in {turn.speaker: turn for turn in scene.turns}.items():
            own = [turn.span for turn in scene.turns if turn.speaker == number]
            others = [turn.span for turn in scene.turns if turn.speaker != number]
            if spans := scene.passages(own, others):
                found.append(Part("speaker", last.voice or "speaker", tuple(spans)))
        return _named(found)

    @cached_property
    def sentences(self) -> list[Part]:
        """Return the sentences, ending each at a change of speaker, whatever the recogniser's punctuation says."""
        if not self._speech or not self.scene.has(TRANSCRIBER):
            return []
        found: list[list[Word]] = []
        for sentence in units.sentences(self.scene.words, self.scene.clip.rate_hz):
            found.append([])
            for word in sentence:
                if found[-1] and self.speaker_of(word.span) is not self.speaker_of(found[-1][-1].span):
                    found.append([])
                found[-1].append(word)
        return [
            Part("sentence", "sentence", (hull(word.span for word in words),), f"sentence {number}", words=tuple(words))
            for number, words in enumerate(found, 1)
        ]

    @cached_property
    def sounds(self) -> list[Part]:
        if not self.scene.has(EVENT_DETECTOR):
            return _named([Part("sound", UNNAMED, (span,)) for span in self._between_speech()])
        if self._speech and self.scene.has_backdrop:
            return _named(self._behind_speech())
        alone = _runs([part for span in self._between_speech() for part in self._within(span)], self.scene)
        return _named(sorted([*alone, *self._during_speech(alone)], key=lambda part: part.spans))

    def speaker_of(self, span: Span) -> Part | None:
        def nearness(part: Part) -> int:
            return max(min(span.end, own.end) - max(span.start, own.start) for own in part.spans)

        return max(self.speakers, key=nearness, default=None)

    @property
    def _speech(self) -> list[Span]:
        return self.scene.speech if self.scene.has(VOICE_DETECTOR) else []

    def _between_speech(self) -> list[Span]:
        scene = self.scene
        free = complement(scene.passages(self._speech), scene.clip.frames)
        spans = [s for s in intersection(sounding(scene.clip, 0.35), free) if s.frames > scene.clip.to_frames(0.05)]
        return scene.edges.grown(spans, 0.1, self._speech)

    def _within(self, span: Span) -> list[Part]:
        """Return the main sound of a stretch and, in a long one, any passing sound that is heard over it."""
        scene = self.scene
        labels = scene.labels(span)
        below_db = active_level_db(scene.clip) - active_level_db(scene.clip[span])
        if not labels or (self._speech and _is_voice(labels[0])):
            return [] if below_db > FAINT_DB else [Part("sound", UNNAMED, (span,))]
        if self._speech and below_db > CLICK_DB and span.frames < scene.clip.to_frames(0.5):
            return []
        main = _sound(labels, [span])
        if span.frames <= scene.clip.to_frames(BRIEF_S):
            return [main]
        heard = {label: intersection([t.span for t in scene.tags if t.label == label], [span]) for label in labels}
        passing = [label for label, spans in heard.items() if 0 < shared_frames(spans, [span]) < span.frames / 2]
        main = _sound([label for label in labels if label not in passing] or labels, [span])
        # An instrument or a style that is heard for a while is part of the music.
        passing = [label for label in passing if label != main.label and not MUSICAL.search(label)]
        passing = [label for label in passing if self._stands_out(heard[label], span)]
        over = [replace(_sound(passing, heard[passing[0]]), under=main.label)] if passing else []
        return [replace(main, under=over[0].label) if over else main, *over]

    def _stands_out(self, spans: Sequence[Span], whole: Span) -> bool:
        clip = self.scene.clip
        around = intersection(complement(spans, clip.frames), [whole])
        return level_db(clip.gathered(spans)) > level_db(clip.gathered(around)) + OVER_DB

    def _behind_speech(self) -> list[Part]:
        behind = sounds.behind_speech(self.scene) or self.scene
        labels = [label for label in behind.labels(behind.clip.whole) if not _is_voice(label)]
        # What a separator leaves is often misheard, so a label counts only if it is heard in the mix too.
        mixed = {tag.label for tag in self.scene.tags}
        if labels and MUSICAL.search(labels[0]) and (labels[0] in mixed or behind.is_music([behind.clip.whole])):
            return [Part("sound", "music", (behind.clip.whole,), under="speech")]
        return [
            replace(_sound([NOISE, *(each for each in labels if each in mixed)], [behind.clip.whole]), under="speech")
        ]

    def _during_speech(self, alone: Sequence[Part]) -> list[Part]:
        scene = self.scene
        if not (behind := sounds.behind_speech(scene)):
            return []
        known, found = [span for part in alone for span in part.spans], []
        for span in sounding(behind.clip, 0.35):
            plain = behind.edges.peak_db(span) > active_level_db(scene.clip) - 3
            if plain and not overlap(span, known) and scene.speech_with([span]):
                mixed, apart = ([each for each in own.labels(span) if not _is_voice(each)] for own in (scene, behind))
                agreed = [label for label in mixed if label in apart] or [UNNAMED, *mixed, *apart]
                found.append(replace(_sound(agreed, [span]), under="speech"))
        return _runs(found, scene)


def _is_voice(label: str) -> bool:
    return bool(MAY_BE_SPEECH.search(label) and not MUSICAL.search(label)) or label == "breathing"


def _sound(labels: Sequence[str], spans: Sequence[Span]) -> Part:
    """Make a sound part from detector labels. A label may list synonyms, of which the first becomes the name."""
    label, *rivals = dict.fromkeys(each.strip() for label in labels for each in label.split(","))
    rivals = [rival for rival in rivals if not set(rival.split()) <= set(label.split())]
    return Part("sound", label, tuple(spans), rivals=tuple(rivals[:MOST_RIVALS]))


def _runs(parts: Sequence[Part], scene: Detections) -> list[Part]:
    joined: list[Part] = []
    for part in parts:
        last = joined[-1] if joined else None
        near = last and part.spans[0].start - last.spans[-1].end < scene.clip.to_frames(RUN_GAP_S)
        if last and near and (last.label, last.under) == (part.label, part.under):
            joined[-1] = replace(last, spans=(hull([*last.spans, *part.spans]),))
        else:
            joined.append(part)
    return joined


def _named(parts: Sequence[Part]) -> list[Part]:
    totals, seen, named = Counter(part.label for part in parts), Counter[str](), []
    for part in parts:
        seen[part.label] += 1
        number = seen[part.label]
        if totals[part.label] == 1:
            name = part.label
        elif number <= len(ORDINALS):
            name = f"{ORDINALS[number - 1]} {part.label}"
        else:
            name = f"{part.label} {number}"
        named.append(replace(part, name=name))
    return named
