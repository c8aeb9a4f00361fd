"""Runs use the planner that `serve` keeps up as they would their own."""

import json
import signal
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace

import pytest
from harness import agent, without_backends
from test_real_servers import MODEL, prepare

from agent import config
from agent.models import warm
from agent.models.startup import start_planner
from agent.trace import reader
from tools.backends import tokens
from tools.backends.llm.chat import Endpoint, served_models
from tools.backends.llm.prefixes import Prefixes


@pytest.fixture
def served(llm, tmp_path):
    """A config, and the endpoint that a stand-in for `serve` advertises for it."""
    (name,) = served_models(Endpoint(llm.url, ""))
    settings = {"planner": {"models": [{"id": name}], "context_tokens": 8192}}
    loaded = config.load(without_backends(tmp_path), settings)[0]
    (model,) = loaded.planner.models
    endpoint = loaded.planner.endpoint(llm.url, name, model.model_copy(update={"revision": "abc"}))
    limits = loaded.planner.prefix_cache_mb, loaded.planner.start_timeout_s
    with tokens.issued(llm.server_port) as token, ExitStack() as stack:
        prefixes = Prefixes(llm.server_port, tmp_path, *limits, token)
        endpoint = replace(endpoint, prefixes=prefixes, build="a build", stamp="its weights", token=token)
        stack.enter_context(warm.shared(loaded.planner, model, endpoint))
        yield loaded, endpoint


@pytest.mark.parametrize("by_address", [False, True])
def test_the_endpoint_has_the_weights_and_saved_prompts_of_the_served_one(served, tmp_path, by_address):
    loaded, endpoint = served
    planner = loaded.planner.model_copy(update={"base_url": endpoint.base_url if by_address else None})
    with ExitStack() as stack:
        found = start_planner(loaded.model_copy(update={"planner": planner}), tmp_path / "log", stack, print)
    assert found.endpoint == endpoint


def test_other_weights_settings_or_addresses_and_a_stale_notice_are_passed_over(served):
    server, (model,) = served[0].planner, served[0].planner.models
    assert warm.found(server, model)
    assert not warm.found(server, model.model_copy(update={"quantise": "Q8_0"}))
    for change in ({"context_tokens": 9000}, {"base_url": "http://127.0.0.1/v1"}):
        assert not warm.found(server.model_copy(update=change), model)
    gone = model.model_copy(update={"id": "lab/gone"})
    with warm.shared(server, gone, served[1]):  # Its port now belongs to the server of another model.
        assert not warm.found(server, gone)


@pytest.mark.models
def test_a_run_with_no_flag_uses_the_real_server_its_saved_prompts_and_the_reply_cache(tmp_path):
    flags = prepare(tmp_path, f'extends = "base"\n[planner]\nmax_tokens = 10\nretries = 0\n{MODEL}')
    flags.remove("--no-cache")
    command = [sys.executable, "-m", "agent.serve", "--config", "tiny.toml"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as serve:
        try:
            assert serve.stdout.readline().startswith("Ready")
            for name in ("first", "second"):
                assert "keeps running" in agent(tmp_path, *flags, "--output-dir", name).stderr
        finally:
            serve.send_signal(signal.SIGINT)
    first, second = (
        next(event for event in reader.read(tmp_path / name / "items/a") if event.event == "model_call")
        for name in ("first", "second")
    )
    assert first.reply["cached_tokens"] > 0.8 * first.reply["prompt_tokens"] and second.cached
    assert len(json.loads((tmp_path / "first/run_meta.json").read_text())["models"]["planner"]["revision"]) == 40
    assert not (tmp_path / "first/servers").exists()
