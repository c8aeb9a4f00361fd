"""Embed short texts for comparison by meaning, with a mean-pooling sentence-transformers model."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tools.audio.clip import Samples
from tools.backends.adapters.common import onnx_session
from tools.backends.adapters.converted import WEIGHTS, config_of, converted
from tools.backends.adapters.networks import bert

BATCH, MAX_TOKENS = 64, 64
ONNX_FILE = "onnx/model.onnx"

Encoder = Callable[[list[str]], Samples]  # It returns the sum of each text's token vectors.


class Meanings:
    def __init__(self, folder: Path) -> None:
        """Only a model that has no ONNX export, and is no plain BERT, needs torch and transformers."""
        if (folder / ONNX_FILE).exists():
            self._summed = _with_onnx(folder, folder / ONNX_FILE)
        elif _is_plain_bert(folder):
            self._summed = _with_onnx(folder, converted(folder / WEIGHTS, bert))
        else:
            self._summed = _with_torch(folder)

    def of(self, texts: Sequence[str]) -> Samples:
        """Return a unit vector for each text."""
        sums = np.vstack([self._summed(list(texts[start : start + BATCH])) for start in range(0, len(texts), BATCH)])
        return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True), np.float32)


def _is_plain_bert(folder: Path) -> bool:
    config, has_files = config_of(folder), all((folder / name).exists() for name in (WEIGHTS, "tokenizer.json"))
    return has_files and (config["model_type"], config.get("hidden_act")) == ("bert", "gelu")


def _with_onnx(folder: Path, graph: Path) -> Encoder:
    from tokenizers import Tokenizer

    tokenizer: Any = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(MAX_TOKENS)
    session = onnx_session(graph)

    def summed(texts: list[str]) -> Samples:
        encoded = tokenizer.encode_batch(texts)
        ids, mask = np.array([each.ids for each in encoded]), np.array([each.attention_mask for each in encoded])
        states = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)})[0]
        return np.asarray((states * mask[..., None]).sum(1))

    return summed


def _with_torch(folder: Path) -> Encoder:
    import torch
    from transformers import AutoModel, AutoTokenizer

    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModel.from_pretrained(folder).eval()

    def summed(texts: list[str]) -> Samples:
        inputs = tokenizer(texts, padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt")
        with torch.inference_mode():
            return np.asarray((model(**inputs).last_hidden_state * inputs.attention_mask[..., None]).sum(1).numpy())

    return summed
