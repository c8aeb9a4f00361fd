"""Free and measure a worker's GPU memory. Nothing here imports torch: a model that uses it has done so."""

import gc
import json
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

Result = TypeVar("Result")
CONTEXT_GB = 0.5  # CUDA takes this much for each process, beyond what torch counts, even with the model unloaded.
SHORTEST_WINDOW_S = 4


def _cuda() -> Any:
    torch = sys.modules.get("torch")
    return torch.cuda if torch and torch.cuda.is_initialized() else None


def release() -> None:
    """Hand back what torch keeps for its next call, which the other models on the card may need."""
    if cuda := _cuda():
        cuda.empty_cache()


def with_shorter_windows(window_s: float, attempt: Callable[[float], Result]) -> Result:
    """Call `attempt` with a window length, and halve that for as long as the card runs out of memory."""
    while True:
        try:
            return attempt(window_s)
        except RuntimeError as error:
            is_memory = "out of memory" in str(error) or "_ALLOC_FAILED" in str(error)
            if not is_memory or window_s <= SHORTEST_WINDOW_S:
                raise
        gc.collect()  # This comes after the handler, whose traceback holds on to the tensors.
        release()
        window_s = max(SHORTEST_WINDOW_S, window_s / 2)
        print(f"Out of GPU memory. Trying windows of {window_s:.1f} s.", file=sys.stderr, flush=True)


def recorded_gb(path: Path) -> float:
    """Return the most memory that a worker has been measured to use, or 0 if there is no readable record."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        return float(json.loads(path.read_bytes())["peak_gb"])
    return 0


def record_peak(path: Path) -> None:
    peak_gb = round(cuda.max_memory_allocated() / 2**30 + CONTEXT_GB, 1) if (cuda := _cuda()) else 0
    if peak_gb > recorded_gb(path):
        with suppress(OSError):  # A reply is worth more than its measurement.
            path.write_text(json.dumps({"format": 1, "peak_gb": peak_gb}))
