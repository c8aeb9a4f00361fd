"""Write a network as an ONNX graph, from its weights by name."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tools.audio.clip import Samples

OPSET, IR_VERSION = 20, 9
MICROSOFT = "com.microsoft"  # the domain of ONNX Runtime's own operators
# Without VNNI, an x86 processor adds pairs of products in 16 bits, which weights of 8 full bits would overflow.
LARGEST_WEIGHT = 63


def tensors(path: Path, prefix: str = "") -> dict[str, Samples]:
    """Return the weights by name, without a prefix that some checkpoints put before the names."""
    from safetensors.numpy import load_file

    return {name.removeprefix(prefix): each.astype(np.float32, copy=False) for name, each in load_file(path).items()}


class Graph:
    """Each method adds nodes, and returns the name of their result. An array among the inputs becomes a constant."""

    def __init__(self, weights: Mapping[str, Samples], int8: bool = False) -> None:
        self.weights, self._int8 = weights, int8
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def op(self, kind: str, *inputs: Any, output: int = 0, **attributes: Any) -> str:
        from onnx import helper

        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        outputs = [f"{kind}{len(self._nodes)}.{number}" for number in range(output + 1)]
        self._nodes.append(helper.make_node(kind, names, outputs, **attributes))
        return outputs[output]

    def layer(self, name: str) -> list[Samples]:
        """Return a layer's weights, and its bias if it has one."""
        return [self.weights[key] for key in (f"{name}.weight", f"{name}.bias") if key in self.weights]

    def linear(self, values: str, weight: Samples, *bias: Samples) -> str:
        if not self._int8:
            product = self.op("MatMul", values, weight.T)
            return self.op("Add", product, *bias) if bias else product
        scales = np.abs(weight).max(1).clip(1e-12) / LARGEST_WEIGHT
        rounded = np.rint(weight.T / scales).astype(np.int8)
        return self.op(
            "DynamicQuantizeMatMul", values, rounded, scales, *(["", *bias] if bias else []), domain=MICROSOFT
        )

    def norm(self, values: str, name: str, epsilon: float) -> str:
        return self.op("LayerNormalization", values, *self.layer(name), epsilon=epsilon)

    def attention(self, states: str, names: Sequence[str], heads: int, mask: str = "") -> str:
        """`names` are the layers of the query, key, value and output."""
        query, key, value = (self.linear(states, *self.layer(name)) for name in names[:3])
        mixed = self.op("MultiHeadAttention", query, key, value, "", mask, num_heads=heads, domain=MICROSOFT)
        return self.linear(mixed, *self.layer(names[3]))

    def feed_forward(self, states: str, first: str, second: str) -> str:
        return self.linear(self.op("Gelu", self.linear(states, *self.layer(first))), *self.layer(second))

    def save(self, path: Path, inputs: Mapping[str, type], output: str) -> None:
        from onnx import helper

        def described(name: str, kind: type) -> Any:
            return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(kind)), None)

        ends = [described(*each) for each in inputs.items()], [described(output, np.float32)]
        graph = helper.make_graph(self._nodes, "network", *ends, self._constants)
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(MICROSOFT, 1)]
        path.write_bytes(helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION).SerializeToString())

    def _constant(self, value: Any) -> str:
        from onnx import numpy_helper

        self._constants.append(numpy_helper.from_array(np.asarray(value), name := f"constant{len(self._constants)}"))
        return name
