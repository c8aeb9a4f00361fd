"""Get a new sound for a description: synthesised, generated, from the library or from the ready-made collections."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from tools.audio import measures
from tools.audio.clip import Clip
from tools.audio.levels import window
from tools.audio.spans import Span, hull
from tools.audio.synthesis import synthesised
from tools.backends.capabilities import EVENT_DETECTOR, MUSIC_MAKER, SOUND_MAKER, TEXT_MATCHER
from tools.backends.stock import Credited
from tools.captions import Captioner
from tools.context import Context
from tools.errors import BackendError, InputError, Unavailable
from tools.events import Chosen
from tools.generate import stock
from tools.media import reading
from tools.media.sound_library import Sound
from tools.music.composing import composed
from tools.result import Alternative, Check
from tools.scene.listing import quoted
from tools.text.descriptions import concepts, core, is_music, word_stems

EVENT_S = 3
LONGEST_S = 30  # No candidate is longer than this. A background sound is looped.
GOOD_MATCH = 0.55
RIVALS = 4
HEARD, VOICE = 0.1, 0.5
SECOND_TRY = 100  # This is added to the numbers of further draws, which keeps them apart from those of a repair.


@dataclass(frozen=True)
class Candidate:
    clip: Clip
    origin: str
    fit: float = 1  # how well its label fits the description
    sound: Sound | None = None
    exact: bool = False  # made to a formula, so there is nothing to listen for
    alternatives: tuple[Alternative, ...] = ()


def best(context: Context, description: str, duration_s: float | None, bed: bool) -> Candidate:
    """Return the best new sound for a description. `duration_s` is the wanted length, if it is known."""
    if made := synthesised(
        description, None if bed else duration_s, min(duration_s or EVENT_S, LONGEST_S), context.seed
    ):
        return Candidate(made, "synthesised", exact=True)
    if context.recorded_sounds:
        return Candidate(context.recorded_sounds(description, context.seed), "recorded")
    duration_s = min(duration_s or EVENT_S, LONGEST_S)
    found = [*_generated(context, description, duration_s, context.draws()), *_from_library(context, description)]
    if not any(_may_be_right(context, each, description) for each in found):
        with suppress(BackendError):
            found += _generated(context, description, duration_s, [SECOND_TRY + n for n in context.draws()])
    found = found or [_ready_made(context, description, duration_s)]
    scores = [_score(context, each, description) if len(found) > 1 else each.fit for each in found]
    question = f"Is this a clean recording of {core(description)}, and nothing else?"
    index = Captioner(context).favourite([each.clip for each in found], scores, question)
    chosen = found[index]
    credit = {"source": chosen.sound.source, "licence": chosen.sound.licence} if chosen.sound else {}
    context.backends.keep(chosen.clip)
    scored = [(each.origin, round(score, 3)) for each, score in zip(found, scores, strict=True)]
    context.backends.emit(
        Chosen(
            wanted=description, candidates=scored, index=index, audio=chosen.clip.sha256, seed=context.seed, **credit
        )
    )
    return replace(chosen, alternatives=("seed",)) if context.backends.has(_maker_for(description)) else chosen


def sounds_right(context: Context, candidate: Candidate, added: Clip, description: str) -> Check:
    """Check that the new sound fits the description and each concept in it. A library's label counts as evidence."""
    if candidate.exact:
        return Check(name="is it", passed=True, evidence="it was made to a formula")
    if not context.backends.has(EVENT_DETECTOR):
        return Check(name="is it", passed=None, evidence="no event detector can listen to the new sound")
    parts = concepts(description)
    scores = {text: _likeness(context, added, text) for text in dict.fromkeys([description, *parts])}
    labelled = bool(candidate.sound) and candidate.fit > 0.8 and len(parts) < 2
    missed = [] if labelled else [quoted(text) for text, score in scores.items() if score < HEARD]
    evidence = (
        f"the new sound is not recognised as {missed[-1]}" if missed else f"the new sound is {quoted(description)}"
    )
    return Check(name="is it", passed=not missed, evidence=evidence, blames="seed")


def _may_be_right(context: Context, candidate: Candidate, description: str) -> bool:
    """Listen to a generated sound before it is mixed in. A generator may leave out half a request, or add a voice."""
    if candidate.sound or not context.backends.has(EVENT_DETECTOR):
        return True
    if not sounds_right(context, candidate, candidate.clip, description).passed:
        return False
    return _likeness(context, candidate.clip, "speech") < max(VOICE, _likeness(context, candidate.clip, description))


def _score(context: Context, candidate: Candidate, description: str) -> float:
    is_wrong = not _may_be_right(context, candidate, description)
    return candidate.fit + _likeness(context, candidate.clip, description) - is_wrong


def _likeness(context: Context, clip: Clip, description: str) -> float:
    return context.scene(clip).likeness(description) if context.backends.has(EVENT_DETECTOR) else 0


def _maker_for(description: str) -> str:
    return MUSIC_MAKER if is_music(description) else SOUND_MAKER


def _generated(context: Context, description: str, duration_s: float, draws: Iterable[int]) -> Iterator[Candidate]:
    maker = _maker_for(description)
    for number in draws if context.backends.has(maker) else ():
        draw = (context.seed + number) % 2**31
        try:
            clip = context.backends.maker(maker).make(description=description, duration_s=duration_s, candidate=draw)
        except BackendError:
            if not context.library:
                raise
            return
        if trimmed := _trimmed(clip):
            yield Candidate(trimmed, f"generated {number + 1}")


def _ready_made(context: Context, description: str, duration_s: float) -> Candidate:
    if played := stock.music(context, description, duration_s):
        # The instrument is certain, but whether the notes suit the description has to be heard.
        return _credited(played, played["clip"], description, stock.UNPROVEN_FIT)
    if is_music(description) and (music := composed(core(description), duration_s, context.seed)):
        return Candidate(music, f"synthesised {'guitar' if 'guitar' in description else 'piano'}")
    if (found := stock.sound(context, description)) and (trimmed := _trimmed(found[0]["clip"])):
        return _credited(found[0], trimmed, description, found[1])
    raise Unavailable(_nothing_for(context, description))


def _credited(found: Credited, clip: Clip, description: str, fit: float) -> Candidate:
    return Candidate(clip, found["name"], fit, Sound(found["name"], description, found["source"], found["licence"]))


def _matches(context: Context, description: str) -> list[tuple[float, Sound]]:
    """Rank the library's sounds for a description, the best first. Shared words decide between close meanings."""
    sounds = context.library.sounds if context.library else ()
    labels, wanted = sorted({sound.label for sound in sounds} - {""}), core(description)
    shared = [len(word_stems(wanted) & word_stems(label)) / max(1, len(word_stems(wanted))) for label in labels]
    meanings = shared
    if labels and context.backends.has(TEXT_MATCHER):
        meanings = context.backends.text_matcher.similarities(text=wanted, others=labels)
    fits = {
        label: 0.75 * meaning + 0.25 * share for label, meaning, share in zip(labels, meanings, shared, strict=True)
    }
    return sorted(((fits[sound.label], sound) for sound in sounds if sound.label), key=lambda match: -match[0])


def _from_library(context: Context, description: str) -> Iterator[Candidate]:
    if not context.library:
        return
    matches = _matches(context, description)
    for fit, sound in matches[:RIVALS]:
        if fit >= max(GOOD_MATCH, matches[0][0] - 0.15):
            with suppress(InputError, OSError):  # one broken file costs one candidate
                if trimmed := _trimmed(reading.read(context.library.folder / sound.path)):
                    yield Candidate(trimmed, sound.path, fit, sound)


def _nothing_for(context: Context, description: str) -> str:
    if not context.library:
        return f"nothing here makes {quoted(description)}: give --sound-library, or a config with a generator"
    nearest = list(dict.fromkeys(sound.label for _, sound in _matches(context, description)))[:3]
    return f"the sound library has no good match for {quoted(description)}; nearest: {', '.join(map(quoted, nearest))}"


def _trimmed(clip: Clip) -> Clip | None:
    """Trim the clip to start at its first clear onset, so that it is heard on time. Return None for silence."""
    if not (sounding := measures.sounding(clip)):
        return None
    start, hop = measures.onset(clip), clip.to_frames(measures.HOP_S)
    part = clip[Span(start, min(max(hull(sounding).end, start + hop), start + clip.to_frames(LONGEST_S)))]
    return part.holding(part.samples * window(part.frames, part.to_frames(0.003), part.to_frames(0.02)))
