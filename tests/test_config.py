import importlib.util
import os
import pickle
import runpy
import sys

import pytest
from harness import ROOT

from agent import config
from agent.models import placement
from tools.errors import InputError


@pytest.mark.parametrize("name", ["cpu", "small", "gpu12", "gpu24", "gpu48", "gpu", "challenge"])
def test_every_shipped_model_has_its_licence_and_a_release_date_within_the_rules(name):
    loaded, _ = config.load(name)
    models = [
        model for choices in loaded.backends.values() for choice in choices for model in choice.models + choice.bundled
    ]
    for model in [*loaded.planner.models, *loaded.captioner.models, *models]:
        assert model.licence
        assert model.evidence.startswith("https://")
        assert model.released.isoformat() < "2026-11-01"
        assert model.revision != "main" or model.id == "ACE-Step/acestep-v15-xl-base-diffusers"


@pytest.fixture
def nvidia(tmp_path, monkeypatch):
    """Return a function that puts cards of these sizes in MiB behind a stand-in for nvidia-smi."""

    def install(*sizes_mib, generation="8.9"):
        rows = [
            {"index": n, "uuid": f"GPU-{n}", "memory.total": mib, "compute_cap": generation}
            for n, mib in enumerate(sizes_mib)
        ]
        (tmp_path / "nvidia-smi").write_text(
            f"#!{sys.executable} -S\nimport sys\n"
            f"for row in {rows}: print(*(row[name] for name in sys.argv[1].partition('=')[2].split(',')), sep=', ')"
        )
        (tmp_path / "nvidia-smi").chmod(0o755)

    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return install


@pytest.mark.parametrize(
    ("sizes_mib", "expected", "without_vllm"),
    [
        ([], "cpu", "cpu"),
        ([8192], "cpu", "cpu"),
        ([12282], "gpu12", "cpu"),
        ([16380], "gpu12", "cpu"),
        ([23034], "gpu24", "gpu24"),
        ([24564, 8192], "gpu24", "gpu24"),
        ([40960], "gpu24", "gpu24"),
        ([46068], "gpu48", "gpu24"),
        ([46068, 46068], "gpu", "gpu24"),
        ([81559], "gpu", "gpu24"),
    ],
)
def test_auto_chooses_a_config_that_fits_and_setup_installs_what_that_needs(
    nvidia, monkeypatch, sizes_mib, expected, without_vllm
):
    nvidia(*sizes_mib)
    for vllm, name in ((False, without_vllm), (True, expected)):
        monkeypatch.setattr(importlib.util, "find_spec", lambda _, found=vllm: found)
        loaded, why = config.load("auto")
        assert (loaded.name, "vllm" in why) == (name, name != expected)
        placement.placed(loaded, placement.cards_gb())
    extras = runpy.run_path(str(ROOT / "scripts/install.py"))["extras_for_cards"]()
    assert ("gpu" in extras, "vllm" in extras) == (bool(sizes_mib), loaded.planner.kind == "vllm")


@pytest.mark.parametrize(("name", "least_gb"), config.BY_CARDS)
def test_each_config_fits_the_smallest_cards_that_it_is_chosen_for(name, least_gb):
    assert placement.placed(config.load(name)[0], {f"GPU-{n}": gb for n, gb in enumerate(least_gb)}).name == name


def test_an_old_card_is_not_used_even_by_the_small_models(nvidia):
    nvidia(32768, generation="7.0")
    loaded, why = config.load("auto")
    assert (loaded.name, "too old" in why) == ("cpu", True)
    placed = placement.placed(loaded, placement.cards_gb())
    assert {each.env["CUDA_VISIBLE_DEVICES"] for own in placed.backends.values() for each in own} == {""}


def test_a_hosted_planner_leaves_the_card_to_the_audio_models_and_a_local_one_may_not(nvidia):
    nvidia(24564)
    urls = ("https://planner.invalid/v1", "http://localhost:1/v1")
    assert [config.load("auto", {"planner": {"base_url": url}})[0].name for url in urls] == ["gpu24", "cpu"]


def test_another_machine_chooses_again_with_the_same_flags_unless_the_config_was_named(nvidia):
    nvidia()
    automatic, named = (pickle.dumps(config.load(name, {"seed": 7})[0]) for name in ("auto", "cpu"))
    nvidia(24564)
    chosen = [pickle.loads(each).chosen_again()[0] for each in (automatic, named)]
    assert [(each.name, each.seed) for each in chosen] == [("gpu24", 7), ("cpu", 7)]


def test_a_smaller_card_falls_back_on_the_cpus_models_and_challenge_on_none():
    first, *others = config.load("gpu24")[0].backends["sound_separator"]
    assert (others, [first]) == tuple(config.load(name)[0].backends["sound_separator"] for name in ("cpu", "challenge"))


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
        pytest.param("seed = " + "[" * 5000 + "]" * 5000, "nested more than", id="deep lists"),
        pytest.param("[planner.extra_body" + ".a" * 600 + "]", "nested more than", id="deep tables"),
        pytest.param("a" + ".a" * 200_000 + " = 1", "nested more than", id="a long dotted key"),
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
