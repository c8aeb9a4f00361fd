"""Texts by meaning, with a sentence encoder."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from tools.audio.clip import Samples
from tools.backends.adapters.meaning import Meanings
from tools.backends.capabilities import TextMatcher
from tools.backends.worker import Backend
from tools.storage import cache_folder, digest, replacing

KEPT_FROM = 500  # texts; so many take seconds to encode, on every start


class SentenceMatcher(Backend, TextMatcher):
    packages = ("onnxruntime", "tokenizers", "torch", "transformers")

    def __init__(self, folder: Path) -> None:
        self._folder, self._meanings = folder, Meanings(folder)
        self._known: dict[str, Samples] = {}

    def similarities(self, text: str, others: list[str]) -> list[float]:
        if new := [each for each in others if each not in self._known]:
            self._known |= zip(new, self._encoded(new), strict=True)
        wanted = self._meanings.of([text])[0]
        return [round(float(self._known[each] @ wanted), 3) for each in others]

    def examples(self, text: str, texts: list[str], labels: list[str]) -> list[tuple[int, float]]:
        return sorted(enumerate(self.similarities(text, texts)), key=lambda each: -each[1])

    def _encoded(self, texts: list[str]) -> Samples:
        if len(texts) < KEPT_FROM:
            return self._meanings.of(texts)
        file = cache_folder("meanings") / f"{digest(str(self._folder), texts)[:32]}.npy"
        with suppress(OSError, ValueError):
            return np.asarray(np.load(file))
        with replacing(file) as draft:
            np.save(draft, vectors := self._meanings.of(texts))
        return vectors
