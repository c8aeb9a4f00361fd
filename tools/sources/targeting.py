"""Run a tool on a target: locate it, separate it only if something overlaps, edit it, and put it back."""

from collections.abc import Callable
from dataclasses import replace

from tools.audio import splice
from tools.audio.clip import Clip
from tools.audio.copy_on_write import patched
from tools.audio.levels import level_db
from tools.audio.spans import Span, intersection, union
from tools.audio.take import Take
from tools.backends.capabilities import EVENT_DETECTOR, ROUGH, STEM_SEPARATOR
from tools.edit import Edit
from tools.errors import Unavailable
from tools.locate import step_layers
from tools.result import Alternative, Check, Claim, Result
from tools.scene.listing import quoted
from tools.scene.target import Target
from tools.sources import overlaps, separation
from tools.sources.backdrop import backdrops
from tools.sources.leaks import NO_LEAK, Separation, doubt, rest_kept
from tools.sources.ranking import sample
from tools.sources.remix import Remix
from tools.text import descriptions

RECOGNISED = 0.03
KEPT_PAUSE_S = 3


def run(edit: Edit, target: Target, apply: Callable[[Edit], Result], unwanted: bool, removes: bool) -> Result:
    """Give `apply` the target's source alone, where something else sounds with it.

    Of an `unwanted` source, too much is taken rather than too little. If it `removes` the source, none may be left.
    """
    if layer := step_layers.name_of(edit.locator, target):
        return _on_layer(edit, apply, layer)
    if layer := step_layers.speaker_of(edit.locator, target):
        return _on_microphone(edit, apply, layer)
    edit.locator = replace(edit.locator, source=target)
    parts, others = _overlapped(edit, target)
    if not parts:
        return _minding_the_backdrop(edit, target, apply(edit), separated=False) if unwanted else apply(edit)
    try:
        stem = _stem(edit, target, parts, others, unwanted)
    except Unavailable:
        if any(map(overlaps.sound_of, parts)):
            raise
        # Words can still be edited together with what lies behind them, which is more use than no edit.
        evidence = f"{others[0]} sounds at the same time, and was edited with it"
        # People often talk over each other a little, and no other plan would do better.
        passed = None if others[0] == overlaps.ANOTHER_VOICE else False
        return apply(edit).also([lambda _: Check(name="alone", passed=passed, evidence=evidence)])
    result, remix = apply(edit.on_stem(stem.clip)), Remix(edit, stem.clip)
    speech = not any(map(overlaps.sound_of, parts))
    some_speech = speech and edit.spans(target) != [edit.clip.whole]
    if some_speech and remix.moves(result.take) and result.take.clip.frames != edit.clip.frames:
        return apply(edit)  # The rest holds speech too, which has to shift with the edit.
    doubts = [_recognised(edit, stem.clip, part) for part in parts if part.sound]
    result = remix.with_result(result, speech, edit.step_id).also([claim for claims in doubts for claim in claims])
    result = result.offering(*stem.alternatives)
    if overlaps.ANOTHER_VOICE in others:
        hidden = overlaps.hiding(None, [edit.clip.whole]) if result.drops_rest else result.hidden
        result = replace(result, hidden=hidden, speaks_over_hidden=True)
    if not (target.words or target.each in overlaps.WORDS):  # A recogniser listens for those instead.
        # Where several things are kept, each is still heard beside the others.
        is_testable = removes or (result.drops_rest and not target.any_of)
        removed = not result.drops_rest if is_testable else None
        leaks = [_no_leak(edit, target, *each, removed) for each in zip(parts, others, strict=True)]
        result = replace(result, listening=[*result.listening, *leaks])
    if unwanted:
        result = _minding_the_backdrop(edit, target, result, separated=True)
    return replace(result, summary=f"{result.summary}, apart from {others[0]} by the {stem.origin}")


def _minding_the_backdrop(edit: Edit, target: Target, result: Result, separated: bool) -> Result:
    """Claim that what went on under the target still does, whether or not the scene knew of it."""
    members = [each for each in _members(target) if each.each not in ("pause", "silence", "beat")]
    if not members or not (separated or result.erased) or result.take.clip.frames != edit.clip.frames:
        return result

    def claim(output: Clip) -> Check:
        scene = edit.context.scene(edit.clip)
        own = (backdrops(scene, _spans(edit, target, each), overlaps.sound_of(each)) for each in members)
        return rest_kept([each for found in own for each in found], output, separated)

    # Where several things go, one may be the backdrop of another.
    return result if separated and len(members) > 1 else replace(result, listening=[*result.listening, claim])


def _on_layer(edit: Edit, apply: Callable[[Edit], Result], name: str) -> Result:
    layer, names = step_layers.stem(edit.locator, name)
    result = Remix(edit, layer).with_result(apply(edit.on_stem(layer)), False, *names, edit.step_id)
    return replace(result, summary=f"{result.summary}, on the layer of {name} alone", hidden=())


def _on_microphone(edit: Edit, apply: Callable[[Edit], Result], name: str) -> Result:
    track, names = step_layers.stem(edit.locator, name)
    result, remix = apply(edit.on_stem(track)), Remix(edit, track)
    if remix.moves(result.take):
        return apply(edit)  # The other speakers have to shift with the edit.
    result = remix.with_result(result, False, *names, edit.step_id)
    hidden = overlaps.hiding(None, [edit.clip.whole]) if result.drops_rest else result.hidden
    return replace(result, summary=f"{result.summary}, on one microphone", hidden=hidden, speaks_over_hidden=True)


def material(edit: Edit, target: Target, beside_input: bool = True) -> Take:
    """Return a target's audio from any input, at its own rate and channels, separated from what overlaps it."""
    return edit.drawing_on(target, _found(edit, target), beside_input)


def _found(edit: Edit, target: Target) -> Take:
    if not target.content or target.step:
        return edit.locator.material(target)
    locator = replace(edit.locator.within(target), source=target.local)
    source, inner = Edit(edit.step_id, locator, edit.context), target.local
    parts, others = _overlapped(source, inner)
    take = locator.take.becoming(_stem(source, inner, parts, others).clip) if parts else locator.take
    spans = union(locator.spans(inner))
    if overlaps.sound_of(inner):  # The pauses between barks are part of the barking.
        bouts = union(spans, take.clip.to_frames(KEPT_PAUSE_S))
        return splice.join([splice.isolated(take, intersection(spans, [bout])) for bout in bouts])
    return splice.kept(take, spans)


def _overlapped(edit: Edit, target: Target) -> tuple[list[Target], list[str]]:
    """Return the members of the target that are not heard alone, and what is heard with each."""
    scene = edit.context.scene(edit.clip)
    found = [(each, overlaps.alongside(scene, each, _spans(edit, target, each))) for each in _members(target)]
    return [each for each, other in found if other], [other for _, other in found if other]


def _members(target: Target) -> list[Target]:
    members = [each for each in (target, *(target.any_of or [])) if each.content]
    return [each for each in members if each.name or not descriptions.names_everything(each.sound or "?")]


def _spans(edit: Edit, target: Target, member: Target) -> list[Span]:
    return union(intersection(edit.spans(member), edit.spans(target)))


def _stem(
    edit: Edit, target: Target, parts: list[Target], others: list[str], unwanted: bool = False
) -> separation.Stem:
    """Build one stem for all members of the target.

    A member that is heard alone is taken from the mix itself. If two stems claim the same sound, the first gets it.
    """
    clip, rest, origins = edit.clip, edit.clip, []
    alternatives: frozenset[Alternative] = frozenset()
    for part, other in zip(parts, others, strict=True):
        stem = separation.stem(edit.context, rest, part, _spans(edit, target, part), other, unwanted)
        rest -= stem.clip
        origins.append(stem.origin)
        alternatives |= stem.alternatives
    alone = [each for each in target.any_of or [] if each not in parts and target not in parts]
    spans = union(span for member in alone for span in _spans(edit, target, member))
    rest = patched(rest, {span: rest.silence(span.frames) for span in spans})
    return separation.Stem(clip - rest, " and the ".join(dict.fromkeys(origins)), alternatives)


def _no_leak(edit: Edit, target: Target, part: Target, other: str, removed: bool | None) -> Claim:
    spans = _spans(edit, target, part)

    def claim(output: Clip) -> Check:
        if removed is None:
            return Check(name=NO_LEAK, passed=None, evidence=doubt(other))
        if output.frames != edit.clip.frames:
            return Check(name=NO_LEAK, passed=None, evidence="what was separated and cut out was not heard again")
        return Separation(edit.context, edit.clip, output, spans, part, other, removed).check()

    return claim


def _recognised(edit: Edit, stem: Clip, target: Target) -> list[Claim]:
    """Claim that the stem is the named sound. If the detector cannot tell, it is used, but the check is undecided."""
    sound = overlaps.sound_of(target)
    if not sound or descriptions.names_background(sound) or not edit.context.backends.has(EVENT_DETECTOR):
        return []
    if descriptions.names_song_part(sound):
        if {ROUGH, f"{ROUGH} {descriptions.stem_of(sound)}"} & set(edit.context.backends.modes(STEM_SEPARATOR)):
            return [lambda _: Check(name="is it", passed=None, evidence="stems without a model are only rough")]
        share_db = level_db(stem) - level_db(edit.clip)
        evidence = f"the stem is {share_db:.0f} dB against the mix"
        return [lambda _: Check(name="is it", passed=share_db > -30, evidence=evidence)]
    alike = edit.context.scene(sample(stem, edit.spans(target))).likeness(sound)
    evidence = f"what was separated {'is' if alike >= RECOGNISED else 'could not be'} recognised as {quoted(sound)}"
    return [lambda _: Check(name="is it", passed=alike >= RECOGNISED or None, evidence=evidence)]
