"""Choose the language of each stretch of speech, from what a recogniser makes of each alone."""

from collections import defaultdict
from collections.abc import Mapping

from tools.audio.spans import Span, distance
from tools.scene.entries import LabelledSpan

Chances = Mapping[str, float]
SHORT_S = 1.5
SURE, SURE_IF_SHORT = 0.75, 0.95
RULED_OUT = 0.03  # Where an accent or noise misleads a recogniser, it still gives the right language more than this.


def chosen(stretches: Mapping[Span, Chances], rate_hz: int) -> list[LabelledSpan]:
    """A recording is in its main language, and in those of the stretches that are surely in another."""
    totals = defaultdict[str, float](float)
    for span, own in stretches.items():
        for code, chance in own.items():
            totals[code] += chance * span.frames
    if not totals:
        return []
    main = _likeliest(totals)
    sure = {
        span: _likeliest(own)
        for span, own in stretches.items()
        if max(own.values(), default=0) >= (SURE if span.frames > SHORT_S * rate_hz else SURE_IF_SHORT)
        and (_likeliest(own) == main or own.get(main, 0) < RULED_OUT)
    }
    heard = list(dict.fromkeys([main, *sure.values()]))
    return [LabelledSpan(span, sure.get(span) or _voted(span, stretches, heard, rate_hz)) for span in stretches]


def _voted(span: Span, stretches: Mapping[Span, Chances], heard: list[str], rate_hz: int) -> str:
    """Choose among the `heard` languages with the help of the other stretches, the near and long ones most."""
    own = stretches[span]
    votes = {code: own.get(code, 0) for code in heard}
    for other, theirs in stretches.items():
        if other != span:
            weight = min(other.frames / rate_hz * max(theirs.values(), default=0), 3)
            for code in heard:
                nearness = 1 / (1 + distance(span, other) / rate_hz)
                votes[code] += theirs.get(code, 0) * weight * nearness * (own.get(code, 0) + 0.15)
    return _likeliest(votes)


def _likeliest(chances: Chances) -> str:
    return max(chances, key=lambda code: chances[code])
