"""Find the layer that a step added or separated in the audio as it is now, so that it can be edited alone."""

import numpy as np

from tools.audio import stems, timemap
from tools.audio.clip import Clip
from tools.audio.levels import level_db
from tools.audio.spans import Span
from tools.audio.stretch import stretched
from tools.audio.take import Take
from tools.scene.target import Target
from tools.scene.workspace import Product, Workspace

SAME_DB = -50


def holder(workspace: Workspace, target: Target) -> Product | None:
    """Return the latest product that knows the layer at which the target points, if it points at one."""
    if not target.step or target.content or target.part not in (None, "added"):
        return None
    return next((each for each in reversed(workspace.products.values()) if target.step in each.layers), None)


def stem(product: Product, step_id: str, now: Take) -> Clip:
    """Carry the layer through the later steps, by the time map.

    Where they changed more than the level, the layer and the rest as they were say how to divide what is there now.
    """
    clip, samples = now.clip, np.zeros(now.clip.samples.shape, np.float32)
    (start, layer), then = product.layers[step_id], product.take
    for old, new, backwards in _pairs(timemap.sliced(then.pieces, layer.whole.shifted(start)), now):
        own, mix = (_fitted(each, clip[new], backwards) for each in (layer[old], then.clip[old.shifted(start)]))
        gain = float(np.vdot(clip[new].samples, mix.samples) / max(float(np.vdot(mix.samples, mix.samples)), 1e-20))
        if level_db(mix.holding(clip[new].samples - gain * mix.samples)) < level_db(clip[new]) + SAME_DB:
            found = gain * own.samples
        else:
            found = stems.masked_like(clip[new], own, mix.holding(mix.samples - own.samples)).samples
        samples[:, new.start : new.end] = found
    return clip.holding(samples)


def _pairs(then: timemap.TimeMap, now: Take) -> list[tuple[Span, Span, bool]]:
    """Return where each stretch of the earlier audio lay and lies, and whether it was turned round."""
    found = {timemap.in_common(old, new) for new in now.pieces for old in then if _descends(new, old)}
    return sorted(filter(None, found), key=lambda each: (-each[1].frames, each))


def _descends(new: timemap.Piece, old: timemap.Piece) -> bool:
    return new.origin.source == old.origin.source and new.origin.copy.startswith(old.origin.copy)


def _fitted(old: Clip, like: Clip, backwards: bool) -> Clip:
    old = old.converted(like.rate_hz, like.channels)
    old = old.holding(old.samples[:, ::-1].copy()) if backwards else old
    return old.fitted(like.frames) if abs(old.frames - like.frames) <= 2 else stretched(old, like.frames)
