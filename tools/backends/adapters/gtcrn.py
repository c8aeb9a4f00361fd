"""Denoise speech at 16 kHz with GTCRN, from its makers' streaming ONNX file."""

from pathlib import Path

import numpy as np

from tools.audio.clip import Clip
from tools.backends.adapters.common import SPEECH_RATE_HZ, onnx_session

SIZE = 512
TRAINED_RMS = 0.05


class Gtcrn:
    def __init__(self, folder: Path) -> None:
        self._session = onnx_session(folder / "gtcrn_simple.onnx")

    def speech(self, clip: Clip) -> Clip:
        from scipy.signal import ShortTimeFFT, get_window

        samples = clip.fitted(max(clip.frames, clip.to_frames(0.1))).mono(SPEECH_RATE_HZ)
        gain = TRAINED_RMS / (float(samples.std()) + 1e-9)
        transform = ShortTimeFFT(np.sqrt(get_window("hann", SIZE)), SIZE // 2, SPEECH_RATE_HZ, phase_shift=None)
        values = np.ascontiguousarray(transform.stft(samples * gain).T, np.complex64)
        memory = {each.name: np.zeros(each.shape, np.float32) for each in self._session.get_inputs()[1:]}
        for hop in values.view(np.float32).reshape(len(values), 1, -1, 1, 2):
            hop[:], *states = self._session.run(None, {"mix": hop, **memory})
            memory = dict(zip(memory, states, strict=True))
        cleaned = transform.istft(values.T, k1=len(samples)) / gain
        return Clip(cleaned[None], SPEECH_RATE_HZ).converted(clip.rate_hz, 1).fitted(clip.frames)
