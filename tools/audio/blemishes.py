"""Find clicks and harsh "s" sounds in a waveform."""

import numpy as np

from tools.audio.clip import Clip
from tools.audio.filters import band_passed
from tools.audio.measures import HOP_S, active_level_db, envelope_db
from tools.audio.spans import Span, intersection, runs, tiles, union

CLICK_RATIO = 5
_BLOCK_HOPS = 2000
SIBILANT_HZ, HARSH_DB = 4500, -9  # An "s" is harsh if its highs come this near to the level of the voice.


def clicks(clip: Clip) -> list[Span]:
    """Find the instants that bend the waveform far more than anything within a pitch period on either side."""
    from scipy.ndimage import maximum_filter

    hop, reach = max(1, clip.to_frames(0.001)), 20
    if clip.frames < 4 * reach * hop:
        return []
    blocks = tiles(Span(0, (clip.frames - 2) // hop * hop), hop * _BLOCK_HOPS)
    bent = (np.abs(np.diff(clip[Span(start, end + 2)].samples, 2)).max(0) for start, end in blocks)
    bends = np.concatenate([each.reshape(-1, hop).max(1) for each in bent])
    neighbours = maximum_filter(bends, footprint=np.abs(np.arange(-reach, reach + 1)) > 2)
    sharp = (bends > CLICK_RATIO * neighbours) & (bends > 10 ** ((active_level_db(clip) - 10) / 20))
    found = union(span.widened(hop // 2, clip.frames) for span in runs(sharp, hop))
    return intersection(found, [Span(reach * hop, clip.frames - reach * hop)])


def highs(clip: Clip) -> Clip:
    """Return the band of the sibilants, filtered both ways so that it is in phase with the clip."""
    from scipy.signal import butter, sosfiltfilt

    sections = butter(4, SIBILANT_HZ, "highpass", fs=clip.rate_hz, output="sos")
    return clip.in_blocks(
        lambda part: part.holding(sosfiltfilt(sections, part.samples, padlen=0)), clip.to_frames(0.05)
    )


def sibilants(clip: Clip) -> list[Span]:
    if clip.rate_hz < 2.5 * SIBILANT_HZ:
        return []
    high_db = envelope_db(band_passed(clip, SIBILANT_HZ, None))
    harsh = (high_db > envelope_db(clip) - 4) & (high_db > active_level_db(clip) + HARSH_DB)
    found = union(runs(harsh, clip.to_frames(HOP_S)), clip.to_frames(0.02))
    brief = (span for span in found if clip.to_frames(0.03) <= span.frames <= clip.to_frames(0.4))
    return union(span.widened(clip.to_frames(0.015), clip.frames) for span in brief)
