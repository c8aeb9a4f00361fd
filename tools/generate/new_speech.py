"""Generate speech in a given voice, by cloning it if a backend can, or else by adapting a ready-made voice."""

from collections.abc import Iterator

import numpy as np

from tools.audio import timbre
from tools.audio.clip import Clip
from tools.audio.conforming import levelled, without_silence
from tools.audio.levels import level_db
from tools.audio.psola import retuned, spread
from tools.audio.spans import Span
from tools.audio.stems import advanced
from tools.audio.voicing import median_pitch_hz, voice_height
from tools.backends.capabilities import CLONES, SPEAKER, SPEECH_EDITOR
from tools.backends.stock import SECOND_SPEAKER
from tools.context import Context
from tools.errors import ToolError, Unavailable
from tools.scene.entries import Word
from tools.scene.listing import quoted
from tools.sources.voice import Voice
from tools.text import voices
from tools.text.languages import name_of
from tools.text.spelling import joined, spoken, tokens

# Each kind of voice has a usual pitch in Hz, and a formant ratio relative to a man's voice.
KINDS: dict[voices.Kind, tuple[float, float]] = {"man": (122, 1), "woman": (215, 1.17), "child": (295, 1.32)}
CONTEXT_S = 2.5  # This much speech on each side is regenerated with an edit, and then dropped.
LETTER_S = 0.075
PAUSE_S = 0.07
SILENT_DB = 15


def require(context: Context, capability: str, language: str | None, mode: str | None = None) -> None:
    """Raise `Unavailable` unless the backend declares the language and mode, so that the request is not attempted."""
    name, worker = capability.replace("_", " "), context.backends.worker(capability)
    if not worker:
        raise Unavailable(f"no {name} is available")
    if language and worker.languages and language not in worker.languages:
        known = ", ".join(map(name_of, worker.languages))
        raise Unavailable(f"the {name} has no {name_of(language)}; it has {known}")
    if mode and mode not in worker.modes:
        raise Unavailable(f"the {name} cannot do {quoted(mode)}")


def can(context: Context, capability: str, language: str | None, mode: str | None = None) -> bool:
    try:
        require(context, capability, language, mode)
    except Unavailable:
        return False
    return True


def speaker_of(context: Context, language: str) -> str:
    """Return the capability that speaks the language. The second speaker is started only if the first cannot."""
    if not can(context, SPEAKER, language) and can(context, SECOND_SPEAKER, language):
        return SECOND_SPEAKER
    require(context, SPEAKER, language)
    return SPEAKER


def formants_of(clip: Clip) -> float:
    """Estimate the voice's formant ratio relative to a man's voice."""
    return float(np.interp(voice_height(clip) or 0, [-0.7, 0.7, 2], [ratio for _, ratio in KINDS.values()]))


def as_described(clip: Clip, wanted: voices.Wanted, scale: float = 1, sung: bool = False) -> Clip:
    """Change the pitch and formants to fit a described voice. Singing moves by whole octaves only."""
    if not (own_hz := median_pitch_hz(clip)):
        return clip
    hz, formants = (own_hz, 1.0) if not wanted.kind else KINDS[wanted.kind]
    formants /= formants_of(clip) if wanted.kind else 1
    if wanted.kind in ("man", "woman"):  # A voice that lay between the two must still change clearly.
        further = 1.3 if wanted.kind == "woman" else 0.77
        between = 0.7 < hz / own_hz < 1.4 and (own_hz < 185 if wanted.kind == "woman" else own_hz > 140)
        hz = (max if further > 1 else min)(hz, own_hz * further) if between else hz
    octaves = np.log2(hz * wanted.pitch / own_hz) * scale
    hz = own_hz * 2 ** (round(octaves) if sung else octaves)
    return retuned(clip, hz, (formants * wanted.formants) ** scale, 1 if sung else wanted.intervals)


def toward(clip: Clip, like: Clip, hz: float | None = None, intervals: float = 1) -> Clip:
    """Give the voice the pitch, formants and tonal balance of `like`."""
    if not (hz := hz or median_pitch_hz(like)) or not median_pitch_hz(clip):
        return timbre.coloured_like(clip, like)
    return timbre.coloured_like(retuned(clip, hz, formants_of(like) / formants_of(clip), intervals), like)


def said(
    context: Context, text: str, language: str, voice: str | None, like: Clip | None, duration_s: float | None = None
) -> Iterator[Clip]:
    """Yield candidates of the spoken text, in the described voice or else in that of `like`.

    A later one is wanted only when the one before was not understood, so each is said more plainly than the last.
    """
    speaker = speaker_of(context, language)
    if not tokens(text):
        raise ToolError(f"{quoted(text)} has no words to say")
    clones, wanted = can(context, speaker, language, CLONES), voices.wanted(voice or "")
    if wanted.beyond and not clones:
        raise Unavailable(f"the speaker has plain voices only, and none that is {quoted(' '.join(wanted.beyond))}")
    like = None if voice else like
    kind = "man" if wanted.kind == "man" or (like and (voice_height(like) or 0) < 0) else "woman"
    asked_voice, asked_like = (voice or kind, like) if clones else (kind, None)
    for number, candidate in enumerate(context.draws()):
        paced_s = duration_s
        if duration_s and number:
            paced_s = max(duration_s, _letters(text, language) * LETTER_S * (1 + number / 8))
        asked = {"voice": asked_voice, "like": asked_like, "duration_s": paced_s, "candidate": candidate}
        made = without_silence(context.backends.call(speaker, "say", text=text, language=language, **asked))
        if like and not clones:
            # A word or two, said alone, have the tune of a whole sentence. In the middle of one they are flatter.
            # In Chinese that tune is part of the word.
            intervals = 0.7 if len(tokens(text)) < 4 and not number and language != "zh" else 1
            hz = median_pitch_hz(like)
            made = retuned(made, hz) if number > 1 and hz else toward(made, like, intervals=intervals)
            made = _in_its_room(made, like, context.seed)
        elif not clones and (wanted.kind == "child" or wanted._replace(kind=None) != voices.wanted("")):
            made = as_described(made, wanted)
        pause = made.to_frames(min(number, 2) * PAUSE_S)
        yield advanced(made, -pause).fitted(made.frames + 2 * pause)


def new_words(voice: Voice, span: Span, text: str, room_s: float | None) -> Iterator[Clip]:
    """Yield candidates of only the new words for `span`, at the voice's rate, channels and level.

    `room_s` is how long they should last, if that matters more than the speaker's pace.
    """
    context, sample = voice.edit.context, voice.sample(span)
    language = voices.language_of(text, voice.language(span))
    reach = voice.clip.to_frames(CONTEXT_S)
    before, old, after = (
        voice.said_in(each) for each in (Span(span.start - reach, span.start), span, Span(span.end, span.end + reach))
    )
    paced_s = _letter_s([*before, *old, *after], voice.clip.rate_hz) * _letters(text, language)
    duration_s = float(np.clip(room_s, paced_s / 1.15, paced_s * 1.15)) if room_s else paced_s
    mode = "lyrics" if voice.sung else "words"
    if voice.sung or can(context, SPEECH_EDITOR, language, mode):
        require(context, SPEECH_EDITOR, language, mode)
        made = _reworded(voice, span, (before, after), text, language, room_s if voice.sung and room_s else duration_s)
    else:
        made = said(context, text, language, None, sample, duration_s)
    # A word that was muted, or a pause, says nothing about how loud the speaker is.
    is_spoken = span.frames > voice.clip.to_frames(0.25) and level_db(voice.clip[span]) > level_db(sample) - SILENT_DB
    loudness = voice.clip[span] if is_spoken else sample
    for each in made:
        yield levelled(spread(each, sample), loudness)


def _reworded(
    voice: Voice, span: Span, sides: tuple[list[Word], list[Word]], text: str, language: str, duration_s: float
) -> Iterator[Clip]:
    """Have the editor regenerate the phrase, and cut out the new words by alignment, whatever their timing."""
    backends, (before, after) = voice.edit.context.backends, sides
    phrase = Span(before[0].span.start if before else span.start, after[-1].span.end if after else span.end)
    before_text, old_text, after_text = (
        joined([word.text for word in part]) for part in (before, voice.said_in(span), after)
    )
    phrase_s = duration_s + (phrase.frames - span.frames) / voice.clip.rate_hz
    words = [*(word.text for word in before), *tokens(text), *(word.text for word in after)]
    for candidate in voice.edit.context.draws():
        made = backends.speech_editor.reword(
            voice.clip[phrase], before_text, old_text, text, after_text, language, phrase_s, voice.sung, candidate
        )
        if not before and not after:
            yield without_silence(made)
            continue
        times = backends.transcriber.align(clip=made, words=words, language=language)
        found = [(n, Span(*map(made.to_frames, time))) for n, time in enumerate(times) if time]
        edges = voice.edit.context.scene(made).edges.between_words([span for _, span in found])
        own = [edge for (n, _), edge in zip(found, edges, strict=True) if len(before) <= n < len(words) - len(after)]
        if own:
            yield made[Span(own[0].start, own[-1].end)]


def _in_its_room(made: Clip, like: Clip, seed: int) -> Clip:
    if not (decay_s := timbre.decay_s(like)):
        return made
    made = made.fitted(made.frames + made.to_frames(min(0.15, decay_s / 6)))
    return timbre.reverberated(made, timbre.room_response(made, decay_s, 0.01, seed), -7)


def _letters(text: str, language: str) -> int:
    return max(3, len(spoken(text, language).replace(" ", "")))


def _letter_s(words: list[Word], rate_hz: int) -> float:
    letters = sum(len(spoken(word.text, word.language)) for word in words)
    own_s = sum(word.span.frames for word in words) / rate_hz / letters if letters > 8 else LETTER_S
    return float(np.clip(own_s, 0.055, 0.11))
