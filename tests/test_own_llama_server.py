"""A user's own llama-server. The stand-in answers as llama.cpp's does, and test_real_servers.py runs a real one."""

import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from agent import config
from agent.models.startup import start_planner
from tools.backends.llm import llama_cpp, servers
from tools.errors import BackendError

COMMON = "--slot-save-path PATH\n--cache-ram N\n--ctx-checkpoints N\n--api-key KEY (env: LLAMA_API_KEY)"
OLDER = f"{COMMON}\n--no-mmap"
NEWER = f"{COMMON}\n--load-mode MODE\n--spec-ngram-simple-size-n N"
NO_CARD = "  (none)"


@pytest.fixture
def program(tmp_path, monkeypatch):
    def made(options=NEWER, devices=NO_CARD, build=9000, status=0):
        answers = {"--help": options, "--list-devices": f"Available devices:\n{devices}"}
        path = tmp_path / "my llama-server"
        path.write_text(
            f"#!{sys.executable}\nimport os, sys\n"
            f"print({answers!r}.get(sys.argv[1], ''))\n"
            f"print(f'started as {{os.getpid()}}\\nversion: {build} (abc)', file=sys.stderr)\n"
            f"sys.exit({status} and 'libggml.so: cannot open shared object file')\n"
        )
        path.chmod(0o755)
        monkeypatch.setenv("AGENT_LLAMA_SERVER", str(path))
        return path

    return made


def flags(**settings):
    """Return each flag of the command with the word that follows it."""
    command = llama_cpp.chosen().command(llama_cpp.Launch(Path("a model.gguf"), "name", 1234, 8192, **settings))
    return dict(zip(command, [*command[1:], None], strict=True))


def test_a_program_is_used_only_when_it_is_named(program, monkeypatch):
    path = program()
    assert flags()[str(path)] == "--model"
    monkeypatch.setenv("PATH", str(path.rename(path.with_name("llama-server")).parent))
    monkeypatch.setenv("AGENT_LLAMA_SERVER", "")
    assert flags()[sys.executable] == "-m"


def test_it_listens_on_loopback_and_gives_each_prompt_the_whole_context(program):
    program()
    wanted = {"--host": "127.0.0.1", "--model": "a model.gguf", "--parallel": "2", "--ctx-size": "16384"}
    assert flags(rewinds=True).items() >= wanted.items()
    assert flags().items() >= {"--parallel": "1", "--ctx-size": "8192"}.items()


def test_tokens_are_drafted_only_if_the_model_can_take_them_back(program):
    program()
    assert "--spec-type" in flags(rewinds=True)
    assert "--spec-type" not in flags()


def test_an_older_build_gets_only_the_flags_that_it_knows(program):
    program(OLDER)
    assert {"--spec-type", "--load-mode", "--no-mmap"} & set(flags(rewinds=True)) == {"--no-mmap"}


@pytest.mark.parametrize(
    ("devices", "attention"),
    [
        (NO_CARD, "off"),
        ("  BLAS: OpenBLAS (0 MiB, 0 MiB free)", "off"),
        ("  BLAS: Accelerate (0 MiB, 0 MiB free)\n  MTL0: Apple M2 (10922 MiB, 10921 MiB free)", None),
    ],
)
def test_flash_attention_is_left_on_for_a_card(program, devices, attention):
    program(devices=devices)
    assert flags().get("--flash-attn") == attention


def test_saved_prompts_belong_to_one_build(program):
    versions = []
    for build in (9000, 9000, 9001):
        program(build=build)
        versions.append(llama_cpp.chosen().version)
    assert versions[0] == versions[1] != versions[2]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda program: program().unlink(), "no such program"),
        (lambda program: program(options="usage: llama-cli"), "not llama.cpp's llama-server"),
        (lambda program: program(status=1), "libggml.so: cannot open"),
        (lambda program: program().write_bytes(b"\0 for another processor"), "does not run"),
    ],
)
def test_a_wrong_program_is_named_once_and_costs_no_download(program, tmp_path, monkeypatch, spoil, cause):
    spoil(program)
    monkeypatch.setattr(servers, "fetch", lambda model: pytest.fail(f"{model.id} was downloaded"))
    with ExitStack() as stack, pytest.raises(BackendError, match=f"^AGENT_LLAMA_SERVER is .*{cause}[^\n]*$"):
        start_planner(config.load("cpu")[0], tmp_path / "log", stack, print)
