"""A tiny model with Qwen3.5's recurrent layers and random weights. llama.cpp serves it at once, with no download."""

import gguf
import numpy as np
from tokenizers.pre_tokenizers import ByteLevel

WIDTH, HEAD, HEADS, KERNEL = 64, 32, 2, 4
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
EVERY_LAYER = {"attn_norm.weight": [WIDTH], "post_attention_norm.weight": [WIDTH]} | {
    f"ffn_{name}.weight": [WIDTH, WIDTH] for name in ("gate", "up", "down")
}
RECURRENT = {
    "attn_qkv.weight": [3 * WIDTH, WIDTH],
    "attn_gate.weight": [WIDTH, WIDTH],
    "ssm_conv1d.weight": [3 * WIDTH, KERNEL],
    "ssm_dt.bias": [HEADS],
    "ssm_a": [HEADS],
    "ssm_alpha.weight": [HEADS, WIDTH],
    "ssm_beta.weight": [HEADS, WIDTH],
    "ssm_norm.weight": [HEAD],
    "ssm_out.weight": [WIDTH, WIDTH],
}
ATTENDING = {
    "attn_q.weight": [2 * WIDTH, WIDTH],
    "attn_k.weight": [HEAD, WIDTH],
    "attn_v.weight": [HEAD, WIDTH],
    "attn_output.weight": [WIDTH, WIDTH],
    "attn_q_norm.weight": [HEAD],
    "attn_k_norm.weight": [HEAD],
}
LAYERS = [RECURRENT] * 3 + [ATTENDING]
TOKEN_BYTES = 2 * HEAD * 2  # The one layer that attends keeps a key and a value, in 16 bits.
STATE_BYTES = 3 * 4 * (HEADS * HEAD * HEAD + (KERNEL - 1) * 3 * WIDTH)  # Each recurrent layer keeps this many floats.


def write(folder, seed=0):
    """Write the model into a folder, and return that. Each byte of text is one token."""
    folder.mkdir(exist_ok=True)
    writer, random = gguf.GGUFWriter(folder / "tiny.gguf", "qwen35"), np.random.default_rng(seed)
    _describe_layers(writer)
    tokens = [*sorted(ByteLevel.alphabet()), "qq", "<|im_start|>", "<|im_end|>"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if "<|" in each else gguf.TokenType.NORMAL for each in tokens])
    writer.add_token_merges(["q q"])
    writer.add_eos_token_id(len(tokens) - 1)
    writer.add_chat_template(TEMPLATE)
    shapes = {"token_embd.weight": [len(tokens), WIDTH], "output_norm.weight": [WIDTH]}
    for number, own in enumerate(LAYERS):
        shapes |= {f"blk.{number}.{name}": shape for name, shape in (EVERY_LAYER | own).items()}
    for name, shape in shapes.items():
        weights = random.normal(0, 0.1, shape).astype(np.float32)
        writer.add_tensor(name, -abs(weights) if name.endswith("ssm_a") else weights)  # A state must decay.
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return folder


def _describe_layers(writer):
    writer.add_block_count(len(LAYERS))
    writer.add_full_attention_interval(len(LAYERS))
    writer.add_context_length(32768)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(1)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_rope_dimension_count(8)
    writer.add_rope_dimension_sections([2, 1, 1, 0])
    writer.add_ssm_conv_kernel(KERNEL)
    writer.add_ssm_state_size(HEAD)
    writer.add_ssm_group_count(HEADS)
    writer.add_ssm_time_step_rank(HEADS)
    writer.add_ssm_inner_size(WIDTH)
