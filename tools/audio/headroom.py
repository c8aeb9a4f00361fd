"""Steps work in floating point, past full scale if need be. The peaks are limited once, for delivery."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tools.audio import loudness, timemap
from tools.audio.clip import Clip
from tools.audio.copy_on_write import CopyOnWrite, patched
from tools.audio.levels import CEILING, db_to_gain, limited, ramp
from tools.audio.spans import Span, union
from tools.audio.splice import FADE_S
from tools.audio.take import Take

ROUNDING = 1.0001  # A gain and its inverse do not cancel to the last bit.


def delivered(take: Take, originals: Mapping[str, Clip]) -> Take:
    """Return the take as it is heard, with its peaks limited inside the footprint and nowhere else.

    Audio that is no higher than in the originals is left alone, unless a step promised a lower ceiling.
    """
    clip, ceiling_db = take.clip, take.promise.true_peak_db
    parts = {}
    for span in union(take.footprint):
        if ceiling_db is not None:
            if loudness.true_peak_db(clip[span]) > ceiling_db:
                parts[span] = _eased(clip, span, loudness.held_under(clip[span], ceiling_db), db_to_gain(ceiling_db))
        elif clip[span].peak > ROUNDING * max(CEILING, take.allowed_peak) and peaks_higher(take, span, originals):
            parts[span] = _eased(clip, span, limited(clip[span]), CEILING)
    if parts:
        clip = patched(clip, parts)
    promise = take.promise.as_kept_by(clip)
    if not parts and promise == take.promise:
        return take
    return replace(take, clip=clip, promise=promise, unlimited=take)


def peaks_higher(take: Take, span: Span, sources: Mapping[str, Clip]) -> bool:
    """Return whether the span peaks higher than all the audio that it was made from."""
    peak = take.clip[span].peak
    for origin in {piece.origin for piece in timemap.sliced(take.pieces, span)}:
        if source := sources.get(origin.source):
            used = Span(source.to_frames(origin.start_s), source.to_frames(origin.end_s))
            if peak <= ROUNDING * source[used.widened(1, source.frames)].peak:
                return False
    return True


def _eased(clip: Clip, span: Span, held: Clip, ceiling: float) -> Clip:
    """Let the limiter go at the ends of the span, where a jump in its gain would click against the audio outside."""
    fade = min(clip.to_frames(FADE_S), span.frames // 2)
    head, tail = Span(0, fade * (span.start > 0)), Span(span.frames - fade * (span.end < clip.frames), span.frames)
    eased = CopyOnWrite([held], [head, tail])
    for edge, share, outside in ((head, ramp(fade)[::-1], span.start - 1), (tail, ramp(fade), span.end)):
        if edge.frames:
            most = max(ceiling, clip[Span(outside, outside + 1)].peak)
            eased[edge][:] += (np.clip(clip[edge.shifted(span.start)].samples, -most, most) - eased[edge]) * share
    return eased.finished()
