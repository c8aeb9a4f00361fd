"""Make an ONNX model draw its noise from NumPy, which a worker seeds for each call.

ONNX Runtime seeds a model only as it loads, so a result would otherwise depend on all the calls before it.
"""

from pathlib import Path
from typing import Any

import numpy as np

from tools.backends.adapters.common import onnx_session
from tools.backends.adapters.converted import converted

NOISE = "seeded_noise"
DRAWS = 262139  # A longer tensor goes round them again. The number is prime, so that no two of its rows are alike.


class SeededSession:
    def __init__(self, path: Path) -> None:
        self._session = onnx_session(converted(path, with_noise_inputs))
        self._noises = [each.name for each in self._session.get_inputs() if each.name.startswith(NOISE)]

    def run(self, outputs: list[str] | None, inputs: dict[str, Any]) -> Any:
        noises = {name: np.random.standard_normal(DRAWS).astype(np.float32) for name in self._noises}
        return self._session.run(outputs, inputs | noises)


def with_noise_inputs(source: Path, destination: Path) -> None:
    """Replace each node that draws standard normal noise with nodes that take as much from an input."""
    import onnx
    from onnx.helper import make_node, make_tensor_value_info

    model, nodes = onnx.load(source), []
    numbers = {f"{NOISE}.{name}": value for name, value in (("zero", 0), ("one", 1), ("draws", DRAWS))}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.array(n), name) for name, n in numbers.items())
    zero, one, draws = numbers
    for node in model.graph.node:
        if node.op_type != "RandomNormalLike" or any(each.name in ("mean", "scale") for each in node.attribute):
            nodes.append(node)
            continue
        noise = f"{NOISE}{len(nodes)}"
        model.graph.input.append(make_tensor_value_info(noise, onnx.TensorProto.FLOAT, [DRAWS]))
        nodes += [
            make_node("Size", node.input, [f"{noise}.size"]),
            make_node("Range", [zero, f"{noise}.size", one], [f"{noise}.counted"]),
            make_node("Mod", [f"{noise}.counted", draws], [f"{noise}.places"]),
            make_node("Gather", [noise, f"{noise}.places"], [f"{noise}.flat"]),
            make_node("Shape", node.input, [f"{noise}.shape"]),
            make_node("Reshape", [f"{noise}.flat", f"{noise}.shape"], node.output),
        ]
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    destination.write_bytes(model.SerializeToString())
