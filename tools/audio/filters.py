"""Apply linear filters to clips."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tools.audio import scratch, threads
from tools.audio.clip import Clip, Samples
from tools.audio.spans import Span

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


def convolved(clip: Clip, response: Samples) -> Clip:
    """Convolve each channel with its row of the response, keeping the length."""
    from scipy.fft import irfft, next_fast_len, rfft

    if not clip.is_long:
        from scipy.signal import oaconvolve

        return clip.holding(oaconvolve(clip.samples, response, axes=1)[:, : clip.frames])
    reach = response.shape[1] - 1
    size = next_fast_len(max(4 * reach, scratch.BLOCK_FRAMES), real=True)
    spectrum = rfft(response, size)

    def block(span: Span) -> Samples:
        around = clip[Span(max(0, span.start - reach), span.end)]
        samples = np.empty((clip.channels, span.frames), np.float32)
        for number, own in enumerate(spectrum):  # One channel at a time bounds the memory.
            made = irfft(rfft(around.channel(number).samples[0], size) * own, size)
            samples[number] = made[around.frames - span.frames : around.frames]
        return samples

    return clip.remade(block, size - reach)


def through(clip: Clip, make_plugin: Callable[[], Any]) -> Clip:
    """Give each channel its own pedalboard plugin, which would guess the layout of several from their shape."""
    store = scratch.Store(clip.channels, clip.frames)

    def run(channel: int) -> None:
        plugin = make_plugin()
        for number, block in enumerate(clip.channel(channel).blocks(_PLUGIN_FRAMES)):
            samples = plugin(block.samples[0].copy(), clip.rate_hz, reset=not number)
            store.put(number * _PLUGIN_FRAMES, samples[None], channel)

    list(threads.mapped(run, range(clip.channels), clip.is_long))
    return clip.holding(store.finished())
