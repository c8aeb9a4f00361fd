"""A transcript holds what was heard in the inputs, and what a person corrected. Every version's words come from it."""

from collections import Counter
from collections.abc import Mapping

from pydantic import BaseModel

from agent.session.input_scene import HeardWord, InputScene
from tools.audio.clip import Clip
from tools.audio.spans import Span
from tools.audio.take import Take
from tools.backends.capabilities import DIARIZER
from tools.context import Context
from tools.errors import InputError, readable
from tools.scene.entries import overlap

MAX_CHARACTERS = 100
VOICE_SAMPLE_S, VOICE_RATE_HZ = 20, 16000
Voice = tuple[str, int | None]  # an input, and the number of a speaker in it


class Transcript(BaseModel):
    scenes: dict[str, InputScene] = {}  # by the input's name
    spellings: dict[str, dict[float, str]] = {}  # by the input's name, and then by a moment within the word
    names: dict[int, str] = {}  # by the speaker's number

    def listen(self, inputs: Mapping[str, Clip], context: Context) -> None:
        """Hear the words and speakers of those inputs that have not been heard yet."""
        for name, clip in inputs.items():
            if name not in self.scenes:
                self.scenes[name] = InputScene.of_speech(context.scene(clip))

    def spelled(self, name: str) -> list[HeardWord]:
        """Return an input's words as they were corrected."""
        corrected = self.spellings.get(name, {}).items()
        return [
            next((word._replace(text=text) for at_s, text in corrected if word.start_s <= at_s < word.end_s), word)
            for word in self.scenes[name].words
        ]

    def correct(self, name: str, word: HeardWord, text: str) -> None:
        others = {
            at_s: old for at_s, old in self.spellings.get(name, {}).items() if not word.start_s <= at_s < word.end_s
        }
        self.spellings[name] = others | {word.middle_s: _checked(text)}

    def name_speaker(self, number: int, name: str) -> None:
        others = {other: old for other, old in self.names.items() if other != number}
        self.names = others | {number: text} if (text := _checked(name)) else others

    def speaker_numbers(self, originals: Mapping[str, Take], context: Context) -> dict[Voice, int]:
        """Number the speakers over all inputs. Somebody who is heard in two of them keeps one number."""
        samples: dict[Voice, Clip] = {}
        for name, take in originals.items():
            for number, lane in enumerate(self.scenes[name].speakers if name in self.scenes else [], 1):
                spans = [Span(*map(take.clip.to_frames, span)) for span in lane.spans_s]
                samples[name, number] = take.clip.gathered(spans[:VOICE_SAMPLE_S])
        if len({name for name, _ in samples}) < 2 or not context.backends.has(DIARIZER):
            return {voice: number for number, voice in enumerate(samples, 1)}
        clips = [each[Span(0, each.to_frames(VOICE_SAMPLE_S))].converted(VOICE_RATE_HZ, 1) for each in samples.values()]
        turns, start, persons = context.scene(Clip.joined(clips)).turns, 0, list[object]()
        for voice, clip in zip(samples, clips, strict=True):
            frames = Counter[object]({voice: 1})
            for turn in turns:
                frames[turn.speaker] += overlap(turn.span, [clip.whole.shifted(start)])
            persons.append(frames.most_common(1)[0][0])
            start += clip.frames
        order = list(dict.fromkeys(persons))
        return {voice: order.index(person) + 1 for voice, person in zip(samples, persons, strict=True)}


def _checked(text: str) -> str:
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"a spelling or a name has at most {MAX_CHARACTERS} characters")
    return readable(" ".join(text.split()))
