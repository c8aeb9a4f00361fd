"""Keep one voice where several talk at once, with VoxLock."""

from pathlib import Path

from tools.audio.clip import Clip
from tools.backends.adapters.common import SPEECH_RATE_HZ, voice_sample
from tools.backends.capabilities import VoiceExtractor
from tools.backends.worker import Backend

SAMPLE_S = 3  # It refuses a shorter sample of the voice, and takes the loudest stretch of a longer one.


class VoxLock(Backend, VoiceExtractor):
    packages = ("voxlock", "onnxruntime")

    def __init__(self, folder: Path) -> None:
        import voxlock

        self._model = voxlock.VoxLock(folder / "onnx", precision="int8")

    def extract(self, clip: Clip, like: Clip) -> Clip:
        sample = voice_sample(like, SPEECH_RATE_HZ, SAMPLE_S, 30).samples[0]
        # It returns nothing at all for a clip that is shorter than half of its window.
        samples = clip.fitted(max(clip.frames, clip.to_frames(0.1))).mono(SPEECH_RATE_HZ)
        voice = Clip(self._model.isolate(samples, sample)[None], SPEECH_RATE_HZ)
        return voice.fitted(voice.to_frames(clip.duration_s))
