"""Transcribe on a GPU: Qwen3-ASR finds the words, and its forced aligner finds their times."""

from pathlib import Path

from tools.audio.clip import Clip
from tools.backends.adapters.common import on_device, prepared
from tools.backends.capabilities import Labelled, Transcriber, Transcript
from tools.backends.worker import Backend
from tools.text.languages import code_of

TOKENS_PER_S = 25  # some scripts take a token or more for each letter


class QwenAsr(Backend, Transcriber):
    packages = ("torch", "transformers")

    def __init__(self, recogniser: Path, aligner: Path) -> None:
        from transformers import AutoModelForMultimodalLM, AutoModelForTokenClassification, AutoProcessor

        self._processor = AutoProcessor.from_pretrained(recogniser)
        self._model = on_device(AutoModelForMultimodalLM.from_pretrained(recogniser))
        self._aligner_processor = AutoProcessor.from_pretrained(aligner)
        self._aligner = on_device(AutoModelForTokenClassification.from_pretrained(aligner))

    def languages_of(self, clip: Clip) -> dict[str, float]:
        """Read the language from the model's first few tokens, which come with no probability."""
        language = self._decoded(clip, None, 6)["language"]
        return {language: 1.0} if language else {}

    def transcribe(self, clip: Clip, language: str | None) -> Transcript:
        """The processor refuses a language outside its list, so the model is then left to choose."""
        from transformers.models.qwen3_asr.processing_qwen3_asr import LANGUAGE_CODE_TO_NAME

        language = language if language in LANGUAGE_CODE_TO_NAME else None
        return self._decoded(clip, language, 16 + round(TOKENS_PER_S * clip.duration_s))

    def align(self, clip: Clip, words: list[str], language: str) -> list[tuple[float, float] | None]:
        """Align the words without using `language`, which would only pick a splitter for words already split."""
        processor = self._aligner_processor
        counts = [len(processor.split_words_for_alignment(word)) for word in words]
        if not any(counts):
            return [None] * len(words)
        inputs, units = processor.prepare_forced_aligner_inputs(prepared(clip), " ".join(words))
        inputs = inputs.to(self._aligner.device, self._aligner.dtype)
        logits, marker = self._aligner(**inputs).logits, self._aligner.config.timestamp_token_id
        times = iter(processor.decode_forced_alignment(logits, inputs["input_ids"], units, marker)[0])
        placed = [[next(times) for _ in range(count)] for count in counts]
        return [(own[0]["start_time"], own[-1]["end_time"]) if own else None for own in placed]

    def second_opinion(self, clip: Clip, language: str) -> list[Labelled]:
        return []

    def _decoded(self, clip: Clip, language: str | None, most_tokens: int) -> Transcript:
        inputs = self._processor.apply_transcription_request(prepared(clip), language)
        inputs = inputs.to(self._model.device, self._model.dtype)
        made = self._model.generate(**inputs, max_new_tokens=most_tokens, do_sample=False)
        reply = made[0, inputs["input_ids"].shape[1] :]
        parsed = self._processor.decode(reply, return_format="parsed")
        code = language or code_of(parsed["language"] or "") or ""
        return {"text": parsed["transcription"], "language": code, "sure": bool(code) and len(reply) < most_tokens}
