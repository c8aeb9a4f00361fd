"""Write the words of a recording, with their speakers, as subtitles or as a transcript."""

import json
import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from tools.backends.capabilities import DIARIZER, TRANSCRIBER
from tools.errors import InputError, readable
from tools.scene.scene import Scene
from tools.storage import write_text

SUFFIXES = (".srt", ".vtt", ".txt", ".json")
NO_TRANSCRIBER = "subtitles need a transcriber, and this config has none that works"
LINE_CHARACTERS = 42
CUE_CHARACTERS = 70  # With a speaker's name, this fills two lines.
LONGEST_CUE_S = 7
SHORTEST_CUE_S = 1
PAUSE_S = 0.8
_UNSPACED = "\u3000-\u30ff\u3400-\u9fff\uff00-\uffef"  # Chinese and Japanese, whose characters are twice as wide
_SENTENCE_END = re.compile("[.!?\u2026\u3002\uff01\uff1f][\"'\u201d\u2019)]*$")


@dataclass(frozen=True)
class Spoken:
    start_s: float
    end_s: float
    text: str
    speaker: int | None


def write(scene: Scene, path: Path) -> list[str]:
    """Write the scene's words in the suffix's format, and return notes on what the file lacks."""
    if not scene.has(TRANSCRIBER):
        raise InputError(NO_TRANSCRIBER)
    words, suffix = _words(scene), path.suffix.lower()
    is_dialogue = len({word.speaker for word in words}) > 1
    if suffix == ".json":
        text = json.dumps({"format": 1, "words": [vars(word) for word in words]}, ensure_ascii=False, indent=1)
    elif suffix == ".txt":
        turns = groupby(words, lambda word: word.speaker)
        text = "\n".join(f"{_name(speaker) if is_dialogue else ''}{_joined(own)}\n" for speaker, own in turns)
    else:
        text = _subtitles(_cues(words), is_dialogue, scene.clip.duration_s, suffix[1:])
    write_text(path, text)
    if not words:
        return [f"no words were heard, so {readable(path.name)} has none"]
    return [] if scene.has(DIARIZER) else [f"{readable(path.name)} names no speakers, as the config has no diarizer"]


def _words(scene: Scene) -> list[Spoken]:
    """Give each word the speaker whose turn covers most of it, or else lies nearest."""
    turns, found = scene.turns if scene.words and scene.has(DIARIZER) else [], []
    for word in sorted(scene.words):
        start, end = word.span
        turn = max(turns, key=lambda each: min(end, each.span.end) - max(start, each.span.start), default=None)
        start_s, end_s = (round(edge / scene.clip.rate_hz, 3) for edge in word.span)
        found.append(Spoken(start_s, end_s, " ".join(word.text.split()), turn.speaker if turn else None))
    return [word for word in found if word.text]


def _cues(words: Sequence[Spoken]) -> list[list[Spoken]]:
    cues: list[list[Spoken]] = []
    for word in words:
        if cues and _goes_on(cues[-1], word):
            cues[-1].append(word)
        else:
            cues.append([word])
    return cues


def _goes_on(cue: Sequence[Spoken], word: Spoken) -> bool:
    first, last, text = cue[0], cue[-1], _joined([*cue, word])
    ends_sentence = _SENTENCE_END.search(last.text) and last.end_s - first.start_s >= SHORTEST_CUE_S
    fits = _width(text) <= CUE_CHARACTERS and word.end_s - first.start_s <= LONGEST_CUE_S
    return fits and not ends_sentence and word.speaker == last.speaker and word.start_s - last.end_s < PAUSE_S


def _subtitles(cues: Sequence[Sequence[Spoken]], is_dialogue: bool, duration_s: float, kind: str) -> str:
    import pysubs2

    file, speaker = pysubs2.SSAFile(), None
    for cue, next_s in zip(cues, [*(cue[0].start_s for cue in cues[1:]), duration_s], strict=False):
        text = (_name(cue[0].speaker) if is_dialogue and cue[0].speaker != speaker else "") + _joined(cue)
        speaker, start_s = cue[0].speaker, cue[0].start_s
        end_s = max(start_s + 0.001, min(next_s, max(cue[-1].end_s, start_s + SHORTEST_CUE_S)))
        # Players take braces and angle brackets for markup, and pysubs2 takes a backslash so.
        lines = textwrap.wrap(
            text.translate(str.maketrans("{}<>\\", "()()/")), LINE_CHARACTERS * len(text) // _width(text)
        )
        file.append(pysubs2.SSAEvent(start=round(1000 * start_s), end=round(1000 * end_s), text=r"\N".join(lines)))
    return file.to_string(kind)


def _name(speaker: int | None) -> str:
    return f"Speaker {speaker}: "


def _joined(words: Iterable[Spoken]) -> str:
    return re.sub(f"(?<=[{_UNSPACED}]) (?=[{_UNSPACED}])", "", " ".join(word.text for word in words))


def _width(text: str) -> int:
    return len(text) + len(re.findall(f"[{_UNSPACED}]", text))
