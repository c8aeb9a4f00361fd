"""Detect sounds from a free-text description, every 40 ms, with PE-A-Frame."""

from functools import partial
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np

from tools.audio.clip import Clip, Samples
from tools.audio.spans import runs
from tools.backends.adapters.common import on_device, prepared
from tools.backends.capabilities import Curve, EventDetector, Labelled
from tools.backends.worker import Backend
from tools.backends.workers.gpu_memory import with_shorter_windows

WINDOW_S = 20
KEPT_FRAMES = 25 * 1200  # Encodings are kept for twenty minutes of audio, which takes about 120 MB.
# The model has no classes of its own, so a scene is described by asking for each of these.
COMMON = (
    *("speech", "singing", "music", "laughter", "crying", "screaming", "coughing", "sneezing", "breathing", "snoring"),
    *("applause", "crowd", "footsteps", "whistling", "dog barking", "cat meowing", "birds", "rooster", "farm animal"),
    *("insects", "rain", "thunder", "wind", "water", "fire", "engine", "car horn", "siren", "train", "aircraft"),
    *("knocking", "door", "bell", "alarm", "telephone ringing", "beep", "ticking", "typing", "glass breaking"),
    *("gunshot", "explosion", "impact", "whoosh", "power tool", "drums", "guitar", "piano", "strings", "hiss", "hum"),
)


class PeFrame(Backend, EventDetector):
    packages = ("torch", "transformers")
    languages = ("en",)

    def __init__(self, folder: Path, threshold: float = 0.3, text_norm: bool = False) -> None:
        """Meta's own code reads the text encoder before its last norm; `text_norm` keeps it, as transformers does."""
        import torch
        from transformers import PeAudioFrameLevelModel, PeAudioProcessor

        self._processor = PeAudioProcessor.from_pretrained(folder)
        self._model = on_device(PeAudioFrameLevelModel.from_pretrained(folder))
        if not text_norm:
            self._model.text_model.final_norm = torch.nn.Identity()
        extractor = self._processor.feature_extractor
        self._rate_hz, self._hop = extractor.sampling_rate, extractor.hop_length
        self._bias = float(np.log(threshold / (1 - threshold)))
        self._encodings: dict[str, Any] = {}  # by the clip's hash, with the latest last

    def detect(self, clip: Clip, description: str) -> Curve:
        return {"hop_s": self._hop / self._rate_hz, "scores": self._scores(clip, [description])[0].round(2).tolist()}

    def likeness(self, clip: Clip, description: str) -> float:
        scores = self._scores(clip, [description])[0]
        return round(float(scores.max() + scores.mean()) / 2, 3)

    def tag(self, clip: Clip) -> list[Labelled]:
        scores, hop_s = self._scores(clip, list(COMMON)), self._hop / self._rate_hz
        plainest = (scores >= 0.6) & (scores >= np.sort(scores, 0)[-3])
        return [
            {"label": label, "start_s": run.start * hop_s, "end_s": run.end * hop_s}
            for label, flags in zip(COMMON, plainest, strict=True)
            for run in runs(flags)
            if run.frames >= 3
        ]

    def _scores(self, clip: Clip, texts: list[str]) -> Samples:
        """Do what the model's forward pass does, but in two halves, so that a clip is encoded only once."""
        model = self._model
        tokens = self._processor.tokenizer(texts, padding=True, return_tensors="pt").to(model.device)
        read = model.text_model(tokens["input_ids"], tokens["attention_mask"], output_hidden_states=True)
        meanings = model.text_audio_head(read.hidden_states[-1][:, 0])
        logits = meanings @ self._encoding(clip).to(model.device).T
        logits = logits * model.text_audio_logit_scale + model.text_audio_logit_bias
        scores: Samples = (logits.double() - self._bias).sigmoid().cpu().numpy()
        return scores

    def _encoding(self, clip: Clip) -> Any:
        kept, key = self._encodings, clip.sha256
        if (encoding := kept.pop(key, None)) is None:
            encode = partial(self._encoded, prepared(clip, self._rate_hz))
            encoding = with_shorter_windows(WINDOW_S, encode)
        while kept and sum(map(len, [encoding, *kept.values()])) > KEPT_FRAMES:
            del kept[next(iter(kept))]
        kept[key] = encoding
        return encoding

    def _encoded(self, samples: Samples, window_s: float) -> Any:
        """Encode the audio in windows of equal length, so that the last window is not a scrap without context."""
        import torch

        windows, parts = ceil(len(samples) / (window_s * self._rate_hz)), []
        size = self._hop * ceil(len(samples) / (windows * self._hop))
        for start in range(0, len(samples), size):
            audio = [samples[start : start + size]]
            inputs = self._processor(audio=audio, sampling_rate=self._rate_hz, padding=True, return_tensors="pt")
            parts.append(self._model.get_audio_embeds(**inputs.to(self._model.device, self._model.dtype))[0].cpu())
        return torch.cat(parts)
