"""Take one source out of a mix, by choosing which separators to ask and which of their answers to use."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby

from tools.audio import splice, stems
from tools.audio.clip import Clip, Samples
from tools.audio.copy_on_write import added_to, patched
from tools.audio.levels import faded
from tools.audio.spans import Span, intersection, tiles, touching, union
from tools.backends.capabilities import (
    BACKGROUND,
    BED,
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
from tools.context import Context
from tools.errors import BackendError, ToolError, Unavailable
from tools.result import Alternative
from tools.scene import separated
from tools.scene.detections import SEPARATED_WHOLE_S
from tools.scene.listing import quoted
from tools.scene.scene import Scene
from tools.scene.target import Target
from tools.sources import crosstalk
from tools.sources.overlaps import (
    ANOTHER_VOICE,
    SPEECH,
    WINDOW_OVERLAP_S,
    WINDOW_S,
    bed_under,
    between_words,
    by_window,
    names_speaker,
    passing_over,
    sound_of,
)
from tools.sources.ranking import Ranking
from tools.text import descriptions

AROUND_S = 4  # In a long recording, a separator is given this much on each side of the target.
EDGE_S = 0.02
MORE_PASSES = 2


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
    over_bed = bool(sound and other == SPEECH and bed_under(context.scene(clip), sound, spans))
    if sound and over_bed and LAYERS in context.backends.modes(SOUND_SEPARATOR):
        return _between(context, clip, sound, spans, unwanted)
    throughout = sum(span.frames for span in spans) > 0.8 * clip.frames or descriptions.is_music(sound or "")
    calls = [call for call in _calls(context, sound, other, throughout) if context.backends.has(call.capability)]
    is_in_two = throughout and (not sound or other == SPEECH)
    third = between_words(context.scene(clip), sound, spans) if is_in_two else []
    if over_bed or third:  # All that lies behind the speech is more than the sound.
        calls = [call for call in calls if not call.inverse] or calls
    if not calls:
        raise Unavailable(f"{quoted(sound or SPEECH)} sounds together with {other}, and nothing here separates them")
    alternatives: set[Alternative] = set()
    if len(calls) > 1:  # A repair may have the separator that knows the sound's name do it alone.
        alternatives.add("backend")
        calls = calls[1:] if context.other_backend else calls
    if any(GENERATIVE in context.backends.modes(call.capability) for call in calls):
        alternatives.add("seed")
    ranking = Ranking(context, clip, spans, sound)
    found = _separated(ranking, clip, calls, unwanted)
    if unwanted and _is_text_queried(context, calls[-1]):
        found = _with_leftovers(ranking, found, calls[-1])
    if third and calls[-1].capability == SPEECH_SEPARATOR:
        found = _sparing(context, clip, found, third, spans, bool(sound), unwanted)
    return replace(found, alternatives=frozenset(alternatives))


def _window_by_window(
    context: Context, clip: Clip, target: Target, windows: Sequence[tuple[Span, list[Span], str | None]], unwanted: bool
) -> Stem:
    """Separate each window as a recording of its own. Where nothing else is heard, the mix is the stem."""
    origins = []

    def part(window: Span, inside: list[Span], other: str | None) -> Clip:
        if not other:
            return _gated(clip[window], inside)
        origins.append((found := stem(context, clip[window], target, inside, other, unwanted)).origin)
        return found.clip

    parts = splice.spooled((each[0], _crossfading(part(*each), each[0], clip.whole)) for each in windows)
    return Stem(_summed(clip, parts), " and the ".join(dict.fromkeys(origins)) or "times alone")


def _between(context: Context, clip: Clip, sound: str, spans: Sequence[Span], unwanted: bool) -> Stem:
    """Separate a sound that lies under speech and over a bed: of what is not speech, it is what the bed is not."""
    named = next(_stems(context, clip, SeparatorCall(SOUND_SEPARATOR, descriptions.core(sound)), spans))
    if not context.backends.has(SPEECH_SEPARATOR):
        return named
    rest = noise(context, clip, [span.widened(clip.to_frames(2 * AROUND_S), clip.frames) for span in spans])
    passing = SeparatorCall(SOUND_SEPARATOR, BED if unwanted else PASSING, unwanted, tuple(spans))
    return _pooled(clip, next(_stems(context, rest, passing, spans)), named, spans)


def _sparing(
    context: Context, clip: Clip, found: Stem, third: list[Span], spans: Sequence[Span], is_bed: bool, unwanted: bool
) -> Stem:
    """Take a third thing out of a stem. A speech separator gives it to the voice or to the bed, or divides it."""
    if not is_bed:
        return replace(found, clip=found.clip - _gated(found.clip, third))
    if LAYERS not in context.backends.modes(SOUND_SEPARATOR):
        return found
    unspoken = found.clip + _gated(clip - found.clip, third)
    bed = SeparatorCall(SOUND_SEPARATOR, PASSING if unwanted else BED, unwanted, tuple(third))
    return Stem(next(_stems(context, unspoken, bed, spans)).clip, "speech and sound separators")


def _one_voice(context: Context, clip: Clip, target: Target, spans: Sequence[Span]) -> Stem:
    if not (names_speaker(target) and context.backends.has(VOICE_EXTRACTOR)):
        raise Unavailable("two people talk at once, and nothing here separates them")
    voice = crosstalk.voice_of(context.scene(clip), spans)
    return Stem(_gated(voice, spans), "voice extractor")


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


def _separated(ranking: Ranking, clip: Clip, calls: Sequence[SeparatorCall], unwanted: bool) -> Stem:
    context, spans, found, failure = ranking.context, ranking.spans, list[Stem](), None
    for call in calls:
        try:
            found += _in_any_wording(context, clip, _sided(context, call, unwanted), spans)
        except BackendError as error:
            failure = error
    if not found:
        raise failure or ToolError(f"the separator finds no {quoted(ranking.wanted)}, by that name or another")
    if len(calls) == len(found) == 2 and GENERATIVE not in context.backends.modes(SOUND_SEPARATOR):
        return _pooled(clip, found[0], found[1], spans)
    return found[ranking.best(clip, [(each.origin, each.clip) for each in found]) if len(found) > 1 else 0]


def _pooled(clip: Clip, behind_speech: Stem, named: Stem, spans: Sequence[Span]) -> Stem:
    """Combine both, since a denoiser misses what is like a voice, and a context mask misses what is like noise."""

    def both(window: Span, span: Span) -> Clip:
        return _crossfading(stems.pooled(clip[window], behind_speech.clip[window], named.clip[window]), window, span)

    parts = ((window, both(window, span)) for span in _with_edges(clip, spans) for window in _windows(clip, span))
    return Stem(_gated(_summed(clip, splice.spooled(parts)), spans), "speech and sound separators")


def _in_any_wording(context: Context, clip: Clip, call: SeparatorCall, spans: Sequence[Span]) -> list[Stem]:
    names = separated.wordings(context.backends, call.what) if _is_text_queried(context, call) else [call.what]
    return next(filter(None, (list(_stems(context, clip, replace(call, what=name), spans)) for name in names)), [])


def _with_leftovers(ranking: Ranking, found: Stem, call: SeparatorCall) -> Stem:
    """Listen to what the stem leaves, and separate that again while the target is heard in it and this helps."""
    with suppress(ToolError, BackendError):  # The stem so far is still of use.
        for _ in range(MORE_PASSES):
            if not (left := ranking.left_in(rest := ranking.mix - found.clip)):
                break
            more = _separated(ranking, rest, [call], True).clip
            if ranking.left_in(cleaner := rest - more) >= left or ranking.is_damaged(cleaner):
                break
            found = Stem(found.clip + more, f"{found.origin}, and again")
    return found


def _is_text_queried(context: Context, call: SeparatorCall) -> bool:
    return call.capability == SOUND_SEPARATOR and GENERATIVE in context.backends.modes(SOUND_SEPARATOR)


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


def _stems(context: Context, clip: Clip, call: SeparatorCall, spans: Sequence[Span]) -> Iterator[Stem]:
    """Yield each draw in each of the forms in which it can be fitted to the mix, except draws that hold nothing."""
    generative = GENERATIVE in context.backends.modes(call.capability)
    around = clip.to_frames(AROUND_S * (2 if call.hints else 1))  # A longer bed is likelier to repeat itself.
    regions = union(span.widened(around, clip.frames) for span in spans)
    if call.capability == SPEECH_SEPARATOR and clip.duration_s <= SEPARATED_WHOLE_S:
        regions = [clip.whole]  # The scene may already have made this very call.
    windows, audible = [(region, each) for region in regions for each in _windows(clip, region)], set[int]()

    def parts(number: int) -> Iterator[tuple[Span, Clip]]:
        for region, window in windows:
            mix, hints = clip[window], (call.hints or spans) if call.capability == SOUND_SEPARATOR else []
            inside = [span.shifted(-window.start) for span in intersection(hints, [window])]
            times = [(span.start / clip.rate_hz, span.end / clip.rate_hz) for span in inside]
            separator = context.backends.separator(call.capability)
            reply = separator.separate(clip=mix, what=call.what, spans=times, candidate=number)
            if not (_is_text_queried(context, call) and separated.is_silent(reply["target"], mix)):
                audible.add(number)
            for part in stems.fitted(mix, reply["target"], reply["rest"]):
                yield window, _crossfading(mix - part if call.inverse else part, window, region)

    for number in context.draws() if generative else [0]:
        forms = [list(own) for _, own in groupby(splice.spooled(parts(number)), lambda each: each[0])]
        name = call.capability.replace("_", " ") + (f" {number + 1}" if generative else "")
        for form, own in enumerate(zip(*forms, strict=False) if number in audible else ()):
            yield Stem(_gated(_summed(clip, own), spans), f"{name}, spliced" if form else name)


def _windows(clip: Clip, region: Span) -> list[Span]:
    """Divide a region of a long recording into windows that overlap a little."""
    if clip.duration_s <= SEPARATED_WHOLE_S:
        return [region]
    count, margin = max(1, round(region.frames / clip.to_frames(WINDOW_S))), clip.to_frames(WINDOW_OVERLAP_S / 2)
    parts = tiles(region, -(-region.frames // count))
    return intersection((part.widened(margin, clip.frames) for part in parts), [region])


def _crossfading(part: Clip, window: Span, region: Span) -> Clip:
    """Fade what was made of a window wherever another window of the region overlaps it."""
    fade = 2 * part.to_frames(WINDOW_OVERLAP_S / 2)
    return faded(part, fade * (window.start > region.start), fade * (window.end < region.end))


def _summed(like: Clip, parts: Iterable[tuple[Span, Clip]]) -> Clip:
    def reader(part: Clip) -> Callable[[Span], Samples]:
        return lambda span: part[span].samples

    return added_to(like.silence(like.frames), [(span, reader(part)) for span, part in parts])


def _gated(clip: Clip, spans: Sequence[Span]) -> Clip:
    """Silence the clip away from the spans."""
    edge = clip.to_frames(EDGE_S)
    kept = (
        (span, faded(clip[span], edge * (span.start > 0), edge * (span.end < clip.frames)))
        for span in _with_edges(clip, spans)
    )
    return patched(clip.silence(clip.frames), dict(splice.spooled(kept)))


def _with_edges(clip: Clip, spans: Sequence[Span]) -> list[Span]:
    return union(span.widened(clip.to_frames(EDGE_S), clip.frames) for span in spans)
