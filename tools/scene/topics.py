"""Search a transcript by meaning."""

from collections.abc import Sequence
from statistics import median

from tools.audio.spans import Span, hull
from tools.backends.capabilities import TEXT_MATCHER
from tools.scene.entries import Part
from tools.scene.scene import Scene
from tools.text.descriptions import word_stems
from tools.text.spelling import joined

ON_TOPIC = 0.3  # The sentence that is nearest to a topic must fit it at least this well.
NEAR_SHARE = 0.6  # The other sentences of a passage need this share of the best sentence's fit.
STANDS_OUT = 0.2  # Or they fit this much better than the usual sentence on another topic.
MOST_ASIDES = 2  # A passage may hold this many off-topic sentences in a row.
RARE_SHARE = 0.2  # a word that is in more of the sentences says nothing about their topics


def text_of(sentence: Part) -> str:
    return joined([word.text for word in sentence.words])


def fits(scene: Scene, topic: str) -> list[float]:
    """Score how well each sentence fits the topic. Shared rare words count too, as an encoder knows few names."""
    texts = [text_of(each) for each in scene.parts.sentences]
    stems = [word_stems(text) for text in texts]
    wanted = {stem for stem in word_stems(topic) if len(stem) > 3}
    rare = {stem for stem in wanted if sum(stem in own for own in stems) <= max(1, RARE_SHARE * len(texts))}
    shared = [len(rare & own) / max(1, len(rare)) for own in stems]
    if not texts or not scene.has(TEXT_MATCHER):
        return shared
    meanings = scene.backends.text_matcher.similarities(text=topic, others=texts)
    return [meaning + 0.25 * share for meaning, share in zip(meanings, shared, strict=True)]


def passage(scene: Scene, topic: str) -> list[Span]:
    """Return the span of the run of sentences that is most about the topic, or an empty list."""
    scores = fits(scene, topic)
    if max(scores, default=0) < ON_TOPIC:
        return []
    best = scores.index(max(scores))
    least = NEAR_SHARE * scores[best]
    if others := [score for score in scores if score < ON_TOPIC]:
        # A few words that are little but the topic fit far better than a whole sentence about it can.
        least = min(least, max(0, median(others)) + STANDS_OUT)
    near = [index for index, score in enumerate(scores) if score >= least]
    first, last = _reached(best, near[::-1]), _reached(best, near, forwards=True)
    return [hull(span for sentence in scene.parts.sentences[first : last + 1] for span in sentence.spans)]


def _reached(start: int, indices: Sequence[int], forwards: bool = False) -> int:
    for index in indices:
        if 0 < (index - start if forwards else start - index) <= MOST_ASIDES + 1:
            start = index
    return start
