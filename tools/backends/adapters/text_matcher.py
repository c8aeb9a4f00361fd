"""Match texts by meaning with a sentence encoder."""

from pathlib import Path

from tools.audio.clip import Samples
from tools.backends.adapters.meaning import Meanings
from tools.backends.capabilities import TextMatcher
from tools.backends.worker import Backend


class SentenceMatcher(Backend, TextMatcher):
    packages = ("onnx", "onnxruntime", "safetensors", "tokenizers")

    def __init__(self, folder: Path) -> None:
        self._meanings = Meanings(folder)
        self._known: dict[str, Samples] = {}

    def similarities(self, text: str, others: list[str]) -> list[float]:
        if new := [each for each in others if each not in self._known]:
            self._known |= zip(new, self._meanings.of(new), strict=True)
        wanted = self._meanings.of([text])[0]
        return [round(float(self._known[each] @ wanted), 3) for each in others]

    def examples(self, text: str, texts: list[str], labels: list[str]) -> list[tuple[int, float]]:
        return sorted(enumerate(self.similarities(text, texts)), key=lambda each: -each[1])
