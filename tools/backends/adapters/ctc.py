"""Align words to audio with a wav2vec2 model that spells in Latin letters."""

import re
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from tools.audio.clip import Clip
from tools.backends.adapters.common import SPEECH_RATE_HZ, on_device, prepared
from tools.backends.capabilities import Labelled
from tools.text.spelling import spoken

HOP_S = 0.02
# These rules respell pinyin as an English speaker would hear it.
RESPELLINGS = [("zh", "j"), ("^c(?!h)", "ts"), ("^q", "ch"), ("^x", "sh"), ("v", "u"), ("iu$", "io"), ("ui$", "way")]


class Aligner:
    def __init__(self, folder: Path) -> None:
        from transformers import Wav2Vec2ForCTC, Wav2Vec2Processor

        self._processor = Wav2Vec2Processor.from_pretrained(folder)
        self._model = on_device(Wav2Vec2ForCTC.from_pretrained(folder))
        self._letters = {key.lower(): n for key, n in self._processor.tokenizer.get_vocab().items() if len(key) == 1}
        self._latest: tuple[str, Any] = ("", None)

    def align(self, clip: Clip, words: list[str], language: str) -> list[tuple[float, float] | None]:
        import torch
        from torchaudio.functional import forced_align, merge_tokens

        emission, blank = self._emission(clip).clone(), self._model.config.pad_token_id
        # Anything that the transcript left out, such as a filler, may pass for a pause at a small price.
        emission[..., blank] = torch.maximum(emission[..., blank], emission.max(-1).values - 3)
        spelled = [self._spelled(word, language) for word in words]
        tokens = [token for word in spelled for token in word]
        repeats = sum(a == b for a, b in pairwise(tokens))
        if not 0 < len(tokens) + repeats <= emission.shape[1]:
            return [None] * len(words)
        path, scores = forced_align(emission, torch.tensor([tokens], dtype=torch.int32), blank=blank)
        letters = iter(merge_tokens(path[0], scores[0].exp(), blank))
        placed = [[next(letters) for _ in word] for word in spelled]
        return [(round(own[0].start * HOP_S, 2), round(own[-1].end * HOP_S, 2)) if own else None for own in placed]

    def read(self, clip: Clip) -> list[Labelled]:
        """Transcribe the clip as it sounds, with no language model to substitute a likelier word."""
        best = self._emission(clip)[0].argmax(-1)
        return [
            {
                "label": word["word"].lower(),
                "start_s": word["start_offset"] * HOP_S,
                "end_s": word["end_offset"] * HOP_S,
            }
            for word in self._processor.tokenizer.decode(best, output_word_offsets=True).word_offsets
        ]

    def _emission(self, clip: Clip) -> Any:
        if self._latest[0] != clip.sha256:
            samples = prepared(clip)
            samples = np.pad(samples, (0, max(0, SPEECH_RATE_HZ // 10 - len(samples))))
            inputs = self._processor(samples, sampling_rate=SPEECH_RATE_HZ, return_tensors="pt").input_values
            self._latest = clip.sha256, self._model(inputs.to(self._model.device)).logits.float().log_softmax(-1).cpu()
        return self._latest[1]

    def _spelled(self, word: str, language: str) -> list[int]:
        parts = spoken(word, language).split()
        if language == "zh" and not (word.isascii() and word.isalpha()):
            for pattern, letters in RESPELLINGS:
                parts = [re.sub(pattern, letters, part) for part in parts]
        return [self._letters[letter] for letter in "".join(parts) if letter in self._letters]
