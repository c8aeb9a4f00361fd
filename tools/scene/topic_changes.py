"""Divide a transcript where its topic changes, and give each part a title."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from math import sqrt
from statistics import median
from typing import NamedTuple

from tools.backends.capabilities import TEXT_MATCHER
from tools.backends.llm.chat import Prompt, said
from tools.scene.scene import Scene
from tools.scene.topics import text_of
from tools.text.descriptions import word_stems
from tools.text.spelling import joined, tokens

WINDOW_WORDS = 60  # The text on each side of a possible change is compared over this many words.
SHORTEST_WORDS, MOST_TOPICS = 40, 20
UNLIKE_SHARE = 0.6  # At a change, the two sides are at most this much as alike as they usually are.
LEAD_S = 0.3
TITLE_WORDS, SHOWN_WORDS, CANDIDATES, LONGEST_TITLE = 3, 200, 40, 80
TITLE = "The user's text is a passage of a transcript. Reply with a title for it alone: 2 to 6 words, in its language."


class Topic(NamedTuple):
    start: int
    words: list[str]


def topics(scene: Scene, number: int | None = None) -> list[Topic]:
    """Return the topics in turn. With a `number`, the plainest changes are taken, however slight they are."""
    sentences, words, firsts = scene.parts.sentences, list[str](), []
    for sentence in sentences:
        firsts.append(len(words))
        words += tokens(text_of(sentence))
    shortest = max(SHORTEST_WORDS, len(words) // (2 * MOST_TOPICS)) if not number else len(words) // (4 * number)
    alike = {
        at: _likeness(scene, joined(words[max(0, at - WINDOW_WORDS) : at]), joined(words[at : at + WINDOW_WORDS]))
        for at in firsts
        if at > 0 and shortest <= at <= len(words) - shortest
    }
    chosen, most_alike = [0], UNLIKE_SHARE * median(alike.values() or [0])
    for at in sorted(alike, key=lambda at: alike[at]):
        if len(chosen) == (number or MOST_TOPICS) or (not number and alike[at] >= most_alike):
            break
        # The sides stay unlike for a window's length around a change, which is no second change.
        if all(abs(at - other) >= (shortest if number else max(shortest, WINDOW_WORDS)) for other in chosen[1:]):
            chosen.append(at)
    return [
        Topic(at and _start(scene, firsts.index(at)), words[at:end])
        for at, end in pairwise([*sorted(chosen), len(words)])
    ]


def titles(scene: Scene, found: Sequence[Topic]) -> list[str]:
    """Have the language model write them if one is running, and otherwise list each topic's key words."""
    return [
        _written(scene, topic) or _key_words(scene, topic, found) or f"Chapter {number}"
        for number, topic in enumerate(found, 1)
    ]


def _start(scene: Scene, sentence: int) -> int:
    """A topic begins in the pause before its first sentence."""
    before, own = (each.spans[0] for each in scene.parts.sentences[sentence - 1 : sentence + 1])
    return max((before.end + own.start) // 2, own.start - scene.clip.to_frames(LEAD_S))


def _likeness(scene: Scene, one: str, other: str) -> float:
    if scene.has(TEXT_MATCHER):
        return max(0, scene.backends.text_matcher.similarities(text=one, others=[other])[0])
    own, others = ({stem for stem in word_stems(text) if len(stem) > 3} for text in (one, other))
    return len(own & others) / (sqrt(len(own) * len(others)) or 1)


def _written(scene: Scene, topic: Topic) -> str:
    backends = scene.backends
    if not backends.translator:
        return ""
    prompt = Prompt([said("system", TITLE)], [said("user", joined(topic.words[:SHOWN_WORDS]))])
    reply = backends.translator.ask(prompt, None, seed=backends.seed, max_tokens=24, emit=backends.emit)
    title = reply.text.strip(' \n"*#.')
    return title if title.isprintable() and len(title) <= LONGEST_TITLE else ""


def _key_words(scene: Scene, topic: Topic, found: Sequence[Topic]) -> str:
    """Take the words that are most its own, and of those the ones that are nearest to its meaning."""
    own, everywhere = _counted(topic.words), _counted([word for each in found for word in each.words])
    ranked = sorted(own, key=lambda word: -(own[word] ** 2) / everywhere[word])[:CANDIDATES]
    if ranked and scene.has(TEXT_MATCHER):
        fits = scene.backends.text_matcher.similarities(text=joined(topic.words[:SHOWN_WORDS]), others=ranked)
        ranked = [word for _, word in sorted(zip(fits, ranked, strict=True), reverse=True)]
    unlike = {frozenset(word_stems(word)): word for word in reversed(ranked)}
    return ", ".join([word for word in ranked if word in unlike.values()][:TITLE_WORDS]).capitalize()


def _counted(words: Sequence[str]) -> Counter[str]:
    return Counter(re.findall(r"[^\W\d]{4,}", " ".join(words).lower()))
