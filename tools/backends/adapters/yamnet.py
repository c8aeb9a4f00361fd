"""Detect sounds with YAMNet, which has 521 of AudioSet's classes."""

import csv
from abc import abstractmethod
from pathlib import Path

import numpy as np

from tools.audio.clip import Clip, Samples
from tools.backends.adapters.class_detector import ClassDetector
from tools.backends.adapters.common import SPEECH_RATE_HZ, onnx_session, prepared

PATCH, PATCH_HOP = 96, 24  # in frames of 10 ms
# These are the scales and zero points of the quantised ONNX graph.
INPUT_SCALE, INPUT_ZERO, OUTPUT_SCALE, OUTPUT_ZERO = 0.04793788, 144, 0.7565417, 190


def mel_bank() -> Samples:
    """Compute torchaudio's `melscale_fbanks(257, 125, 7500, 64, 16000)` without the 300 MB that its import costs."""
    edges_hz = np.geomspace(700 + 125, 700 + 7500, 64 + 2) - 700
    bins_hz = np.fft.rfftfreq(512, 1 / SPEECH_RATE_HZ)
    return np.array([np.interp(bins_hz, edges_hz[n : n + 3], [0, 1, 0]) for n in range(64)], np.float32).T


class _Yamnet(ClassDetector):
    def __init__(self, classes: Path, encoder: Path) -> None:
        self._bank = mel_bank()
        with (classes / "yamnet_class_map.csv").open(encoding="utf-8") as table:
            super().__init__([row["display_name"] for row in csv.DictReader(table)], encoder)

    @abstractmethod
    def _of_patch(self, log_mels: Samples) -> Samples:
        """Return each class's probability in one patch, which is shaped (frames, bands)."""

    def _classified(self, sound: Clip, count: int) -> list[Samples]:
        return [(patches.max(0) + patches.mean(0)) / 2 for patches in np.array_split(self._chances(sound), count)]

    def _chances(self, clip: Clip) -> Samples:
        samples = prepared(clip, level_db=-20)
        samples = np.pad(samples, (PATCH_HOP * 160, PATCH_HOP * 160 + max(400, PATCH * 160 - len(samples))))
        frames, chances = np.lib.stride_tricks.sliding_window_view(samples, 400)[::160], []
        for start in range(0, len(frames) - PATCH + 1, PATCH_HOP):
            bands = np.abs(np.fft.rfft(frames[start : start + PATCH] * np.hanning(401)[:-1], 512)) @ self._bank
            chances.append(self._of_patch(np.log(bands + 1e-3)))
        return np.array(chances, float)


class LiteYamnet(_Yamnet):
    """This runs the file that YAMNet's makers publish."""

    packages = ("ai_edge_litert", "onnxruntime", "tokenizers")

    def __init__(self, folder: Path, classes: Path, encoder: Path) -> None:
        from ai_edge_litert.interpreter import Interpreter

        self._network = Interpreter(str(folder / "yamnet_spectra_in.tflite"))
        self._network.allocate_tensors()
        self._input, self._output = self._network.get_input_details()[0], self._network.get_output_details()[0]
        super().__init__(classes, encoder)

    def _of_patch(self, log_mels: Samples) -> Samples:
        self._network.set_tensor(self._input["index"], log_mels[None].astype(np.float32))
        self._network.invoke()
        return np.asarray(self._network.get_tensor(self._output["index"])[0])


class Yamnet(_Yamnet):
    """This runs the ONNX export that the config `small` uses."""

    packages = ("onnxruntime", "tokenizers")

    def __init__(self, folder: Path, encoder: Path) -> None:
        self._session = onnx_session(folder / "model.onnx")
        super().__init__(folder, encoder)

    def _of_patch(self, log_mels: Samples) -> Samples:
        patch = np.clip(np.round(log_mels / INPUT_SCALE + INPUT_ZERO), 0, 255).astype(np.uint8)
        logits = self._session.run(None, {"audio": patch[None, None]})[0][0].astype(float)
        return np.asarray(1 / (1 + np.exp(-(logits - OUTPUT_ZERO) * OUTPUT_SCALE)))
