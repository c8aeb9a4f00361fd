"""Apply linear filters to clips."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tools.audio import scratch, threads
from tools.audio.clip import Clip

# pedalboard rounds a filter's state after every 8,192 frames, so only a multiple of that leaves the samples the same.
_PLUGIN_FRAMES = 16 * 8192


def band_passed(clip: Clip, low_hz: float | None, high_hz: float | None, order: int = 6) -> Clip:
    """Apply a Butterworth band-pass filter, ignoring an edge that lies beyond the clip's bandwidth."""
    from scipy.signal import butter, sosfilt

    edges = [(hz, kind) for hz, kind in ((low_hz, "highpass"), (high_hz, "lowpass")) if hz and hz < clip.rate_hz / 2]
    if not edges:
        return clip
    sections = np.vstack([butter(order, hz, kind, fs=clip.rate_hz, output="sos") for hz, kind in edges])
    store, start = scratch.Store(clip.channels, clip.frames), 0
    state = np.zeros((len(sections), clip.channels, 2))
    for block in clip.blocks():  # Blocks limit the memory used, since the filter works in float64.
        filtered, state = sosfilt(sections, block.samples, zi=state)
        store.put(start, filtered)
        start += block.frames
    return clip.holding(store.finished())


def through(clip: Clip, make_plugin: Callable[[], Any]) -> Clip:
    """Give each channel its own pedalboard plugin, which would guess the layout of several from their shape."""
    store = scratch.Store(clip.channels, clip.frames)

    def run(channel: int) -> None:
        plugin = make_plugin()
        for number, block in enumerate(clip.blocks(_PLUGIN_FRAMES)):
            samples = plugin(block.samples[channel].copy(), clip.rate_hz, reset=not number)
            store.put(number * _PLUGIN_FRAMES, samples[None], channel)

    list(threads.mapped(run, range(clip.channels), clip.is_long))
    return clip.holding(store.finished())
