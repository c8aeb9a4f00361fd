"""Compute short-time spectra, and apply masks to them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tools.audio.clip import Clip, Samples
from tools.audio.spans import Span

WINDOW_S = 0.064
_REACH_WINDOWS = 8
Spectra = NDArray[np.complexfloating[Any, Any]]


def _size(clip: Clip, window_s: float) -> int:
    return 4 * max(4, clip.to_frames(window_s / 4))


def quick_window_s(clip: Clip, window_s: float) -> float:
    """Return a slightly longer window for a long clip, if that is quicker. A large prime in its size is slow."""
    from scipy.fft import next_fast_len

    return 4 * next_fast_len(_size(clip, window_s) // 4, real=True) / clip.rate_hz if clip.is_long else window_s


def spectra(clip: Clip, window_s: float = WINDOW_S) -> Spectra:
    """Return the STFT, shaped (channels, frequencies, hops). Hops are a quarter window, the first centred on 0 s.

    SciPy's `stft` and `istft` give the same as this and `resynthesised`, but take longer.
    """
    from scipy.fft import rfft

    size = _size(clip, window_s)
    hop, taper = size // 4, _taper(size).astype(np.complex64)
    samples = clip.padded(Span(-2 * hop, (-(-max(size, clip.frames) // hop) + 2) * hop))
    values = rfft(np.lib.stride_tricks.sliding_window_view(samples, size, 1)[:, ::hop] * taper.real)
    values *= np.sqrt(1 / taper.sum() ** 2)
    return np.asarray(values.swapaxes(1, 2))


def resynthesised(values: Spectra, like: Clip, window_s: float = WINDOW_S) -> Clip:
    from scipy.fft import irfft

    size = _size(like, window_s)
    windows = irfft(values.swapaxes(1, 2), size)
    taper = _taper(size).astype(windows.dtype)
    windows *= taper.sum()
    windows *= taper
    weights = _overlapped(np.broadcast_to(taper**2, (1, *windows.shape[1:])))
    return like.holding(_overlapped(windows) / weights).fitted(like.frames)


def _taper(size: int) -> Samples:
    return np.asarray(0.5 + 0.5 * np.cos(np.linspace(-np.pi, np.pi, size + 1)[:-1]))


def _overlapped(windows: Samples) -> Samples:
    """Add up windows that are shaped (channels, hops, size), from the centre of the first to that of the last."""
    channels, hops, size = windows.shape
    sums = np.zeros((channels, hops + 3, size // 4), windows.dtype)
    for number, quarter in reversed(list(enumerate(np.split(windows, 4, 2)))):
        sums[:, number : number + hops] += quarter
    return sums[:, 2:-2].reshape(channels, -1)


def changed(clip: Clip, change: Callable[[Spectra], Spectra], window_s: float = WINDOW_S) -> Clip:
    """Change the spectra, in a way for which only the few windows around each one matter. Long audio goes in blocks."""

    def effect(part: Clip) -> Clip:
        return resynthesised(change(spectra(part, window_s)), part, window_s)

    return clip.in_blocks(effect, _REACH_WINDOWS * _size(clip, window_s))


def masked(clip: Clip, mask: Samples) -> Clip:
    """Apply the same mask to every channel, which keeps each sound where it was in the stereo image."""
    return resynthesised(spectra(clip) * mask, clip)


def power(clip: Clip) -> Samples:
    """Return the power spectrogram, averaged over the channels and shaped (frequencies, hops)."""
    return np.asarray((np.abs(spectra(clip)) ** 2).mean(0))


def hop_times_s(clip: Clip, hops: int) -> Samples:
    return np.arange(hops) * (_size(clip, WINDOW_S) / 4 / clip.rate_hz)
