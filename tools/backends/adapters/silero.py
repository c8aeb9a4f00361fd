"""Detect speech with Silero VAD, whose makers ship the weights in their package."""

import numpy as np

from tools.audio.clip import Clip
from tools.backends.adapters.common import SPEECH_RATE_HZ, onnx_session, package_file, prepared
from tools.backends.capabilities import Curve, VoiceDetector
from tools.backends.worker import Backend

HOP, CONTEXT, BLOCK = 512, 64, 512


class Silero(Backend, VoiceDetector):
    packages = ("silero_vad", "onnxruntime")

    def __init__(self) -> None:
        self._session = onnx_session(package_file("silero_vad", "data/silero_vad_16k_sequence.onnx"))

    def speech(self, clip: Clip) -> Curve:
        samples = prepared(clip)
        padded = np.pad(samples, (CONTEXT, -len(samples) % HOP))
        frames = np.lib.stride_tricks.sliding_window_view(padded, CONTEXT + HOP)[::HOP]
        hidden = cell = np.zeros((1, 1, 128), np.float32)
        scores: list[float] = []
        for start in range(0, len(frames), BLOCK):
            inputs = {"input": np.ascontiguousarray(frames[start : start + BLOCK]), "h": hidden, "c": cell}
            block, hidden, cell = self._session.run(["speech_probs", "hn", "cn"], inputs)
            scores += block.ravel().astype(float).round(2).tolist()
        return {"hop_s": HOP / SPEECH_RATE_HZ, "scores": scores}
