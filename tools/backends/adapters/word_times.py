"""Give a length to the words that an aligner left with none, as Qwen3's often does with short ones."""

from collections.abc import Sequence
from itertools import accumulate, groupby, pairwise
from math import inf

Seconds = tuple[float, float]
SHORTEST_S = 0.04  # This is half of the aligner's step.
USUAL_S = 0.3  # A lost word takes no more of a gap than this.


def widened(words: Sequence[str], times: Sequence[Seconds | None], sounds: Sequence[Seconds]) -> list[Seconds | None]:
    """Give each run of lost words the sound between its neighbours, or else a share of the neighbour that took it."""
    spans = {n: time for n, time in enumerate(times) if time}
    lost = {n for n, (start, end) in spans.items() if end - start < SHORTEST_S}
    if len(lost) == len(spans):
        return [None] * len(times)
    for run in [list(group) for is_lost, group in groupby(spans, lost.__contains__) if is_lost]:
        before = max((n for n in spans if n < run[0]), default=None)
        after = min((n for n in spans if n > run[-1]), default=None)
        gap = (0 if before is None else spans[before][1], inf if after is None else spans[after][0])
        at_s = spans[run[0]][0]
        if not (room := _sound_near(at_s, gap, sounds, len(run))):
            # The nearer neighbour has taken their sound. Of two that touch them, it is the one that seems slower.
            neighbour = min(
                (n for n in (before, after) if n is not None),
                key=lambda n: (round(min(abs(edge - at_s) for edge in spans[n]), 2), -_pace_s(words[n], spans[n])),
            )
            run, room = sorted([*run, neighbour]), spans[neighbour]
        spans.update(zip(run, _shared(room, [words[n] for n in run]), strict=True))
    return [spans.get(n) for n in range(len(times))]


def _sound_near(at_s: float, gap: Seconds, sounds: Sequence[Seconds], count: int) -> Seconds | None:
    """Return the part of the gap that sounds and lies near `at_s`, if that is long enough for `count` words."""
    low, high = max(gap[0], at_s - USUAL_S * count), min(gap[1], at_s + USUAL_S * count)
    parts = [(max(start, low), min(end, high)) for start, end in sounds]
    parts = [(start, end) for start, end in parts if end - start >= SHORTEST_S]
    is_enough = sum(end - start for start, end in parts) > 1.5 * SHORTEST_S * count
    return (parts[0][0], parts[-1][1]) if is_enough else None


def _weight(word: str) -> int:
    """Estimate how long a word takes. Even one letter is a syllable, and a Chinese character takes three bytes."""
    return 2 + len("".join(filter(str.isalnum, word)).encode())


def _pace_s(word: str, span: Seconds) -> float:
    return (span[1] - span[0]) / _weight(word)


def _shared(span: Seconds, words: Sequence[str]) -> list[Seconds]:
    totals = [0, *accumulate(map(_weight, words))]
    return list(pairwise(round(span[0] + (span[1] - span[0]) * total / totals[-1], 3) for total in totals))
