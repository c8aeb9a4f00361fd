"""Separate a song's vocals with Deezer's two-stem Spleeter, and rough drums and bass from what is left."""

from pathlib import Path

import numpy as np

from tools.audio import spectra
from tools.audio.clip import Clip, Samples
from tools.audio.spans import Span
from tools.backends.adapters.classical_stems import ClassicalStems
from tools.backends.adapters.common import in_windows, onnx_session
from tools.backends.adapters.converted import converted
from tools.backends.adapters.networks import SPLEETER_DEPTH, spleeter
from tools.backends.capabilities import BACKGROUND, ROUGH, SIDED, Separator, Stems
from tools.backends.worker import Backend

RATE_HZ, SIZE = 44100, 4096
WINDOW_S = SIZE / RATE_HZ
BINS = 1024  # The model hears nothing above these, which end at 11 kHz.
PASSAGE_S = 11.8  # This is about the length that it was trained on.
TRAINED_RMS = 0.12
VOCAL_ODDS, BACKGROUND_ODDS = 0.1, 2.5  # What is in doubt goes to the stem that was not asked for.


class Spleeter(Backend, Separator):
    packages = ("onnx", "onnxruntime", "safetensors", "librosa")
    modes = ("vocals", "drums", "bass", SIDED, f"{ROUGH} drums", f"{ROUGH} bass")

    def __init__(self, folder: Path) -> None:
        files = (folder / f"{stem}.safetensors" for stem in ("vocals", "accompaniment"))
        self._nets = [onnx_session(converted(file, spleeter)) for file in files]

    def separate(self, clip: Clip, what: str, spans: list[tuple[float, float]], candidate: int) -> Stems:
        stem = self.vocals(clip, VOCAL_ODDS if what == "vocals" else BACKGROUND_ODDS)
        if what != "vocals":
            stem = clip.holding(clip.samples - stem.samples)
        if what not in ("vocals", BACKGROUND):
            stem = ClassicalStems().separate(stem, what, [], 0)["target"]
        return {"target": stem, "rest": clip.holding(clip.samples - stem.samples)}

    def vocals(self, clip: Clip, odds: float = 1) -> Clip:
        mix = clip.converted(RATE_HZ, clip.channels)
        gain = TRAINED_RMS / (float(mix.samples.std()) + 1e-9)

        def part(span: Span) -> Samples:
            values = spectra.spectra(mix[span], WINDOW_S)
            mask = self._mask(np.abs(values) * (gain * SIZE / 2))
            mask = odds * mask / (odds * mask + 1 - mask)
            return spectra.resynthesised(values * mask, mix[span], WINDOW_S).samples

        stem = mix.holding(in_windows(mix, PASSAGE_S, mix.channels, part))
        return stem.converted(clip.rate_hz, clip.channels).fitted(clip.frames)

    def _mask(self, levels: Samples) -> Samples:
        """Return the vocals' share of each cell. Audio that is not stereo is heard as mono, and gets one mask."""
        stereo = levels if len(levels) == 2 else np.repeat(levels.mean(0, keepdims=True), 2, 0)
        hops = levels.shape[-1]
        heard = np.pad(stereo[:, :BINS], ((0, 0), (0, 0), (0, -hops % 2**SPLEETER_DEPTH))).transpose(0, 2, 1)
        batch = {"levels": heard[None].astype(np.float32)}
        vocals, rest = (net.run(None, batch)[0][0].transpose(0, 2, 1)[..., :hops] ** 2 for net in self._nets)
        mask = vocals / (vocals + rest + 1e-20)
        # Sibilants and cymbals reach past the model's range, so its top band stands in for what lies above.
        mask = np.pad(mask, ((0, 0), (0, levels.shape[1] - BINS), (0, 0)), "mean", stat_length=BINS // 4)
        return np.asarray(mask if len(levels) == 2 else mask.mean(0))
