"""Placing, installing, sharing and examining the workers."""

import os
import shutil
import signal
import site
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import pytest
from harness import without_backends
from huggingface_hub.errors import GatedRepoError

from agent import config
from agent.models import downloads, placement
from agent.models.startup import prepared
from tools.backends.client import Backends
from tools.backends.service import healthy
from tools.backends.workers.environments import Environment, ensure
from tools.backends.workers.launch import Binding, launch
from tools.errors import BackendError

CARD_GB = 79.6


@pytest.fixture(autouse=True)
def test_adapters(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))


def cards_of(loaded):
    parts = [loaded.planner, loaded.captioner, *(own[0] for own in loaded.backends.values())]
    return [each.env.get("CUDA_VISIBLE_DEVICES") for each in parts if each.gpu_gb]


def test_gpu_fits_one_card_and_challenge_needs_three():
    assert set(cards_of(placement.placed(config.load("gpu")[0], {"a": CARD_GB}))) == {"a"}
    planner, captioner, *workers = cards_of(
        placement.placed(config.load("challenge")[0], dict.fromkeys("abc", CARD_GB))
    )
    assert len({planner, captioner, workers[0]}) == 3
    with pytest.raises(BackendError, match="needs more GPU memory"):
        placement.placed(config.load("challenge")[0], dict.fromkeys("ab", CARD_GB))


def test_only_the_visible_cards_are_used(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho '0, GPU-aa, 81559'; echo '1, GPU-bb, 40960'")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert placement.cards_gb() == {"GPU-bb": 40}


@pytest.fixture
def hub(monkeypatch):
    """Every model is 10 GB, none is here yet, SAM-Audio is gated, and a real download fails the test."""

    def snapshot_download(name, local_files_only=False, dry_run=False, **_):
        if local_files_only:
            raise FileNotFoundError(name)
        assert dry_run
        if "sam-audio" in name:
            raise GatedRepoError.__new__(GatedRepoError)
        return [SimpleNamespace(file_size=10e9, will_download=True)]

    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    monkeypatch.setattr(Environment, "interpreter", lambda _: sys.executable)
    monkeypatch.setattr(placement, "cards_gb", dict)
    return lambda free_gb: monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free_gb * 1e9))


def test_a_gated_model_is_found_out_before_any_download(hub):
    hub(1000)
    assert list(downloads.faults(config.load("gpu")[0])) == ["sound_separator"]
    with pytest.raises(BackendError, match="sam-audio-large is gated: ask for access"):
        prepared(config.load("challenge")[0], print)


def test_so_is_a_disk_that_is_too_small(hub):
    hub(50)
    kept, faults = prepared(config.load("gpu")[0], print)
    assert "has 50 GB free" in faults["music_maker"]
    assert list(kept.backends) == ["voice_detector", "transcriber", "voice_matcher"]


def test_an_environment_is_installed_once_and_a_failure_is_explained(tmp_path):
    ours, notices = f"{sys.version_info.major}.{sys.version_info.minor}", []
    environment = Environment(python=ours, installs=[["--no-index", "pip"]])
    python = ensure(environment, "gain", notices.append)
    assert ensure(environment, "gain", notices.append) == python
    assert len(notices) == 1
    (packages,) = environment.folder.glob("lib/*/site-packages")
    for path in (path for name in ("numpy*", "soxr*") for path in Path(site.getsitepackages()[0]).glob(name)):
        (packages / path.name).symlink_to(path)
    with ExitStack() as stack:
        workers, _ = launch(
            {"gain": [Binding(adapter="adapters:Gain", environment=environment)]}, tmp_path, stack, print
        )
        assert Backends(workers).call("gain", "where") == str(environment.folder)
    with pytest.raises(BackendError, match=r"python2\.1 is not on the PATH"):
        ensure(Environment(python="2.1", installs=[]), "gain", print)


def test_workers_that_take_turns_are_never_loaded_together(tmp_path):
    options = {"place": str(tmp_path / "card")}
    choices = {name: [Binding(adapter="adapters:Heavy", options=options, gpu_gb=ord(name))] for name in "ab"}
    with ExitStack() as stack:
        backends = Backends(launch(choices, tmp_path, stack, print, take_turns="ab")[0])
        assert [backends.call(name, "calls") for name in "aabba"] == [1, 2, 1, 2, 1]


def test_equal_bindings_share_a_worker_which_takes_turns_if_either_does(tmp_path):
    heavy = Binding(adapter="adapters:Heavy", options={"place": str(tmp_path / "card")})
    choices = {"a": [heavy], "b": [heavy.model_copy()], "c": [heavy.model_copy(update={"gpu_gb": 1})]}
    with ExitStack() as stack:
        backends = Backends(launch(choices, tmp_path, stack, print, take_turns="bc")[0])
        assert [backends.call(name, "calls") for name in "abca"] == [1, 2, 1, 1]


@pytest.mark.parametrize(("take_turns", "total_gb"), [([], 50), (["b", "c"], 30.5), (["a", "b", "c"], 30.5)])
def test_equal_bindings_are_counted_once_and_stay_equal_when_placed(take_turns, total_gb):
    backends = {name: [Binding(adapter="adapters:Gain", gpu_gb=gb)] for name, gb in {"a": 30, "b": 30, "c": 20}.items()}
    loaded = config.load("small")[0].model_copy(update={"backends": backends, "take_turns": take_turns})
    assert sum(placement.needs_gb(loaded).values()) == total_gb
    placed = placement.placed(loaded, {"x": 40, "y": 40}).backends
    assert placed["a"] == placed["b"]
    assert placed["b"][0].env == {"CUDA_VISIBLE_DEVICES": "x"}


def test_gpu_loads_auk_once_and_needs_what_the_docs_say():
    loaded = config.load("gpu")[0]
    assert loaded.backends["speaker"] == loaded.backends["speech_editor"]
    docs = (Path(__file__).parents[1] / "docs/configuration.md").read_text()
    assert f"| **Sum** | **{sum(placement.needs_gb(loaded).values()):.1f}** |" in docs


def test_a_run_uses_the_workers_that_serve_keeps_up(llm, tmp_path):
    extra = f'[planner]\nbase_url = "{llm.url}"\n[[backends.gain]]\nadapter = "adapters:Gain"\n'
    path = without_backends(tmp_path, extra)
    command = [sys.executable, "-m", "agent.serve", "--config", path]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as serve:
        try:
            assert serve.stdout.readline().startswith("Ready")
            with ExitStack() as stack:
                port = launch(config.load(path)[0].backends, tmp_path / "run", stack, print)[0]["gain"].port
            assert healthy(port)
            assert not (tmp_path / "run").exists()
        finally:
            serve.send_signal(signal.SIGINT)
    assert not healthy(port)


def test_pitfall_10_the_doctor_names_what_is_broken_missing_or_wrong(llm, tmp_path):
    extra = f"""[planner]
base_url = "{llm.url}"
[backends]
sound_separator = [{{ adapter = "tools.backends.adapters.context_mask:ContextMask" }}]
transcriber = [{{ adapter = "adapters:BrokenImport" }}]
diarizer = [{{ adapter = "adapters:Uninstalled" }}]
text_matcher = [{{ adapter = "adapters:Indifferent" }}]
event_detector = [{{ adapter = "adapters:Gain", models = [{{ id = "./nowhere" }}] }}]
"""
    command = [sys.executable, "-m", "agent.doctor", "--config", without_backends(tmp_path, extra)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    for expected in (
        "ok       planner",
        "ok       sound_separator",
        "cannot import name 'list_audio_backends'",
        "not installed: a_package_that_is_not_there",
        "FAILED   text_matcher: it ran, but its answer is wrong",
        "MISSING  event_detector: ./nowhere",
    ):
        assert expected in done.stdout
