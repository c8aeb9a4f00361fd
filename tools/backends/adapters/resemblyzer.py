"""Find who speaks when on a CPU, by clustering Resemblyzer's voice embeddings of short windows."""

from typing import Any

import numpy as np

from tools.audio.clip import Clip, Samples
from tools.backends.adapters.common import SPEECH_RATE_HZ, package_file, prepared
from tools.backends.adapters.voice_clusters import turns_of, windows_of
from tools.backends.capabilities import Diarizer, Labelled, VoiceMatcher
from tools.backends.worker import Backend

BATCH = 64


class Resemblyzer(Backend, Diarizer, VoiceMatcher):
    """Only the package's weights are read, since its code imports a module that needs a compiler."""

    packages = ("resemblyzer", "torch", "torchaudio")

    def __init__(self, same_voice: float = 0.9) -> None:
        import torch
        from torchaudio.transforms import MelSpectrogram

        layers = {"lstm": torch.nn.LSTM(40, 256, 3, batch_first=True), "linear": torch.nn.Linear(256, 256)}
        self._model: Any = torch.nn.ModuleDict(layers).eval()
        weights = torch.load(package_file("resemblyzer", "pretrained.pt"), "cpu")["model_state"]
        self._model.load_state_dict({name: weights[name] for name in self._model.state_dict()})
        self._mel = MelSpectrogram(SPEECH_RATE_HZ, 400, hop_length=160, n_mels=40, norm="slaney", mel_scale="slaney")
        self._same_voice = same_voice

    def turns(self, clip: Clip, speech: list[tuple[float, float]]) -> list[Labelled]:
        if not (windows := windows_of(speech)):
            return []
        samples = prepared(clip)
        parts = [samples[round(start * SPEECH_RATE_HZ) : round(end * SPEECH_RATE_HZ)] for start, end in windows]
        voices = np.vstack([self._embedded(parts[n : n + BATCH]) for n in range(0, len(parts), BATCH)])
        return turns_of(speech, windows, voices, self._same_voice)

    def same_voice(self, clip: Clip, other: Clip) -> float:
        def voice(samples: Samples) -> Samples:
            size = round(1.6 * SPEECH_RATE_HZ)
            parts = [samples[start : start + size] for start in range(0, max(1, len(samples) - size // 2), size // 2)]
            mean = self._embedded([part for part in parts if part.std() >= 0.2 * samples.std()][:BATCH]).mean(0)
            return np.asarray(mean / np.linalg.norm(mean))

        return round(float(voice(prepared(clip)) @ voice(prepared(other))), 3)

    def _embedded(self, parts: list[Samples]) -> Samples:
        import torch

        # The encoder takes plain power, not its logarithm, so each window is brought to the level it was trained at.
        leveled = [np.pad(part, (0, max(0, 400 - len(part)))) * (0.04 / (part.std() + 1e-6)) for part in parts]
        mels = torch.nn.utils.rnn.pack_sequence([self._mel(torch.tensor(x)).T for x in leveled], enforce_sorted=False)
        voices = self._model["linear"](self._model["lstm"](mels)[1][0][-1]).relu()
        return np.asarray(torch.nn.functional.normalize(voices).numpy())
