"""Read what people and models wrote, and say what is wrong with it."""

import json
from math import inf
from pathlib import Path

from pydantic import ValidationError

from tools.errors import InputError

MAX_INSTRUCTION_CHARACTERS = 2000


def explain(error: ValidationError) -> str:
    faults = [
        f"{'.'.join(map(str, fault['loc']))}: {fault['msg'].removeprefix('Value error, ')}".removeprefix(": ")
        for fault in error.errors()
    ]
    return "; ".join(faults[:6])


def decoded(path: Path, limit_mb: float = inf) -> str:
    """Read a text file in UTF-8, 16 or 32, with or without a byte order mark."""
    try:
        if path.stat().st_size > limit_mb * 1e6:
            raise InputError(f"{path} is larger than the limit of {limit_mb:g} MB")
        data = path.read_bytes()
        return data.decode(json.detect_encoding(data)).replace("\r\n", "\n").replace("\r", "\n")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8") from error
