"""What keeps a run within a laptop: models are fetched when needed, chosen by memory, and asked what they can hear."""

import json
import os
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import fakes
import huggingface_hub
import pytest
from harness import ROOT, save, without_backends, write_manifest
from replies import expects
from signals import chain, noise, tone

from agent import config
from agent.models import downloads, startup
from agent.models.clients import Models
from agent.models.servers import Servers
from tools.backends import memory
from tools.backends.capabilities import CLASSES
from tools.backends.llm.chat import Endpoint
from tools.captions import Captioner
from tools.errors import BackendError, Unavailable

WEIGHTED = """
[[backends.{}]]
adapter = "{}"
models = [{{ id = "maker/{}", revision = "1", files = ["weights"] }}]
"""


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """Return the names of the models that were downloaded. The download of maker/lost breaks off."""
    fetched = []

    def snapshot_download(name, local_files_only=False, dry_run=False, **_):
        if local_files_only and name not in fetched:
            raise FileNotFoundError(name)
        if dry_run:
            return [SimpleNamespace(file_size=1e6, will_download=True)]
        if name == "maker/lost":
            raise ConnectionError(name)
        (folder := tmp_path / name / "1").mkdir(parents=True, exist_ok=True)
        (folder / "weights").touch()
        fetched.extend({name} - set(fetched))
        return folder

    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    monkeypatch.setenv("PYTHONPATH", f"{ROOT}{os.pathsep}{Path(__file__).parent}")
    return fetched


@pytest.mark.parametrize("with_planner", [True, False])
def test_weights_are_fetched_by_the_first_call_and_not_by_asking_what_a_model_can_do(hub, llm, tmp_path, with_planner):
    bound = "".join(WEIGHTED.format(name, "adapters:Gain", name) for name in ("used", "unused", "lost"))
    loaded = config.load(without_backends(tmp_path, bound), {"planner": {"base_url": llm.url}})[0]
    with closing(Servers(loaded, None, tmp_path / "logs", print)) as servers:
        models = servers.start_all() if with_planner else replace(servers.models, start_worker=servers.worker)
        backends = models.context(loaded, 0, None, False).backends
        assert backends.has("used", "unused", "lost") and backends.worker("used").languages == ["en"]
        assert not hub
        assert backends.call("used", "apply", clip=tone(440, 0.1))["clips"][0].peak
        with pytest.raises(Unavailable):
            backends.call("lost", "apply", clip=tone(440, 0.1))
        assert hub == ["maker/used"]
        record = servers.describe()
    assert record["used"]["code"] and record["unused"]["awaits_weights"] and record["lost"]["unavailable"]


def test_an_item_of_a_run_has_its_model_fetched(hub, llm, tmp_path, inside):
    (tmp_path / "own.py").write_text(
        "from loudness import LoudnessDetector\nclass Own(LoudnessDetector):\n    def __init__(self, folder): pass"
    )
    bound = WEIGHTED.format("voice_detector", "own.py:Own", "used") + WEIGHTED.format("speaker", "adapters:Gain", "no")
    save(chain(tone(0, 1), noise(1), tone(0, 1)), tmp_path / "a.wav")
    llm.replies = [expects({"expect": "reversed"})]
    manifest = write_manifest(tmp_path, {"id": "a", "audio": "a.wav", "instruction": "Play it backwards"})
    inside("--input", manifest, "--config", without_backends(tmp_path, bound), "--llm-base-url", llm.url)
    assert hub == ["maker/used"]
    assert json.loads((tmp_path / "logs/test/run_meta.json").read_text())["models"]["voice_detector"]["code"]


@pytest.mark.parametrize(
    ("gb", "planner", "has_heavy_detector"),
    [(7.6, "ggml-org/SmolLM3-3B-GGUF", False), (15.4, "ggml-org/Qwen3.5-4B-GGUF", True)],
)
def test_models_are_chosen_by_the_memory_that_is_there(hub, monkeypatch, gb, planner, has_heavy_detector):
    monkeypatch.setattr(memory, "total_gb", lambda: gb)
    parts = downloads.choices(config.load("cpu")[0])
    wanted, faults = downloads._planned({name: parts[name] for name in ("planner", "second_detector")})
    assert wanted[0][0].id == planner
    assert (memory.TOO_LITTLE not in faults.get("second_detector", "")) == has_heavy_detector


def test_a_machine_with_too_little_memory_is_told_so_before_any_download(hub, monkeypatch, tmp_path):
    (tmp_path / "memory.max").write_text(f"{3 * 2**30}\n")
    monkeypatch.setattr(memory, "CONTAINER_LIMITS", [tmp_path / "memory.max"])
    with pytest.raises(BackendError, match=r"(?s)needs 5 GiB of memory, and this machine has 3\.0.*another machine"):
        startup.prepared(config.load("cpu")[0].model_copy(update={"backends": {}}), print)
    assert not hub


def test_the_heavy_detector_is_asked_only_what_the_light_one_does_not_know():
    light, heavy = fakes.BandDetector(bell=(900, 1100)), fakes.BandDetector(bell=(900, 1100), zither=(2900, 3100))
    light.modes, light.knows = [CLASSES], lambda description: "bell" in description
    context = fakes.context(event_detector=light, second_detector=heavy)
    scene = context.scene(chain(tone(1000, 1), tone(3000, 1)))
    assert scene.tags and scene.detected("a bell") and scene.likeness("a bell")
    assert {role for role, *_ in context.backends.calls} == {"event_detector"}
    assert scene.detected("a zither")[0].start == pytest.approx(16000, abs=500)


def test_the_catalogue_says_what_a_captioner_hears_and_a_config_can_overrule_it():
    for stated, expected in ((None, ["speech"]), (["music"], ["music"])):
        settings = {"models": [{"use": "ggml-org/gemma-4-E2B-it-GGUF"}], "hears": stated}
        loaded = config.load("cpu", {"captioner": settings})[0]
        endpoint = Endpoint("http://127.0.0.1:1/v1", "unused", loaded.captioner.models[0])
        backends = Models(captioner=endpoint).context(loaded, 0, None, False).backends
        assert (backends.hears, backends.judge) == (expected, None)


def test_a_captioner_of_speech_is_asked_about_nothing_else():
    asked, speech = [], fakes.ToneSpeech("one", "two")

    def ask(prompt, *_, **__):
        asked.append(prompt.variable[0]["content"][-1]["text"])
        return SimpleNamespace(text="calm")

    detector = fakes.BandDetector(speech=(200, 800), whistle=(5000, 6000))
    context = fakes.context(captioner=SimpleNamespace(ask=ask), event_detector=detector, **speech.adapters)
    captioner = Captioner(replace(context, backends=replace(context.backends, hears=["speech"])))
    talk, whistle = speech.say("one", "two"), tone(5500, 1)
    assert "whistle at" in captioner.describe(whistle, "a")
    assert "No audio LLM can answer" in captioner.ask(chain(talk, whistle), "a", "Is it a bird?")
    assert captioner.favourite([whistle, talk], [0.9, 1], "Is it a whistle?") == 1
    assert not asked
    both = captioner.describe(chain(talk, whistle), "a")
    assert "calm" in both and "whistle at" in both and "only the speech" in asked[0]
    assert "calm" in captioner.ask(talk, "a", "How does she sound?")
