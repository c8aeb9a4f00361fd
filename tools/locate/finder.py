"""Find where a target's content is heard in a scene. If it is not found, the error says what is there instead."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tools.audio import measures
from tools.audio.spans import Span, complement, intersection, shared_frames, union
from tools.backends.capabilities import SPEECH_SEPARATOR, VOICE_DETECTOR
from tools.errors import ToolError, Unavailable
from tools.scene import listing, pauses, separated, topics, units
from tools.scene.alike import RUN_GAP_S
from tools.scene.entries import UNSURE, Heard, Turn, Word, overlap
from tools.scene.scene import Scene
from tools.scene.target import Target, Unit, VoiceKind
from tools.text import phrases
from tools.text.descriptions import SPEECH, core, names_everything, names_speech
from tools.text.languages import code_of

BROAD = ("music", "song", "tune", "melody")


@dataclass(frozen=True)
class Finder:
    scene: Scene
    counting: bool = False  # whether to split a run of similar sounds into its parts
    as_source: bool = False  # If set, the target will be separated from the rest of its spans, so they may be generous.
    doubts: list[str] = field(default_factory=list)  # why what was found may be the wrong thing
    guesses: bool = False  # An edit may be aimed at a guess. A check that listens for a sound must not accept one.

    def find(self, target: Target) -> list[Span]:
        """Find the occurrences of the target's first key. Other keys trim them or, with `each`, choose among them."""
        if target.name:
            return self._named(target.name, splits=bool(target.sound), nth=target.nth or [])
        speaker = self._speakers(target) if target.speaker or target.says else None
        sets = [
            *([self.phrase(target.words)] if target.words else []),
            *([self._sound(target.sound, target.nth or [])] if target.sound else []),
            *([self._passage(target.about)] if target.about else []),
            *([speaker] if speaker else []),
            *([self._language(target.language)] if target.language else []),
        ]
        if target.each == "speech" and not sets:
            return self._speech(self.counting or bool(target.nth))
        if target.each and not (sets and target.each in ("speech", "sound")):
            return [unit for unit in self._units(target.each) if all(_meets(unit, others) for others in sets)]
        found = sets[0]
        for others in sets[1:]:
            found = [span for span in found if _meets(span, others)] if target.words else intersection(found, others)
        return found

    def phrase(self, phrase: str) -> list[Span]:
        words = self.scene.words_and_lyrics
        found, others = _matches(phrase, words), _matches(phrase, self.scene.other_words)
        if phrases.is_short(phrase) and any(score == 1 for score, _ in found):
            # The second model hears a short word in many a longer or similar one.
            worded = [word.span for word in words]
            others = [(score, span) for score, span in others if 2 * overlap(span, worded) < span.frames]
        found += others
        if not any(score >= phrases.SAME for score, _ in found):
            found += [each for each in _matches(phrase, self.scene.unfiltered_words) if each[0] >= phrases.SAME - 0.05]
        if not found:
            raise ToolError(f"{listing.quoted(phrase)} is not said. {listing.said(self.scene)}")
        least, taken = phrases.least_score(phrase, max(score for score, _ in found)), list[Span]()
        for score, span in sorted(found, key=lambda each: -each[0]):
            if score >= least and 3 * overlap(span, taken) < span.frames:
                taken.append(span)
        return sorted(taken)

    def heard(self, description: str) -> Heard:
        """Listen for a described sound with the detector, and with a separator that can be asked for it by name."""
        found = self.scene.heard(description)
        spans = separated.heard(self.scene, description, found.spans) if self.guesses else found.spans
        if found.spans:
            return Heard(spans, found.doubt)
        if spans:
            return Heard(spans, f"only the separator heard {listing.quoted(description)}")
        return self.scene.heard(description, self.guesses)

    def _believed(self, heard: Heard) -> list[Span]:
        self.doubts.extend([heard.doubt] if heard.doubt else [])
        return heard.spans

    def _named(self, name: str, splits: bool, nth: Sequence[int]) -> list[Span]:
        """Find a part's occurrences as the scene lists them. If there is only one, its separate strokes are counted."""
        if not (found := self._believed(self.scene.named(name))):
            raise ToolError(f"no {listing.quoted(name)} is heard. {listing.parts(self.scene)}")
        if splits and (len(found) == 1 if nth else self.counting):
            return [stroke for span in found for stroke in self.scene.strokes(span)]
        return found

    def _passage(self, topic: str) -> list[Span]:
        if not (found := topics.passage(self.scene, topic)):
            raise ToolError(f"nothing is said about {listing.quoted(topic)}. {listing.said(self.scene)}")
        return found

    def _speakers(self, target: Target) -> list[Span]:
        turns = self.scene.turns
        if target.says:
            said = self.phrase(target.says)
            chosen = {max(turns, key=lambda turn: overlap(span, [turn.span])).speaker for span in said if turns}
            turns = [turn for turn in turns if turn.speaker in chosen]
        if isinstance(number := target.speaker, int):
            if number < 0:
                number += max((turn.speaker for turn in self.scene.turns), default=0) + 1
            turns = [turn for turn in turns if turn.speaker == number]
        elif isinstance(target.speaker, str):
            turns = _with_voice(turns, target.speaker)
            if any(turn.voice != target.speaker for turn in turns):
                self.doubts.append(f"no voice is plainly a {target.speaker}'s, so the nearest was taken")
            self.doubts.extend(filter(None, map(self.scene.doubt_about, turns)))
        if not turns:
            raise ToolError(f"there is no such speaker. {listing.speakers(self.scene)}")
        return self.scene.passages([t.span for t in turns], [t.span for t in self.scene.turns if t not in turns])

    def _language(self, language: str) -> list[Span]:
        code, stretches = code_of(language), self.scene.languages
        if not (own := [span for span, label in stretches if label == code]):
            raise ToolError(f"nothing is said in {language}. {listing.languages(self.scene)}")
        return self.scene.passages(own, [span for span, label in stretches if label != code])

    def _sound(self, description: str, nth: Sequence[int]) -> list[Span]:
        scene, counted = self.scene, self.counting or bool(nth)
        if names_everything(description):
            return [scene.clip.whole]
        if SPEECH.fullmatch(core(description)) and not names_speech(description):
            raise Unavailable("voices in the background cannot be told from the main one; name a speaker instead")
        if names_speech(description):
            return self._speech(counted)
        if not (found := self._believed(self.heard(description))):
            raise ToolError(f"no {listing.quoted(description)} is heard. {listing.sounds(scene)}")
        if counted:
            # With several occurrences, "the second" is one of them. With too few, it is a single stroke.
            bouts = union(found, scene.clip.to_frames(RUN_GAP_S))
            if not self.counting and len(bouts) >= max(2, *map(abs, nth)):
                return bouts
            return [part for span in found for part in scene.strokes(span)]
        if any(set(part.spans) <= set(found) for part in scene.layers):
            return found  # However much of the recording it fills, it is not what lies under it.
        speaks = scene.has(VOICE_DETECTOR) and scene.speech
        return self._or_everything(found, 1 if speaks else 0.4 if core(description) in BROAD else 0.75)

    def _speech(self, counted: bool) -> list[Span]:
        """Find the speech. Over a background the detector misses some, so the whole clip is given to the separator."""
        found = self._units("speech")
        if self.as_source and self.scene.has(SPEECH_SEPARATOR) and self.scene.has_backdrop and not counted:
            return [self.scene.clip.whole]
        return found if counted or not self.as_source else self._or_everything(found, 0.97)

    def _or_everything(self, spans: list[Span], share: float) -> list[Span]:
        """Return the whole clip if the spans cover most of its sound, so that music includes its quiet start."""
        islands = self.scene.edges.islands
        covered = shared_frames(islands, spans)
        most = covered >= share * sum(island.frames for island in islands) and covered >= 0.4 * self.scene.clip.frames
        return [self.scene.clip.whole] if most and len(spans) < 4 else spans

    def _units(self, unit: Unit) -> list[Span]:
        scene = self.scene
        match unit:
            case "speech":
                found = scene.passages(scene.speech)
            case "turn":
                found = sorted(s for n in {t.speaker for t in scene.turns} for s in self._speakers(Target(speaker=n)))
            case "sentence":
                found = [
                    Span(s[0].span.start, s[-1].span.end) for s in units.sentences(scene.words, scene.clip.rate_hz)
                ]
            case "word":
                found = [word.span for word in scene.words]
            case "number":
                found = units.numbers(scene)
            case "filler":
                found = units.fillers(scene)
            case "sound":
                quiet = complement(scene.passages(scene.speech), scene.clip.frames)
                parts = intersection(measures.sounding(scene.clip, 0.35), quiet)
                found = scene.edges.grown(
                    [s for s in parts if s.frames > scene.clip.to_frames(0.05)], 0.1, scene.speech
                )
            case "silence" | "pause":
                found = pauses.pauses(scene, 0.3)
            case "beat":
                found = scene.beats
        if not found:
            said = listing.said(scene) if unit in ("number", "filler") else ""
            raise ToolError(f"no {unit} is heard. {said}".strip())
        return found


def _matches(phrase: str, words: Sequence[Word]) -> list[tuple[float, Span]]:
    found = phrases.matches(phrase, [word.text for word in words], [word.language for word in words])
    return [(score, Span(words[first].span.start, words[last].span.end)) for score, first, last in found]


def _meets(span: Span, others: Sequence[Span]) -> bool:
    return any(2 * overlap(span, [other]) > min(span.frames, other.frames) for other in others)


def _with_voice(turns: Sequence[Turn], voice: VoiceKind) -> list[Turn]:
    """Return the turns with that kind of voice, or else those of the one speaker who may have it."""
    if plainly := [turn for turn in turns if turn.voice == voice]:
        return plainly
    heights = {turn.speaker: turn.height * (-1 if voice == "man" else 1) for turn in turns if turn.height is not None}
    best = max(heights, key=lambda speaker: heights[speaker], default=None)
    least = 1 if voice == "child" else -2 * UNSURE
    return [turn for turn in turns if turn.speaker == best and heights[turn.speaker] > least]
