"""Describe a scene for the planner and for error messages. Whatever was heard is quoted, so it reads as data."""

import json
from collections.abc import Sequence

from tools.audio import measures
from tools.audio.levels import gain_to_db
from tools.audio.spans import Span, describe, union
from tools.backends.capabilities import EVENT_DETECTOR
from tools.music import rhythm
from tools.scene.entries import LabelledSpan, Word, overlap
from tools.scene.scene import Scene
from tools.text.languages import name_of
from tools.text.spelling import joined

BRIEF_WORDS = 60
MOST_LINES = 80
MOST_NAMES = 12


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def spoken(words: Sequence[Word], most: int = BRIEF_WORDS) -> str:
    more = f" and {len(words) - most} more words" if len(words) > most else ""
    return quoted(joined([word.text for word in words[:most]])) + more


def said(scene: Scene) -> str:
    return f"The recording says {spoken(scene.words)}" if scene.words else "No words are heard."


def transcript(scene: Scene, within: Sequence[Span]) -> str:
    """List the sentences in those spans, numbered over the whole clip so that a target can point at one."""
    lines = []
    for sentence in scene.parts.sentences:
        words, span = sentence.words, sentence.spans[0]
        if overlap(span, within):
            guessed = [word for word in words if word.estimated]
            note = f" (the time of {spoken(guessed)} is estimated)" if guessed else ""
            where = describe([span], scene.clip.rate_hz)
            lines.append(f"{sentence.name}, {where}, {name_of(words[0].language)}: {spoken(words, 200)}{note}")
    more = [f"and {len(lines) - MOST_LINES} more sentences"] if len(lines) > MOST_LINES else []
    return "\n".join([*lines[:MOST_LINES], *more]) or "No words are heard."


def speakers(scene: Scene) -> str:
    lines = []
    for number, last in {turn.speaker: turn for turn in scene.turns}.items():
        own = [turn.span for turn in scene.turns if turn.speaker == number]
        spans = scene.passages(own, [turn.span for turn in scene.turns if turn.speaker != number])
        voice = f"{last.voice}, {last.pitch_hz:.0f} Hz, " if last.voice else ""
        level_db = measures.active_level_db(scene.clip.gathered(own))
        lines.append(f"speaker {number} ({voice}{level_db:.0f} dB): {describe(spans, scene.clip.rate_hz, 12)}")
    return "; ".join(lines) or "Nobody speaks."


def languages(scene: Scene) -> str:
    named = [LabelledSpan(span, name_of(code)) for span, code in scene.languages]
    return f"There is {_by_label(named, scene)}" if named else "Nobody speaks."


def parts(scene: Scene) -> str:
    names = [part.name for part in [*scene.parts.speakers, *scene.parts.sounds]]
    more = f" and {len(names) - MOST_NAMES} more" if len(names) > MOST_NAMES else ""
    return f"The recording has: {', '.join(names[:MOST_NAMES])}{more}." if names else "Nothing is recognised in it."


def sounds(scene: Scene) -> str:
    if not scene.has(EVENT_DETECTOR):
        spans = [span for part in scene.parts.sounds for span in part.spans]
        return f"No detector can name them, but sounds are heard at {describe(spans, scene.clip.rate_hz) or 'no time'}"
    return f"There is {_by_label(scene.tags, scene)}" if scene.tags else "No sound is recognised."


def levels(scene: Scene) -> str:
    clip = scene.clip
    if not clip.peak:
        return f"{clip.duration_s:.2f} s of silence"
    value, unit = measures.loudness(clip)
    silences = describe(measures.silences(clip, 0.5), clip.rate_hz) or "none"
    return f"{clip.duration_s:.2f} s at {value:.1f} {unit}, peak {gain_to_db(clip.peak):.1f} dB; silences: {silences}"


def music(scene: Scene) -> str:
    key = rhythm.key(scene.clip) or "no clear key"
    if not scene.pulse:
        return f"No beat; {key}"
    beats = ", ".join(f"{at_s:.2f}" for at_s in scene.pulse.beats_s[:64])
    return f"{scene.pulse.tempo_bpm:.0f} BPM; {key}; {len(scene.pulse.beats_s)} beats, from the first at {beats} s"


def _by_label(stretches: Sequence[LabelledSpan], scene: Scene, most: int = 8) -> str:
    spans: dict[str, list[Span]] = {}
    for span, label in stretches:
        spans.setdefault(label, []).append(span)
    longest = sorted(spans, key=lambda label: -sum(span.frames for span in spans[label]))[:most]
    places = {label: union(own, scene.clip.to_frames(0.5)) for label, own in spans.items() if label in longest}
    return "; ".join(f"{label} at {describe(own, scene.clip.rate_hz, 4)}" for label, own in places.items())
