"""Placing, installing, sharing and examining the workers."""

import base64
import io
import os
import shutil
import signal
import site
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import huggingface_hub
import pytest
import soundfile
from harness import without_backends
from huggingface_hub.errors import GatedRepoError

from agent import config
from agent.batch.machine import Assignment
from agent.models import downloads, placement, self_tests
from agent.models.startup import prepared
from agent.runs.folder import RunFolder
from tools.audio.clip import Clip
from tools.audio.voicing import median_pitch_hz
from tools.backends.client import Backends
from tools.backends.llm.chat import Endpoint
from tools.backends.llm.prefixes import Prefixes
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


def test_gpu_fits_one_card_and_challenge_needs_more():
    assert set(cards_of(placement.placed(config.load("gpu")[0], {"a": CARD_GB}))) == {"a"}
    planner, captioner, *workers = cards_of(
        placement.placed(config.load("challenge")[0], dict.fromkeys("abc", CARD_GB))
    )
    assert len({planner, captioner, *workers}) == 3 and planner != captioner
    with pytest.raises(BackendError, match="needs more GPU memory"):
        placement.placed(config.load("challenge")[0], {"a": CARD_GB})


def share(server):
    return float(server.flags[server.flags.index("--gpu-memory-utilization") + 1])


@pytest.mark.parametrize(
    ("name", "sizes_gb"),
    [
        ("gpu", [79.6]),
        ("gpu", [45, 45]),
        ("gpu", [140.4]),
        ("challenge", [140.4] * 2),
        ("gpu48", [45]),
        ("gpu12", [12]),
    ],
)
def test_vllm_gets_what_it_needs_on_any_card_and_leaves_the_workers_theirs(name, sizes_gb):
    cards = dict(zip("ab", sizes_gb, strict=False))
    placed, used = placement.placed(config.load(name)[0], cards), dict.fromkeys(cards, 0)
    for server in (each for each in (placed.planner, placed.captioner) if each.kind == "vllm"):
        card = server.env["CUDA_VISIBLE_DEVICES"]
        assert share(server) * cards[card] > server.gpu_gb - 0.1
        used[card] += share(server) * cards[card]
    for part, gb in placement.needs_gb(placed).items():
        if own := placed.backends.get(placed.take_turns[-1] if part == placement.IN_TURN else part):
            used[own[0].env["CUDA_VISIBLE_DEVICES"]] += gb
    assert all(used[card] < cards[card] + 0.1 for card in cards)
    assert placement.placed(placed, cards).planner.flags == placed.planner.flags


def test_a_share_that_is_set_by_hand_is_kept():
    flags = ["--gpu-memory-utilization=0.5"]
    assert placement.placed(config.load("gpu", {"planner": {"flags": flags}})[0], {"a": CARD_GB}).planner.flags == flags


@pytest.mark.parametrize(("name", "card_gb"), [("gpu", CARD_GB), ("gpu48", 45), ("gpu24", 23.99)])
def test_the_detector_stays_loaded_beside_the_separator(name, card_gb):
    take_turns = placement.placed(config.load(name)[0], {"a": card_gb}).take_turns
    assert "event_detector" not in take_turns and "sound_separator" in take_turns


def test_a_worker_records_its_peak_which_is_placed_by_but_never_stops_a_run(tmp_path, monkeypatch):
    monkeypatch.setenv("AGENT_CACHE_DIR", str(tmp_path))
    backends = {name: [Binding(adapter="adapters:OnACard", options={"name": name}, gpu_gb=10)] for name in "ab"}
    loaded = config.load("small")[0].model_copy(update={"backends": backends, "take_turns": ["a", "b"]})
    assert placement.placed(loaded, {"x": 24}).take_turns == []
    with ExitStack() as stack:
        running = Backends(launch({"a": backends["a"]}, tmp_path, stack, print)[0])
        for gb in (15, 3):
            running.call("a", "use", gb=gb)
        assert placement.needs_gb(loaded, measured=True) == {placement.IN_TURN: 16}
        assert placement.placed(loaded, {"x": 24}).take_turns == ["a", "b"]
        running.call("a", "use", gb=30)
        assert placement.placed(loaded, {"x": 24}).backends["a"][0].env == {"CUDA_VISIBLE_DEVICES": "x"}


def test_a_model_that_is_slow_to_load_finishes_its_burst_before_it_makes_way(tmp_path):
    options = {"place": str(tmp_path / "card"), "load_s": 1}
    choices = {name: [Binding(adapter="adapters:Heavy", options=options, gpu_gb=ord(name))] for name in "ab"}
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        backends = Backends(launch(choices, tmp_path, stack, print, take_turns="ab")[0])
        backends.call("a", "calls")
        waiting = pool.submit(backends.call, "b", "calls")
        assert [time.sleep(0.15) or backends.call("a", "calls") for _ in range(3)] == [2, 3, 4]
        assert waiting.result() == 1


def test_a_python_that_does_not_run_is_passed_over(tmp_path, monkeypatch):
    for folder, status in (("shims", 127), ("bin", 0)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "python3.1").write_text(f"#!/bin/sh\nexit {status}")
        (tmp_path / folder / "python3.1").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/shims{os.pathsep}{tmp_path}/bin")
    assert Environment(python="3.1", installs=[]).interpreter() == f"{tmp_path}/bin/python3.1"
    monkeypatch.setenv("PATH", f"{tmp_path}/shims")
    with pytest.raises(BackendError, match="does not run"):
        Environment(python="3.1", installs=[]).interpreter()


@pytest.mark.parametrize("flags", [config.load("gpu")[0].captioner.flags, []], ids=["as shipped", "not interleaved"])
def test_the_doctor_finds_a_captioner_whose_clips_are_moved_from_their_labels(llm, flags):
    def listener(request):
        parts = request["messages"][-1]["content"]
        clips = [read_part(part) for part in parts if "input_audio" in part]
        labels = [part["text"] for part in parts[:-1] if "text" in part]
        # With a text-only template vLLM puts the clips first, and then a model can only guess that the last is meant.
        meant = labels.index("<audio output>: ") if labels and "--interleave-mm-strings" in flags else -1
        return self_tests.SAID[bool(median_pitch_hz(clips[meant]) < 165)]

    def read_part(part):
        samples, rate_hz = soundfile.read(io.BytesIO(base64.b64decode(part["input_audio"]["data"])))
        return Clip(samples[None, -4 * rate_hz :], rate_hz)

    llm.otherwise = listener
    with nullcontext() if flags else pytest.raises(BackendError, match="--interleave-mm-strings"):
        assert "tells two labelled clips apart" in self_tests.captioner(Endpoint(llm.url, "scripted"))


def test_a_saved_prompt_that_is_larger_than_the_budget_is_kept_and_older_ones_go(tmp_path, monkeypatch):
    def ask(self, path, body=None):
        if path == "/slots":
            return [{}]
        if "save" in path:
            (tmp_path / body["filename"]).write_bytes(bytes(1_500_000))
        return {"prompt": "".join(each["content"] for each in body.get("messages", [])), "tokens": [1]}

    monkeypatch.setattr(Prefixes, "_ask", ask)
    prefixes, prompts = Prefixes(0, tmp_path, 1, 1), [[{"content": text}] for text in "ab"]
    for fixed in prompts:
        with prefixes.loaded(fixed, {}):
            pass
    assert [prefixes.holds(fixed, {}) for fixed in prompts] == [False, True]


@pytest.fixture
def ray_nodes(monkeypatch, tmp_path):
    """Return a function that edits two items on a stand-in for Ray, and gives the nodes used and the notices."""
    cluster = pytest.importorskip("agent.batch.cluster")

    def edit(name, gpus, broken=()):
        nodes = [
            {"NodeID": "", "NodeName": node, "Alive": True, "Resources": {"CPU": 1, "GPU": count}}
            for node, count in gpus.items()
        ]

        def begin(self, node):
            exchange = SimpleNamespace(remote=lambda items: (node.name[:-1], tuple(item.id for item in items)))
            node.actor = SimpleNamespace(exchange=exchange)
            return exchange.remote([])

        def get(call):
            if call[0] in broken:
                raise cluster.RayTaskError("exchange", "", BackendError("too little memory"))
            return [SimpleNamespace(id=item_id, node=call[0]) for item_id in call[1]], {}, []

        ray = SimpleNamespace(
            init=Mock(), shutdown=Mock(), nodes=lambda: nodes, get=get, wait=lambda calls, **_: [calls]
        )
        monkeypatch.setattr(cluster, "ray", ray)
        monkeypatch.setattr(cluster.Cluster, "_begin", begin)
        monkeypatch.setattr(cluster.Cluster, "_stop", Mock())
        notices, assignment = [], Assignment(config.load(name)[0], RunFolder(tmp_path))
        with ExitStack() as stack:
            results = cluster.Cluster(assignment, stack, notices.append, "").edit(SimpleNamespace(id=n) for n in "12")
            return {result.node for result in results}, " ".join(notices)

    return edit


def test_a_ray_node_with_no_card_or_whose_models_do_not_start_does_not_end_the_run(ray_nodes):
    for name in ("auto", "gpu"):
        assert ray_nodes(name, {"head": 0, "a": 1}) == ({"a"}, "head- has no GPU, so it is given no items.")
    assert ray_nodes("cpu", {"head": 0, "a": 1})[0] == ray_nodes("auto", {"head": 0, "a": 0})[0] == {"head", "a"}
    assert ray_nodes("gpu", {"a": 1, "b": 1}, broken="a") == ({"b"}, "Going on without node a-: too little memory")
    with pytest.raises(BackendError, match="too little memory"):
        ray_nodes("gpu", {"a": 1, "b": 1}, broken="ab")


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
    docs = (Path(__file__).parents[1] / "docs/gpus.md").read_text()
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
