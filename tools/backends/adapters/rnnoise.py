"""Separate speech from its background on a CPU, using RNNoise only to make a mask for the input."""

import ctypes
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tools.audio import spectra
from tools.audio.clip import Clip, Samples
from tools.audio.spans import Span
from tools.backends.adapters.common import in_windows, package_file
from tools.backends.adapters.silero import Silero
from tools.backends.capabilities import BACKGROUND, SIDED, Separator, Stems
from tools.backends.worker import Backend

RATE_HZ, FRAME, DELAY = 48000, 480, 960
WINDOW_S, WARM_UP_S = 60, 2
INAUDIBLE_HZ = 25


class Rnnoise(Backend, Separator):
    packages = ("pyrnnoise", "onnxruntime")
    bundled = Silero.bundled
    modes = (SIDED,)

    def __init__(self) -> None:
        """The package's own wrapper rounds to 16 bits, so its library is called directly."""
        name = {"darwin": "librnnoise.dylib", "win32": "rnnoise.dll"}.get(sys.platform, "librnnoise.so")
        self._library = ctypes.CDLL(package_file("pyrnnoise", name))
        self._library.rnnoise_create.restype = ctypes.c_void_p
        self._library.rnnoise_create.argtypes = self._library.rnnoise_destroy.argtypes = [ctypes.c_void_p]
        self._library.rnnoise_process_frame.argtypes = [ctypes.c_void_p] * 3
        self._voice = Silero()
        self._latest: tuple[str, Samples] = ("", np.zeros(0))

    def separate(self, clip: Clip, what: str, spans: list[tuple[float, float]], candidate: int) -> Stems:
        """Separate speech and background, giving whatever is in doubt to the stem that was not asked for."""
        doubt = 0.33 if what == BACKGROUND else 0.85

        def part(span: Span) -> Samples:
            return spectra.masked(clip[span], self._mask(clip[span], doubt)).samples

        speech = clip.holding(in_windows(clip, WINDOW_S, clip.channels, part))
        rest = clip.holding(clip.samples - speech.samples)
        return {"target": rest, "rest": speech} if what == BACKGROUND else {"target": speech, "rest": rest}

    def _mask(self, clip: Clip, doubt: float) -> Samples:
        from scipy.ndimage import maximum_filter1d, uniform_filter, uniform_filter1d

        mono = clip.converted(clip.rate_hz, 1)
        power, curve = spectra.power(mono), self._voice.speech(mono)
        hz, times_s = np.linspace(0, clip.rate_hz / 2, len(power))[:, None], spectra.hop_times_s(mono, power.shape[1])
        voiced = np.interp(times_s, (np.arange(len(curve["scores"])) + 0.5) * curve["hop_s"], curve["scores"]) > 0.3
        gate = uniform_filter1d(maximum_filter1d(voiced.astype(float), 11), 5)
        kept = (self.gains(mono, power) * gate) ** 3
        mask = kept / (kept + doubt**3) * (1 + doubt**3)
        if clip.rate_hz <= 24000:
            # RNNoise recognises sibilants by their top octave, which such audio lacks, so keep whatever stands out.
            smooth = uniform_filter(power, (9, 3))
            standing_out = np.clip(1 - 6 * np.median(smooth, 1, keepdims=True) / (smooth + 1e-20), 0, 1)
            mask = np.maximum(mask, standing_out * gate * np.clip((hz - 1200) / 1500, 0, 1))
        return np.where(hz < INAUDIBLE_HZ, 1, mask)

    def gains(self, mono: Clip, power: Samples) -> Samples:
        """Blend the gains of a forward and a backward pass, since RNNoise cannot look ahead and errs at onsets."""
        if self._latest[0] != mono.sha256:
            samples = mono.mono(RATE_HZ)
            with ThreadPoolExecutor(2) as threads:
                forwards, backwards = threads.map(self._denoised, (samples, samples[::-1]), (0.008, 0.05))
            cleaned = (Clip(each[None], RATE_HZ).converted(mono.rate_hz, 1) for each in (forwards, backwards[::-1]))
            one, other = (np.minimum(1, spectra.power(each.fitted(mono.frames)) / (power + 1e-18)) for each in cleaned)
            self._latest = mono.sha256, 0.6 * np.sqrt(one) + 0.4 * np.sqrt(other)
        return self._latest[1]

    def _denoised(self, samples: Samples, rms: float) -> Samples:
        gain, lead = 32768 * rms / (samples.std() + 1e-9), min(len(samples), WARM_UP_S * RATE_HZ) // FRAME * FRAME
        work = np.concatenate([samples[:lead], samples, np.zeros(DELAY + -len(samples) % FRAME)]) * gain
        work, state = work.astype(np.float32), self._library.rnnoise_create(None)
        for start in range(0, len(work), FRAME):
            self._library.rnnoise_process_frame(state, work[start:].ctypes.data, work[start:].ctypes.data)
        self._library.rnnoise_destroy(state)
        return np.asarray(work[lead + DELAY :][: len(samples)] / gain)
