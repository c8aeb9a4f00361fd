"""Write the words of a recording, with their speakers, as subtitles or as a transcript."""

import json
import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from tools.storage import write_text

SUFFIXES = (".srt", ".vtt", ".txt", ".json")
LINE_CHARACTERS = 42
CUE_CHARACTERS = 70  # With a speaker's name, this fills two lines.
LONGEST_CUE_S = 7
SHORTEST_CUE_S = 1
PAUSE_S = 0.8
_UNSPACED = "\u3000-\u30ff\u3400-\u9fff\uff00-\uffef"  # Chinese and Japanese, whose characters are twice as wide


@dataclass(frozen=True)
class Spoken:
    start_s: float
    end_s: float
    text: str
    speaker: int | None


def write(sentences: Sequence[Sequence[Spoken]], path: Path, duration_s: float) -> None:
    """Write the words in the suffix's format."""
    words, suffix = [word for sentence in sentences for word in sentence], path.suffix.lower()
    is_dialogue = len({word.speaker for word in words}) > 1
    if suffix == ".json":
        text = json.dumps({"format": 1, "words": [vars(word) for word in words]}, ensure_ascii=False, indent=1)
    elif suffix == ".txt":
        turns = groupby(words, lambda word: word.speaker)
        text = "\n".join(f"{_name(speaker) if is_dialogue else ''}{_joined(own)}\n" for speaker, own in turns)
    else:
        text = _subtitles([cue for each in sentences for cue in _cues(each)], is_dialogue, duration_s, suffix[1:])
    write_text(path, text)


def _cues(sentence: Sequence[Spoken]) -> list[list[Spoken]]:
    cues: list[list[Spoken]] = []
    for word in sentence:
        if cues and _goes_on(cues[-1], word):
            cues[-1].append(word)
        else:
            cues.append([word])
    return cues


def _goes_on(cue: Sequence[Spoken], word: Spoken) -> bool:
    first, last, text = cue[0], cue[-1], _joined([*cue, word])
    fits = _width(text) <= CUE_CHARACTERS and word.end_s - first.start_s <= LONGEST_CUE_S
    return fits and word.speaker == last.speaker and word.start_s - last.end_s < PAUSE_S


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
