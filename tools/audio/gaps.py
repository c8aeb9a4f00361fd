"""Find the gaps at which a recording can be split, by its level alone."""

import numpy as np

from tools.audio import measures
from tools.audio.clip import Clip
from tools.audio.spans import Span, runs, union

HOP_S = 0.05
UNDER_DB = 18  # A gap is at least this far under the level of what is heard.
_STEADY_DB = 4  # The noise in a gap varies by no more than this.
_CLICK_HOPS = 2


def quiet(clip: Clip, shortest_s: float, under_db: float = UNDER_DB) -> list[Span]:
    """Return the part of each gap that holds nothing but its own noise, so not a fading chord or a soft first note.

    The gaps at the very start and end are included.
    """
    levels, hop = measures.envelope_db(clip, HOP_S), max(1, clip.to_frames(HOP_S))
    least, found = shortest_s / HOP_S, []
    for gap in runs(levels < measures.active_level_db(clip) - under_db):
        own = levels[gap.start : gap.end]
        if gap.frames < least:
            continue
        # A short gap beside a long, quiet passage must set the level of the noise all the same.
        floor_db = np.sort(own)[int(min(least / 2, gap.frames / 5))]
        core = max(union(runs(own <= floor_db + _STEADY_DB), _CLICK_HOPS), key=lambda span: span.frames)
        if core.frames < least / 2:  # The noise itself varies, as a room's does.
            core = Span(gap.frames // 2, gap.frames // 2 + 1)
        found.append(Span((gap.start + core.start) * hop, min(clip.frames, (gap.start + core.end) * hop)))
    return found
