"""Convert a model's weights once, into the cache, for an engine that needs no torch."""

import inspect
import json
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from filelock import FileLock

from tools.backends.adapters import graphs
from tools.storage import cache_folder, digest, replacing

WEIGHTS = "model.safetensors"


def converted(weights: Path, convert: Callable[[Path], bytes]) -> Path:
    """Return the file that holds `convert(weights)`. It is made again if the weights or the converter change."""
    path = place_for(weights, convert)
    with FileLock(f"{path}.lock"):
        if not path.exists():
            data = convert(weights)
            with replacing(path) as draft:
                draft.write_bytes(data)
    return path


def place_for(weights: Path, convert: Callable[..., object]) -> Path:
    state, code = weights.stat(), [Path(inspect.getfile(each)).read_text("utf-8") for each in (convert, graphs)]
    key = digest(str(weights.resolve()), state.st_size, state.st_mtime_ns, code)
    return cache_folder("converted") / f"{convert.__name__}-{key[:16]}"


def config_of(folder: Path) -> dict[str, Any]:
    return dict(json.loads((folder / "config.json").read_bytes()))


def runs_in_torch(folder: Path, *needed: str) -> bool:
    """Return whether torch must run the model: on a card, or if it lacks a file that a conversion reads.

    CTranslate2 could use a card too, but it is built for another version of CUDA than the one that torch brings.
    """
    from ctranslate2 import get_cuda_device_count

    if not all((folder / name).exists() for name in (WEIGHTS, *needed)):
        return True
    if not (get_cuda_device_count() and find_spec("torch") and find_spec("transformers")):
        return False
    import torch

    return bool(torch.cuda.is_available())
