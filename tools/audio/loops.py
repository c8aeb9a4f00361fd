"""Make long crossfades, and loop audio with them."""

from dataclasses import replace

import numpy as np

from tools.audio import splice, timemap
from tools.audio.clip import Clip
from tools.audio.levels import faded, ramp
from tools.audio.spans import Span, union
from tools.audio.take import Take
from tools.errors import ToolError

LOOP_OVERLAP_S = 0.5


def crossfaded(left: Take, right: Take, frames: int) -> Take:
    """Join two takes with a constant-power crossfade that is `frames` long."""
    start = left.clip.frames - frames
    tail, head, rise = left[Span(start, left.clip.frames)], right[Span(0, frames)], np.sqrt(ramp(frames))
    blend = tail.clip.holding(tail.clip.samples * rise[::-1] + head.clip.samples * rise)
    clip = Clip.joined([left.clip[Span(0, start)], blend, right.clip[Span(frames, right.clip.frames)]])
    footprint = union([*left.footprint, Span(start, start + frames), *(s.shifted(start) for s in right.footprint)])
    return Take(clip, left.pieces + timemap.shifted(right.pieces, start), tuple(footprint))


def looped(take: Take, frames: int, label: str) -> Take:
    """Loop the take to exactly `frames`, with inaudible joins and a fade at the end."""
    if frames > 1000 * take.clip.frames:
        raise ToolError("the clip is too short to loop for that long")
    overlap, loop = min(take.clip.to_frames(LOOP_OVERLAP_S), take.clip.frames // 4), take
    is_seamless = splice.is_seamless(take.clip)  # A crossfade would shorten each turn, and change its level.
    while loop.clip.frames < frames:
        again = loop.copied(f"{label}~{loop.clip.frames}")
        loop = splice.join([loop, again], by_waveform=True) if is_seamless else crossfaded(loop, again, overlap)
    loop = loop[Span(0, frames)]
    return replace(loop, clip=faded(loop.clip, 0, overlap))
