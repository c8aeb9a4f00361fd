"""Encode backend calls as JSON, with the samples of any clips beside it. Nothing is pickled."""

import dataclasses
import io
import json
from collections.abc import Callable
from typing import Any

import numpy as np

from tools.audio.clip import Clip


def plain(value: Any, for_clip: Callable[[Clip], Any]) -> Any:
    """Convert `value` to JSON values, replacing each clip with what `for_clip` returns for it."""
    if isinstance(value, Clip):
        return for_clip(value)
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {key: plain(each, for_clip) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each, for_clip) for each in value]
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def encode(value: Any) -> bytes:
    arrays: list[Any] = []

    def set_aside(clip: Clip) -> dict[str, int]:
        arrays.append(clip.samples)
        return {"$clip": len(arrays) - 1, "rate_hz": clip.rate_hz}

    text, packed = json.dumps(plain(value, set_aside)), io.BytesIO()
    np.savez(packed, *arrays, json=np.frombuffer(text.encode(), np.uint8))
    return packed.getvalue()


def decode(data: bytes) -> Any:
    with np.load(io.BytesIO(data), allow_pickle=False) as packed:

        def revive(entry: dict[str, Any]) -> Any:
            return Clip(packed[f"arr_{entry['$clip']}"], entry["rate_hz"]) if "$clip" in entry else entry

        return json.loads(packed["json"].tobytes(), object_hook=revive)
