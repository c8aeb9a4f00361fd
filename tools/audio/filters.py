"""Apply linear filters to clips."""

from typing import Any

import numpy as np

from tools.audio.clip import Clip


def band_passed(clip: Clip, low_hz: float | None, high_hz: float | None, order: int = 6) -> Clip:
    """Apply a Butterworth band-pass filter, ignoring an edge that lies beyond the clip's bandwidth."""
    from scipy.signal import butter, sosfilt

    edges = [(hz, kind) for hz, kind in ((low_hz, "highpass"), (high_hz, "lowpass")) if hz and hz < clip.rate_hz / 2]
    if not edges:
        return clip
    sections = np.vstack([butter(order, hz, kind, fs=clip.rate_hz, output="sos") for hz, kind in edges])
    samples, start = np.empty((clip.channels, clip.frames), np.float32), 0
    state = np.zeros((len(sections), clip.channels, 2))
    for block in clip.blocks():  # Blocks limit the memory used, since the filter works in float64.
        samples[:, start : start + block.frames], state = sosfilt(sections, block.samples, zi=state)
        start += block.frames
    return clip.holding(samples)


def through(clip: Clip, plugin: Any) -> Clip:
    """Apply a pedalboard plugin one channel at a time, since it would guess the layout of several from their shape."""
    return clip.holding(np.stack([plugin(channel.copy(), clip.rate_hz, reset=True) for channel in clip.samples]))
