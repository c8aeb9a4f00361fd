"""Join, overwrite and overlay takes, with short fades at real seams only."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from tools.audio import timemap
from tools.audio.clip import Clip, Samples
from tools.audio.copy_on_write import CopyOnWrite, added_to, patched
from tools.audio.levels import faded, level_db, ramp
from tools.audio.spans import Span, complement, hull, intersection, touching, union
from tools.audio.take import Take

FADE_S = 0.005
TAIL_FADE_S = 0.05

Effect = Callable[[Clip], Clip]


def join(parts: Sequence[Take], by_waveform: bool = False) -> Take:
    """Concatenate takes, smoothing the seams without changing the total length.

    With `by_waveform`, a seam is left alone if the waveform runs on across it, as in a file that was split.
    """
    parts = [part for part in parts if part.clip.frames]
    starts = list(accumulate((part.clip.frames for part in parts), initial=0))
    footprint = [span.shifted(start) for part, start in zip(parts, starts, strict=False) for span in part.footprint]
    seams = []
    for (left, right), seam in zip(pairwise(parts), starts[1:], strict=False):
        half = min(left.clip.to_frames(FADE_S / 2), left.clip.frames // 2, right.clip.frames // 2)
        if half and not _continues(left, right) and not (by_waveform and _runs_on(left.clip, right.clip)):
            seams.append(Span(seam - half, seam + half))
    draft = CopyOnWrite([part.clip for part in parts], seams)
    for span in seams:
        _blend(draft[span])
    pieces = tuple(p for part, start in zip(parts, starts, strict=False) for p in timemap.shifted(part.pieces, start))
    return Take(draft.finished(), pieces, tuple(union([*footprint, *seams])))


def _continues(left: Take, right: Take) -> bool:
    """Return whether both sides of the seam are untouched and were neighbours in their source."""
    if any(span.end == left.clip.frames for span in left.footprint) or any(not span.start for span in right.footprint):
        return False
    before = timemap.anchors_of(left.pieces, Span(left.clip.frames - 1, left.clip.frames))[0]
    after = timemap.anchors_of(right.pieces, Span(0, 1))[0]
    return before.source == after.source and abs(before.end_s - after.start_s) * left.clip.rate_hz < 0.5


def _runs_on(left: Clip, right: Clip) -> bool:
    """Return whether the waveform bends little more at the seam than it does on either side."""
    reach = min(left.to_frames(2 * FADE_S), left.frames, right.frames)
    if reach < 8:
        return False
    around = np.hstack([left[Span(left.frames - reach, left.frames)].samples, right[Span(0, reach)].samples])
    bends, seam = np.abs(np.diff(around, 2)).max(0), slice(reach - 2, reach)
    return bool(bends[seam].max() <= 1.5 * np.delete(bends, seam).max())


def is_seamless(clip: Clip) -> bool:
    """Return whether the clip's end leads into its start, with no click and no silence, as in a loop."""
    reach = min(clip.to_frames(TAIL_FADE_S), clip.frames)
    ends_db = [level_db(clip[Span(start, start + reach)]) for start in (0, clip.frames - reach)]
    return _runs_on(clip, clip) and min(ends_db) > level_db(clip) - 20


def _blend(samples: Samples) -> None:
    """Crossfade the halves in place. Each is continued by its mirror image, so no time is lost and no peak grows."""
    left, right = np.hsplit(samples, 2)
    fading, rising = np.hstack([left, left[:, ::-1]]), np.hstack([right[:, ::-1], right])
    samples[:] = fading + (rising - fading) * ramp(samples.shape[1])


def tapered(take: Take, start: bool = True, end: bool = True) -> Take:
    """Add a short fade at the chosen ends, for a take that was cut from the middle of something."""
    frames = take.clip.frames
    fade = min(take.clip.to_frames(FADE_S), frames // 2)
    head, tail = Span(0, fade * start), Span(frames - fade * end, frames)
    draft = CopyOnWrite([take.clip], [head, tail])
    draft[head][:] *= ramp(head.frames)
    draft[tail][:] *= ramp(tail.frames)[::-1]
    return Take(draft.finished(), take.pieces, tuple(union([*take.footprint, head, tail])))


def kept(take: Take, spans: Sequence[Span]) -> Take:
    """Keep only the given spans, in the given order."""
    joined = join([take[span] for span in spans])
    return tapered(joined, spans[0].start > 0, spans[-1].end < take.clip.frames)


def isolated(take: Take, spans: Sequence[Span]) -> Take:
    """Keep the audio from the first span to the last, and silence the gaps between the spans."""
    gaps = intersection(complement(spans, take.clip.frames), [hull(spans)])
    if not gaps:
        return kept(take, [hull(spans)])
    # A gap may be most of an hour, so only its ends are worked on. Zeros that are never written take no memory.
    fade = take.clip.to_frames(FADE_S)
    hollows = [Span(gap.start + fade, gap.end - fade) for gap in gaps if gap.frames > 4 * fade]
    silent = patched(take.clip, {span: take.clip.silence(span.frames) for span in hollows})
    hollowed = Take(silent, take.pieces, (*take.footprint, *gaps))
    ends = intersection(gaps, complement((Span(s.start + fade, s.end - fade) for s in hollows), take.clip.frames))
    return kept(overwritten(hollowed, [(end, take.clip.silence(end.frames)) for end in ends]), [hull(spans)])


def replaced(take: Take, changes: Sequence[tuple[Span, Take]], by_waveform: bool = False) -> tuple[Take, list[Span]]:
    """Replace each span with a take of any length, shifting the rest. Also return where the new takes lie."""
    parts, places, read, written = [], [], 0, 0
    for span, new in sorted(changes, key=lambda change: change[0]):
        parts += [take[Span(read, span.start)], new.touched()]
        written += span.start - read
        places.append(Span(written, written + new.clip.frames))
        read, written = span.end, written + new.clip.frames
    return join([*parts, take[Span(read, take.clip.frames)]], by_waveform), places


def spooled(changes: Iterable[tuple[Span, Clip]]) -> list[tuple[Span, Clip]]:
    """Collect changes as a generator makes them. If they are large together, their audio goes to the disk."""
    spans = []

    def clips() -> Iterator[Clip]:
        for span, new in changes:
            spans.append(span)
            yield new

    kept = Clip.spooled(clips())
    return list(zip(spans, kept, strict=True))


def overwritten(take: Take, changes: Iterable[tuple[Span, Clip]], fade_s: float = FADE_S) -> Take:
    """Overwrite each span with a clip of the same length, crossfading inside the span."""
    changes = spooled(changes)
    clip, spans, fade = take.clip, [span for span, _ in changes], take.clip.to_frames(fade_s)
    differences = []
    for span, new in changes:
        old, edge = take.clip[span], min(fade, span.frames // 2)
        rise, fall = ramp(edge * (span.start > 0)), ramp(edge * (span.end < clip.frames))[::-1]
        change = _Change(old, new, rise, fall)
        if old.is_large and len(touching(spans, [span])) == 1 and new.channels == old.channels and not new.fills_memory:
            clip = patched(clip, {span: change.sharing()})
        else:
            differences.append((span, change.difference))
    return Take(added_to(clip, differences), take.pieces, tuple(union([*take.footprint, *spans])))


class _Change(NamedTuple):
    """`rise` and `fall` are the share of the new audio at the start and at the end."""

    old: Clip
    new: Clip
    rise: Samples
    fall: Samples

    def difference(self, part: Span) -> Samples:
        difference = self.new[part].samples - self.old[part].samples
        for start, share in ((0, self.rise), (self.old.frames - len(self.fall), self.fall)):
            for each in intersection([part], [Span(start, start + len(share))]):
                difference[:, slice(*each.shifted(-part.start))] *= share[slice(*each.shifted(-start))]
        return difference

    def applied(self, part: Span) -> Samples:
        difference = self.difference(part)
        return np.add(self.old[part].samples, difference, out=difference)

    def sharing(self) -> Clip:
        """Return the first fade, the new audio as it is, and the last fade."""
        core = Span(len(self.rise), self.old.frames - len(self.fall))
        first, last = (self.applied(span) for span in (Span(0, core.start), Span(core.end, self.old.frames)))
        return Clip.joined([self.old.holding(first), self.new[core], self.old.holding(last)])


def overlaid(take: Take, layers: Sequence[tuple[int, Take]]) -> Take:
    """Mix in each layer from its start frame on, cutting it off with a fade where `take` ends."""
    pieces, additions = list(take.pieces), []
    for start, layer in layers:
        span = Span(start, min(start + layer.clip.frames, take.clip.frames))
        if span.frames > 0:
            fall = take.clip.to_frames(TAIL_FADE_S) if span.frames < layer.clip.frames else 0
            layer = layer[Span(0, span.frames)]
            additions.append((span, partial(_samples_of, faded(layer.clip, 0, fall) if fall else layer.clip)))
            pieces += timemap.shifted(layer.pieces, start)
    # The margin gives the limiter room to let go before the footprint ends.
    margins = union(span.widened(take.clip.to_frames(3 * FADE_S), take.clip.frames) for span, _ in additions)
    mixed = added_to(take.clip, additions)
    if take.clip.is_large:  # Overwriting would only round each sum once more.
        return Take(mixed, tuple(pieces), tuple(union([*take.footprint, *margins])))
    result = overwritten(take, [(span, mixed[span]) for span in margins])
    return Take(result.clip, tuple(pieces), result.footprint)


def _samples_of(clip: Clip, span: Span) -> Samples:
    return clip[span].samples


def rung(take: Take, spans: Sequence[Span], effect: Effect, tail_s: float) -> Take:
    """Apply `effect` to each span, and let its tail ring on over what follows."""

    def change(span: Span) -> Clip:
        dry = tapered(take[span], span.start > 0, span.end < take.clip.frames).clip
        dry = dry.fitted(dry.frames + dry.to_frames(tail_s))
        return faded(effect(dry) - dry, 0, dry.to_frames(TAIL_FADE_S))

    return overlaid(take, [(span.start, Take(clip, ())) for span, clip in spooled((s, change(s)) for s in spans)])
