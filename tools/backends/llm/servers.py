"""Start a server that speaks the OpenAI API: llama.cpp, or vLLM."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from tools.backends.llm import llama_cpp
from tools.backends.llm.chat import Endpoint, public_url, served_models
from tools.backends.llm.prefixes import Prefixes
from tools.backends.llm.probing import probed
from tools.backends.models import Model, Settings, fetch, resolved
from tools.backends.service import HOST, Service, free_port, healthy
from tools.errors import BackendError
from tools.storage import cache_folder, digest, replacing

Notify = Callable[[str], None]
MOST_NAMES = 30


class LanguageModel(Model):
    quantise: Literal["Q4_0", "Q8_0"] | None = None  # for a checkpoint that has no GGUF file
    projector: str | None = None  # which of its files is the audio encoder, for llama.cpp
    # Whether llama.cpp can take back the model's last tokens, which is not so with recurrent or sliding-window layers.
    rewinds: bool = False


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


@contextmanager
def serving(server: Server, model: LanguageModel, log: Path, notify: Notify) -> Iterator[Endpoint]:
    port = server.port if server.kind == "vllm" else free_port()
    base_url = f"http://{HOST}:{port}/v1"
    if server.kind == "vllm" and healthy(port):
        if model.id not in (names := served_models(server.endpoint(base_url, ""))):
            raise BackendError(f"port {port} is taken by a server of {', '.join(names)}, not of {model.id}")
        notify(f"Using the vLLM server that is already up on port {port}.")
        yield server.endpoint(base_url, model.id)
        return
    prefixes, env = None, server.env
    if server.kind == "vllm":
        require_vllm(server)
        command = vllm_command(server, model.id, folder := fetch(model))
        # vLLM compiles kernels with programs that pip puts beside its Python.
        env = {"PATH": os.pathsep.join([str(Path(command[0]).parent), os.environ.get("PATH", "")])} | env
        notify(f"Starting {model.id} in vLLM, which takes some minutes (log: {log}).")
    else:
        build = llama_cpp.chosen()  # This comes first, so that a wrong program costs no download.
        file = _gguf(model, folder := fetch(model))
        launch = llama_cpp.Launch(file, model.id, port, server.context_tokens)
        if model.projector:  # llama.cpp saves no state for such a model, and its prompts are short
            launch = replace(launch, projector=folder / model.projector)
        else:
            # A saved state opens only with the same number of slots, and the same kind of attention.
            layout = model.rewinds, "flash attention only on a card"
            kept = cache_folder(f"prefixes/{digest(str(file), file.stat().st_size, build.version, *layout)[:12]}")
            prefixes = Prefixes(port, kept, server.prefix_cache_mb, server.start_timeout_s)
            launch = replace(launch, prefixes=kept, rewinds=model.rewinds)
        command = build.command(launch)
        notify(f"Starting {model.id} in {build.name}.")
    with Service(model.id, command, port, log, restarts=2 if server.kind == "embedded" else 0, env=env) as service:
        service.wait_until_ready(server.start_timeout_s)
        try:
            yield replace(server.endpoint(base_url, model.id, resolved(model, folder)), prefixes=prefixes)
        finally:
            if prefixes:
                prefixes.forget_slots()


def vllm_command(server: Server, name: str, folder: Path) -> list[str]:
    return [
        *(server.python or sys.executable, "-m", "vllm.entrypoints.launchers.api_server.entry"),
        *("--host", HOST, "--port", str(server.port), "--model", str(folder), "--served-model-name", name),
        *("--max-model-len", str(server.context_tokens)),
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

    file = cache_folder("gguf") / f"{Path(model.id).name}-{digest(str(folder))[:12]}-{model.quantise}.gguf"
    with FileLock(file.with_suffix(".lock")):
        if not file.exists():
            with replacing(file) as draft:
                # Convert in a separate process, so that its gigabytes of memory are freed afterwards.
                command = [sys.executable, "-m", "tools.backends.llm.quantise", str(folder), str(draft), model.quantise]
                if subprocess.run(command, check=False).returncode:
                    raise BackendError(f"{model.id} could not be converted to GGUF")
    return file
