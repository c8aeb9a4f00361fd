"""Run Whisper: in 8 bits with CTranslate2 on a CPU, or with torch on a card."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tools.audio.clip import Samples
from tools.backends.adapters.common import on_device, threads
from tools.backends.adapters.converted import WEIGHTS, converted
from tools.backends.adapters.whisper_conversion import whisper


class Decoded(NamedTuple):
    text: str
    log_chance: float  # the mean of its tokens'
    no_speech: float


class Int8Whisper:
    def __init__(self, folder: Path) -> None:
        from ctranslate2.models import Whisper
        from tokenizers import Tokenizer

        self._model = Whisper(str(converted(folder / WEIGHTS, whisper)), compute_type="int8", intra_threads=threads())
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))

    def encoded(self, features: Samples) -> Any:
        from ctranslate2 import StorageView

        return self._model.encode(StorageView.from_array(np.ascontiguousarray(features[None])))

    def languages(self, encoded: Any) -> dict[str, float]:
        return dict(self._model.detect_language(encoded)[0])

    def decoded(self, encoded: Any, language: str, most_tokens: int) -> Decoded:
        if self._tokenizer.token_to_id(f"<|{language}|>") is None:
            raise ValueError(f"Whisper knows no language with the code {language!r}")
        prompt = ["<|startoftranscript|>", f"<|{language}|>", "<|transcribe|>", "<|notimestamps|>"]
        # CTranslate2 keeps half of `max_length` for the prompt. With no length penalty, a score is a plain sum.
        limits = {"beam_size": 1, "max_length": 2 * most_tokens, "length_penalty": 0}
        made = self._model.generate(encoded, [prompt], return_scores=True, return_no_speech_prob=True, **limits)[0]
        tokens = made.sequences_ids[0]
        return Decoded(self._tokenizer.decode(tokens), made.scores[0] / (len(tokens) + 1), made.no_speech_prob)


class TorchWhisper:
    def __init__(self, folder: Path) -> None:
        from transformers import WhisperForConditionalGeneration, WhisperTokenizer, logging

        logging.set_verbosity_error()
        self._tokenizer = WhisperTokenizer.from_pretrained(folder)
        self._model = on_device(WhisperForConditionalGeneration.from_pretrained(folder))

    def encoded(self, features: Samples) -> Any:
        """This is the encoder's `forward`, without its demand for 30 s."""
        import torch
        from torch.nn.functional import gelu
        from transformers.modeling_outputs import BaseModelOutput

        encoder = self._model.get_encoder()
        states = torch.tensor(features[None], dtype=self._model.dtype, device=self._model.device)
        states = gelu(encoder.conv2(gelu(encoder.conv1(states)))).permute(0, 2, 1)
        states = states + encoder.embed_positions.weight[: states.shape[1]]
        for layer in encoder.layers:
            states = layer(states, None)
        return BaseModelOutput(encoder.layer_norm(states))

    def languages(self, encoded: Any) -> dict[str, float]:
        config = self._model.generation_config
        logits = self._logits(encoded, [config.decoder_start_token_id])[0, list(config.lang_to_id.values())]
        return dict(zip(config.lang_to_id, logits.softmax(-1).tolist(), strict=True))

    def decoded(self, encoded: Any, language: str, most_tokens: int) -> Decoded:
        limits = {"num_beams": 1, "max_new_tokens": most_tokens, "return_dict_in_generate": True}
        made = self._model.generate(encoder_outputs=encoded, language=language, task="transcribe", **limits)
        tokens = made["sequences"][0].tolist()
        log_chances = self._logits(encoded, tokens[:-1]).log_softmax(-1)
        mean = float(log_chances[range(3, len(tokens) - 1), tokens[4:]].mean())  # The first four are the prompt.
        no_speech = float(log_chances[0, self._model.generation_config.no_timestamps_token_id - 1].exp())
        return Decoded(self._tokenizer.decode(tokens, skip_special_tokens=True), mean, no_speech)

    def _logits(self, encoded: Any, tokens: list[int]) -> Any:
        import torch

        ids = torch.tensor([tokens], device=self._model.device)
        return self._model(encoder_outputs=encoded, decoder_input_ids=ids).logits[0].float()
