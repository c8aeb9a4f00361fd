"""The same seed gives the same audio, or the run's record says that it may not."""

import numpy as np
import onnx
import pytest
from onnx import helper

from agent import config
from agent.models.servers import _served
from tools.backends.adapters.piper import Piper
from tools.backends.adapters.seeded_onnx import DRAWS, SeededSession
from tools.backends.llm.chat import Endpoint
from tools.backends.llm.dialect import Dialect
from tools.backends.models import fetch


def drawn(seed, function):
    np.random.seed(seed)  # as a worker does before each call
    return function()


def test_an_onnx_models_noise_follows_the_seed_and_is_still_standard_normal(tmp_path):
    like, *noises = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in ("like", "a", "b"))
    nodes = [helper.make_node("RandomNormalLike", ["like"], [name], dtype=1) for name in "ab"]
    graph = helper.make_graph(nodes, "noises", [like], noises)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 15)], ir_version=9), tmp_path / "m.onnx")
    session, inputs = SeededSession(tmp_path / "m.onnx"), {"like": np.ones((4, 2**17), np.float32)}
    first, other, again = (np.array(drawn(seed, lambda: session.run(None, inputs))) for seed in (1, 2, 1))
    assert np.array_equal(first, again) and first.shape == (2, 4, 2**17) and first[0].size > DRAWS
    assert (first.mean(), first.std()) == pytest.approx((0, 1), abs=0.01)
    rows = np.vstack([*first, *other])
    assert np.abs(np.corrcoef(rows) - np.eye(len(rows))).max() < 0.02


@pytest.mark.models
def test_piper_says_a_later_candidate_alike_for_one_seed_and_otherwise_for_another():
    (binding,) = config.load("small")[0].backends["speaker"]
    piper = Piper(fetch(binding.models[0]), **binding.options)
    first, other, again = (
        drawn(seed, lambda: piper.say("Good day.", "en", "man", None, None, 1)) for seed in (1, 2, 1)
    )
    assert first.sha256 == again.sha256 != other.sha256


def test_a_planner_whose_server_refuses_a_seed_is_recorded_as_unseeded():
    assert "unseeded" not in _served(Endpoint("http://127.0.0.1/v1", "any"))
    assert _served(Endpoint("http://127.0.0.1/v1", "any", dialect=Dialect(refused=("seed",))))["unseeded"]
