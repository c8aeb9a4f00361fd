"""scripts/setup against a stand-in for pip, and the first run's downloads against a stand-in for the hub."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from types import SimpleNamespace

import gguf
import huggingface_hub
import numpy as np
import pytest
import tqdm
from harness import ROOT
from huggingface_hub.utils import are_progress_bars_disabled

from agent import config
from agent.models import downloads
from tools.backends import memory, progress
from tools.backends.llm import quantise
from tools.backends.models import Model
from tools.backends.workers.launch import Binding, launch

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only there does PyPI's torch bring CUDA")
PYTHON = f"""#!/bin/sh
case "$*" in
    -I*torch*) exit 1 ;;
    -m\\ pip\\ index*) echo "Available versions: $VERSIONS" ;;
    -m*) echo "$*" >>"$0.calls"; echo "chatter"
        case "$*" in *"${{FAILS:-nothing}}"*) echo "it broke"; exit 1 ;; esac ;;
    -I*) ;;
    *) exec {sys.executable} "$@" ;;
esac
"""


@pytest.fixture
def setup(tmp_path):
    """Return a function that runs scripts/setup, and gives its outcome and the installs that it asked for."""
    for folder in ("scripts", ".venv/bin"):
        (tmp_path / folder).mkdir(parents=True)
    for name in ("pyproject.toml", "scripts/setup", "scripts/install.py"):
        shutil.copy(ROOT / name, tmp_path / name)
    for name, text in (("python", PYTHON), ("nvidia-smi", '#!/bin/sh\necho "$CARDS"')):
        (tmp_path / ".venv/bin" / name).write_text(text)
        (tmp_path / ".venv/bin" / name).chmod(0o755)

    def run(*extras, **env):
        (calls := tmp_path / ".venv/bin/python.calls").write_text("")
        env = os.environ | {"PATH": f"{tmp_path}/.venv/bin:{os.environ['PATH']}"} | env
        done = subprocess.run([tmp_path / "scripts/setup", *extras], env=env, capture_output=True, text=True)
        return done, calls.read_text().replace(str(tmp_path), "").splitlines()

    return run


@on_linux
@pytest.mark.parametrize(
    ("versions", "expected"), [("2.14.1, 2.13.0+cpu", "torch==2.13.0+cpu"), ("2.14.1, 2.13.0", "--torch-backend=cpu")]
)
def test_without_a_card_a_cpu_build_of_torch_comes_first(setup, versions, expected):
    done, calls = setup(VERSIONS=versions)
    assert expected in calls[-2]
    assert calls[-1].endswith("--editable [torch]")
    assert (done.returncode, "chatter" in done.stderr + done.stdout) == (0, False)


@on_linux
def test_without_a_cpu_build_cuda_is_installed_only_on_request(setup):
    done, calls = setup(FAILS="--torch-backend")
    assert (done.returncode, calls[-1].split()[-1]) == (0, "--editable")
    assert "`scripts/setup torch`" in done.stderr
    assert setup("torch", FAILS="--torch-backend")[1][-1].endswith("[torch]")


@pytest.mark.parametrize(
    ("cards", "extras"), [("24564, 8.9", "gpu,torch"), ("[N/A], 12.1", "gpu,torch"), ("81559, 9.0", "gpu,torch,vllm")]
)
def test_a_card_gets_pypis_torch(setup, cards, extras):
    _, calls = setup(CARDS=cards)
    assert calls[-1].endswith(f"[{extras}]")
    assert not any("cpu" in call for call in calls)


@pytest.mark.parametrize("forbidden", ["", "1"])
def test_modules_are_compiled_at_once_only_where_python_may_not_keep_them_later(setup, forbidden):
    _, calls = setup(PYTHONDONTWRITEBYTECODE=forbidden)
    assert ("--compile" in calls[-1]) == ("-m compileall -q /agent /tools" in calls) == bool(forbidden)


def test_it_installs_again_only_for_a_new_extra_or_after_a_failure(setup):
    done, _ = setup("dev", FAILS="--editable")
    assert (done.returncode, done.stderr.splitlines()[-1]) == (2, "it broke")
    assert [bool(setup(*extras)[1]) for extras in (["dev"], ["dev"], [], ["ray"], ["dev"])] == [1, 0, 0, 1, 0]
    assert "no extra called cuda" in setup("cuda")[0].stderr


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """Return the names of the models that were downloaded. Each has 1 MB, and those of ggml-org are refused."""
    fetched = []

    def snapshot_download(name, allow_patterns=None, local_files_only=False, dry_run=False, **_):
        folder = tmp_path / f"models--{name.replace('/', '--')}/blobs"
        if name.startswith("ggml-org") or (local_files_only and name not in fetched):
            raise FileNotFoundError(name)
        if local_files_only:
            return folder
        assert are_progress_bars_disabled()
        if dry_run:
            return [SimpleNamespace(file_size=1e6, will_download=True)]
        for pattern in allow_patterns or ["*"]:
            (file := folder / pattern.replace("*", "x")).parent.mkdir(parents=True, exist_ok=True)
            file.touch()
        (folder / "half").write_bytes(bytes(500_000))
        fetched.append(name)
        return folder

    monkeypatch.setattr(memory, "total_gb", lambda: 16)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    return fetched


def cpu_with(*capabilities):
    loaded = config.load("cpu")[0]
    return loaded.model_copy(update={"backends": {name: loaded.backends[name] for name in capabilities}})


def test_the_first_obtainable_choices_are_downloaded_together_and_once(hub):
    notices = []
    for _ in range(2):
        downloads.fetch_all(cpu_with("second_detector", "speaker"), notices.append)
    assert hub == ["HuggingFaceTB/SmolLM3-3B", "facebook/pe-a-frame-small", "rhasspy/piper-voices"]
    assert notices == ["Downloading 3 models (0.1 GB). This is done only once."]


def test_the_bar_moves_during_a_download(hub, monkeypatch):
    seen, fetch = [], progress.fetch

    def slowly(model):
        count, deadline = len(seen), time.monotonic() + 30
        fetch(model)
        while len(seen) == count and time.monotonic() < deadline:
            time.sleep(0.01)

    monkeypatch.setattr(progress, "fetch", slowly)
    monkeypatch.setattr(tqdm.tqdm, "update", lambda bar, gb: seen.append(gb) or setattr(bar, "n", bar.n + gb))
    progress.download(progress.sized([Model(id="a/b")]), print)
    assert (seen[0], sum(seen)) == pytest.approx((0.0005, 0.001))


def test_a_backend_without_its_library_is_passed_over_before_its_download(hub, monkeypatch, tmp_path):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: name != "torch" and find_spec(name))
    loaded, notices = cpu_with("second_detector", "stem_separator"), []
    remedy = 'not installed: torch. Run `scripts/setup torch`, or `pip install ".[torch]"`'
    assert downloads.faults(loaded)["second_detector"] == remedy
    downloads.fetch_all(loaded, print)
    choices = [loaded.backends["stem_separator"][0], Binding(adapter="adapters:Gain")]
    with ExitStack() as stack:
        monkeypatch.setenv("PYTHONPATH", f"{ROOT}{os.pathsep}{ROOT / 'tests'}")
        launch({"stem_separator": choices}, tmp_path, stack, notices.append)
    assert notices == [f"Using the second choice of stem separator, Gain: {remedy}."]
    assert hub == ["HuggingFaceTB/SmolLM3-3B"]


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
def test_a_checkpoint_is_quantised_as_if_torch_had_read_it(tmp_path, dtype):
    import torch
    from safetensors.torch import save_file

    shapes = {"embed_tokens": (3000, 64), "norm": (64,), "layers.0.self_attn.q_proj": (64, 64)}
    tensors = {f"model.{name}.weight": torch.randn(shape).to(getattr(torch, dtype)) for name, shape in shapes.items()}
    save_file(tensors, tmp_path / "model.safetensors")
    sizes = ("num_hidden_layers", "max_position_embeddings", "intermediate_size", "bos_token_id", "eos_token_id")
    settings = dict.fromkeys(sizes, 1) | {"model_type": "llama", "hidden_size": 64, "rms_norm_eps": 1e-5}
    settings |= {"num_attention_heads": 2, "num_key_value_heads": 2, "rope_theta": 1e4}
    (tmp_path / "config.json").write_text(json.dumps(settings))
    tokenizer = {"model": {"vocab": {"a": 0, "b": 1}, "merges": ["a b"]}, "added_tokens": []}
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    (tmp_path / "chat_template.jinja").write_text("template")
    quantise.convert(tmp_path, tmp_path / "out.gguf", "Q4_0")
    stored = {each.name: each.data for each in gguf.GGUFReader(tmp_path / "out.gguf").tensors}
    embedding, norm, query = (each.float().numpy() for each in tensors.values())
    paired = query[[head + half + row for head in (0, 32) for row in range(16) for half in (0, 16)]]
    assert np.array_equal(stored["token_embd.weight"], gguf.quantize(embedding, gguf.GGMLQuantizationType.Q8_0))
    assert np.array_equal(stored["blk.0.attn_q.weight"], gguf.quantize(paired, gguf.GGMLQuantizationType.Q4_0))
    assert np.array_equal(stored["output_norm.weight"], norm)
