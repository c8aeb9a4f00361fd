"""Transcribe on a CPU: Whisper finds the words, and a CTC model finds their times."""

import zlib
from functools import cached_property
from pathlib import Path
from typing import Any

from tools.audio.clip import Clip
from tools.backends.adapters.common import SPEECH_RATE_HZ, on_device, prepared
from tools.backends.adapters.ctc import Aligner
from tools.backends.capabilities import MAX_UTTERANCE_S, Labelled, Transcriber, Transcript
from tools.backends.worker import Backend

TOKENS_PER_S = 12  # This is more than anyone says, so only a decoding loop is cut short.
FRAMES_PER_S, PADDING_S = 100, 3


class Whisper(Backend, Transcriber):
    packages = ("torch", "torchaudio", "transformers")

    def __init__(self, recogniser: Path, aligner: Path) -> None:
        from transformers import WhisperForConditionalGeneration, WhisperProcessor, logging

        logging.set_verbosity_error()
        self._processor = WhisperProcessor.from_pretrained(recogniser)
        self._model = on_device(WhisperForConditionalGeneration.from_pretrained(recogniser))
        self._aligner_folder = aligner
        self._latest: tuple[str, Any] = ("", None)

    @cached_property
    def _aligner(self) -> Aligner:
        return Aligner(self._aligner_folder)

    def languages_of(self, clip: Clip) -> dict[str, float]:
        tokens = self._model.generation_config.lang_to_id
        chances = self._logits(self._glanced(clip), [self._model.generation_config.decoder_start_token_id])[0]
        chances = chances[list(tokens.values())].softmax(-1).tolist()
        return {name.strip("<|>"): round(p, 3) for name, p in zip(tokens, chances, strict=True) if p >= 0.005}

    def transcribe(self, clip: Clip, language: str | None) -> Transcript:
        if not language:
            chances = self.languages_of(clip)
            language = max(chances, key=lambda code: chances[code])
        made = self._model.generate(
            encoder_outputs=self._encoded(clip),
            language=language,
            task="transcribe",
            max_new_tokens=min(440, 16 + round(TOKENS_PER_S * clip.duration_s)),
            num_beams=1,
            return_dict_in_generate=True,
        )
        tokens = made["sequences"][0].tolist()
        text = self._processor.decode(tokens, skip_special_tokens=True).strip()
        log_chances = self._logits(self._encoded(clip), tokens[:-1]).log_softmax(-1)
        # The first four tokens are the prompt. The limits are those of Whisper's own decoder, a little looser.
        mean = float(log_chances[range(3, len(tokens) - 1), tokens[4:]].mean())
        no_speech = float(log_chances[0, self._model.generation_config.no_timestamps_token_id - 1].exp())
        loops = len(text.encode()) > 2.4 * len(zlib.compress(text.encode()))
        return {"text": text, "language": language, "sure": mean > -1.3 and not loops and no_speech < 0.6}

    def align(self, clip: Clip, words: list[str], language: str) -> list[tuple[float, float] | None]:
        return self._aligner.align(clip, words, language)

    def second_opinion(self, clip: Clip, language: str) -> list[Labelled]:
        return self._aligner.read(clip) if language == "en" else []

    def _logits(self, encoded: Any, tokens: list[int]) -> Any:
        import torch

        ids = torch.tensor([tokens], device=self._model.device)
        return self._model(encoder_outputs=encoded, decoder_input_ids=ids).logits[0].float()

    def _encoded(self, clip: Clip) -> Any:
        if self._latest[0] != clip.sha256:
            self._latest = clip.sha256, self._model.get_encoder()(self._features(clip))
        return self._latest[1]

    def _glanced(self, clip: Clip) -> Any:
        """Encode the clip without the 30 s padding that `forward` requires.

        The language is identified just as well without it, and faster.
        """
        from torch.nn.functional import gelu

        encoder, frames = self._model.get_encoder(), round((clip.duration_s + PADDING_S) * FRAMES_PER_S)
        states = gelu(encoder.conv2(gelu(encoder.conv1(self._features(clip)[..., :frames])))).permute(0, 2, 1)
        states = states + encoder.embed_positions.weight[: states.shape[1]]
        for layer in encoder.layers:
            states = layer(states, None)
        return (encoder.layer_norm(states),)

    def _features(self, clip: Clip) -> Any:
        if clip.duration_s > MAX_UTTERANCE_S:
            raise ValueError(f"Whisper hears {MAX_UTTERANCE_S} s at most, and was sent {clip.duration_s:.1f} s")
        inputs = self._processor(prepared(clip), sampling_rate=SPEECH_RATE_HZ, return_tensors="pt")
        return inputs.input_features.to(self._model.device, self._model.dtype)
