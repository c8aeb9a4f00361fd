"""Find the stretches that a result shares, bit for bit, with an earlier one, so that they are stored only once."""

from typing import NamedTuple

from agent.trace.audio import same_bits
from tools.audio import scratch, timemap
from tools.audio.clip import Clip
from tools.audio.spans import Span, intersection, tiles
from tools.audio.take import Take

LEAST_FRAMES = 1024
_PROBES, _PROBE_FRAMES = 8, 64


class Shared(NamedTuple):
    span: Span
    offset: int  # how many frames later it lies in the base


def between(take: Take, base: Take) -> list[Shared]:
    """Return the shared stretches in order. The time maps say where to look, and the samples decide."""
    if (take.clip.rate_hz, take.clip.channels) != (base.clip.rate_hz, base.clip.channels):
        return []
    found: list[Shared] = []
    for span, offset in _candidates(take, base):
        if span.start < (found[-1].span.end if found else 0):  # The layers of a mix overlap.
            span = Span(found[-1].span.end, span.end)
        for shifted in (offset, offset - 1, offset + 1):  # The pieces of stretched audio round to the frame.
            inside = intersection([span], [base.clip.whole.shifted(-shifted)]) if span.frames > 0 else []
            if equal := [part for each in inside for part in _equal_parts(take.clip, base.clip, each, shifted)]:
                found += [Shared(part, shifted) for part in equal]
                break
    return _merged(found)


def _candidates(take: Take, base: Take) -> list[Shared]:
    pairs = (
        timemap.in_common(old, new)
        for new in take.pieces
        for old in base.pieces
        if old.origin.start_s < new.origin.end_s
        and old.origin.end_s > new.origin.start_s
        and (old.origin.source, old.origin.copy) == (new.origin.source, new.origin.copy)
    )
    return _merged(sorted(Shared(now, was.start - now.start) for was, now, _ in filter(None, pairs)))


def _merged(shared: list[Shared]) -> list[Shared]:
    merged: list[Shared] = []
    for each in shared:
        if merged and (merged[-1].span.end, merged[-1].offset) == (each.span.start, each.offset):
            each = Shared(Span(merged.pop().span.start, each.span.end), each.offset)
        merged.append(each)
    return merged


def _equal_parts(clip: Clip, base: Clip, span: Span, offset: int) -> list[Span]:
    """Halve the span until its parts are equal, giving up on those in which a few probes find nothing equal."""

    def is_equal(part: Span) -> bool:
        blocks = tiles(part, scratch.BLOCK_FRAMES)
        return all(same_bits(clip[block].samples, base[block.shifted(offset)].samples) for block in blocks)

    if span.frames < LEAST_FRAMES:
        return []
    starts = range(span.start, span.end - _PROBE_FRAMES + 1, (span.frames - _PROBE_FRAMES) // (_PROBES - 1))
    probed = [is_equal(Span(start, start + _PROBE_FRAMES)) for start in starts]
    if not any(probed):
        return []
    if all(probed) and is_equal(span):
        return [span]
    middle = span.start + span.frames // 2
    halves = Span(span.start, middle), Span(middle, span.end)
    return [part for half in halves for part in _equal_parts(clip, base, half, offset)]
