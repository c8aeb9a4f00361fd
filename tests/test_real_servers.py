"""Real llama.cpp and real vLLM. All but the last test use a model too small to plan well, and are about the servers."""

import json
import signal
import subprocess
import time
from contextlib import ExitStack
from urllib.parse import urlsplit

import jsonschema
import psutil
import pytest
from harness import ROOT, agent, command, save, write_manifest
from leaks import exposed
from signals import db, noise, part, rounds, step, voice
from test_llama_cpp import either_build  # noqa: F401

from agent import config
from agent.models.startup import start_planner
from agent.planner import grammar
from agent.planner.observation import Observation
from agent.runs.folder import RunFolder
from agent.trace import reader
from tools.backends.llm.chat import Chat, Prompt, said
from tools.backends.llm.probing import with_thinking_limit
from tools.backends.service import free_port, request
from tools.media.reading import read
from tools.registry import all_tools

pytestmark = pytest.mark.models

MODEL = """
[[planner.models]]
id = "HuggingFaceTB/SmolLM2-135M-Instruct"
files = ["*config.json", "model.safetensors", "tokenizer.json"]
quantise = "Q8_0"
guidance = { full_manual = false, examples = 2, inspections = 0, review = false }
"""
EMBEDDED = f'extends = "base"\n[planner]\nmax_tokens = 100\n[[planner.models]]\nid = "./not-downloaded"\n{MODEL}'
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
{MODEL}"""
OBSERVATION = Observation(("one", "two"), rounds([noise(0.1)] * 2, [step("reverse")]), all_tools())


def prepare(folder, settings):
    (folder / "tiny.toml").write_text(settings)
    save(noise(), folder / "a.wav")
    write_manifest(folder, {"id": "a", "audio": "a.wav", "instruction": "Turn it down 4 dB"})
    return ["--input", "test.jsonl", "--config", "tiny.toml", "--no-cache", "--max-attempts", "1"]


def assert_replies_kept_to_their_schemas(folder):
    calls = [event for event in reader.read(folder / "logs/test/items/a") if event.event == "model_call"]
    assert not [call.error for call in calls if call.error]
    whole = [call for call in calls if call.reply["finish_reason"] == "stop"]
    assert whole
    for call in whole:
        jsonschema.validate(json.loads(call.reply["text"]), call.request["response_format"]["json_schema"]["schema"])


def assert_every_schema_is_accepted(endpoint):
    def ask(schema, max_tokens):
        prompt = Prompt([], [said("user", "Reverse it.")])
        return Chat(endpoint, "planner").ask(prompt, schema, seed=0, max_tokens=max_tokens, emit=lambda _: None).text

    for schema, opening in [
        (grammar.revision(OBSERVATION, False, False), '{"steps":[{"tool":"'),
        (grammar.reading(OBSERVATION), '{"meaning":"'),
    ]:
        assert "".join(ask(schema, 40).split()).removeprefix("```json").startswith(opening)  # llama.cpp allows a fence


@pytest.mark.usefixtures("either_build")
def test_llama_cpp_serves_the_second_choice_and_keeps_its_prefix_between_runs(tmp_path):
    flags = prepare(tmp_path, EMBEDDED)
    assert "Using the second choice" in agent(tmp_path, *flags).stderr
    assert_replies_kept_to_their_schemas(tmp_path)
    planner = json.loads((tmp_path / "logs/test/run_meta.json").read_text())["models"]["planner"]
    assert len(planner["revision"]) == 40
    first = next(event for event in reader.read(tmp_path / "logs/test/items/a") if event.event == "model_call")
    with ExitStack() as stack:
        endpoint = start_planner(config.load(str(tmp_path / "tiny.toml"))[0], tmp_path / "log", stack, print).endpoint
        *fixed, last = first.request["messages"]
        reply = Chat(endpoint, "planner").ask(Prompt(fixed, [last]), None, seed=0, max_tokens=1, emit=lambda _: None)
        assert reply.prompt_tokens - reply.cached_tokens < 50
        assert_every_schema_is_accepted(endpoint)


@pytest.mark.usefixtures("either_build")
def test_a_model_that_rewinds_reads_a_scene_once_for_each_prompt_and_recovers_from_a_foreign_request(tmp_path):
    prepare(tmp_path, f"{EMBEDDED}rewinds = true\n")
    first, second = ([said("system", f"{word} " * 300)] for word in ("rubric", "plan"))
    with ExitStack() as stack:
        endpoint = start_planner(config.load(str(tmp_path / "tiny.toml"))[0], tmp_path / "log", stack, print).endpoint

        def tokens_read(fixed, text):
            prompt = Prompt(fixed, [said("user", text)])
            reply = Chat(endpoint, "planner").ask(prompt, None, seed=0, max_tokens=8, emit=lambda _: None)
            return reply.prompt_tokens - reply.cached_tokens

        scene = "dog " * 100
        assert all(100 < tokens_read(fixed, f"{scene}Cut it.") < 130 for fixed in (first, second))
        assert all(tokens_read(fixed, f"{scene}Mute it.") < 20 for fixed in (first, second))
        tokens_read([], "Something else.")
        assert all(tokens_read(fixed, f"{scene}Fade it.") < 130 for fixed in (first, second))
    assert not list(endpoint.prefixes.folder.glob(f"{endpoint.prefixes.port}.*"))


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_nothing_is_left_running_however_the_run_ends(tmp_path, how):
    run = psutil.Popen(command(*prepare(tmp_path, EMBEDDED)), cwd=tmp_path, stderr=subprocess.DEVNULL)
    while not (tmp_path / "logs/test/items/a/trace.jsonl").exists():
        assert run.poll() is None
        time.sleep(0.02)
    started = run.children(recursive=True)
    assert any("tools.backends.llm.llama_server" in each.cmdline() for each in started)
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
        port, body = urlsplit(endpoint.base_url).port, json.dumps({"prompt": "Hello", "max_tokens": 1}).encode()
        assert {request(port, path, body)[0] for path in ("/v1/completions", "/invocations", "/tokenize")} == {401}
        assert not exposed(endpoint.token, tmp_path) and endpoint.build.startswith("vLLM 0.")
        assert "thinking_token_budget" not in with_thinking_limit(endpoint, 10).dialect.thinking_limit  # no parser
        done = agent(tmp_path, *flags)
        assert "already up" in done.stderr
        assert "ignores JSON schemas" not in done.stderr
        assert_replies_kept_to_their_schemas(tmp_path)


def test_the_planner_of_the_small_config_edits_answers_and_reads_another_language(tmp_path, monkeypatch):
    monkeypatch.delenv("AGENT_CACHE_DIR")  # The converted model and its saved prompts take minutes to make again.
    planner = (ROOT / "configs/small.toml").read_text().partition("[[backends.")[0]
    (tmp_path / "planner.toml").write_text(planner)
    clip = read(save(voice(6), tmp_path / "a.wav"))
    requests = ["The opening 2 s should be 5 dB softer", "Ralentis-le à 80 % de sa vitesse", "How long is this?"]
    path = write_manifest(tmp_path, *({"id": n, "audio": "a.wav", "instruction": x} for n, x in enumerate(requests)))
    done = agent(tmp_path, "--input", path, "--config", "planner.toml", "--no-cache", timeout=1800)
    folder = RunFolder(tmp_path / "logs/test")
    assert [folder.result(name).status for name in "012"] == ["verified", "verified", "answered"], done.stdout
    softer, slower = read(folder.audio("0")), read(folder.audio("1"))
    assert db(part(softer, 0, 1.9)) - db(part(clip, 0, 1.9)) == pytest.approx(-5, abs=0.05)
    assert (part(softer, 3) == part(clip, 3)).all()
    assert slower.duration_s == pytest.approx(7.5, abs=0.05)
    assert "6" in folder.result("2").answers[0]
