"""Detect sounds with YAMNet, which has 521 of AudioSet's classes."""

import csv
from pathlib import Path

import numpy as np

from tools.audio.clip import Clip, Samples
from tools.backends.adapters.class_detector import ClassDetector
from tools.backends.adapters.common import SPEECH_RATE_HZ, onnx_session, prepared

PATCH, PATCH_HOP = 96, 24  # in frames of 10 ms
# These are the scales and zero points of the quantised graph.
INPUT_SCALE, INPUT_ZERO, OUTPUT_SCALE, OUTPUT_ZERO = 0.04793788, 144, 0.7565417, 190


def mel_bank() -> Samples:
    """Compute torchaudio's `melscale_fbanks(257, 125, 7500, 64, 16000)` without the 300 MB that its import costs."""
    edges_hz = np.geomspace(700 + 125, 700 + 7500, 64 + 2) - 700
    bins_hz = np.fft.rfftfreq(512, 1 / SPEECH_RATE_HZ)
    return np.array([np.interp(bins_hz, edges_hz[n : n + 3], [0, 1, 0]) for n in range(64)], np.float32).T


class Yamnet(ClassDetector):
    packages = ("onnxruntime", "tokenizers")

    def __init__(self, folder: Path, encoder: Path) -> None:
        self._bank, self._session = mel_bank(), onnx_session(folder / "model.onnx")
        with (folder / "yamnet_class_map.csv").open(encoding="utf-8") as table:
            super().__init__([row["display_name"] for row in csv.DictReader(table)], encoder)

    def _classified(self, sound: Clip, count: int) -> list[Samples]:
        return [(patches.max(0) + patches.mean(0)) / 2 for patches in np.array_split(self._chances(sound), count)]

    def _chances(self, clip: Clip) -> Samples:
        samples = prepared(clip, level_db=-20)
        samples = np.pad(samples, (PATCH_HOP * 160, PATCH_HOP * 160 + max(400, PATCH * 160 - len(samples))))
        frames, logits = np.lib.stride_tricks.sliding_window_view(samples, 400)[::160], []
        for start in range(0, len(frames) - PATCH + 1, PATCH_HOP):
            bands = np.abs(np.fft.rfft(frames[start : start + PATCH] * np.hanning(401)[:-1], 512)) @ self._bank
            patch = np.clip(np.round(np.log(bands + 1e-3) / INPUT_SCALE + INPUT_ZERO), 0, 255).astype(np.uint8)
            logits.append(self._session.run(None, {"audio": patch[None, None]})[0][0])
        return np.asarray(1 / (1 + np.exp(-(np.array(logits, float) - OUTPUT_ZERO) * OUTPUT_SCALE)))
