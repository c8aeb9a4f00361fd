"""Start a server that speaks the OpenAI API: llama.cpp, or vLLM."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from tools.backends import memory, tokens
from tools.backends.capabilities import Content
from tools.backends.llm import llama_cpp
from tools.backends.llm.chat import Endpoint, public_url, served_models
from tools.backends.llm.prefixes import Prefixes
from tools.backends.llm.probing import probed
from tools.backends.llm.transport import api_key
from tools.backends.models import Model, Settings, fetch, local_stamp, resolved
from tools.backends.service import HOST, Service, free_port, healthy, request, sharing_our_code
from tools.backends.stamps import stamp
from tools.errors import BackendError
from tools.storage import cache_folder, digest, replacing

Notify = Callable[[str], None]
MOST_NAMES = 30
VLLM_KEY = "VLLM_API_KEY"
# Otherwise vLLM looks for the machine's outward address, and its processes listen for each other on that.
VLLM_ON_LOOPBACK = {"VLLM_HOST_IP": HOST, "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}


class LanguageModel(Model):
    quantise: Literal["Q4_0", "Q8_0"] | None = None  # for a checkpoint that has no GGUF file
    projector: str | None = None  # which of its files is the audio encoder, for llama.cpp
    hears: list[Content] | None = Field(None, min_length=1, exclude_if=lambda hears: not hears)  # by default, all
    # Whether llama.cpp can take back the model's last tokens, which is not so with recurrent or sliding-window layers.
    rewinds: bool = False
    least_memory_gb: NonNegativeFloat = Field(0, exclude_if=lambda gb: not gb)  # that the machine must have

    def require_runnable(self) -> None:
        memory.require(self.least_memory_gb, self.id)


class Server(Settings):
    """`base_url` names a server that is already running. Without it, one of `kind` is started."""

    kind: Literal["embedded", "vllm"] = "embedded"
    base_url: str | None = None
    model_name: str | None = None
    api_key_env: str = "AGENT_LLM_API_KEY"
    extra_body: dict[str, Any] = {}
    context_tokens: PositiveInt = 4096
    prefix_cache_mb: PositiveInt = 4000
    request_timeout_s: PositiveFloat = 300
    start_timeout_s: PositiveFloat = 1800
    port: int = 8000  # used by vLLM only; the embedded server takes a free port
    python: str | None = None
    flags: list[str] = []
    env: dict[str, str] = {}
    gpu_gb: NonNegativeFloat = 0

    def endpoint(self, base_url: str, name: str, model: Model | None = None) -> Endpoint:
        return Endpoint(base_url, name, model, self.api_key_env, self.extra_body, self.request_timeout_s)


def external(
    server: Server, base_url: str, notify: Notify = lambda _: None, hardest_schema: Mapping[str, Any] | None = None
) -> Endpoint:
    """Connect to a server that is already running, and find out what it accepts."""
    names = served_models(server.endpoint(base_url, ""))
    listed = ", ".join(names[:MOST_NAMES]) + (f" and {len(names) - MOST_NAMES} more" if names[MOST_NAMES:] else "")
    if not server.model_name and len(names) != 1:  # The first of several may be paid for, or have closed weights.
        raise BackendError(
            f"{public_url(base_url)} lists {f'{len(names)} models ({listed})' if names else 'no model'}: "
            "name one with --llm-model, or model_name in the config"
        )
    name = server.model_name or names[0]
    # A name that is not listed is still tried, since servers also take short forms and suffixes.
    remark = f"The server does not list {name}; it lists {listed}." if len(names) > 1 and name not in names else ""
    try:
        endpoint = probed(server.endpoint(base_url, name), hardest_schema)
    except BackendError as error:
        raise BackendError(f"{error}\n{remark}".strip()) from None
    if remark:
        notify(remark)
    if refused := endpoint.dialect.refused:
        notify(f"The server of {name} refuses {' and '.join(refused)}, so requests are sent without.")
    return endpoint


def serving(server: Server, model: LanguageModel, log: Path, notify: Notify) -> AbstractContextManager[Endpoint]:
    return (_vllm if server.kind == "vllm" else _llama_cpp)(server, model, log, notify)


@contextmanager
def _llama_cpp(server: Server, model: LanguageModel, log: Path, notify: Notify) -> Iterator[Endpoint]:
    build = llama_cpp.chosen()  # This comes first, so that a wrong program costs no download.
    file, port = _gguf(model, folder := fetch(model)), free_port()
    launch = llama_cpp.Launch(file, model.id, port, server.context_tokens)
    identity = digest(build.stamp, stamp(file), local_stamp(model))[:16]
    with ExitStack() as stack:
        token, prefixes = stack.enter_context(tokens.issued(port)), None
        if model.projector:  # llama.cpp saves no state for such a model, and its prompts are short
            launch = replace(launch, projector=folder / model.projector)
        else:
            # A saved state opens only with the same build and number of slots.
            kept = cache_folder("prefixes") / digest(build.version, identity, model.rewinds)[:12]
            kept.mkdir(exist_ok=True)
            prefixes = Prefixes(port, kept, server.prefix_cache_mb, server.start_timeout_s, token)
            stack.callback(prefixes.forget_slots)
            launch = replace(launch, prefixes=kept, rewinds=model.rewinds)
        notify(f"Starting {model.id} in {build.name}.")
        env = server.env | {llama_cpp.KEY_VARIABLE: token}
        service = stack.enter_context(Service(model.id, build.command(launch), port, log, restarts=2, env=env))
        service.wait_until_ready(server.start_timeout_s)
        endpoint = server.endpoint(local_url(port), model.id, resolved(model, folder))
        yield replace(endpoint, prefixes=prefixes, build=build.version, stamp=identity, token=token)


@contextmanager
def _vllm(server: Server, model: LanguageModel, log: Path, notify: Notify) -> Iterator[Endpoint]:
    port = server.port
    if healthy(port):
        if model.id not in (names := served_models(server.endpoint(local_url(port), ""))):
            raise BackendError(f"port {port} is taken by a server of {', '.join(names)}, not of {model.id}")
        notify(f"Using the vLLM server that is already up on port {port}.")
        yield server.endpoint(local_url(port), model.id)
        return
    require_vllm(server)
    command = vllm_command(server, model.id, folder := fetch(model))
    notify(f"Starting {model.id} in vLLM, which takes some minutes (log: {log}).")
    has_own_key = VLLM_KEY in server.env or any(flag.startswith("--api-key") for flag in server.flags)
    with ExitStack() as stack:
        token = stack.enter_context(tokens.issued(port, api_key(server.api_key_env) if has_own_key else ""))
        # vLLM compiles kernels with programs that pip puts beside its Python.
        env = {"PATH": os.pathsep.join([str(Path(command[0]).parent), os.environ.get("PATH", "")])}
        env |= VLLM_ON_LOOPBACK | server.env
        env |= sharing_our_code(stack, env) | {VLLM_KEY: token, tokens.VARIABLE: token}
        stack.enter_context(Service(model.id, command, port, log, env=env)).wait_until_ready(server.start_timeout_s)
        version = json.loads(request(port, "/version", timeout_s=60, token=token)[1]).get("version")
        endpoint = server.endpoint(local_url(port), model.id, resolved(model, folder))
        identity = digest(server.flags, local_stamp(model))[:16]
        yield replace(endpoint, build=f"vLLM {version}", stamp=identity, token=token)


def local_url(port: int) -> str:
    return f"http://{HOST}:{port}/v1"


def vllm_command(server: Server, name: str, folder: Path) -> list[str]:
    return [
        *(server.python or sys.executable, "-m", "vllm.entrypoints.launchers.api_server.entry"),
        *("--host", HOST, "--port", str(server.port), "--model", str(folder), "--served-model-name", name),
        *("--max-model-len", str(server.context_tokens)),
        *("--middleware", "tools.backends.llm.vllm_gate.Gate"),
        # Otherwise a constrained reply can trail off into whitespace until the token limit.
        *("--structured-outputs-config", '{"backend": "xgrammar", "disable_any_whitespace": true}'),
        *server.flags,
    ]


def require_vllm(server: Server) -> None:
    """Check that vLLM is installed, before any weights are downloaded."""
    python, probe = server.python or sys.executable, "import importlib.util as u; exit(not u.find_spec('vllm'))"
    if not Path(python).exists() or subprocess.run([python, "-c", probe], check=False).returncode:
        raise BackendError(f'vLLM is not installed for {python}: pip install ".[vllm]", or use --config cpu')


def _gguf(model: LanguageModel, folder: Path) -> Path:
    if not model.quantise:
        files = sorted(p for pattern in model.files or ["*"] for p in folder.glob(pattern) if p.suffix == ".gguf")
        if files := [file for file in files if file.name != model.projector]:
            return files[0]
        raise BackendError(f"{model.id} has no .gguf file, and no `quantise` setting")
    from filelock import FileLock

    source = digest(f"{folder}{local_stamp(model)}")[:12]
    file = cache_folder("gguf") / f"{Path(model.id).name}-{source}-{model.quantise}.gguf"
    with FileLock(file.with_suffix(".lock")):
        if not file.exists():
            with replacing(file) as draft:
                # Convert in a separate process, so that its gigabytes of memory are freed afterwards.
                command = [sys.executable, "-m", "tools.backends.llm.quantise", str(folder), str(draft), model.quantise]
                if subprocess.run(command, check=False).returncode:
                    raise BackendError(f"{model.id} could not be converted to GGUF")
    return file
