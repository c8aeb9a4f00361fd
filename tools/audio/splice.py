"""Join, overwrite and overlay takes, with short fades at real seams only."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

import numpy as np

from tools.audio import timemap
from tools.audio.clip import Clip, Samples
from tools.audio.levels import CEILING, limited, ramp, window
from tools.audio.spans import Span, complement, hull, intersection, union
from tools.audio.take import Take

FADE_S = 0.005
TAIL_FADE_S = 0.05

Effect = Callable[[Clip], Clip]


def join(parts: Sequence[Take]) -> Take:
    """One after another. The length is the sum of theirs."""
    parts = [part for part in parts if part.clip.frames]
    starts = list(accumulate((part.clip.frames for part in parts), initial=0))
    samples = np.concatenate([part.clip.samples for part in parts], 1)
    footprint = [span.shifted(start) for part, start in zip(parts, starts, strict=False) for span in part.footprint]
    for (left, right), seam in zip(pairwise(parts), starts[1:], strict=False):
        half = min(left.clip.to_frames(FADE_S / 2), left.clip.frames // 2, right.clip.frames // 2)
        if half and not _continues(left, right):
            _blend(samples, seam, half)
            footprint.append(Span(seam - half, seam + half))
    pieces = tuple(p for part, start in zip(parts, starts, strict=False) for p in timemap.shifted(part.pieces, start))
    return Take(parts[0].clip.holding(samples), pieces, tuple(union(footprint)))


def _continues(left: Take, right: Take) -> bool:
    """Whether both sides of the seam are untouched and were neighbours in their source."""
    if any(span.end == left.clip.frames for span in left.footprint) or any(not span.start for span in right.footprint):
        return False
    before = timemap.anchors_of(left.pieces, Span(left.clip.frames - 1, left.clip.frames))[0]
    after = timemap.anchors_of(right.pieces, Span(0, 1))[0]
    return before.source == after.source and abs(before.end_s - after.start_s) * left.clip.rate_hz < 0.5


def _blend(samples: Samples, seam: int, half: int) -> None:
    """Crossfade in place. Each side is continued by its mirror image, so no time is lost and no peak grows."""
    left, right = samples[:, seam - half : seam], samples[:, seam : seam + half]
    fading, rising = np.hstack([left, left[:, ::-1]]), np.hstack([right[:, ::-1], right])
    samples[:, seam - half : seam + half] = fading + (rising - fading) * ramp(2 * half)


def tapered(take: Take, start: bool = True, end: bool = True) -> Take:
    """With a short fade at each end that was cut from the middle of something."""
    frames = take.clip.frames
    fade = min(take.clip.to_frames(FADE_S), frames // 2)
    samples = take.clip.samples * window(frames, fade * start, fade * end)
    footprint = union([*take.footprint, Span(0, fade * start), Span(frames - fade * end, frames)])
    return Take(take.clip.holding(samples), take.pieces, tuple(footprint))


def kept(take: Take, spans: Sequence[Span]) -> Take:
    """Only those spans, in that order."""
    joined = join([take[span] for span in spans])
    return tapered(joined, spans[0].start > 0, spans[-1].end < take.clip.frames)


def isolated(take: Take, spans: Sequence[Span]) -> Take:
    """From the first span to the last, with silence in between."""
    gaps = intersection(complement(spans, take.clip.frames), [hull(spans)])
    return kept(
        overwritten(take, [(gap, take.clip.silence(gap.frames)) for gap in gaps]) if gaps else take, [hull(spans)]
    )


def replaced(take: Take, changes: Sequence[tuple[Span, Take]]) -> tuple[Take, list[Span]]:
    """Each span gives way to a take of any length, and the rest shifts. Also where the new takes lie."""
    parts, places, read, written = [], [], 0, 0
    for span, new in sorted(changes, key=lambda change: change[0]):
        parts += [take[Span(read, span.start)], new.touched()]
        written += span.start - read
        places.append(Span(written, written + new.clip.frames))
        read, written = span.end, written + new.clip.frames
    return join([*parts, take[Span(read, take.clip.frames)]]), places


def overwritten(
    take: Take, changes: Sequence[tuple[Span, Clip]], fade_s: float = FADE_S, ceiling: float = CEILING
) -> Take:
    """Each span crossfades into a clip of the same length. The fades lie inside the span."""
    samples = take.clip.samples.copy()
    fade = take.clip.to_frames(fade_s)
    for span, new in changes:
        old = take.clip[span]
        share = window(span.frames, fade * (span.start > 0), fade * (span.end < take.clip.frames))
        samples[:, span.start : span.end] += (_within_headroom(new, old, ceiling).samples - old.samples) * share
    return Take(take.clip.holding(samples), take.pieces, tuple(union([*take.footprint, *(s for s, _ in changes)])))


def overlaid(take: Take, layers: Sequence[tuple[int, Take]]) -> Take:
    """Each layer is added from its start frame on, and cut off with a fade where `take` ends."""
    total = take.clip.samples.copy()
    pieces, spans = take.pieces, []
    for start, layer in layers:
        span = Span(start, min(start + layer.clip.frames, take.clip.frames))
        if span.frames > 0:
            fall = take.clip.to_frames(TAIL_FADE_S) * (span.frames < layer.clip.frames)
            layer = layer[Span(0, span.frames)]
            total[:, span.start : span.end] += layer.clip.samples * window(span.frames, 0, fall)
            pieces += timemap.shifted(layer.pieces, start)
            spans.append(span)
    # The margin gives the limiter room to let go before the footprint ends.
    margins = union(span.widened(take.clip.to_frames(3 * FADE_S), take.clip.frames) for span in spans)
    mixed = take.clip.holding(total)
    result = overwritten(take, [(span, mixed[span]) for span in margins])
    return Take(result.clip, pieces, result.footprint)


def rung(take: Take, spans: Sequence[Span], effect: Effect, tail_s: float) -> Take:
    """`effect` on each span, with its tail ringing on over what follows."""
    layers = []
    for span in spans:
        dry = tapered(take[span], span.start > 0, span.end < take.clip.frames).clip
        dry = dry.fitted(dry.frames + dry.to_frames(tail_s))
        change = (effect(dry).samples - dry.samples) * window(dry.frames, 0, dry.to_frames(TAIL_FADE_S))
        layers.append((span.start, Take(dry.holding(change), ())))
    return overlaid(take, layers)


def _within_headroom(new: Clip, old: Clip, ceiling: float) -> Clip:
    """Audio that was already hot may stay so; only an edit that raises the peak is limited."""
    return limited(new, ceiling) if new.peak > max(ceiling, old.peak) else new
