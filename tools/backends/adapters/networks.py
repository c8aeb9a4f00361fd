"""Write wav2vec2, BERT, Resemblyzer's encoder and Spleeter as ONNX graphs, each from its file of weights."""

from pathlib import Path
from typing import Any

import numpy as np

from tools.audio.clip import Samples
from tools.backends.adapters.converted import config_of
from tools.backends.adapters.graphs import Graph, tensors
from tools.backends.adapters.torch_files import checkpoint

SPLEETER_DEPTH = 6


def wav2vec2(weights: Path, destination: Path) -> None:
    """Map `samples`, shaped (1, 1, frames), to the letters' logits, shaped (1, hops, letters)."""
    config, named = config_of(weights.parent), tensors(weights, "wav2vec2.")
    graph, epsilon, norms_first = Graph(named, int8=True), config["layer_norm_eps"], config["do_stable_layer_norm"]
    states = graph.norm(_wav2vec2_features(graph, config), "feature_projection.layer_norm", epsilon)
    states = graph.linear(states, *graph.layer("feature_projection.projection"))
    states = graph.op("Add", states, _wav2vec2_positions(graph, states, config))
    if not norms_first:
        states = graph.norm(states, "encoder.layer_norm", epsilon)
    for number in range(config["num_hidden_layers"]):
        own = f"encoder.layers.{number}"
        projections = [f"{own}.attention.{name}_proj" for name in ("q", "k", "v", "out")]
        dense = f"{own}.feed_forward.intermediate_dense", f"{own}.feed_forward.output_dense"
        for norm in ("layer_norm", "final_layer_norm"):
            given = graph.norm(states, f"{own}.{norm}", epsilon) if norms_first else states
            if norm == "layer_norm":
                states = graph.op("Add", states, graph.attention(given, projections, config["num_attention_heads"]))
            else:
                states = graph.op("Add", states, graph.feed_forward(given, *dense))
            states = states if norms_first else graph.norm(states, f"{own}.{norm}", epsilon)
    if norms_first:
        states = graph.norm(states, "encoder.layer_norm", epsilon)
    logits = graph.op("Add", graph.op("MatMul", states, named["lm_head.weight"].T), named["lm_head.bias"])
    graph.save(destination, {"samples": np.float32}, logits)


def _wav2vec2_features(graph: Graph, config: dict[str, Any]) -> str:
    values = "samples"
    for number, stride in enumerate(config["conv_stride"]):
        own = f"feature_extractor.conv_layers.{number}"
        values = graph.op("Conv", values, *graph.layer(f"{own}.conv"), strides=[stride])
        if config["feat_extract_norm"] == "layer":
            values = _swapped(graph, graph.norm(_swapped(graph, values), f"{own}.layer_norm", 1e-5))
        elif number == 0:
            values = graph.op("InstanceNormalization", values, *graph.layer(f"{own}.layer_norm"))
        values = graph.op("Gelu", values)
    return _swapped(graph, values)


def _wav2vec2_positions(graph: Graph, states: str, config: dict[str, Any]) -> str:
    """The weights are stored as a length and a direction, under names that torch has changed once."""
    own = {name.rpartition(".")[2]: each for name, each in graph.weights.items() if "pos_conv_embed" in name}
    length, direction = (
        own[name] for name in (("weight_g", "weight_v") if "weight_g" in own else ("original0", "original1"))
    )
    weight, width = length * direction / np.sqrt((direction**2).sum((0, 1))), direction.shape[2]
    shape = {"pads": [width // 2, (width - 1) // 2], "group": config["num_conv_pos_embedding_groups"]}
    return _swapped(graph, graph.op("Gelu", graph.op("Conv", _swapped(graph, states), weight, own["bias"], **shape)))


def _swapped(graph: Graph, values: str) -> str:
    return graph.op("Transpose", values, perm=[0, 2, 1])


def bert(weights: Path, destination: Path) -> None:
    """Map tokens to their vectors, with the inputs that an export of the model has."""
    config, named = config_of(weights.parent), tensors(weights, "bert.")
    graph, epsilon = Graph(named), config["layer_norm_eps"]
    words = graph.op("Gather", named["embeddings.word_embeddings.weight"], "input_ids")
    kinds = graph.op("Gather", named["embeddings.token_type_embeddings.weight"], "token_type_ids")
    places = graph.op(
        "Slice", named["embeddings.position_embeddings.weight"], [0], graph.op("Shape", "input_ids", start=1)
    )
    states = graph.norm(graph.op("Sum", words, kinds, places), "embeddings.LayerNorm", epsilon)
    mask = graph.op("CastLike", "attention_mask", np.int32(0))
    for number in range(config["num_hidden_layers"]):
        own = f"encoder.layer.{number}"
        projections = [f"{own}.attention.{name}" for name in ("self.query", "self.key", "self.value", "output.dense")]
        attended = graph.attention(states, projections, config["num_attention_heads"], mask)
        states = graph.norm(graph.op("Add", states, attended), f"{own}.attention.output.LayerNorm", epsilon)
        fed = graph.feed_forward(states, f"{own}.intermediate.dense", f"{own}.output.dense")
        states = graph.norm(graph.op("Add", states, fed), f"{own}.output.LayerNorm", epsilon)
    graph.save(destination, dict.fromkeys(("input_ids", "attention_mask", "token_type_ids"), np.int64), states)


def voice_encoder(weights: Path, destination: Path) -> None:
    """Map `mels`, shaped (hops, windows, 40), and the windows' `lengths` to their voices, shaped (windows, 256)."""
    graph = Graph(checkpoint(weights)["model_state"])

    def gates(*names: str) -> Samples:
        """Reorder torch's gates (input, forget, cell, output) as ONNX has them (input, output, forget, cell)."""
        return np.concatenate([np.split(graph.weights[f"lstm.{name}"], 4)[n] for name in names for n in (0, 3, 1, 2)])[
            None
        ]

    values = "mels"
    for n in range(3):
        own = gates(f"weight_ih_l{n}"), gates(f"weight_hh_l{n}"), gates(f"bias_ih_l{n}", f"bias_hh_l{n}")
        # The first output holds every hop's state, and the second only the last.
        values = graph.op("LSTM", values, *own, "lengths", hidden_size=256, output=int(n == 2))
        values = graph.op("Squeeze", values, [0 if n == 2 else 1])
    voices = graph.op("Relu", graph.linear(values, *graph.layer("linear")))
    graph.save(destination, {"mels": np.float32, "lengths": np.int32}, voices)


def spleeter(weights: Path, destination: Path) -> None:
    """Map `levels` to one stem's mask. The padding is lopsided, as in TensorFlow, where the weights were trained."""
    graph = Graph(tensors(weights))
    shape: dict[str, Any] = {"strides": [2, 2], "pads": [1, 1, 2, 2]}

    def normalised(values: str, name: str) -> str:
        statistics = graph.weights[f"{name}.running_mean"], graph.weights[f"{name}.running_var"]
        return graph.op("BatchNormalization", values, *graph.layer(name), *statistics, epsilon=1e-3)

    skips, values = [], "levels"
    for number in range(1, SPLEETER_DEPTH + 1):
        skips.append(graph.op("Conv", values, *graph.layer(f"down{number}_conv.1"), **shape))
        values = graph.op("LeakyRelu", normalised(skips[-1], f"down{number}_act.0"), alpha=0.2)
    values = skips.pop()
    for number in range(1, SPLEETER_DEPTH + 1):
        values = graph.op("ConvTranspose", values, *graph.layer(f"up{number}.0"), **shape)
        values = normalised(graph.op("Relu", values), f"up{number}.3")
        if skips:
            values = graph.op("Concat", skips.pop(), values, axis=1)
    values = graph.op("Conv", values, *graph.layer("up7.0"), dilations=[2, 2], pads=[3] * 4)
    graph.save(destination, {"levels": np.float32}, graph.op("Sigmoid", values))
