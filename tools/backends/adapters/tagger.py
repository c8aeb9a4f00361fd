"""Detect sounds with any AudioSet classifier that transformers loads, such as the Audio Spectrogram Transformer."""

from pathlib import Path

import numpy as np

from tools.audio.clip import Clip, Samples
from tools.backends.adapters.class_detector import ClassDetector
from tools.backends.adapters.common import on_device, prepared

SHORTEST_S = 0.1  # A filter bank gives no frame for a few milliseconds of audio.


class Tagger(ClassDetector):
    packages = ("tokenizers", "torch", "transformers")

    def __init__(self, folder: Path, encoder: Path, cell_s: float = 2) -> None:
        """AST pads whatever it hears to 10 s, so shorter cells place a sound better but cost as much each."""
        from transformers import AutoFeatureExtractor, AutoModelForAudioClassification

        self._extractor = AutoFeatureExtractor.from_pretrained(folder)
        self._model = on_device(AutoModelForAudioClassification.from_pretrained(folder))
        self.cell_s, names = min(cell_s, 2.5), self._model.config.id2label
        super().__init__([names[number] for number in range(len(names))], encoder)

    def _classified(self, sound: Clip, count: int) -> list[Samples]:
        samples = prepared(sound, self._extractor.sampling_rate, level_db=-20)
        return [self._chances(part) for part in np.array_split(samples, count)]

    def _chances(self, samples: Samples) -> Samples:
        rate_hz = self._extractor.sampling_rate
        samples = np.pad(samples, (0, max(0, round(SHORTEST_S * rate_hz) - len(samples))))
        inputs = self._extractor(samples, sampling_rate=rate_hz, return_tensors="pt")
        # Several classes can sound at once, so each has a sigmoid of its own in place of a softmax.
        logits = self._model(**inputs.to(self._model.device, self._model.dtype)).logits[0]
        return np.asarray(logits.detach().double().sigmoid().cpu().numpy())
