"""Identify what a result was made with, besides its item and settings, so that a resumed run does not mix results."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

import agent
import tools
from agent.config import Config
from agent.resources import shipped
from agent.runs import software
from tools.backends.llm.chat import Endpoint, listed_models
from tools.backends.llm.servers import Server
from tools.backends.models import stored_identity
from tools.backends.workers.launch import Binding
from tools.errors import AgentError
from tools.media.sound_library import Library
from tools.storage import digest, file_sha256

CODE = "code"
LISTING_TIMEOUT_S = 3
MadeWith = dict[str, str]  # a digest for each thing, by a name that a message can use


def of(config: Config, library: Library | None, planning: bool) -> MadeWith:
    """Start no model, and leave out what cannot be known without one, such as weights that are not here yet."""
    found = {CODE: code(), "packages": digest(software.packages())}
    if library:
        found["library sounds"] = library.digest
    bindings = [binding for own in config.backends.values() for binding in own]
    models = [model for binding in bindings for model in binding.models]
    found |= {f"code of {each.adapter}": file_sha256(path) for each in bindings for path in _own_source(each)}
    if planning:
        found["prompts"] = digest(software.prompts())
        for role, server in (("planner", config.planner), ("captioner", config.captioner)):
            if not server.base_url:
                models += getattr(config, role).models
            elif served := _served(server, server.base_url):
                found[f"weights behind the {role}'s address"] = served
    return found | {f"weights of {each.id}": known for each in models if (known := stored_identity(each))}


def differences(then: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """Name what has changed. A result that does not name its code was made by an earlier release."""
    return [name for name in now if then.get(name, None if name == CODE else now[name]) != now[name]]


@cache
def code() -> str:
    """Hash the source, since a commit says nothing of uncommitted changes, and an installed package has none."""
    folders = [Path(package.__path__[0]) for package in (agent, tools)]
    files = [
        path
        for folder in folders
        for path in sorted(folder.rglob("*.py"))
        if "shipped" not in path.relative_to(folder).parts
    ]
    return digest([file_sha256(path) for path in (*files, shipped("configs") / "models/catalogue.toml")])


def _own_source(binding: Binding) -> Iterator[Path]:
    """Yield the file of a user's own adapter, without importing it."""
    name = binding.adapter.partition(":")[0].replace(".", "/")
    if not name.startswith("tools/backends/"):
        folders = [*binding.env.get("PYTHONPATH", "").split(os.pathsep), *sys.path]
        yield from [path for folder in folders if (path := Path(folder, f"{name}.py")).is_file()][:1]


def _served(server: Server, base_url: str) -> str | None:
    """Hash what a server says of its model. vLLM names the weights in `root`, and llama.cpp sizes them in `meta`."""
    with suppress(AgentError):
        listed = listed_models(Endpoint(base_url, "", api_key_env=server.api_key_env, timeout_s=LISTING_TIMEOUT_S))
        if chosen := [each for each in listed if server.model_name in (None, each["id"])]:
            return digest([(each["id"], each.get("root"), each.get("meta")) for each in chosen])
    return None
