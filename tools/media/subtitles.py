"""Write the words of a recording, with their speakers, as subtitles or as a transcript."""

import json
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from tools.storage import write_text

SUFFIXES = (".srt", ".vtt", ".txt", ".json")
LINE_CHARACTERS = 42
CUE_CHARACTERS = 70  # With a speaker's name, this fills two lines.
LONGEST_CUE_S = 7
SHORTEST_CUE_S = 1
PAUSE_S, PAUSE_AT_COMMA_S = 0.8, 0.25
_COMMAS = (",", ";", ":", "\u060c", "\u3001")
# Players take braces and angle brackets for markup, and pysubs2 takes a backslash so.
_MARKUP = str.maketrans("{}<>\\", "()()/")
_UNSPACED = "\u3000-\u30ff\u3400-\u9fff\uff00-\uffef"  # Chinese and Japanese, whose characters are twice as wide


@dataclass(frozen=True)
class Spoken:
    start_s: float
    end_s: float
    text: str
    speaker: int | None


def write(sentences: Sequence[Sequence[Spoken]], path: Path, duration_s: float, names: Mapping[int, str] = {}) -> None:
    """Write the words in the suffix's format. A lone speaker is named only if `names` has them."""
    words, suffix = [word for sentence in sentences for word in sentence], path.suffix.lower()
    speakers = {word.speaker for word in words} - {None}
    labels = {number: f"Speaker {number}" for number in speakers if len(speakers) > 1}
    labels |= {number: " ".join(name.split()) for number, name in names.items() if number in speakers}
    if suffix == ".json":
        listed = {"format": 1, "words": [vars(word) for word in words]} | ({"names": labels} if names else {})
        text = json.dumps(listed, ensure_ascii=False, indent=1)
    elif suffix == ".txt":
        turns = groupby(words, lambda word: word.speaker)
        text = "\n".join(f"{_prefix(labels.get(speaker))}{_joined(own)}\n" for speaker, own in turns)
    else:
        text = _subtitles([cue for each in sentences for cue in _cues(each)], labels, duration_s, suffix[1:])
    write_text(path, text)


def _cues(sentence: Sequence[Spoken]) -> list[list[Spoken]]:
    """Split a sentence at its pauses and changes of speaker, and after a clause if it is still too long."""
    cues: list[list[Spoken]] = []
    for word in sentence:
        if not cues or _is_over(cues[-1], word):
            cues.append([])
        elif not _fits([*cues[-1], word]):
            cue = cues.pop()
            ends = (n for n, each in enumerate(cue, 1) if each.text.endswith(_COMMAS) and _fits([*cue[n:], word]))
            end = max(ends, default=len(cue))
            cues += [cue[:end], cue[end:]]
        cues[-1].append(word)
    return cues


def _is_over(cue: Sequence[Spoken], following: Spoken) -> bool:
    """A recogniser often ends a sentence with a comma, and in Chinese nearly always does."""
    last, pause_s = cue[-1], following.start_s - cue[-1].end_s
    ends_clause = last.text.endswith(_COMMAS) and last.end_s - cue[0].start_s >= SHORTEST_CUE_S
    if ends_clause and (pause_s >= PAUSE_AT_COMMA_S or re.match(f"[{_UNSPACED}]", last.text)):
        return True
    return following.speaker != last.speaker or pause_s >= PAUSE_S


def _fits(cue: Sequence[Spoken]) -> bool:
    return _width(_joined(cue)) <= CUE_CHARACTERS and cue[-1].end_s - cue[0].start_s <= LONGEST_CUE_S


def _subtitles(cues: Sequence[Sequence[Spoken]], labels: Mapping[int | None, str], duration_s: float, kind: str) -> str:
    import pysubs2

    file, speaker = pysubs2.SSAFile(), None
    for cue, next_s in zip(cues, [*(cue[0].start_s for cue in cues[1:]), duration_s], strict=False):
        label = labels.get(cue[0].speaker)
        text = (_prefix(label) if kind == "srt" and cue[0].speaker != speaker else "") + _joined(cue)
        speaker, start_s = cue[0].speaker, cue[0].start_s
        end_s = max(start_s + 0.001, min(next_s, max(cue[-1].end_s, start_s + SHORTEST_CUE_S)))
        lines = textwrap.wrap(text.translate(_MARKUP), LINE_CHARACTERS * len(text) // _width(text))
        if len(lines) == 2 and not any(map(str.isalnum, lines[1])):  # A line never holds punctuation alone.
            lines = [lines[0][:-1], lines[0][-1] + lines[1]]
        if kind == "vtt":
            lines = [line.replace("&", "&amp;") for line in lines]
            lines[0] = (f"<v {label.translate(_MARKUP).replace('&', '&amp;')}>" if label else "") + lines[0]
        file.append(pysubs2.SSAEvent(start=round(1000 * start_s), end=round(1000 * end_s), text=r"\N".join(lines)))
    return file.to_string(kind)


def _prefix(label: str | None) -> str:
    return f"{label}: " if label else ""


def _joined(words: Iterable[Spoken]) -> str:
    return re.sub(f"(?<=[{_UNSPACED}]) (?=[{_UNSPACED}])", "", " ".join(word.text for word in words))


def _width(text: str) -> int:
    return len(text) + len(re.findall(f"[{_UNSPACED}]", text))
