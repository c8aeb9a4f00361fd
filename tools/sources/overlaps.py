"""Say what else is heard together with a target, which is why it would have to be separated."""

from collections.abc import Iterator, Sequence
from weakref import WeakKeyDictionary

from tools.audio.spans import Span, complement, intersection, shared_frames, tiles, touching, union
from tools.backends.capabilities import EVENT_DETECTOR, VOICE_DETECTOR
from tools.scene.detections import SEPARATED_WHOLE_S
from tools.scene.entries import Part, overlap
from tools.scene.layers import RECOGNISED
from tools.scene.scene import Scene
from tools.scene.target import Target
from tools.sources.backdrop import backdrops
from tools.sources.rehearing import talk
from tools.text import descriptions

SPEECH, ANOTHER_VOICE, OTHER_SOUND = "speech", "another voice", "other sound"
WORDS = ("word", "number", "filler")
SHARED_S = 0.25  # A shorter overlap is only where one thing gives way to the next.
WINDOW_S, WINDOW_OVERLAP_S = 60, 1
VOICES_AROUND_S = 8
MOST_SAMPLED = 20  # the most occurrences whose backdrop is listened to
_WINDOWS = WeakKeyDictionary[Scene, dict[Span, Scene]]()


def sound_of(target: Target) -> str | None:
    """Return the sound that the target names, or None if the target is speech."""
    return target.sound if target.sound and not descriptions.names_speech(target.sound) else None


def has_words(target: Target) -> bool:
    """Return whether the target may hold speech, and is not just a sound, the singing or a gap."""
    if target.any_of and not target.content:
        return any(map(has_words, target.any_of))
    if sound := sound_of(target):
        return descriptions.names_everything(sound)
    return target.each not in ("filler", "sound", "silence", "pause")


def hiding(target: Target | None, spans: Sequence[Span]) -> list[tuple[Span, str]]:
    """Return what taking the target away hides: its spans with the words that it quotes, or nothing for a sound."""
    if target and not has_words(target):
        return []
    quoted = [each.words for each in (target, *(target.any_of or [])) if each.words] if target else []
    return [(span, words) for span in spans for words in quoted or [""]]


def names_speaker(target: Target) -> bool:
    return bool(target.speaker or target.says or (target.name and target.each == "speech"))


def alongside(scene: Scene, target: Target, spans: Sequence[Span]) -> str | None:
    """Name what else is heard during a good part of the target, or return None if it is heard alone."""
    if sound := sound_of(target):
        others = (other for _, _, other in by_window(scene, sound, spans))
        return _with_sound(scene, sound, spans) or next(filter(None, others), None)
    if target.each in ("sound", "silence", "beat") or not scene.has(VOICE_DETECTOR):
        return None
    if _is_talked_over(scene, target, spans):
        return ANOTHER_VOICE
    if scene.has_backdrop:
        return _bed_label(scene, spans)
    least = _least_shared_frames(scene, spans)
    over = (part for part in scene.layers if shared_frames(part.spans, spans) > min(least, part.frames / 2))
    if sound := next((_called(part) for part in over if part.under == SPEECH), None):
        return sound
    # A word is too short for a faint bed to be missed, and a separator would leave a trace of it.
    return None if target.words or target.each in WORDS else bed_under(scene, None, spans)


def bed_under(scene: Scene, sound: str | None, spans: Sequence[Span]) -> str | None:
    """Name what goes on before and after the sound, and so under it. None stands for speech."""
    found = backdrops(scene, spans, sound)
    heard = next((each for each in found[:: 1 + len(found) // MOST_SAMPLED] if each.is_heard), None)
    if not heard:
        return None
    return "music" if heard.is_music else _bed_label(scene, [heard.span])


def by_window(scene: Scene, sound: str, spans: Sequence[Span]) -> Iterator[tuple[Span, list[Span], str | None]]:
    """Listen to a lasting sound of a long recording a minute at a time, since its scene lists no layers.

    Yield each window, the spans within it, and what else is heard there. The windows overlap a little.
    """
    clip, known = scene.clip, _WINDOWS.setdefault(scene, {})
    frames = clip.to_frames(WINDOW_S)
    if clip.duration_s <= SEPARATED_WHOLE_S or sum(span.frames for span in spans) < frames:
        return
    for tile in tiles(clip.whole, -(-clip.frames // round(clip.frames / frames))):
        window = tile.widened(clip.to_frames(WINDOW_OVERLAP_S / 2), clip.frames)
        if inside := [span.shifted(-window.start) for span in intersection(spans, [window])]:
            own = known.setdefault(window, Scene(clip[window], scene.backends))
            yield window, inside, _with_sound(own, sound, inside)


def passing_over(scene: Scene, sound: str, spans: Sequence[Span]) -> list[Part]:
    """Return the sounds that lie over a bed at `spans`. An indistinct one counts only against "the background"."""
    frames = sum(span.frames for span in spans)
    over = [part for part in scene.layers if shared_frames(part.spans, spans) > 0 and part.frames < 0.8 * frames]
    over = [part for part in over if part.under != SPEECH and not scene.is_meant(part, sound)]
    return [part for part in over if part.is_distinct or descriptions.names_background(sound)]


def between_words(scene: Scene, sound: str | None, spans: Sequence[Span]) -> list[Span]:
    """Return where a third thing is heard in the pauses of speech over a bed. It belongs to neither of the two.

    `sound` is the bed, or None for the speech. "The background" means such things too.
    """
    if sound and descriptions.names_background(sound):
        return []
    over = [part for part in scene.layers if part.under != SPEECH and touching(part.spans, spans)]
    over = [part for part in over if 2 * part.frames < sum(span.frames for span in spans)]
    if sound:
        over = [part for part in over if part.is_distinct and not scene.is_meant(part, sound)]
    else:  # What the detector has no word for may be a word that the voice detector missed.
        over = [part for part in over if part.is_named or part.hunches or part.views[0].likeness(SPEECH) < RECOGNISED]
    return intersection((span for part in over for span in part.spans), complement(scene.speech, scene.clip.frames))


def _with_sound(scene: Scene, sound: str, spans: Sequence[Span]) -> str | None:
    if descriptions.names_song_part(sound) and scene.may_be_song(spans):
        return "the rest of the music"
    bed = bed_under(scene, sound, spans)
    # A bed joins every sound to the speech beside it, so there they have to share some time.
    if scene.speech_with(spans) and not (bed and shared_frames(talk(scene), spans) < scene.clip.to_frames(SHARED_S)):
        return SPEECH
    if touching(spans, scene.ambience(sound)):
        return "music"
    if over := passing_over(scene, sound, spans):
        return _called(over[0])
    frames = sum(span.frames for span in spans)
    for part in scene.layers:
        # A layer that is merely within a much longer target says nothing about that target.
        is_own = 2 * shared_frames(part.spans, spans) > frames or set(part.spans) <= set(spans)
        if is_own and part.frames < 0.8 * scene.clip.frames:
            return part.under
        if is_own and part.is_named and descriptions.is_music(sound):
            return part.label
    return bed


def _is_talked_over(scene: Scene, target: Target, spans: Sequence[Span]) -> bool:
    if not (names_speaker(target) or target.words or target.each == "sentence") or not scene.hears_overlaps:
        return False
    clip, least = scene.clip, _least_shared_frames(scene, spans)
    if names_speaker(target) or clip.duration_s <= SEPARATED_WHOLE_S:
        return shared_frames(scene.crosstalk, spans) > least
    # Finding all the speakers of a long recording is too slow to do for the sake of a few words.
    for near in union(span.widened(clip.to_frames(VOICES_AROUND_S), clip.frames) for span in spans):
        inside = (span.shifted(-near.start) for span in intersection(spans, [near]))
        if shared_frames(scene.excerpt([near]).crosstalk, inside) > least:
            return True
    return False


def _least_shared_frames(scene: Scene, spans: Sequence[Span]) -> float:
    return min(scene.clip.to_frames(SHARED_S), sum(span.frames for span in spans) / 2)


def _bed_label(scene: Scene, spans: Sequence[Span]) -> str:
    around = _widened(scene, spans)
    beds = [tag for tag in scene.tags if descriptions.BED_LABELS.search(tag.label)] if scene.has(EVENT_DETECTOR) else []
    return max(beds, key=lambda tag: overlap(tag.span, around)).label if beds else OTHER_SOUND


def _widened(scene: Scene, spans: Sequence[Span]) -> list[Span]:
    return union(span.widened(scene.clip.to_frames(0.3), scene.clip.frames) for span in spans)


def _called(part: Part) -> str:
    return part.label if part.is_named else OTHER_SOUND
