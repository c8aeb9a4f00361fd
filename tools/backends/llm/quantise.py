"""Turn a SmolLM2 or SmolLM3 checkpoint into a GGUF file that llama.cpp loads."""

import json
import sys
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import SafetensorsLocal
from numpy.typing import NDArray
from tqdm import tqdm

from tools.audio import threads

# This maps each `model_type` to llama.cpp's name for the way its text is split before it is tokenised.
PRE_TOKENIZERS = {"llama": "smollm", "smollm3": "llama-bpe"}
PIECE_BYTES = 2**18  # A piece of this size stays in the processor's cache.


def convert(checkpoint: Path, destination: Path, quantisation: str) -> None:
    config = _read(checkpoint / "config.json")
    writer = gguf.GGUFWriter(destination, config["model_type"])
    _describe_model(writer, config)
    _describe_tokenizer(writer, checkpoint, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    shards = sorted(checkpoint.glob("model*.safetensors"))
    tensors = {name: tensor for shard in shards for name, tensor in SafetensorsLocal(shard).tensors.items()}
    total = sum(tensor.data_range.size for tensor in tensors.values())
    print("Converting the planner. This is done only once.", file=sys.stderr)
    bar = tqdm(total=total, bar_format="{percentage:3.0f}%|{bar}| [{elapsed}<{remaining}]", smoothing=0, disable=None)
    with bar:
        for name, tensor in tensors.items():
            # The embedding doubles as the output layer, where 4 bits cost the most.
            kind = "F32" if len(tensor.shape) == 1 else "Q8_0" if "embed_tokens" in name else quantisation
            source, stored = gguf.GGMLQuantizationType[tensor.dtype], gguf.GGMLQuantizationType[kind]
            rows = np.asarray(tensor.mmap_bytes()).reshape(*tensor.shape[:-1], -1)
            if count := heads.get(name.split(".")[-2]):
                rows = _interleave_rotary_pairs(rows, count)
            pieces = np.array_split(rows, rows.size // PIECE_BYTES + 1) if rows.ndim > 1 else [rows]
            weights = np.concatenate(list(threads.mapped(partial(_recoded, source, stored), pieces)))
            writer.add_tensor(names.get_name(name, (".weight",)), weights, raw_dtype=stored)
            bar.update(rows.size)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()


def _recoded(source: Any, stored: Any, rows: NDArray[np.uint8]) -> NDArray[Any]:
    """Convert the rows as one long row, since gguf would otherwise take them 16 at a time, holding the GIL."""
    weights = gguf.quantize(gguf.dequantize(rows.reshape(1, -1), source), stored)
    return np.reshape(weights, (*rows.shape[:-1], -1))


def _read(path: Path) -> Any:
    return json.loads(path.read_text("utf-8"))


def _interleave_rotary_pairs(weights: NDArray[np.uint8], heads: int) -> NDArray[np.uint8]:
    """Reorder the weights, since transformers rotates a head's two halves and llama.cpp rotates neighbours."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def _describe_model(writer: Any, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def _describe_tokenizer(writer: Any, checkpoint: Path, config: dict[str, Any]) -> None:
    tokenizer = _read(checkpoint / "tokenizer.json")
    vocabulary = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    kinds = {
        token["content"]: gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
        for token in tokenizer["added_tokens"]
    }
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(PRE_TOKENIZERS[config["model_type"]])
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.get(token, gguf.TokenType.NORMAL) for token in tokens])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(_chat_template(checkpoint))


def _chat_template(checkpoint: Path) -> str:
    if (file := checkpoint / "chat_template.jinja").exists():
        return file.read_text("utf-8")
    return str(_read(checkpoint / "tokenizer_config.json")["chat_template"])


if __name__ == "__main__":
    convert(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
