"""Change duration and pitch with Rubber Band."""

import numpy as np

from tools.audio.clip import Clip
from tools.audio.levels import CEILING, limited, matched
from tools.audio.spans import Span

RUN_UP_S = 0.25


def stretched(clip: Clip, frames: int, semitones: float = 0, keep_formants: bool = True) -> Clip:
    """Stretch the clip to exactly `frames` and shift it by `semitones`, keeping its level."""
    if frames == clip.frames and not semitones:
        return clip
    import pedalboard

    # Rubber Band smears both ends of what it is given, and refuses very short input.
    run_up, factor = clip.to_frames(RUN_UP_S), clip.frames / frames
    padded = np.pad(clip.samples, ((0, 0), (run_up, run_up)))
    samples = pedalboard.time_stretch(padded, clip.rate_hz, factor, semitones, preserve_formants=keep_formants)
    start = round(run_up / factor)
    result = matched(clip.holding(samples)[Span(start, start + frames)].fitted(frames), clip)
    return limited(result) if result.peak > max(CEILING, clip.peak) else result
