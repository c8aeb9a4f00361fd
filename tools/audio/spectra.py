"""Compute short-time spectra, and apply masks to them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tools.audio.clip import Clip, Samples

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
    """Return the STFT, shaped (channels, frequencies, hops). Hops are a quarter window, the first centred on 0 s."""
    from scipy.signal import stft

    size = _size(clip, window_s)
    return np.asarray(stft(clip.fitted(max(size, clip.frames)).samples, nperseg=size, noverlap=size * 3 // 4)[2])


def resynthesised(values: Spectra, like: Clip, window_s: float = WINDOW_S) -> Clip:
    from scipy.signal import istft

    size = _size(like, window_s)
    return like.holding(istft(values, nperseg=size, noverlap=size * 3 // 4)[1]).fitted(like.frames)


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
