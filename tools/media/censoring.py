"""Keep what an edit hid or cut out of the texts that go with the sound."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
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
_MARKER_REACH_S = 0.5  # A marker is set about this near to what it names.
_SHORTEST_WORD_S, _LONGEST_WORDS_S = 0.08, 1.5
_AUDIBLE_DB = 20  # What is this far under the loudest moment of a line is a pause in it.
_LETTER = rf"[^\W_{UNSPACED}]"


@dataclass
class Censor:
    """A censor judges the texts of one input. Its times are that input's."""

    timeline: Timeline
    source: Source
    has_removed: bool = False  # whether it has taken out or masked any text

    @classmethod
    def of(cls, take: Take, name: str, source: Source) -> "Censor":
        return cls(Timeline(take, name, source.duration_s), source)

    @cached_property
    def clip(self) -> Clip:
        """Return the input's sound before the edit."""
        return reading.read(self.source.path, self.source.track)

    def masked(self, text: str) -> str:
        """Mask the words that were hidden by name."""
        masked = self._quoted.sub(MASK, text) if self._quoted else text
        self.has_removed |= masked != text
        return masked

    def masked_bytes(self, data: bytes) -> bytes:
        """Mask those words in binary data, without moving any byte."""
        if not self._quoted:
            return data
        text, found = self._quoted.subn(lambda word: "*" * len(word[0].encode()), data.decode(errors="surrogateescape"))
        self.has_removed |= bool(found)
        return text.encode(errors="surrogateescape")

    def untimed(self, text: str) -> str | None:
        """Return lyrics that have no times, or None if there is no telling which of their words were hidden."""
        if all(each.words for each in self.timeline.hidden):
            return self.masked(text)
        self.has_removed = True
        return None

    def chapters(self, chapters: Iterable[Chapter]) -> list[Chapter]:
        """Return the chapters of which something is left, at their new times."""
        places = ((chapter, self.timeline.stretch(chapter.start_s, chapter.end_s)) for chapter in chapters)
        return [replace(self._chapter(old), start_s=place[0], end_s=place[1]) for old, place in places if place]

    def allows(self, start_s: float, end_s: float, is_open_ended: bool = False) -> bool:
        """Return whether a line of text may stay, which it may not if some of its words are no longer heard.

        A line of lyrics is open-ended: it lasts until the next, and a long cut there may take out only music.
        """
        spoiled = _overlap(self.timeline.hidden, start_s, end_s) or any(
            self._is_heard(max(start_s, from_s), min(end_s, to_s), start_s, end_s)
            for from_s, to_s in self.timeline.cuts_s
            if (lost_s := _shared_s(start_s, end_s, from_s, to_s)) > _SHORTEST_WORD_S
            and (not is_open_ended or to_s - from_s <= _LONGEST_WORDS_S or lost_s > (end_s - start_s) / 2)
        )
        self.has_removed |= spoiled and self.timeline.stretch(start_s, end_s) is not None
        return not spoiled

    def _chapter(self, chapter: Chapter) -> Chapter:
        """Mask the chapter's quoted words, or all of them if it holds hidden speech whose words are not known."""
        reach_s = _MARKER_REACH_S if chapter.end_s == chapter.start_s else 0
        if _overlap(
            (each for each in self.timeline.hidden if not each.words),
            chapter.start_s - reach_s,
            chapter.end_s + reach_s,
        ):
            self.has_removed |= bool(chapter.title or chapter.note)
            return replace(chapter, title=chapter.title and MASK, note="")
        masked = replace(chapter, title=self.masked(chapter.title), note=self.masked(chapter.note))
        return replace(masked, was_at_s=chapter.start_s if masked == chapter else None)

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

    @cached_property
    def _quoted(self) -> re.Pattern[str] | None:
        """Match each hidden phrase, and each name in it. The name of an XML element is no text."""
        phrases = [re.findall(r"\w[^\s,.!?;:\"]*", each.words) for each in self.timeline.take.hidden]
        names = [[word] for words in phrases for word in words if word[0].isupper() and len(word) > 1]
        spellings = {
            r"[\W_]{0,3}".join(re.escape(normalize(form, word)) for word in words)
            for words in (*filter(None, phrases), *names)
            for form in ("NFC", "NFD")
        }
        choices = "|".join(sorted(spellings, key=len, reverse=True))
        start, end = rf"(?:(?<!{_LETTER})|(?!{_LETTER}))", rf"(?:(?!{_LETTER})|(?<!{_LETTER}))"
        return re.compile(rf"(?<!<)(?<!</){start}(?:{choices}){end}", re.IGNORECASE) if spellings else None


def _overlap(hidden: Iterable[Hidden], start_s: float, end_s: float) -> bool:
    return any(_shared_s(start_s, end_s, anchor.start_s, anchor.end_s) > _TOUCH_S for anchor, *_ in hidden)


def _shared_s(start_s: float, end_s: float, other_start_s: float, other_end_s: float) -> float:
    return min(end_s, other_end_s) - max(start_s, other_start_s)
