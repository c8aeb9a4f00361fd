"""Change who seems to speak, and how. The words stay."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from tools.audio import splice, timbre
from tools.audio.clip import Clip, Samples
from tools.audio.conforming import conformed
from tools.audio.levels import amplified, level_db
from tools.audio.measures import HOP_S
from tools.audio.psola import centred, revoiced
from tools.audio.spans import Span, intersection
from tools.audio.voicing import median_pitch_hz, pitch_hz, voice_height
from tools.backends.capabilities import SPEECH_EDITOR, VOICE_CONVERTER, VOICE_DETECTOR, VOICE_MATCHER
from tools.checks import measured
from tools.checks.speech import TranscriptChecks, likeness, same_voice
from tools.edit import Edit, Strength
from tools.errors import ToolError, Unavailable
from tools.generate import new_speech
from tools.generate.candidates import first_right
from tools.registry import tool
from tools.result import Alternative, Check, Comparison, Result
from tools.scene.listing import quoted
from tools.scene.target import Target, Text
from tools.sources.voice import Voice, reference
from tools.text import voices

ENDING_S, RISE_S = 1.2, 0.4
# Each mood has a shift in semitones, an interval factor, a gain in dB, and a length factor for a free timeline.
MOODS = {"calm": (-1.5, 0.45, -2.5, 1.08), "lively": (2.5, 1.6, 2.5, 0.93), "stress": (4, 1.3, 5, 1.25)}
WHISPER_DB = -6


@tool({"She should sound like an old man": {"voice": "old man"}}, needs=(VOICE_DETECTOR,), finds_voice=True)
def change_voice(
    edit: Edit, voice: Text | None = None, like: Target | None = None, target: Target | None = None
) -> Result:
    """Change who speaks or sings: another sex, age or timbre, or the voice of another clip.

    voice describes the new voice. like names a voice to copy instead.
    """
    own = Voice.at(edit, target, replaced=True)
    if like:
        return _like(own, reference(edit, like))
    if not voice:
        raise ToolError("change_voice needs voice or like")
    wanted, summary = voices.wanted(voice), f"voice changed to {quoted(voice)}"

    def is_it(before: Clip, after: Clip) -> Check:
        old_hz, hz, height = median_pitch_hz(before) or 0, median_pitch_hz(after) or 0, voice_height(after) or 0
        right = {"man": height < 0, "woman": height > 0, "child": hz > 240, None: True}[wanted.kind] or own.sung
        if not wanted.kind and wanted.pitch != 1 and not own.sung:
            right = (hz - old_hz) * (wanted.pitch - 1) > 0.03 * old_hz * abs(wanted.pitch - 1)
        why = ", since what may be sung moves by whole octaves only" if own.may_be_sung else ""
        evidence = f"it lies at {hz:.0f} Hz, from {old_hz:.0f}{why}"
        return Check(name="voice", passed=right, evidence=evidence, blames="seed")

    regenerable = (not own.may_be_sung or bool(wanted.beyond and not own.sung)) and _editor_can(own, "timbre")
    alternatives = _other_backend(regenerable and not wanted.beyond)
    if regenerable and (wanted.beyond or not edit.context.other_backend):
        return _regenerated(own, "timbre", voice, summary, [is_it, *_in_key(own)]).offering(*alternatives)
    if wanted.beyond or wanted == voices.wanted(""):
        trait = quoted(" ".join(wanted.beyond) or voice)
        raise _beyond(own, "timbre", f"pitch and formants alone cannot make a voice {trait}")
    made = ((s, new_speech.as_described(own.clip[s], wanted, edit.scale, own.may_be_sung)) for s in own.phrases())
    return _result(own, made, summary, [is_it, *_in_key(own)], own_room=True).offering(*alternatives)


@tool({"He should sound furious": {"style": "furious"}}, needs=(VOICE_DETECTOR,), finds_voice=True)
def change_delivery(edit: Edit, style: Text, strength: Strength | None = None, target: Target | None = None) -> Result:
    """Change how it is said: emotion, stress on a word, intonation, whisper or accent.

    style is an emotion, stress, question, statement, whisper, aloud, calm, lively, or no accent.
    """
    mode, own = voices.delivery_of(style), Voice.at(edit, target, replaced=True)
    amount, summary = edit.amount(None, 1, strength), f"delivery changed to {quoted(style)}"
    regenerable, computable = bool(mode and _editor_can(own, mode)), mode in (*MOODS, "whisper")
    alternatives = _other_backend(regenerable and computable)
    if mode and regenerable and not (computable and edit.context.other_backend):
        comparisons = [_breathy] if mode == "whisper" else [lambda old, new: same_voice(edit.context, new, old)]
        return _regenerated(own, mode, style, summary, comparisons).offering(*alternatives)
    if mode == "whisper":
        made = ((s, amplified(timbre.whispered(own.clip[s], edit.context.seed), WHISPER_DB)) for s in own.spans)
        return _result(own, made, summary, [_breathy], own_room=True).offering(*alternatives)
    if mode in ("question", "statement"):
        return _ending(own, 7 * amount if mode == "question" else -5 * amount, summary)
    if mode not in MOODS:
        raise _beyond(
            own, mode, f"nothing here can make speech {quoted(style)}; pitch, timing and level do not suffice"
        )
    if mode == "stress" and not target:
        raise ToolError("stress needs the words to stress as its target")
    if own.sung:
        raise Unavailable(f"making it {quoted(style)} would move the singing out of key")
    semitones, intervals, db, length = MOODS[mode]
    free = not own.separated and (mode == "stress" or not edit.defaults.keep_timeline)

    def moved(span: Span) -> tuple[Span, Clip]:
        # A word that is to stand out must rise above its neighbours, however low it lay.
        usual_hz = median_pitch_hz(own.sample(span)) if mode == "stress" else None
        hz = max(median_pitch_hz(own.clip[span]) or 60, usual_hz or 0) * 2 ** (semitones * amount / 12)
        frames = round(span.frames * length ** (amount * free))
        new = revoiced(own.clip[span], centred(hz, intervals**amount), frames=frames)
        return span, amplified(new, db * amount)

    comparison = partial(_in_mood, mode=mode)
    return _result(own, map(moved, own.phrases()), summary, [comparison], own_room=True).offering(*alternatives)


def _in_key(own: Voice) -> list[Comparison]:
    return [measured.in_key] if own.may_be_sung else []


def _other_backend(both_can: bool) -> list[Alternative]:
    """Offer a repair the other backend, if both a model and signal processing can make the change."""
    return ["backend"] if both_can else []


def _editor_can(own: Voice, mode: str) -> bool:
    """Return whether the speech editor has the mode in every language spoken. Languages are checked only if needed."""
    context = own.edit.context
    return new_speech.can(context, SPEECH_EDITOR, None, mode) and all(
        new_speech.can(context, SPEECH_EDITOR, own.language(span), mode) for span in own.spans
    )


def _beyond(own: Voice, mode: str | None, reason: str) -> Unavailable:
    """Return the error for a change that cannot be made. If the editor lacks only the language, raise that instead."""
    if mode and new_speech.can(own.edit.context, SPEECH_EDITOR, None, mode):
        for span in own.spans:
            new_speech.require(own.edit.context, SPEECH_EDITOR, own.language(span))
    return Unavailable(reason)


def _regenerated(own: Voice, mode: str, description: str, summary: str, comparisons: Sequence[Comparison]) -> Result:
    def made(span: Span, candidate: int) -> Clip:
        editor, language = own.edit.context.backends.speech_editor, own.language(span) or "en"
        new = editor.redeliver(own.clip[span], mode, description, language, candidate)
        return amplified(conformed(new, own.clip[span]), WHISPER_DB * ((mode == "whisper") - (mode == "aloud")))

    return first_right(own.edit, description, _draws(own, made, summary, comparisons))


def _like(own: Voice, like: Clip) -> Result:
    context, summary = own.edit.context, "voice changed to that of the reference"

    def closer(before: Clip, after: Clip) -> Check:
        if not context.backends.has(VOICE_MATCHER):
            return same_voice(context, after, like)
        was, now = (likeness(context, clip, like) for clip in (before, after))
        evidence = f"the voice is {now:.0%} like the reference, and was {was:.0%}"
        return Check(name="voice", passed=now >= min(0.75, was + 0.05), evidence=evidence, blames="seed")

    def converted(span: Span, candidate: int) -> Clip:
        new = context.backends.voice_converter.convert(own.clip[span], like, own.may_be_sung, candidate)
        return conformed(new, own.clip[span])

    alternatives = _other_backend(context.backends.has(VOICE_CONVERTER))
    if context.backends.has(VOICE_CONVERTER) and not context.other_backend:
        result = first_right(
            own.edit, "the reference's voice", _draws(own, converted, summary, [closer, *_in_key(own)])
        )
        return result.offering(*alternatives)

    def moved(span: Span) -> tuple[Span, Clip]:
        own_hz, hz = median_pitch_hz(own.clip[span]), median_pitch_hz(like)
        tuned_hz = own_hz * 2 ** round(np.log2(hz / own_hz)) if own.may_be_sung and own_hz and hz else None
        return span, new_speech.toward(own.clip[span], like, tuned_hz)

    made = map(moved, own.phrases())
    result = _result(own, made, f"{summary}, by pitch, formants and colour", [closer, *_in_key(own)], own_room=True)
    return result.offering(*alternatives)


def _draws(
    own: Voice, made: Callable[[Span, int], Clip], summary: str, comparisons: Sequence[Comparison]
) -> Iterator[Result]:
    for candidate in own.edit.context.draws():
        yield _result(own, ((span, made(span, candidate)) for span in own.phrases()), summary, comparisons)


def _result(
    own: Voice,
    changes: Iterable[tuple[Span, Clip]],
    summary: str,
    comparisons: Sequence[Comparison],
    own_room: bool = False,
) -> Result:
    made = splice.spooled(changes)
    laid, before = own.laid_back(made, True, own_room), own.clip.gathered([span for span, _ in made])
    comparisons = [*comparisons, *[measured.follows] * own_room]  # A model may time the words in its own way.
    claims = [lambda output, compare=compare: compare(before, laid.voice_in(output)) for compare in comparisons]
    words = [] if own.sung else TranscriptChecks(own.edit, laid.take, laid.places).remain(least=0.75)
    return Result(laid.take, f"{summary}: {own.edit.where(own.spans)}", claims, laid.places, listening=words)


def _ending(own: Voice, semitones: float, summary: str) -> Result:
    """Raise or lower the pitch at the end of each passage, touching only about its last second."""
    made, frames = [], own.clip.to_frames
    for span in own.spans:
        heard = intersection(own.scene.speech, [span]) or [span]
        start = max(span.start, heard[-1].end - frames(ENDING_S))
        start = own.scene.edges.quietest(Span(max(span.start, start - frames(0.3)), start))
        usual_hz = median_pitch_hz(own.clip[span]) or 150

        def contour(times_s: Samples, hz: Samples, usual_hz: float = usual_hz) -> Samples:
            share = np.linspace(1 - len(hz) * 0.01 / RISE_S, 1, len(hz)).clip(0, 1)  # counted in voiced time
            aim_hz, blend = usual_hz * 2 ** (semitones * share**1.3 / 12), np.minimum(1, 4 * share)
            return np.asarray(hz ** (1 - blend) * aim_hz**blend)

        made.append((Span(start, span.end), revoiced(own.clip[Span(start, span.end)], contour)))

    def moves(_: Clip, after: Clip) -> Check:
        if len(track := _semitones(after)) < 15:
            return Check(name="intonation", passed=None, evidence="too little is voiced to measure")
        moved = float(np.median(track[-round(0.1 / HOP_S) :]) - np.median(track[: -round(0.1 / HOP_S)]))
        evidence = f"the pitch ends {moved:+.1f} semitones from where it was"
        return Check(name="intonation", passed=moved / semitones > 0.25, evidence=evidence, blames="amount")

    return _result(own, made, summary, [moves], own_room=True)


def _semitones(clip: Clip) -> Samples:
    track = pitch_hz(clip)
    return np.asarray(12 * np.log2(track[np.isfinite(track)]))


def _in_mood(before: Clip, after: Clip, mode: str) -> Check:
    old, new = _semitones(before), _semitones(after)
    louder_db, sign = level_db(after) - level_db(before), -1 if mode == "calm" else 1
    if min(len(old), len(new)) < 5:
        return Check(name=mode, passed=None, evidence="too little is voiced to measure")
    higher = float(np.median(new) - np.median(old))
    wider = float(np.ptp(np.percentile(new, [15, 85])) - np.ptp(np.percentile(old, [15, 85])))
    passed = sign * louder_db > 0.5 and sign * higher > 0.4 and (mode == "stress" or sign * wider > 0)
    evidence = (
        f"the pitch moved by {higher:+.1f} semitones, its range by {wider:+.1f}, the level by {louder_db:+.1f} dB"
    )
    return Check(name=mode, passed=passed, evidence=evidence, blames="amount")


def _breathy(before: Clip, after: Clip) -> Check:
    was, now = len(_semitones(before)), len(_semitones(after))
    evidence = f"{now * HOP_S:.1f} s are voiced, from {was * HOP_S:.1f}"
    return Check(name="whisper", passed=now <= 0.35 * was, evidence=evidence, blames="seed")
