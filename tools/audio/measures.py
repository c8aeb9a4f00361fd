"""Measure a clip without using a model."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from tools.audio import threads
from tools.audio.clip import Clip, Samples, remembered
from tools.audio.levels import SILENCE_DB, level_db
from tools.audio.spans import Span, complement, intersection, runs, tiles, touching, union

HOP_S = 0.01
_SETTLING_TENTHS = 2  # By then, the weighting filter has forgotten how it began.
_SPECTRUM_S, _BLOCK_WINDOWS = 0.128, 32
# These are the loudspeakers of a file that names none, after the front left and right.
_USUAL_SPEAKERS = {4: "BL BR", 5: "FC BL BR", 6: "FC LFE BL BR", 7: "FC LFE BC SL SR", 8: "FC LFE BL BR SL SR"}


class Loudness(NamedTuple):
    value: float
    unit: Literal["LUFS", "dB RMS"]


def loudness(clip: Clip, layout: Sequence[str] = ()) -> Loudness:
    """Return the BS.1770 loudness where that is defined, and otherwise the RMS level.

    BS.1770 needs over 400 ms of audio that is not silent, and a rate of 4 kHz or more. `layout` names the loudspeakers.
    """
    if clip.duration_s > 0.4 and clip.rate_hz >= 4000:
        tenths = _channel_weights(clip.channels, layout) @ _k_weighted_powers(clip)
        blocks = np.convolve(tenths, np.full(4, 0.25), "valid") * 10**-0.0691
        if (blocks := blocks[blocks > 1e-7]).size:  # The gates lie at -70 LUFS, and 10 LU under what passes that.
            return Loudness(10 * math.log10(blocks[blocks > blocks.mean() / 10].mean()), "LUFS")
    return Loudness(level_db(clip), "dB RMS")


def speakers(channels: int, layout: Sequence[str]) -> Sequence[str]:
    """Return the layout if it has that many channels, and otherwise the usual one."""
    if len(layout) == channels:
        return layout
    return ["FL", "FR", *_USUAL_SPEAKERS.get(channels, "FC " * channels).split()][:channels]


def _channel_weights(channels: int, layout: Sequence[str]) -> Samples:
    """The LFE does not count, and the pair at the listener's sides counts 1.5 dB more."""
    layout = speakers(channels, layout)
    sides = ("SL", "SR") if "SL" in layout else ("BL", "BR")
    return np.array([0 if name == "LFE" else 1.41 if name in sides else 1 for name in layout], float)


@remembered
def _k_weighted_powers(clip: Clip) -> Samples:
    """Return each channel's power in each tenth of a second. pyloudnorm's meter takes five channels, all in memory."""
    from pyloudnorm import IIRfilter
    from scipy.signal import sosfilt

    shelf = IIRfilter(3.99984385397, 0.7071752369554193, 1681.9744509555319, clip.rate_hz, "high_shelf_DeMan")
    high_pass = IIRfilter(0, 0.5003270373253953, 38.13547087613982, clip.rate_hz, "high_pass_DeMan")
    sections, hop = [[*each.b, *each.a] for each in (shelf, high_pass)], clip.rate_hz // 10

    def powers(span: Span) -> Samples:
        weighted = sosfilt(sections, clip[Span(max(0, span.start - _SETTLING_TENTHS * hop), span.end)].samples)
        tenths = weighted[:, -span.frames :].reshape(clip.channels, -1, hop)
        return np.asarray(np.einsum("chf,chf->ch", tenths, tenths) / hop)

    spans = tiles(Span(0, clip.frames // hop * hop), max(10, clip.part_frames // hop) * hop)
    return np.hstack(list(threads.mapped(powers, spans, clip.is_long)))


@remembered
def offsets(clip: Clip) -> Samples:
    """Return the mean of each channel, shaped (channels, 1)."""
    return np.asarray(sum(view.sum(1, float, keepdims=True) for view in clip.views()) / clip.frames)


def centred(clip: Clip) -> Clip:
    """Return the clip without its DC offset."""
    means = offsets(clip)
    return clip.remade(lambda span: clip[span].samples - means)


def envelope_db(clip: Clip, hop_s: float = HOP_S) -> Samples:
    """Return the level of each successive hop."""
    hop = max(1, clip.to_frames(hop_s))

    def powers(part: Clip) -> Samples:
        hops = part.fitted(max(1, -(-part.frames // hop)) * hop).samples.reshape(clip.channels, -1, hop)
        return np.asarray(np.einsum("chf,chf->h", hops, hops) / (hop * clip.channels))

    parts = clip.blocks(max(1, clip.part_frames // 4 // hop) * hop) if clip.is_long else [clip]
    power = np.concatenate(list(threads.mapped(powers, parts, clip.is_large)))
    return np.asarray(10 * np.log10(np.maximum(power, 10 ** (SILENCE_DB / 10))))


@remembered
def active_level_db(clip: Clip) -> float:
    """Return the level of the audible parts, so that pauses do not count."""
    levels = envelope_db(clip, 0.05)
    return float(10 * np.log10(np.mean(10 ** (levels[levels > levels.max() - 25] / 10))))


def sounding(clip: Clip, bridge_s: float = 0.2) -> list[Span]:
    """Return the spans that rise above the noise floor. A quiet tail counts only if it adjoins something loud."""
    levels, hop = envelope_db(clip), max(1, clip.to_frames(HOP_S))
    active_db = active_level_db(clip)
    if active_db < -90:
        return []
    floor_db = float(np.percentile(levels, 5))
    quiet_db = float(np.clip(floor_db + 8, active_db - 45, active_db - 14))
    loud = runs(levels > max(quiet_db, active_db - 32) + 4, hop)
    audible = union(runs(levels > quiet_db, hop), clip.to_frames(0.05))
    found = union(touching(audible, loud), clip.to_frames(bridge_s))
    return intersection(found, [clip.whole])


def onset(clip: Clip) -> int:
    """Return the frame just before the first clear onset."""
    levels = envelope_db(clip)
    return max(0, int((levels > levels.max() - 22).argmax()) - 3) * clip.to_frames(HOP_S)


def silences(clip: Clip, shortest_s: float) -> list[Span]:
    return [span for span in complement(sounding(clip), clip.frames) if span.frames >= clip.to_frames(shortest_s)]


def spectrum(clip: Clip, window_s: float = _SPECTRUM_S) -> tuple[Samples, Samples]:
    """Return the frequencies in Hz, and the mean power at each."""
    from scipy.signal import welch

    size = max(16, clip.to_frames(window_s))
    powers, frames = [], []
    for part in clip.blocks(max(4 * size, clip.part_frames)) if clip.is_long else [clip]:
        hz, power = welch(part.fitted(max(size, part.frames)).samples, clip.rate_hz, nperseg=size, detrend=False)
        powers.append(power.mean(0))
        frames.append(part.frames)
    return hz, np.average(powers, 0, frames) if clip.is_long else powers[0]


def band_db(clip: Clip, low_hz: float, high_hz: float, every: int = 1) -> float:
    """Return the level of a frequency band. With `every`, it is estimated from one in that many stretches of 2 s.

    This is a sum over `spectrum`, worked out a few windows at a time, since they take many times the clip's memory.
    """
    from scipy.fft import rfft

    size = max(16, clip.to_frames(_SPECTRUM_S))
    clip, hop = clip.fitted(max(size, clip.frames)), size - size // 2
    taper, count = np.hanning(size + 1)[:-1].astype(np.float32), (clip.frames - size) // hop + 1
    hz = np.fft.rfftfreq(size, 1 / clip.rate_hz)
    bins = np.arange(np.searchsorted(hz, low_hz), np.searchsorted(hz, high_hz, "right"))
    sides = np.where((bins == 0) | (2 * bins == size), 1, 2)

    def energy(first: int) -> float:
        block = clip[Span(first * hop, (first + _BLOCK_WINDOWS - 1) * hop + size)]
        windows = np.lib.stride_tricks.sliding_window_view(block.samples, size, 1)[:, ::hop]
        return float((np.abs(rfft(windows * taper)[..., bins], dtype=float) ** 2 * sides).sum())

    firsts = range(0, count, every * _BLOCK_WINDOWS)
    total = sum(threads.mapped(energy, firsts, clip.is_long))
    measured = sum(min(_BLOCK_WINDOWS, count - first) for first in firsts)
    power = total / (measured * clip.channels * size * float(np.square(taper).sum()))
    return 10 * math.log10(power + 10 ** (SILENCE_DB / 10))


def likeness(one: Clip, other: Clip) -> float:
    """Return the correlation of two equally long waveforms, from -1 to 1. Two silences count as identical."""
    sums = np.zeros(3)
    for pair in zip(one.blocks(), other.blocks(), strict=True) if one.is_long else [(one, other)]:
        a, b = (clip.samples.astype(np.float64, "C").ravel() for clip in pair)
        sums += a @ b, a @ a, b @ b
    norm = math.sqrt(sums[1]) * math.sqrt(sums[2])
    return float(sums[0]) / norm if norm else float(not sums.any())


def pitch_shift_semitones(before: Clip, after: Clip) -> float | None:
    """Return how far the partials moved, whatever the change in length, or None if too little is pitched to tell."""
    from scipy.signal import correlate

    steps, shares = 8, np.linspace(0, 1, 200)  # steps per semitone; relative positions to examine in each clip
    old, new = (_partials(clip, shares, steps) for clip in (before, after))
    scores = sum(correlate(b, a) for a, b in zip(old, new, strict=True))
    if np.max(scores) < 0.3 * np.linalg.norm(old) * np.linalg.norm(new) or not (old.any() and new.any()):
        return None
    return float(np.argmax(scores) - old.shape[1] + 1) / steps


def _partials(clip: Clip, shares: Samples, steps: int) -> Samples:
    """Return the spectral peaks on a musical scale from 55 Hz up, with the spectral envelope removed."""
    from scipy.ndimage import uniform_filter1d

    rate_hz, size = 16000, 1536
    if clip.is_large:  # Only the moments that are examined are converted.
        reach = clip.to_frames(size / rate_hz)
        moments = (clip.padded(Span(at - reach, at + reach)) for at in (shares * clip.frames).astype(int).tolist())
        blocks = np.stack([clip.holding(each).mono(rate_hz)[size // 2 :][:size] for each in moments])
    else:
        mono = clip.converted(rate_hz, 1)
        starts = (shares * mono.frames).astype(int) - size // 2
        blocks = np.vstack([mono.padded(Span(start, start + size)) for start in starts])
    magnitudes = np.abs(np.fft.rfft(blocks * np.hanning(size), 8192)) ** 0.5
    bins = 55 * 2 ** (np.arange(80 * steps) / 12 / steps) * 8192 / rate_hz
    scale = np.stack([np.interp(bins, np.arange(len(row)), row) for row in magnitudes])
    return np.asarray(scale - uniform_filter1d(scale, 4 * steps + 1, axis=1))
