"""Find a layer in the audio as it is now, so that it can be edited alone.

A layer is what a step added or separated, or an input that is mixed with others.
"""

import operator
from functools import reduce
from itertools import starmap
from typing import NamedTuple

import numpy as np

from tools.audio import spectra, splice, stems, timemap
from tools.audio.clip import Clip, Samples
from tools.audio.copy_on_write import patched
from tools.audio.levels import level_db
from tools.audio.spans import Span, union
from tools.audio.stretch import stretched
from tools.audio.take import Take
from tools.locate.locator import Locator
from tools.scene import tracked
from tools.scene.target import Target
from tools.scene.workspace import Layer, Product, Workspace

SAME_DB = -50
SLIGHT_DB = -15  # Of a smaller change, such as the fade at a cut, only the difference is divided.


class LayerStem(NamedTuple):
    clip: Clip  # as long as the mix
    names: list[str]  # the steps and the input under which it is known


def name_of(locator: Locator, target: Target) -> str | None:
    """Return the step or the input whose layer the target points at, if it points at one."""
    if target.content or target.part not in (None, "added"):
        return None
    if target.step:
        return target.step if _holder(locator.workspace, target.step) else None
    return target.input if target.input and target.input != locator.track and _mixed_in(locator) else None


def speaker_of(locator: Locator, target: Target) -> str | None:
    """Return the layer of the speaker whom the target names, if they have a microphone of their own."""
    scene = locator.scenes()[0] if target.name or target.speaker else None
    name = scene.speaker(target.name, target.speaker) if isinstance(scene, tracked.TrackedScene) else None
    return name and tracked.layer_of(name)


def stem(locator: Locator, name: str) -> LayerStem:
    now = locator.take
    if not (holder := _holder(locator.workspace, name)):
        # The base of a mix is what the other inputs leave.
        others = reduce(operator.add, (stem(locator, other).clip for other in _mixed_in(locator)))
        return LayerStem(now.clip - others, [name])
    clip, own = _followed(locator.workspace, name, now), holder.layers[name]
    is_whole = sum(bool(each.added) and name in each.layers for each in locator.workspace.products.values()) < 2
    same = [key for key, each in holder.layers.items() if each.start == own.start and each.clip.equals(own.clip)]
    return LayerStem(clip, same if is_whole else [name])


def _holder(workspace: Workspace, name: str) -> Product | None:
    return next((each for each in reversed(workspace.products.values()) if name in each.layers), None)


def _mixed_in(locator: Locator) -> list[str]:
    heard = {piece.origin.source for piece in locator.take.pieces} & set(locator.workspace.originals)
    return [name for name in sorted(heard) if len(heard) > 1 and _holder(locator.workspace, name)]


def _followed(workspace: Workspace, name: str, now: Take) -> Clip:
    """Follow a layer through the steps. One that adds or edits another layer leaves it exactly as it was."""
    products = list(workspace.products.values())
    first = next(number for number, each in enumerate(products) if name in each.layers)
    layer, then = products[first].layers[name], products[first].take
    previous = then
    for product in products[first + 1 :]:
        own = product.layers.get(name)
        if own and not product.added:
            layer, then = own, product.take
        elif not _pairs(then, then.clip.whole, product.take):
            continue
        elif product.layers and (product.added or _is_another(workspace, product, name)):
            layer = Layer(0, _carried(layer, then, previous))
            clip, then = _carried(layer, previous, product.take, untouched=True), product.take
            layer = Layer(0, clip + _carried(own, then, then) if own else clip)  # The same input may be mixed in again.
        previous = product.take
    return _carried(layer, then, now)


def _is_another(workspace: Workspace, edited: Product, name: str) -> bool:
    """Return whether a step edited a layer that shares no sound with the named one."""
    laid = [set(each.layers) for each in workspace.products.values() if each.added]
    steps = set(workspace.products)
    shared = any({name, key} <= names and {name, key} & steps for key in edited.layers for names in laid)
    return not shared and any(key in names or key in workspace.originals for key in edited.layers for names in laid)


def _carried(layer: Layer, then: Take, now: Take, untouched: bool = False) -> Clip:
    """Carry a layer from one take to a later one, by the time map.

    Where more than the level changed, the layer and the rest as they were say how to divide what is there now.
    """
    clip, start = now.clip, layer.start
    if clip is then.clip:
        return Clip.joined([clip.silence(start), layer.clip]).fitted(clip.frames)

    def part(old: Span, new: Span, backwards: bool) -> tuple[Span, Clip]:
        own, mix = (_fitted(each, clip[new], backwards) for each in (layer.clip[old], then.clip[old.shifted(start)]))
        return new, own if untouched else _share(own, mix, clip[new])

    carried, pairs = clip.silence(clip.frames), _pairs(then, layer.clip.whole.shifted(start), now, not untouched)
    parts = splice.spooled(starmap(part, pairs))
    if len(union(dict(parts), bridge=-1)) == len(parts):
        return patched(carried, dict(parts))
    return reduce(lambda below, each: patched(below, dict([each])), parts, carried)  # The shorter ones go on top.


def _share(own: Clip, mix: Clip, now: Clip) -> Clip:
    blocks = zip(now.blocks(now.part_frames), mix.blocks(now.part_frames), strict=True)
    shared, whole = np.sum([[np.vdot(a.samples, b.samples), np.vdot(b.samples, b.samples)] for a, b in blocks], 0)
    gain = float(shared / max(float(whole), 1e-20))
    change, rest = now - mix.scaled(gain), mix - own
    change_db = level_db(change) - level_db(now)
    if change_db > SLIGHT_DB:
        return _masked(now, own, rest)
    return own.scaled(gain) + _masked(change, own, rest) if change_db > SAME_DB else own.scaled(gain)


def _masked(mix: Clip, own: Clip, rest: Clip) -> Clip:
    def block(span: Span) -> Samples:
        around = span.widened(mix.to_frames(2 * spectra.WINDOW_S), mix.frames)
        return stems.masked_like(mix[around], own[around], rest[around])[span.shifted(-around.start)].samples

    return mix.remade(block)


def _pairs(then: Take, span: Span, now: Take, with_copies: bool = True) -> list[tuple[Span, Span, bool]]:
    """Return where each stretch of the span lay in it and lies now, and whether it was turned round."""
    copies = {(piece.origin.source, piece.origin.copy) for piece in then.pieces}

    def descends(new: timemap.Anchor, old: timemap.Anchor) -> bool:
        """A copy that was there before, such as the second turn of a loop, is audio of its own."""
        is_new_copy = new.copy.startswith(old.copy) and (new.source, new.copy) not in copies
        return new.source == old.source and (new.copy == old.copy or (with_copies and is_new_copy))

    olds = timemap.sliced(then.pieces, span)
    found = {timemap.in_common(old, new) for new in now.pieces for old in olds if descends(new.origin, old.origin)}
    return sorted(filter(None, found), key=lambda each: (-each[1].frames, each))


def _fitted(old: Clip, like: Clip, backwards: bool) -> Clip:
    old = old.converted(like.rate_hz, like.channels)
    old = old.backwards() if backwards else old
    return old.fitted(like.frames) if abs(old.frames - like.frames) <= 2 else stretched(old, like.frames)
