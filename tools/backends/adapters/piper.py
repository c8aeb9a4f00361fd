"""Synthesise speech on a CPU, in Piper's ready-made voices."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from tools.audio.clip import Clip
from tools.backends.adapters.seeded_onnx import SeededSession
from tools.backends.capabilities import Speaker
from tools.backends.worker import Backend

SENTENCE_GAP_S = 0.25


class Piper(Backend, Speaker):
    packages = ("piper", "onnx", "onnxruntime")

    def __init__(self, folder: Path, voices: dict[str, dict[str, str]]) -> None:
        """`voices` names a model file for each language, and within it for "man" and "woman"."""
        self._folder, self._files, self._loaded = folder, voices, dict[str, Any]()

    @classmethod
    def spoken_languages(cls, options: dict[str, Any]) -> tuple[str, ...]:
        return tuple(options["voices"])

    def say(
        self, text: str, language: str, voice: str, like: Clip | None, duration_s: float | None, candidate: int
    ) -> Clip:
        from piper import SynthesisConfig

        files = self._files[language]
        model = self._voice(files.get(voice) or next(iter(files.values())))
        text = text.replace("[", " ").replace("]", " ")  # Piper reads what stands in brackets as phonemes

        def said(length_scale: float) -> Clip:
            # The first candidate is the voice at its steadiest. The others differ by the noise that the seed gives.
            steady = {"noise_scale": 0, "noise_w_scale": 0} if candidate == 0 else {}
            chunks = model.synthesize(text, SynthesisConfig(length_scale=length_scale, **steady))
            gap = round(SENTENCE_GAP_S * model.config.sample_rate)
            sentences = [np.pad(chunk.audio_float_array, (0, gap)) for chunk in chunks]
            return Clip(np.hstack([np.zeros(gap), *sentences])[None], model.config.sample_rate)

        first = said(1)
        sounding_s = (
            np.ptp(np.append(np.flatnonzero(np.abs(first.samples[0]) > 0.02), first.frames // 2)) / first.rate_hz
        )
        pace = float(np.clip(duration_s / sounding_s, 0.75, 1.3)) if duration_s and sounding_s else 1
        return first if abs(pace - 1) < 0.05 else said(pace)

    def _voice(self, file: str) -> Any:
        from piper import PiperConfig, PiperVoice

        if file not in self._loaded:
            settings = PiperConfig.from_dict(json.loads((self._folder / f"{file}.json").read_bytes()))
            self._loaded[file] = PiperVoice(SeededSession(self._folder / file), settings)
        return self._loaded[file]
