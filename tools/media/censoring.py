"""Keep what an edit hid or cut out of the texts that go with the sound."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from unicodedata import normalize

import numpy as np

from tools.audio import measures
from tools.audio.clip import Clip, Samples
from tools.audio.take import Hidden, Take
from tools.media import reading
from tools.media.reading import Source
from tools.media.timeline import Chapter, Timeline
from tools.text.spelling import UNSPACED

MASK = "***"
_TOUCH_S = 0.03  # The edges of a word are known no better than this.
_BRUSH_S = 0.15
_MARKER_REACH_S = 0.5  # A marker is set about this near to what it names.
_SHORTEST_WORD_S, _LONGEST_WORDS_S = 0.08, 1.5
_AUDIBLE_DB = 20  # What is this far under the loudest moment of a line is a pause in it.
_LETTER = rf"[^\W_{UNSPACED}]"
_WORD = re.compile(r"\w[^\s,.!?;:\"]*")
_MARKUP = re.compile(r"<[^<>]*>|\{[^{}]*\}")
_NOT_LATIN = re.compile(r"[^\W\0-\u024f\u1e00-\u1eff]")


@dataclass
class TitleCensor:
    """This censor judges titles and chapters, for which it need not hear the audio."""

    timeline: Timeline
    has_removed: bool = field(default=False, kw_only=True)  # whether it has taken out or masked any text

    def masked(self, text: str) -> str:
        """Mask the words that were hidden by name."""
        masked = self._quoted.sub(MASK, text) if self._quoted else text
        self.has_removed |= masked != text
        return masked

    def chapters(self, chapters: Iterable[Chapter]) -> list[Chapter]:
        """Return the chapters of which something is left, at their new times."""
        places = ((chapter, self.timeline.stretch(chapter.start_s, chapter.end_s)) for chapter in chapters)
        return [replace(self._chapter(old), start_s=place[0], end_s=place[1]) for old, place in places if place]

    def _chapter(self, chapter: Chapter) -> Chapter:
        """Mask the chapter's quoted words, or all of them if it holds hidden speech whose words are not known."""
        reach_s = _MARKER_REACH_S if chapter.end_s == chapter.start_s else 0
        if _overlapping(self._unknown, chapter.start_s - reach_s, chapter.end_s + reach_s):
            self.has_removed |= bool(chapter.title or chapter.note)
            return replace(chapter, title=chapter.title and MASK, note="")
        masked = replace(chapter, title=self.masked(chapter.title), note=self.masked(chapter.note))
        return replace(masked, was_at_s=chapter.start_s if masked == chapter else None)

    def _is_cut(self, hidden: Hidden) -> bool:
        return self.timeline.stretch(hidden.anchor.start_s, hidden.anchor.end_s) is None

    @cached_property
    def _unknown(self) -> list[Hidden]:
        """Return the hidden speech that no step quoted. A whole passage that was cut is no secret from a title."""
        unquoted = (each for each in self.timeline.hidden if not each.words)
        return [
            each
            for each in unquoted
            if each.anchor.end_s - each.anchor.start_s <= _LONGEST_WORDS_S or not self._is_cut(each)
        ]

    @cached_property
    def _quoted(self) -> re.Pattern[str] | None:
        phrases = _with_names(each.words for each in self.timeline.take.hidden)
        return _pattern(phrases) if phrases else None


@dataclass
class Censor(TitleCensor):
    """A censor judges the texts of one input. Its times are that input's."""

    source: Source

    @classmethod
    def of(cls, take: Take, name: str, source: Source) -> "Censor":
        return cls(Timeline(take, name, source.duration_s), source)

    @cached_property
    def clip(self) -> Clip:
        """Return the input's sound before the edit."""
        return reading.read(self.source.path, self.source.track)

    def masked_bytes(self, data: bytes) -> bytes:
        """Mask those words in binary data, without moving any byte."""
        if not self._quoted:
            return data
        text, found = self._quoted.subn(lambda word: "*" * len(word[0].encode()), data.decode(errors="surrogateescape"))
        self.has_removed |= bool(found)
        return text.encode(errors="surrogateescape")

    def untimed(self, text: str) -> str | None:
        """Return lyrics that have no times, or None if there is no telling which of their words were hidden."""
        if not self._unknown:
            return self.masked(text)
        self.has_removed = True
        return None

    def line(self, text: str, start_s: float, end_s: float, is_open_ended: bool = False) -> str | None:
        """Return a timed line without its hidden words, or None if there is no telling which of its words those are.

        A line of lyrics is open-ended: it lasts until the next, and a long cut within it may take out only music.
        """
        left = None if self._loses_words(start_s, end_s, is_open_ended) else text
        near = _overlapping(self.timeline.hidden, start_s, end_s)
        hidden = [each for each in near if not _is_beside(each, text, start_s, end_s)]
        if not all(each.words and _spells_out(text, each.words) for each in hidden):
            left = None
        elif hidden and left:
            is_cut = all(map(self._is_cut, hidden))
            found = _pattern(_with_names(each.words for each in hidden))
            left = re.sub(r"(?<!\S)\0,? ?| ?\0", "", found.sub("\0", left)) if is_cut else found.sub(MASK, left)
        self.has_removed |= left != text and self.timeline.stretch(start_s, end_s) is not None
        return left

    def _loses_words(self, start_s: float, end_s: float, is_open_ended: bool) -> bool:
        """Return whether a cut that was chosen by its times takes most of the line, or may be aimed at words in it."""
        for from_s, to_s in self.timeline.unnamed_cuts_s:
            lost_s = _shared_s(start_s, end_s, from_s, to_s)
            is_aimed = to_s - from_s - (0 if is_open_ended else lost_s) <= _LONGEST_WORDS_S
            is_enough = lost_s > _SHORTEST_WORD_S and (is_aimed or lost_s > (end_s - start_s) / 2)
            if is_enough and self._is_heard(max(start_s, from_s), min(end_s, to_s), start_s, end_s):
                return True
        return False

    def _is_heard(self, from_s: float, to_s: float, line_start_s: float, line_end_s: float) -> bool:
        cut, line = (
            self._levels_db[round(start_s / measures.HOP_S) : round(end_s / measures.HOP_S)]
            for start_s, end_s in ((from_s, to_s), (max(0, line_start_s), line_end_s))
        )
        loud = np.count_nonzero(cut > line.max(initial=-90) - _AUDIBLE_DB)
        return bool(loud * measures.HOP_S >= _SHORTEST_WORD_S)

    @cached_property
    def _levels_db(self) -> Samples:
        return measures.envelope_db(self.clip)


def _with_names(phrases: Iterable[str]) -> set[str]:
    """Return the phrases, and each name in them by itself."""
    quoted = {phrase for phrase in phrases if _WORD.search(phrase)}
    return quoted | {word for phrase in quoted for word in _WORD.findall(phrase) if word[0].isupper() and len(word) > 1}


def _pattern(phrases: Iterable[str]) -> re.Pattern[str]:
    """Match any of the phrases as whole words. The name of an XML element is no text."""
    spellings = {
        r"(?:\\N|[\W_]){0,3}".join(re.escape(normalize(form, word)) for word in _WORD.findall(phrase))
        for phrase in phrases
        for form in ("NFC", "NFD")
    }
    choices = "|".join(sorted(spellings, key=len, reverse=True))
    start, end = rf"(?:(?<!{_LETTER})|(?!{_LETTER})|(?<=\\N))", rf"(?:(?!{_LETTER})|(?<!{_LETTER}))"
    return re.compile(rf"(?<!<)(?<!</){start}(?:{choices}){end}", re.IGNORECASE)


def _spells_out(line: str, phrase: str) -> bool:
    """Return whether the line holds the phrase, and no translation into another script that may hold it too."""
    rows = (row for row in re.split(r"\n|\\N", _MARKUP.sub("", line)) if re.search(r"[^\W\d]", row))
    return bool(_pattern([phrase]).search(line)) and len({bool(_NOT_LATIN.search(row)) for row in rows}) <= 1


def _is_beside(hidden: Hidden, line: str, start_s: float, end_s: float) -> bool:
    """Return whether a line only brushes quoted speech, and has none of its words. Cues are timed no better."""
    anchor, words = hidden.anchor, _WORD.findall(hidden.words)
    is_brief = _shared_s(start_s, end_s, anchor.start_s, anchor.end_s) < min(
        _BRUSH_S, (anchor.end_s - anchor.start_s) / 3
    )
    return bool(words) and is_brief and not _pattern(words).search(line)


def _overlapping(hidden: Iterable[Hidden], start_s: float, end_s: float) -> list[Hidden]:
    return [each for each in hidden if _shared_s(start_s, end_s, each.anchor.start_s, each.anchor.end_s) > _TOUCH_S]


def _shared_s(start_s: float, end_s: float, other_start_s: float, other_end_s: float) -> float:
    return min(end_s, other_end_s) - max(start_s, other_start_s)
