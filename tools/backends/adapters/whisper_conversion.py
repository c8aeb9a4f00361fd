"""Convert Whisper's safetensors to CTranslate2's format, in 8 bits."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from tools.backends.adapters.graphs import Graph, tensors


def whisper(weights: Path, destination: Path) -> None:
    """Write a folder that faster-whisper can load too."""
    from ctranslate2.specs import WhisperSpec
    from tokenizers import Tokenizer

    folder = weights.parent
    config, generation = (
        json.loads((folder / f"{name}.json").read_bytes()) for name in ("config", "generation_config")
    )
    spec = WhisperSpec(
        *(config[f"{half}_{size}"] for half in ("encoder", "decoder") for size in ("layers", "attention_heads"))
    )
    _fill(spec, Graph(tensors(weights, "model.")))
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    # Some tokenizers leave out the timestamps, which come last.
    tokens = [tokenizer.id_to_token(n) for n in range(min(config["vocab_size"], tokenizer.get_vocab_size()))]
    spec.register_vocabulary([*tokens, *(f"<|{n / 50:.2f}|>" for n in range(config["vocab_size"] - len(tokens)))])
    spec.config.suppress_ids = generation["suppress_tokens"]
    spec.config.suppress_ids_begin = generation["begin_suppress_tokens"]
    spec.config.lang_ids = sorted(generation["lang_to_id"].values())
    spec.config.alignment_heads = generation.get("alignment_heads", [])
    spec.validate()
    spec.optimize("int8")
    destination.mkdir()
    spec.save(str(destination))
    shutil.copyfile(folder / "tokenizer.json", destination / "tokenizer.json")


def _fill(spec: Any, named: Graph) -> None:
    def linear(part: Any, *names: str) -> None:
        """Several layers that read the same input become one. Whisper's keys have no bias."""
        layers = [named.layer(name) for name in names]
        part.weight = np.concatenate([own[0] for own in layers])
        part.bias = np.concatenate([own[1] if len(own) > 1 else np.zeros(len(own[0]), np.float32) for own in layers])

    def norm(part: Any, name: str) -> None:
        part.gamma, part.beta = named.layer(name)

    def attention(part: Any, name: str, groups: list[list[str]]) -> None:
        norm(part.layer_norm, f"{name}_layer_norm")
        for own, group in zip(part.linear, [*groups, ["out"]], strict=True):
            linear(own, *(f"{name}.{each}_proj" for each in group))

    linear(spec.encoder.conv1, "encoder.conv1")
    linear(spec.encoder.conv2, "encoder.conv2")
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = named.weights["decoder.embed_tokens.weight"]
    for half in ("encoder", "decoder"):
        stack = getattr(spec, half)
        stack.position_encodings.encodings = named.weights[f"{half}.embed_positions.weight"]
        norm(stack.layer_norm, f"{half}.layer_norm")
        for number, layer in enumerate(stack.layer):
            own = f"{half}.layers.{number}"
            attention(layer.self_attention, f"{own}.self_attn", [["q", "k", "v"]])
            if half == "decoder":
                attention(layer.attention, f"{own}.encoder_attn", [["q"], ["k", "v"]])
            norm(layer.ffn.layer_norm, f"{own}.final_layer_norm")
            linear(layer.ffn.linear_0, f"{own}.fc1")
            linear(layer.ffn.linear_1, f"{own}.fc2")
