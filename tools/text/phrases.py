"""Find a quoted phrase among recognised words, however they were spelled."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tools.text.spelling import HAN, spoken, tokens

CLOSE = 0.74
SAME = 0.9
RESPELLED, RESEMBLES = 0.96, 0.95  # The first is the least for the same sounds, and the second the most for others.


class Match(NamedTuple):
    score: float  # 1 for the same letters, or the same characters
    first: int
    last: int


def matches(phrase: str, words: Sequence[str], languages: Sequence[str]) -> list[Match]:
    """Find every run of words that sounds close to the phrase, except those that overlap a better one."""
    quoted, found = tokens(phrase), []
    said = [spoken(word, language).replace(" ", "") for word, language in zip(words, languages, strict=True)]
    wanted = {language: "".join(spoken(word, language) for word in quoted).replace(" ", "") for language in languages}
    chinese = re.findall(f"[{HAN}]", phrase)
    for first in range(len(words)):
        key, heard = wanted[languages[first]], ""
        for last in range(first, min(len(words), first + 2 * len(key) + 1)):
            if len(heard := heard + said[last]) > 1.6 * len(key) + 1:
                break
            if len(heard) < 0.55 * len(key) or not said[first] or not said[last]:
                continue
            characters = re.findall(f"[{HAN}]", "".join(words[first : last + 1]))
            score, sounds_same = _alike(key, heard, pinyin=bool(characters))
            if bool(chinese) and characters != chinese:
                score -= 0.03
            if not characters and last - first + 1 != len(quoted):
                score -= 0.02
            if score >= SAME:
                score = max(score, RESPELLED) if sounds_same else min(score, RESEMBLES)
            if score >= (CLOSE if len(key) > 4 else SAME - 0.05):
                found.append(Match(score, first, last))
    taken: list[Match] = []
    for match in sorted(found, key=lambda match: (-match.score, match.first)):
        if all(match.last < other.first or match.first > other.last for other in taken):
            taken.append(match)
    return sorted(taken, key=lambda match: match.first)


def least_score(phrase: str, best: float) -> float:
    """Return the lowest score that counts as a match, given the best one.

    If the phrase is found, what only resembles it is something else. If it is short, so is what sounds the same.
    """
    return best if best == 1 and is_short(phrase) else RESPELLED if best >= RESPELLED else best - 0.05


def is_short(phrase: str) -> bool:
    """Return whether the phrase is so short that many other words sound like it, or hold it."""
    return len(spoken(phrase).replace(" ", "")) < 6 or len(re.findall(f"[{HAN}]", phrase)) == 1


def likeness(one: Sequence[str], other: Sequence[str]) -> float:
    """Return the share of the sounds of `one` that `other` has too, in the same order."""
    from rapidfuzz.distance import LCSseq

    first, second = ("".join(spoken(word).replace(" ", "") for word in words) for words in (one, other))
    return LCSseq.similarity(first, second) / len(first) if first else 1


def _alike(wanted: str, heard: str, pinyin: bool) -> tuple[float, bool]:
    """Return how alike two spellings are, and whether they have the same consonants and vowels."""
    from jellyfish import metaphone
    from rapidfuzz.distance import Indel

    def sound(letters: str) -> str:
        # Many speakers, and recognisers, do not tell zh from z or -ng from -n.
        return re.sub(r"(?<=[zcs])h|(?<=n)g", "", letters) if pinyin else metaphone(letters)

    def vowels(letters: str) -> list[str]:
        return re.findall("([aeiou])[aeiou]*", letters.replace("y", "i"))

    by_letters, by_sound = (Indel.normalized_similarity(each(wanted), each(heard)) for each in (str, sound))
    return float(by_letters + by_sound) / 2, by_sound == 1 and vowels(wanted) == vowels(heard)
