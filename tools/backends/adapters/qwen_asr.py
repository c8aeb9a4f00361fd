"""Transcribe on a GPU: Qwen3-ASR finds the words, and its forced aligner finds their times."""

from pathlib import Path
from typing import Any

from tools.audio.clip import Clip
from tools.audio.measures import sounding
from tools.backends.adapters.common import on_device, prepared
from tools.backends.adapters.word_times import widened
from tools.backends.capabilities import Labelled, Transcriber, Transcript
from tools.backends.worker import Backend
from tools.text.languages import NAMES, code_of, name_of

TOKENS_PER_S = 25  # some scripts take a token or more for each letter
RIVALS = 5


class QwenAsr(Backend, Transcriber):
    packages = ("torch", "transformers")

    def __init__(self, recogniser: Path, aligner: Path) -> None:
        from transformers import AutoModelForMultimodalLM, AutoModelForTokenClassification, AutoProcessor

        self._processor = AutoProcessor.from_pretrained(recogniser)
        self._model = on_device(AutoModelForMultimodalLM.from_pretrained(recogniser))
        self._aligner_processor = AutoProcessor.from_pretrained(aligner)
        self._aligner = on_device(AutoModelForTokenClassification.from_pretrained(aligner))

    def languages_of(self, clip: Clip) -> dict[str, float]:
        """Read the chances of the languages from the token at which the model begins to name one."""
        reply, logits = self._generated(clip, None, 6)
        text = self._processor.tokenizer.decode
        named = code_of(self._processor.decode(reply, return_format="parsed")["language"] or "")
        at = next((n for n in range(len(reply)) if text(reply[:n]).strip() == "language"), None)
        if not named or at is None:
            return {}
        chances, found = logits[at][0].float().softmax(-1), dict[str, float]()
        for token in chances.topk(RIVALS).indices.tolist():
            codes = [code for code, name in NAMES.items() if name.startswith(text([token]).strip())]
            if len(codes) == 1 and chances[token] >= 0.005:
                found.setdefault(codes[0], round(float(chances[token]), 3))
        return found | {named: round(float(chances[reply[at]]), 3)}

    def transcribe(self, clip: Clip, language: str | None) -> Transcript:
        """The processor refuses a language outside its list, so the model is then left to choose."""
        from transformers.models.qwen3_asr.processing_qwen3_asr import LANGUAGE_CODE_TO_NAME

        language = language if language in LANGUAGE_CODE_TO_NAME else None
        return self._decoded(clip, language, 16 + round(TOKENS_PER_S * clip.duration_s))

    def align(self, clip: Clip, words: list[str], language: str) -> list[tuple[float, float] | None]:
        """The aligner knows fewer languages than the recogniser, and the words of any other are left unplaced.

        It is not told the language, which would only pick a splitter for words that are already split.
        """
        from transformers.models.qwen3_asr.processing_qwen3_asr import FORCED_ALIGNER_LANGUAGES

        processor = self._aligner_processor
        counts = [len(processor.split_words_for_alignment(word)) for word in words]
        if not any(counts) or name_of(language) not in FORCED_ALIGNER_LANGUAGES:
            return [None] * len(words)
        inputs, units = processor.prepare_forced_aligner_inputs(prepared(clip), " ".join(words))
        inputs = inputs.to(self._aligner.device, self._aligner.dtype)
        logits, marker = self._aligner(**inputs).logits, self._aligner.config.timestamp_token_id
        times = iter(processor.decode_forced_alignment(logits, inputs["input_ids"], units, marker)[0])
        placed = [[next(times) for _ in range(count)] for count in counts]
        spans_s = [(own[0]["start_time"], own[-1]["end_time"]) if own else None for own in placed]
        sounds_s = [(span.start / clip.rate_hz, span.end / clip.rate_hz) for span in sounding(clip, bridge_s=0.05)]
        return widened(words, spans_s, sounds_s)

    def second_opinion(self, clip: Clip, language: str) -> list[Labelled]:
        return []

    def _generated(self, clip: Clip, language: str | None, most_tokens: int) -> tuple[Any, Any]:
        """Return the tokens of the reply, and the logits from which each was chosen."""
        inputs = self._processor.apply_transcription_request(prepared(clip), language)
        inputs = inputs.to(self._model.device, self._model.dtype)
        made = self._model.generate(
            **inputs, max_new_tokens=most_tokens, do_sample=False, output_logits=True, return_dict_in_generate=True
        )
        return made.sequences[0, inputs["input_ids"].shape[1] :], made.logits

    def _decoded(self, clip: Clip, language: str | None, most_tokens: int) -> Transcript:
        reply, _ = self._generated(clip, language, most_tokens)
        parsed = self._processor.decode(reply, return_format="parsed")
        code = language or code_of(parsed["language"] or "") or ""
        return {"text": parsed["transcription"], "language": code, "sure": bool(code) and len(reply) < most_tokens}
