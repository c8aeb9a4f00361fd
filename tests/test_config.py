import importlib.util
import os

import pytest

from agent import config
from tools.errors import InputError


@pytest.mark.parametrize("name", ["cpu", "small", "gpu", "challenge"])
def test_every_shipped_model_has_its_licence_and_a_release_date_within_the_rules(name):
    loaded, _ = config.load(name)
    models = [
        model for choices in loaded.backends.values() for choice in choices for model in choice.models + choice.bundled
    ]
    for model in [*loaded.planner.models, *loaded.captioner.models, *models]:
        assert model.licence
        assert model.evidence.startswith("https://")
        assert model.released.isoformat() < "2026-11-01"


@pytest.mark.parametrize(
    ("card", "vllm", "expected"), [(False, True, "cpu"), (True, False, "cpu"), (True, True, "gpu")]
)
def test_auto_needs_a_card_and_vllm_for_gpu(tmp_path, monkeypatch, card, vllm, expected):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho " + ("GPU 0: a card" if card else "No devices were found"))
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: vllm)
    loaded, why = config.load("auto")
    assert loaded.name == expected
    assert why


def test_a_file_extends_a_shipped_config_and_flags_win(tmp_path):
    text = 'extends = "small"\r\nseed = 3\r\n[budgets]\r\nattempts = 5\r\ntool_calls = 7\r\n'
    (tmp_path / "mine.toml").write_bytes(text.encode("utf-8-sig"))
    loaded, _ = config.load(str(tmp_path / "mine.toml"), {"budgets": {"attempts": 1}})
    assert (loaded.seed, loaded.budgets.attempts, loaded.budgets.tool_calls) == (3, 1, 7)
    assert loaded.planner == config.load("small")[0].planner


def test_guidance_that_an_older_config_names_still_loads(tmp_path):
    (tmp_path / "old.toml").write_text("[planner]\nguidance = { staged = true, narrow = true, scene_first = true }")
    assert config.load(str(tmp_path / "old.toml"))[0].planner.guidance.review


def test_the_one_file_form_frees_the_timeline():
    assert config.load("cpu")[0].defaults.keep_timeline
    assert not config.load("cpu", one_file=True)[0].defaults.keep_timeline


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("[budgets]\natempts = 2", "budgets.atempts"),
        ("format = 2", "format"),
        ("seed = ", "line 1|end of document"),
        ('extends = "mine.toml"', "extends itself"),
        ('extends = "tiny"', "not one of auto"),
    ],
)
def test_a_bad_config_is_refused_with_the_cause(tmp_path, text, reason):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(InputError, match=reason):
        config.load(str(tmp_path / "mine.toml"))


def test_a_model_from_the_catalogue_has_its_facts_and_one_named_by_id_has_none():
    def first(entry):
        return config.load("base", {"planner": {"models": [entry]}})[0].planner.models[0]

    listed = first({"use": "HuggingFaceTB/SmolLM3-3B", "quantise": "Q8_0"})
    assert (listed.id, listed.licence, listed.quantise) == ("HuggingFaceTB/SmolLM3-3B", "Apache-2.0", "Q8_0")
    assert first({"id": "HuggingFaceTB/SmolLM3-3B"}).revision is None
    for entry in ({"use": "nobody/nothing"}, {"use": listed.id, "revision": "main"}):
        with pytest.raises(InputError, match="id in place of use"):
            first(entry)
