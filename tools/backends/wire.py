"""Encode backend calls as JSON, with the samples of any clips beside it. Nothing is pickled."""

import dataclasses
import io
import json
import zipfile
from collections.abc import Callable
from typing import IO, Any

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
    write(value, packed := io.BytesIO())
    return packed.getvalue()


def write(value: Any, file: IO[bytes]) -> None:
    """Write what `np.savez` would, but a long clip block by block."""
    clips: list[Clip] = []

    def set_aside(clip: Clip) -> dict[str, int]:
        clips.append(clip)
        return {"$clip": len(clips) - 1, "rate_hz": clip.rate_hz}

    text = json.dumps(plain(value, set_aside))
    with zipfile.ZipFile(file, "w") as archive:
        with archive.open("json.npy", "w") as entry:
            np.save(entry, np.frombuffer(text.encode(), np.uint8))
        for number, clip in enumerate(clips):
            with archive.open(f"arr_{number}.npy", "w", force_zip64=True) as entry:
                _write_samples(clip, entry)


def _write_samples(clip: Clip, file: IO[bytes]) -> None:
    if not clip.is_long:
        np.save(file, clip.samples)
        return
    header = {"descr": "<f4", "fortran_order": False, "shape": (clip.channels, clip.frames)}
    np.lib.format.write_array_header_1_0(file, header)
    for view in (view for number in range(clip.channels) for view in clip.channel(number).views()):
        file.write(view.astype("<f4").tobytes())


def decode(data: bytes) -> Any:
    with np.load(io.BytesIO(data), allow_pickle=False) as packed:

        def revive(entry: dict[str, Any]) -> Any:
            return Clip(packed[f"arr_{entry['$clip']}"], entry["rate_hz"]) if "$clip" in entry else entry

        return json.loads(packed["json"].tobytes(), object_hook=revive)
