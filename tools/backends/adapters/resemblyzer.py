"""Find who speaks when on a CPU, by clustering Resemblyzer's voice embeddings of short windows."""

import numpy as np

from tools.audio.clip import Clip, Samples
from tools.backends.adapters.common import SPEECH_RATE_HZ, onnx_session, prepared
from tools.backends.adapters.converted import converted
from tools.backends.adapters.mels import SIZE, mel_power
from tools.backends.adapters.networks import voice_encoder
from tools.backends.adapters.voice_clusters import turns_of, windows_of
from tools.backends.bundled import Bundled
from tools.backends.capabilities import Diarizer, Labelled, VoiceMatcher
from tools.backends.worker import Backend

BATCH, BANDS = 64, 40
WEIGHTS = Bundled(
    "resemblyzer==0.1.4",
    "resemblyzer/pretrained.pt",
    "39373b86598fa3da9fcddee6142382efe09777e8d37dc9c0561f41f0070f134e",
)


class Resemblyzer(Backend, Diarizer, VoiceMatcher):
    packages = ("onnx", "onnxruntime")
    bundled = (WEIGHTS.path,)

    def __init__(self, same_voice: float = 0.9) -> None:
        self._session = onnx_session(converted(WEIGHTS.path(), voice_encoder))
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
        # The encoder takes plain power, not its logarithm, so each window is brought to the level it was trained at.
        leveled = [np.pad(part, (0, max(0, SIZE - len(part)))) * (0.04 / (part.std() + 1e-6)) for part in parts]
        mels = [mel_power(part, BANDS) for part in leveled]
        lengths = np.array([len(mel) for mel in mels], np.int32)
        padded = np.stack([np.pad(mel, ((0, lengths.max() - len(mel)), (0, 0))) for mel in mels], 1)
        voices = self._session.run(None, {"mels": padded, "lengths": lengths})[0]
        return np.asarray(voices / np.linalg.norm(voices, axis=1, keepdims=True).clip(1e-12))
