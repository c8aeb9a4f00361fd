"""Read a checkpoint of float tensors in torch's older format, which is a series of pickles and then the numbers."""

import pickle
from collections import OrderedDict
from pathlib import Path
from typing import IO, Any

import numpy as np

from tools.audio.clip import Samples

HEADERS = 3


class _Reader(pickle.Unpickler):
    """It builds nothing but dictionaries and arrays, so that a file cannot run code."""

    def __init__(self, file: IO[bytes], storages: dict[str, Samples]) -> None:
        super().__init__(file)
        self._storages = storages

    def find_class(self, module: str, name: str) -> Any:
        known = {"OrderedDict": OrderedDict, "FloatStorage": np.float32, "_rebuild_tensor_v2": _view}
        if name not in known:
            raise pickle.UnpicklingError(f"a checkpoint may not hold {module}.{name}")
        return known[name]

    def persistent_load(self, identity: Any) -> Samples:
        _, kind, key, _, count, _ = identity
        return self._storages.setdefault(key, np.empty(count, kind))


def _view(storage: Samples, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], *_: object) -> Samples:
    size = storage.itemsize
    return np.ndarray(shape, storage.dtype, storage, offset * size, [stride * size for stride in strides])


def checkpoint(path: Path) -> Any:
    storages: dict[str, Samples] = {}
    with path.open("rb") as file:
        *_, contents, keys = [_Reader(file, storages).load() for _ in range(HEADERS + 2)]
        for key in keys:
            count = int.from_bytes(file.read(8), "little")
            storages[key][:] = np.frombuffer(file.read(4 * count), "<f4")
    return contents
