"""Find who speaks when, including overlaps, with Nemotron diarization."""

from pathlib import Path

from tools.audio.clip import Clip
from tools.backends.adapters.common import SPEECH_RATE_HZ, on_device, prepared
from tools.backends.capabilities import OVERLAPS, Diarizer, Labelled
from tools.backends.worker import Backend


class Nemotron(Backend, Diarizer):
    packages = ("torch", "transformers")
    modes = (OVERLAPS,)

    def __init__(self, folder: Path) -> None:
        from transformers import AutoModelForAudioFrameClassification, AutoProcessor

        self._processor = AutoProcessor.from_pretrained(folder)
        self._model = on_device(AutoModelForAudioFrameClassification.from_pretrained(folder))

    def turns(self, clip: Clip, speech: list[tuple[float, float]]) -> list[Labelled]:
        """Return the speaker turns. `speech` is ignored, since the model finds speech itself."""
        inputs = self._processor(prepared(clip), sampling_rate=SPEECH_RATE_HZ, return_tensors="pt")
        inputs = inputs.to(self._model.device, self._model.dtype)
        found = self._processor.extract_speaker_dict(self._model(**inputs).logits, inputs["attention_mask"])[0]
        return [{"label": str(turn["Speaker"]), "start_s": turn["Start"], "end_s": turn["End"]} for turn in found]
