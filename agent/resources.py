"""Locate the prompts and configs, which lie beside the code in a checkout and inside it in a wheel."""

import os
from functools import cache
from pathlib import Path

from agent.validation import decoded

PROMPTS_DIR = "AGENT_PROMPTS_DIR"  # A variable reaches every process that a run starts.
MAX_PROMPT_MB = 1


def shipped(folder: str) -> Path:
    package = Path(__file__).parent
    inside = package / "shipped" / folder
    return inside if inside.is_dir() else package.parent / folder


def prompt(name: str) -> str:
    """Return the text of a prompt's file: the user's own if there is one, or else the shipped one."""
    return _prompt(os.environ.get(PROMPTS_DIR, ""), name)


@cache
def _prompt(folder: str, name: str) -> str:
    return decoded(
        own if folder and (own := Path(folder, name)).is_file() else shipped("prompts") / name, MAX_PROMPT_MB
    )
