"""Read a TOML file that a user may have written."""

import tomllib
from pathlib import Path
from typing import Any

from agent.validation import decoded

MOST_LEVELS = 32
MOST_DOTS = 1000  # on one line, since the parser takes quadratic time and memory over a dotted key
LIMIT_MB = 1


def read(path: Path) -> dict[str, Any]:
    """Return the file's values, or raise `ValueError` with what is wrong with its text."""
    return parsed(decoded(path, LIMIT_MB))


def parsed(text: str) -> dict[str, Any]:
    too_deep = ValueError(f"its tables or lists are nested more than {MOST_LEVELS} deep")
    if any(line.count(".") > MOST_DOTS for line in text.split("\n")):
        raise too_deep
    try:
        values = tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    level: list[Any] = [values]
    for _ in range(MOST_LEVELS + 1):
        containers = (
            each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list)
        )
        level = [inner for container in containers for inner in container]
    if level:
        raise too_deep
    return values
