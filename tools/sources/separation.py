"""Take one source out of a mix, by choosing which separators to ask and which of their answers to use."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tools.audio import stems
from tools.audio.clip import Clip, Samples
from tools.audio.levels import level_db, window
from tools.audio.spans import Span, intersection, touching, union
from tools.backends.capabilities import (
    BACKGROUND,
    BED,
    EVENT_DETECTOR,
    GENERATIVE,
    LAYERS,
    PASSING,
    SIDED,
    SOUND_SEPARATOR,
    SPEECH_SEPARATOR,
    STEADY,
    STEM_SEPARATOR,
    VOICE_EXTRACTOR,
)
from tools.captions import Captioner
from tools.context import Context
from tools.errors import BackendError, Unavailable
from tools.events import Chosen
from tools.result import Alternative
from tools.scene.detections import SEPARATED_WHOLE_S
from tools.scene.listing import quoted
from tools.scene.scene import Scene
from tools.scene.target import Target
from tools.sources import crosstalk
from tools.sources.overlaps import (
    ANOTHER_VOICE,
    SPEECH,
    WINDOW_OVERLAP_S,
    by_window,
    names_speaker,
    passing_over,
    sound_of,
)
from tools.text import descriptions

AROUND_S = 4  # In a long recording, a separator is given this much on each side of the target.
EDGE_S = 0.02


@dataclass(frozen=True)
class SeparatorCall:
    """This describes one call to a separator. `inverse` means that the target is what the separator leaves."""

    capability: str
    what: str
    inverse: bool = False
    hints: tuple[Span, ...] = ()  # when it is told that `what` is heard, if that is not just where the target is


@dataclass(frozen=True)
class Stem:
    clip: Clip  # as long as the mix, and silent away from the target
    origin: str
    alternatives: frozenset[Alternative] = frozenset()


def stem(context: Context, clip: Clip, target: Target, spans: Sequence[Span], other: str, unwanted: bool) -> Stem:
    """Separate the target from `other`. For an `unwanted` source, take too much rather than too little."""
    sound = sound_of(target)
    if other == ANOTHER_VOICE:
        return _one_voice(context, clip, target, spans)
    if sound and other != SPEECH and (windows := list(by_window(context.scene(clip), sound, spans))):
        return _window_by_window(context, clip, target, windows, unwanted)
    if sound and other != SPEECH and (layered := _layer_call(context.scene(clip), sound, spans, unwanted)):
        return next(_stems(context, clip, layered, spans))
    throughout = sum(span.frames for span in spans) > 0.8 * clip.frames or descriptions.is_music(sound or "")
    calls = [call for call in _calls(context, sound, other, throughout) if context.backends.has(call.capability)]
    if not calls:
        raise Unavailable(f"{quoted(sound or SPEECH)} sounds together with {other}, and nothing here separates them")
    alternatives: set[Alternative] = set()
    if len(calls) > 1:  # A repair may have the separator that knows the sound's name do it alone.
        alternatives.add("backend")
        calls = calls[1:] if context.other_backend else calls
    if any(GENERATIVE in context.backends.modes(call.capability) for call in calls):
        alternatives.add("seed")
    found = _separated(context, clip, calls, spans, sound or SPEECH, unwanted)
    return replace(found, alternatives=frozenset(alternatives))


def _window_by_window(
    context: Context, clip: Clip, target: Target, windows: Sequence[tuple[Span, list[Span], str | None]], unwanted: bool
) -> Stem:
    """Separate each window as a recording of its own. Where nothing else is heard, the mix is the stem."""
    samples, origins, fade = np.zeros_like(clip.samples), [], 2 * clip.to_frames(WINDOW_OVERLAP_S / 2)
    for span, inside, other in windows:
        part = clip[span]
        if other:
            found = stem(context, part, target, inside, other, unwanted)
            origins.append(found.origin)
        own = found.clip.samples if other else part.samples * _gate(part, inside)
        share = window(span.frames, fade * (span.start > 0), fade * (span.end < clip.frames))
        samples[:, span.start : span.end] += own * share
    return Stem(clip.holding(samples), " and the ".join(dict.fromkeys(origins)) or "times alone")


def _one_voice(context: Context, clip: Clip, target: Target, spans: Sequence[Span]) -> Stem:
    if not (names_speaker(target) and context.backends.has(VOICE_EXTRACTOR)):
        raise Unavailable("two people talk at once, and nothing here separates them")
    voice = crosstalk.voice_of(context.scene(clip), spans)
    return Stem(clip.holding(voice.samples * _gate(clip, spans)), "voice extractor")


def _layer_call(scene: Scene, sound: str, spans: Sequence[Span], unwanted: bool) -> SeparatorCall | None:
    """Choose the call that divides a bed from what lies over or under it, and keeps clean whichever stays."""
    is_stem = descriptions.names_song_part(sound)
    if LAYERS not in scene.backends.modes(SOUND_SEPARATOR) or (is_stem and scene.may_be_song(spans)):
        return None
    if touching(spans, scene.ambience(sound)):
        return SeparatorCall(SOUND_SEPARATOR, STEADY)
    if over := passing_over(scene, sound, spans):
        hints = tuple(span for part in over for span in part.spans)
        return SeparatorCall(SOUND_SEPARATOR, PASSING if unwanted else BED, unwanted, hints)
    brief = [part for part in scene.layers if part.frames < 0.8 * scene.clip.frames]
    if descriptions.is_music(sound) and len(brief) < len(scene.layers):
        return SeparatorCall(SOUND_SEPARATOR, STEADY, inverse=True)
    # The sound's other occurrences must not be taken for samples of the bed.
    hints = tuple(union([*spans, *(span for part in brief for span in part.spans)]))
    return SeparatorCall(SOUND_SEPARATOR, BED if unwanted else PASSING, unwanted, hints)


def _separated(
    context: Context, clip: Clip, calls: Sequence[SeparatorCall], spans: Sequence[Span], wanted: str, unwanted: bool
) -> Stem:
    found, failure = list[Stem](), None
    for call in calls:
        try:
            found += _stems(context, clip, _sided(context, call, unwanted), spans)
        except BackendError as error:
            failure = error
    if failure and not found:
        raise failure
    if len(calls) == len(found) == 2 and GENERATIVE not in context.backends.modes(SOUND_SEPARATOR):
        # Combine both, since a denoiser misses what is like a voice, and a context mask misses what is like noise.
        samples = np.zeros_like(clip.samples)
        for span in union(span.widened(clip.to_frames(EDGE_S), clip.frames) for span in spans):
            both = stems.pooled(clip[span], found[0].clip[span], found[1].clip[span])
            samples[:, span.start : span.end] = both.samples
        return Stem(clip.holding(samples * _gate(clip, spans)), "speech and sound separators")
    return found[0] if len(found) == 1 else _best(context, clip, found, wanted, spans)


def noise(context: Context, clip: Clip, spans: Sequence[Span]) -> Clip:
    return next(_stems(context, clip, SeparatorCall(SPEECH_SEPARATOR, SPEECH, inverse=True), spans)).clip


def _calls(context: Context, sound: str | None, other: str, throughout: bool) -> list[SeparatorCall]:
    """Choose the separators for `sound`, or for speech if it is None, when `other` is heard with it."""
    backends = context.backends
    if not sound and backends.has(SPEECH_SEPARATOR):
        return [SeparatorCall(SPEECH_SEPARATOR, SPEECH)]
    generative = GENERATIVE in backends.modes(SOUND_SEPARATOR)
    if not sound:
        return [SeparatorCall(SOUND_SEPARATOR, SPEECH)] if generative else []
    behind_speech = SeparatorCall(SPEECH_SEPARATOR, SPEECH, inverse=True)
    named = SeparatorCall(SOUND_SEPARATOR, descriptions.core(sound))
    part = descriptions.stem_of(sound)
    if part and part in backends.modes(STEM_SEPARATOR):
        return [SeparatorCall(STEM_SEPARATOR, part)]
    if descriptions.names_accompaniment(sound) and other != SPEECH:
        return [SeparatorCall(STEM_SEPARATOR, "vocals", inverse=True)]
    if part and other != SPEECH:
        return [named] if generative else []
    if other != SPEECH:
        return [named]
    if descriptions.names_background(sound) or (throughout and not generative):
        return [behind_speech]
    return [behind_speech, named]


def _sided(context: Context, call: SeparatorCall, unwanted: bool) -> SeparatorCall:
    background_stays = call.inverse != unwanted
    if background_stays and call.what in (SPEECH, "vocals") and SIDED in context.backends.modes(call.capability):
        return SeparatorCall(call.capability, BACKGROUND, not call.inverse)
    return call


def _gate(clip: Clip, spans: Sequence[Span]) -> Samples:
    gate = np.zeros(clip.frames, np.float32)
    for span in union(span.widened(clip.to_frames(EDGE_S), clip.frames) for span in spans):
        edge = clip.to_frames(EDGE_S)
        gate[span.start : span.end] = window(
            span.frames, edge if span.start > 0 else 0, edge if span.end < clip.frames else 0
        )
    return gate


def _stems(context: Context, clip: Clip, call: SeparatorCall, spans: Sequence[Span]) -> Iterator[Stem]:
    generative = GENERATIVE in context.backends.modes(call.capability)
    around = clip.to_frames(AROUND_S * (2 if call.hints else 1))  # A longer bed is likelier to repeat itself.
    regions = union(span.widened(around, clip.frames) for span in spans)
    if call.capability == SPEECH_SEPARATOR and clip.duration_s <= SEPARATED_WHOLE_S:
        regions = [clip.whole]  # The scene may already have made this very call.
    gate = _gate(clip, spans)
    for number in context.draws() if generative else [0]:
        forms: list[list[Clip]] = []
        for region in regions:
            inside = [span.shifted(-region.start) for span in intersection(call.hints or spans, [region])]
            times = (
                [(s.start / clip.rate_hz, s.end / clip.rate_hz) for s in inside]
                if call.capability == SOUND_SEPARATOR
                else []
            )
            parts = context.backends.separator(call.capability).separate(
                clip=clip[region], what=call.what, spans=times, candidate=number
            )
            forms.append(stems.fitted(clip[region], parts["target"], parts["rest"]))
        for form, fitted in enumerate(zip(*forms, strict=False)):
            samples = np.zeros_like(clip.samples)
            for region, part in zip(regions, fitted, strict=True):
                samples[:, region.start : region.end] = (
                    clip[region].samples - part.samples if call.inverse else part.samples
                )
            name = (
                call.capability.replace("_", " ")
                + (f" {number + 1}" if generative else "")
                + (", spliced" if form else "")
            )
            yield Stem(clip.holding(samples * gate), name)


def _best(context: Context, clip: Clip, found: list[Stem], wanted: str, spans: Sequence[Span]) -> Stem:
    """Pick the stem that sounds most like the target while the rest does not, and that leaves other speech behind."""
    mix = clip.gathered(spans)
    parts = [each.clip.gathered(spans) for each in found]

    def score(part: Clip) -> float:
        if not context.backends.has(EVENT_DETECTOR):
            return 0
        own, rest = context.scene(part), context.scene(mix.holding(mix.samples - part.samples))
        strays = 0 if wanted == SPEECH else rest.likeness(SPEECH) - own.likeness(SPEECH)
        faint = max(0, level_db(mix) - level_db(part) - 12) / 12
        return own.likeness(wanted) - 2 * rest.likeness(wanted) + 0.5 * strays - faint

    scores = list(map(score, parts))
    index = Captioner(context).favourite(
        parts, scores, f"Is this {descriptions.core(wanted)} alone, with nothing else?"
    )
    scored = [(each.origin, round(own, 3)) for each, own in zip(found, scores, strict=True)]
    context.backends.emit(Chosen(wanted=wanted, candidates=scored, index=index, audio=found[index].clip.sha256))
    return found[index]
