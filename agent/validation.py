"""Read what people and models wrote, and say what is wrong with it."""

import json
from math import inf
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from tools.errors import InputError, shortened

MAX_INSTRUCTION_CHARACTERS = 2000
MAX_DEPTH = 64  # A trace could be written with arguments some 200 deep, but not read again.
Value = TypeVar("Value")


def explain(error: ValidationError) -> str:
    faults = [
        f"{'.'.join(map(str, fault['loc']))}: {fault['msg'].removeprefix('Value error, ')}".removeprefix(": ")
        for fault in error.errors(include_url=False, include_context=False, include_input=False)[:6]
    ]
    return "; ".join(shortened(fault, 500) for fault in faults)


def shallow(value: Value, most_levels: int = MAX_DEPTH) -> Value:
    """Return a JSON or TOML value as it is, or raise ValueError if it is nested too deeply."""
    level: list[object] = [value]
    for _ in range(most_levels + 1):
        inside = [
            each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list | tuple)
        ]
        if not inside:
            return value
        level = list({id(member): member for each in inside for member in each}.values())
    raise ValueError(f"the values are nested more than the limit of {most_levels} deep")


def decoded(path: Path, limit_mb: float = inf, errors: str = "strict") -> str:
    """Read a text file in UTF-8, 16 or 32, with or without a byte order mark."""
    try:
        if path.stat().st_size > limit_mb * 1e6:
            raise InputError(f"{path} is larger than the limit of {limit_mb:g} MB")
        data = path.read_bytes()
        return data.decode(json.detect_encoding(data), errors).replace("\r\n", "\n").replace("\r", "\n")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8") from error
