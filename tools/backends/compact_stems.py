"""Make a separator's reply small enough to store. A replay needs it exactly, so the run uses this form too."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tools.audio.clip import Clip
from tools.audio.levels import level_db

REMAINDER = "remainder"  # This stands for the stem that is the mix less the other stem.
# Stems are rounded to this many bits below the mix's peak. The error is far smaller than any separator's own.
BITS = 15
FINEST_STEP = 2.0**-23  # FLAC holds no finer one.


def compacted(stems: Mapping[str, Clip], mix: Clip) -> dict[str, Any]:
    """Round the stems, so that they compress. If they add up to the mix, only the quieter one is needed."""
    step = max(FINEST_STEP, 2.0 ** (np.frexp(mix.peak)[1] - BITS))
    if not _add_up(stems["target"], stems["rest"], mix, step):
        return {**stems, "target": _rounded(stems["target"], step), "rest": _rounded(stems["rest"], step)}
    louder, quieter = sorted(("target", "rest"), key=lambda name: -level_db(stems[name]))
    return {**stems, louder: REMAINDER, quieter: _rounded(stems[quieter], step)}


def restored(stems: Mapping[str, Any], mix: Clip) -> dict[str, Any]:
    for name, other in (("target", "rest"), ("rest", "target")):
        if stems[name] == REMAINDER:
            return {**stems, name: mix.holding(mix.samples - stems[other].samples)}
    return dict(stems)


def _add_up(one: Clip, other: Clip, mix: Clip, step: float) -> bool:
    if any((stem.rate_hz, stem.samples.shape) != (mix.rate_hz, mix.samples.shape) for stem in (one, other)):
        return False
    return bool(np.abs(one.samples + other.samples - mix.samples).max(initial=0) <= step)


def _rounded(stem: Clip, step: float) -> Clip:
    # Adding zero turns -0 into 0, which is all that an integer can hold.
    return stem.holding(np.rint(stem.samples / np.float32(step)) * np.float32(step) + np.float32(0))
