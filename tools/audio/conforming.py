"""Fit a generative model's output into the place of its input."""

from tools.audio import measures, stems
from tools.audio.clip import Clip
from tools.audio.levels import amplified
from tools.audio.psola import spread
from tools.audio.spans import Span, hull
from tools.audio.stretch import stretched
from tools.errors import ToolError

LATEST_S = 0.6
SLIP_S = 0.15


def levelled(new: Clip, like: Clip) -> Clip:
    return amplified(new, measures.active_level_db(like) - measures.active_level_db(new))


def conformed(new: Clip, old: Clip) -> Clip:
    """Match regenerated audio to the rate, channels, level, timing and length of the original."""
    new = new.converted(old.rate_hz, old.channels) if new.channels >= old.channels else spread(new, old)
    own, theirs = measures.sounding(new), measures.sounding(old)
    if not own:
        raise ToolError("the model returned silence")
    if theirs and abs(hull(own).frames - hull(theirs).frames) > old.to_frames(SLIP_S) + 0.08 * hull(theirs).frames:
        new = stems.advanced(stretched(new[hull(own)], hull(theirs).frames), -hull(theirs).start)
    else:
        new = stems.advanced(new, stems.lag(old, new, LATEST_S))
    return levelled(new.fitted(old.frames), old)


def without_silence(clip: Clip) -> Clip:
    if not (sounding := measures.sounding(clip)):
        raise ToolError("the model returned silence")
    return clip[Span(*hull(sounding)).widened(clip.to_frames(0.015), clip.frames)]
