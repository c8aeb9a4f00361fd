"""Read a TOML file that a user may have written."""

import tomllib
from pathlib import Path
from typing import Any

from agent.validation import decoded, shallow

MOST_LEVELS = 32
MOST_DOTS = 1000  # on one line, since the parser takes quadratic time and memory over a dotted key
LIMIT_MB = 1


def read(path: Path) -> dict[str, Any]:
    """Return the file's values, or raise `ValueError` with what is wrong with its text."""
    return parsed(decoded(path, LIMIT_MB))


def parsed(text: str) -> dict[str, Any]:
    too_deep = ValueError(f"the values are nested more than the limit of {MOST_LEVELS} deep")
    if any(line.count(".") > MOST_DOTS for line in text.split("\n")):
        raise too_deep
    try:
        return shallow(tomllib.loads(text), MOST_LEVELS)
    except RecursionError:
        raise too_deep from None
