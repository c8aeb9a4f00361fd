"""A hosted planner is chosen once, and only the config `auto` takes it."""

import argparse

import pytest

from agent import chosen_planner, cli, use
from tools.errors import InputError


def planner(*flags):
    cli.add_config_flags(parser := argparse.ArgumentParser())
    loaded = cli.load_config(parser.parse_args(flags)).planner
    return loaded.base_url, loaded.model_name


def test_the_choice_holds_until_a_flag_or_another_choice_overrules_it(llm, tmp_path, monkeypatch):
    monkeypatch.setattr(chosen_planner, "path", lambda: tmp_path / "planner.json")
    with pytest.raises(InputError, match="models: scripted"):
        use.main([llm.url, "other"])
    assert planner() == (None, None)
    assert use.main([llm.url]) == 0
    assert planner() == (llm.url, "scripted") and not chosen_planner.path().stat().st_mode & 0o077
    assert planner("--config", "small") == (None, None)
    assert planner("--llm-base-url", "http://127.0.0.1:1/v1") == ("http://127.0.0.1:1/v1", None)
    assert use.main(["local"]) == 0 and planner() == (None, None)
