"""Real llama.cpp with a tiny random model: who may use it, what it saves, and when its replies are reused."""

import json
import shutil
from contextlib import closing
from dataclasses import replace

import pytest
import tiny_qwen
from harness import without_backends
from leaks import exposed

from agent import config
from agent.models.clients import ServedPlanner
from agent.models.servers import Servers
from tools.backends import tokens
from tools.backends.llm.chat import Chat, Endpoint, Prompt, said
from tools.backends.llm.servers import LanguageModel, Server, serving
from tools.backends.reply_cache import ReplyCache
from tools.backends.service import request

HELLO = Prompt([], [said("user", "Hello")])


@pytest.fixture(params=["embedded", "own"])
def either_build(request, monkeypatch):
    if request.param == "own":
        if not shutil.which("llama-server"):
            pytest.skip("llama.cpp's llama-server is not on the PATH")
        monkeypatch.setenv("AGENT_LLAMA_SERVER", "llama-server")


def served(folder):
    return serving(Server(), LanguageModel(id=str(folder)), folder.with_name("log"), print)


def ask(endpoint, prompt=HELLO, seed=0, cache=None):
    """Return the event of the call."""
    chat, events = Chat(endpoint, "planner", ReplyCache(cache)), []
    chat.ask(prompt, None, seed=seed, max_tokens=1, emit=events.append)
    return events[0]


@pytest.mark.usefixtures("either_build")
def test_it_answers_only_its_owner_whose_other_commands_need_just_the_address(tmp_path, monkeypatch):
    monkeypatch.setenv("AGENT_LLM_API_KEY", "for a hosted planner")
    with served(tiny_qwen.write(tmp_path / "model")) as endpoint:
        port, body = endpoint.prefixes.port, json.dumps({"messages": HELLO.variable, "max_tokens": 1}).encode()
        for token in ("", "a guess"):
            assert request(port, "/v1/chat/completions", body, token=token)[0] == 401
            assert request(port, "/slots", token=token)[0] == 401
        assert ask(endpoint).reply == ask(Endpoint(endpoint.base_url, endpoint.name)).reply
        assert not exposed(endpoint.token, tmp_path) and endpoint.token not in repr(endpoint)
    assert not tokens.file(port).exists()


@pytest.mark.usefixtures("either_build")
def test_a_recurrent_models_saved_prompt_holds_one_state_and_is_not_read_again(tmp_path):
    fixed = [said("system", "word " * 600)]
    with served(tiny_qwen.write(tmp_path / "model")) as endpoint:
        replies = [ask(endpoint, Prompt(fixed, [said("user", text)])).reply for text in ("Cut it", "Mute it")]
        (saved,) = endpoint.prefixes.folder.glob("*.bin")
    assert saved.parents[1].stat().st_mode & 0o077 == 0
    assert all(reply["cached_tokens"] > 3000 for reply in replies)
    # Each token also has a place and a number, which take less than half as much again.
    assert saved.stat().st_size < 1.5 * tiny_qwen.TOKEN_BYTES * replies[0]["cached_tokens"] + 2 * tiny_qwen.STATE_BYTES


def test_a_reply_is_reused_only_for_the_same_seed_build_and_weights(tmp_path):
    folder, cache = tiny_qwen.write(tmp_path / "model"), tmp_path / "replies"
    with served(folder) as endpoint:
        assert [ask(endpoint, seed=seed, cache=cache).cached for seed in (0, 0, 1)] == [False, True, False]
        assert not ask(replace(endpoint, build="a later one"), cache=cache).cached
    with served(folder) as again:
        assert ask(again, cache=cache).cached
    with served(tiny_qwen.write(folder, seed=1)) as retrained:
        assert not ask(retrained, cache=cache).cached
    assert endpoint.prefixes.folder == again.prefixes.folder != retrained.prefixes.folder


@pytest.mark.usefixtures("either_build")
def test_the_runs_record_names_the_build_and_not_the_token(tmp_path, monkeypatch):
    monkeypatch.setattr(ServedPlanner, "read_prompts", lambda *_: None)
    planner = {"models": [{"id": str(tiny_qwen.write(tmp_path / "model"))}]}
    loaded = config.load(without_backends(tmp_path), {"planner": planner})[0]
    with closing(Servers(loaded, None, tmp_path, print)) as servers:
        endpoint, record = servers.start_all().planner.endpoint, servers.describe()
        built = json.loads(request(endpoint.prefixes.port, "/props", token=endpoint.token)[1])["build_info"]
    assert any(part in record["planner"]["build"] for part in (built[1:].partition("-")[0], built.partition("-")[2]))
    assert endpoint.token not in json.dumps(record)
