"""Convert a model's weights once, into the cache, for an engine that needs no torch.

The libraries' own converters load the model in torch, which is an optional extra of about 900 MB with transformers.
"""

import inspect
import json
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from filelock import FileLock

from tools.backends.adapters import graphs
from tools.backends.stamps import stamp
from tools.storage import DRAFT, cache_folder, digest, temporary_folder

WEIGHTS = "model.safetensors"


def converted(weights: Path, convert: Callable[[Path, Path], None]) -> Path:
    """Return the file or folder that `convert(weights, destination)` writes. It is made again if either changes."""
    code = [Path(inspect.getfile(each)).read_text("utf-8") for each in (convert, graphs)]
    key = digest(str(weights.resolve()), stamp(weights), code)
    place = cache_folder("converted") / f"{convert.__name__}-{key[:16]}"
    with FileLock(f"{place}.lock"):
        if not place.exists():
            with temporary_folder(DRAFT, inside=place.parent) as scratch:
                convert(weights, scratch / "draft")
                (scratch / "draft").rename(place)
    return place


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
