"""Read the settings of the MMAE judge's server, and find cards for it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from agent import toml_file
from agent.validation import explain
from tools.backends.cards import VISIBLE
from tools.backends.llm.servers import LanguageModel, Server
from tools.errors import BackendError, InputError


class JudgeServer(Server):
    format: Literal[1] = 1
    model: LanguageModel


def read(path: Path) -> JudgeServer:
    try:
        return JudgeServer.model_validate(toml_file.read(path))
    except ValueError as error:
        raise InputError(f"{path}: {explain(error) if isinstance(error, ValidationError) else error}") from error


def placed(server: JudgeServer, cards: Mapping[str, float]) -> JudgeServer:
    """Spread the judge over the fewest cards that hold it, unless its settings choose the cards."""
    if not server.gpu_gb or VISIBLE in server.env or any(flag.startswith(("--tensor", "-tp")) for flag in server.flags):
        return server
    largest = sorted(cards, key=lambda card: -cards[card])
    for count in (1, 2, 4):  # The model's attention heads must divide evenly among the cards.
        if len(largest) >= count and count * cards[largest[count - 1]] >= server.gpu_gb:
            flags = [*server.flags, "--tensor-parallel-size", str(count)]
            return server.model_copy(update={"flags": flags, "env": {VISIBLE: ",".join(largest[:count])} | server.env})
    have = " and ".join(f"{gb:.0f} GiB" for gb in cards.values()) or "no card"
    raise BackendError(
        f"the judge needs {server.gpu_gb:g} GiB of GPU memory, on one, two or four cards, and this machine has {have}. "
        "Run `scripts/serve --judge` on another, and give its address with --judge-url"
    )
