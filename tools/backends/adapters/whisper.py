"""Transcribe: Whisper finds the words, and a CTC model finds their times."""

import zlib
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tools.audio.clip import Clip, Samples
from tools.backends.adapters.common import SPEECH_RATE_HZ, prepared
from tools.backends.adapters.converted import config_of, runs_in_torch
from tools.backends.adapters.ctc import Aligner
from tools.backends.adapters.mels import HOP, mel_power
from tools.backends.adapters.whisper_engines import Int8Whisper, TorchWhisper
from tools.backends.capabilities import MAX_UTTERANCE_S, Labelled, Transcriber, Transcript
from tools.backends.worker import Backend

TOKENS_PER_S = 12  # This is more than anyone says, so only a decoding loop is cut short.
WINDOW_S, PADDING_S = 30, 3
GLANCE_S = 15  # A longer clip costs nearly as much as the full window, which its transcript can then share.


class Whisper(Backend, Transcriber):
    packages = ("ctranslate2", "onnx", "onnxruntime", "safetensors", "tokenizers")

    def __init__(self, recogniser: Path, aligner: Path) -> None:
        self._engine = (
            TorchWhisper(recogniser) if runs_in_torch(recogniser, "tokenizer.json") else Int8Whisper(recogniser)
        )
        self._bands, self._aligner_folder = config_of(recogniser)["num_mel_bins"], aligner
        self._latest: tuple[str, Any] = ("", None)

    @cached_property
    def _aligner(self) -> Aligner:
        return Aligner(self._aligner_folder)

    def languages_of(self, clip: Clip) -> dict[str, float]:
        chances = self._engine.languages(self._encoded(clip) if clip.duration_s > GLANCE_S else self._glanced(clip))
        return {name.strip("<|>"): round(p, 3) for name, p in chances.items() if p >= 0.005}

    def transcribe(self, clip: Clip, language: str | None) -> Transcript:
        if not language:
            chances = self.languages_of(clip)
            language = max(chances, key=lambda code: chances[code])
        made = self._engine.decoded(self._encoded(clip), language, 16 + round(TOKENS_PER_S * clip.duration_s))
        text = made.text.strip()
        # The limits are those of Whisper's own decoder, a little looser.
        loops = len(text.encode()) > 2.4 * len(zlib.compress(text.encode()))
        return {
            "text": text,
            "language": language,
            "sure": made.log_chance > -1.3 and not loops and made.no_speech < 0.6,
        }

    def align(self, clip: Clip, words: list[str], language: str) -> list[tuple[float, float] | None]:
        return self._aligner.align(clip, words, language)

    def second_opinion(self, clip: Clip, language: str) -> list[Labelled]:
        return self._aligner.read(clip) if language == "en" else []

    def _encoded(self, clip: Clip) -> Any:
        if self._latest[0] != clip.sha256:
            self._latest = clip.sha256, self._engine.encoded(self._features(clip, WINDOW_S))
        return self._latest[1]

    def _glanced(self, clip: Clip) -> Any:
        """Encode the clip with little padding. The language is identified just as well, and faster."""
        return self._engine.encoded(self._features(clip, clip.duration_s + PADDING_S))

    def _features(self, clip: Clip, padded_s: float) -> Samples:
        if clip.duration_s > MAX_UTTERANCE_S:
            raise ValueError(f"Whisper hears {MAX_UTTERANCE_S} s at most, and was sent {clip.duration_s:.1f} s")
        frames = round(padded_s * SPEECH_RATE_HZ / HOP) * HOP
        samples = prepared(clip)[:frames]
        levels = np.log10(mel_power(np.pad(samples, (0, frames - len(samples))), self._bands)[:-1].T.clip(1e-10))
        return np.asarray((levels.clip(levels.max() - 8) + 4) / 4)
