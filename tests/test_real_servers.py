"""Real llama.cpp and real vLLM, with a model too small to plan well: these tests are about the servers."""

import json
import signal
import subprocess
import time
from contextlib import ExitStack

import jsonschema
import psutil
import pytest
from agent.planning.narrowing import narrowed
from harness import ROOT, agent, command, save, write_manifest
from signals import noise, rounds, step

from agent import config
from agent.audit import trace
from agent.batch.servers import start_planner
from agent.planning import schemas
from agent.planning.brief import Brief
from tools.backends.chat import Chat, Prompt, said
from tools.backends.service import free_port
from tools.registry import all_tools

pytestmark = pytest.mark.models

MODEL = """
[[planner.models]]
id = "HuggingFaceTB/SmolLM2-135M-Instruct"
files = ["*config.json", "model.safetensors", "tokenizer.json"]
quantise = "Q8_0"
guidance = { staged = true, narrow = true }
"""
EMBEDDED = f'extends = "base"\n[[planner.models]]\nid = "./not-downloaded"\n{MODEL}'
VLLM_PYTHON = ROOT / ".venv-vllm/bin/python"
VLLM = f"""extends = "base"
[planner]
kind = "vllm"
python = "{VLLM_PYTHON}"
port = {free_port()}
context_tokens = 8192
max_tokens = 100
flags = ["--dtype", "float32", "--enforce-eager"]
[planner.env]
VLLM_CPU_KVCACHE_SPACE = "1"
VLLM_CPU_OMP_THREADS_BIND = "nobind"
VLLM_HOST_IP = "127.0.0.1"
GLOO_SOCKET_IFNAME = "lo"
VLLM_NO_USAGE_STATS = "1"
{MODEL}"""
BRIEF = Brief(("one", "two"), rounds([noise(0.1)] * 2, [step("reverse")]), all_tools())


def prepare(folder, settings):
    (folder / "tiny.toml").write_text(settings)
    save(noise(), folder / "a.wav")
    write_manifest(folder, {"id": "a", "audio": "a.wav", "instruction": "Turn it down 4 dB"})
    return ["--input", "test.jsonl", "--config", "tiny.toml", "--no-cache"]


def assert_replies_kept_to_their_schemas(folder):
    calls = [event for event in trace.read(folder / "logs/test/items/a") if event.event == "model_call"]
    assert not [call.error for call in calls if call.error]
    whole = [call for call in calls if call.reply["finish_reason"] == "stop"]
    assert whole
    for call in whole:
        jsonschema.validate(json.loads(call.reply["text"]), call.request["response_format"]["json_schema"]["schema"])


def assert_every_schema_is_accepted(endpoint):
    def ask(schema, max_tokens):
        prompt = Prompt([], [said("user", "Reverse it.")])
        return Chat(endpoint, "planner").ask(prompt, schema, seed=0, max_tokens=max_tokens, emit=lambda _: None).text

    opening = "".join(ask(schemas.patch(BRIEF, ["r2a"]), 60).split()).removeprefix("```json")
    assert opening.startswith('{"steps":[{"meets":"r2a","tool":"')
    assert opening.split('"')[9] in BRIEF.choices
    for card in BRIEF.cards.values():
        request = next(iter(card.examples))
        assert ask(narrowed(card, BRIEF, request), 2).lstrip()[0] in "{`"  # llama.cpp allows a code fence


def test_the_embedded_server_is_the_second_choice_and_keeps_its_prefix_between_runs(tmp_path):
    flags = prepare(tmp_path, EMBEDDED)
    assert "Using the second choice" in agent(tmp_path, *flags).stderr
    assert_replies_kept_to_their_schemas(tmp_path)
    planner = json.loads((tmp_path / "logs/test/run_meta.json").read_text())["models"]["planner"]
    assert len(planner["revision"]) == 40
    choosing = next(event for event in trace.read(tmp_path / "logs/test/items/a") if event.event == "model_call")
    assert choosing.reply["prompt_tokens"] < 3000
    with ExitStack() as stack:
        endpoint = start_planner(config.load(str(tmp_path / "tiny.toml"))[0], tmp_path / "log", stack, print).endpoint
        *fixed, request = choosing.request["messages"]
        reply = Chat(endpoint, "planner").ask(Prompt(fixed, [request]), None, seed=0, max_tokens=1, emit=lambda _: None)
        assert reply.prompt_tokens - reply.cached_tokens < 30
        assert_every_schema_is_accepted(endpoint)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_nothing_is_left_running_however_the_run_ends(tmp_path, how):
    run = psutil.Popen(command(*prepare(tmp_path, EMBEDDED)), cwd=tmp_path, stderr=subprocess.DEVNULL)
    while not (tmp_path / "logs/test/items/a/trace.jsonl").exists():
        assert run.poll() is None
        time.sleep(0.02)
    started = run.children(recursive=True)
    assert any("tools.backends.llama_server" in each.cmdline() for each in started)
    run.send_signal(how)
    assert run.wait(60) == (-how if how == signal.SIGKILL else 130)
    deadline = time.monotonic() + 30
    while left := [each for each in started if is_alive(each)]:
        assert time.monotonic() < deadline, left
        time.sleep(0.1)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.vllm
@pytest.mark.skipif(not VLLM_PYTHON.exists(), reason="scripts/test installs vLLM's CPU build, on Linux x86-64")
def test_vllm_accepts_our_requests_and_our_whole_schema(tmp_path):
    flags = prepare(tmp_path, VLLM)
    with ExitStack() as stack:
        endpoint = start_planner(config.load(str(tmp_path / "tiny.toml"))[0], tmp_path / "log", stack, print).endpoint
        assert_every_schema_is_accepted(endpoint)
        done = agent(tmp_path, *flags)
        assert "already up" in done.stderr
        assert "ignores JSON schemas" not in done.stderr
        assert_replies_kept_to_their_schemas(tmp_path)
