"""Compute the mel spectrogram that Whisper and Resemblyzer share: 25 ms windows every 10 ms, on Slaney's scale."""

from functools import cache

import numpy as np

from tools.audio.clip import Samples
from tools.backends.adapters.common import SPEECH_RATE_HZ

SIZE, HOP = 400, 160
# The scale is linear up to its knee, and logarithmic above.
KNEE_HZ, KNEE_MEL, LOG_STEP = 1000, 15, np.log(6.4) / 27


def mel_power(samples: Samples, bands: int) -> Samples:
    """Return the power, shaped (hops, bands)."""
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(samples, SIZE // 2, "reflect"), SIZE)[::HOP]
    spectra = np.fft.rfft(frames * np.hanning(SIZE + 1)[:-1].astype(np.float32))
    return np.asarray((spectra.real**2 + spectra.imag**2) @ _bank(bands), np.float32)


@cache
def _bank(bands: int) -> Samples:
    mels = np.linspace(0, KNEE_MEL + np.log(SPEECH_RATE_HZ / 2 / KNEE_HZ) / LOG_STEP, bands + 2)
    edges_hz = KNEE_HZ * np.where(mels < KNEE_MEL, mels / KNEE_MEL, np.exp(LOG_STEP * (mels - KNEE_MEL)))
    bins_hz, peaks = np.fft.rfftfreq(SIZE, 1 / SPEECH_RATE_HZ), 2 / (edges_hz[2:] - edges_hz[:-2])
    return np.array([np.interp(bins_hz, edges_hz[n : n + 3], [0, peaks[n], 0]) for n in range(bands)], np.float32).T
