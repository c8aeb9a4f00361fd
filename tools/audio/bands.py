"""Describe a clip by the power in each frequency band over time, which takes little memory even for hours."""

import numpy as np

from tools.audio import scratch, threads
from tools.audio.clip import Clip, Samples
from tools.audio.spans import Span, tiles

HOP_S = 0.02
EDGES_HZ = np.concatenate([np.arange(100, 1000, 50), np.geomspace(1000, 7000, 15)])
_BLOCK_HOPS = 500


def hop_of(clip: Clip) -> int:
    return max(1, clip.to_frames(HOP_S))


def powers(clip: Clip) -> Samples:
    """Return the powers of the channels' mean, shaped (bands, hops). Each window spans two hops."""
    from scipy.fft import rfft

    hop = hop_of(clip)
    taper, count = np.hanning(2 * hop).astype(np.float32), -(-clip.frames // hop)
    edges = np.unique(np.round(EDGES_HZ * 2 * hop / clip.rate_hz).clip(0, hop).astype(int))

    def block(hops: Span) -> Samples:
        samples = clip.padded(Span(hops.start * hop, (hops.end + 1) * hop).shifted(-hop // 2))[clip.mixable].mean(0)
        windows = np.lib.stride_tricks.sliding_window_view(samples, 2 * hop)[::hop]
        power = np.abs(rfft(windows * taper)[:, : edges[-1]]) ** 2 / (hop * taper @ taper)
        return np.asarray(np.add.reduceat(power, edges[:-1], 1).T)

    blocks = threads.mapped(block, tiles(Span(0, count), _BLOCK_HOPS), clip.is_long)
    return scratch.joined(blocks, len(edges) - 1, count)


def in_db(power: Samples) -> Samples:
    return np.asarray(10 * np.log10(power + 1e-12))


def onsets(clip: Clip) -> Samples:
    """Return how much the bands rise every `HOP_S`, against their usual rise."""
    rows = powers(clip)
    rises = np.zeros(rows.shape[1])
    for power in rows:
        levels = in_db(power + 3 * np.percentile(power, 10) + 1e-6 * power.max())
        rises[1:] += np.diff(levels).clip(0, 10)
    times_s = np.arange(len(rises)) * hop_of(clip) / clip.rate_hz
    return np.asarray(np.interp(np.arange(0, clip.duration_s, HOP_S), times_s, rises - rises.mean()))
