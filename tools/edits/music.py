"""Change the music itself."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from tools.audio import measures, splice
from tools.audio.clip import Clip
from tools.audio.conforming import levelled
from tools.audio.levels import amplified, faded, gain_to_db
from tools.audio.spans import Span, union
from tools.audio.voicing import pitch_hz
from tools.backends.capabilities import EVENT_DETECTOR, MUSIC_EDITOR, STEM_SEPARATOR, VOICE_DETECTOR
from tools.backends.stock import NOTE_PLAYER
from tools.edit import STRENGTHS, Edit, Strength
from tools.edits.combining import laid_over
from tools.errors import ToolError, Unavailable
from tools.events import Chosen
from tools.generate import new_sound, new_speech, stock
from tools.generate.candidates import first_right
from tools.music import accompaniment, arranging, rhythm
from tools.registry import tool
from tools.result import Check, Claim, Result
from tools.scene.listing import quoted
from tools.scene.target import Target, Text
from tools.sources.targeting import material
from tools.sources.voice import Voice
from tools.text.descriptions import core

# The first match wins, so "bass drum" means drums, and "rhythm guitar" or "harmonica" means an instrument.
KINDS = (
    ("drums", r"drum\w*|percussion|kick|snare"),
    ("bass", r"bass ?(?:line|guitar)"),
    (
        "instrument",
        r"(?:guitar|piano|keyboard|organ|violin|viola|cello|string|flute|clarinet|oboe|sax\w*|trumpet|trombone|horn"
        r"|brass|harp|harmonica|harmonium|accordion|banjo|ukulele|marimba|choir|clap|shaker|tambourine|bongo|conga)s?",
    ),
    ("harmony", r"harmon(?:y|ies|i[sz]\w+)|second voice|backing vocals?"),
    ("bass", r"bass"),
    ("chords", r"chords?|pads?"),
    ("drums", r"beats?|rhythm\w*"),
)
DEGREES = {"octave": 7, "sixth": 5, "fifth": 4, "fourth": 3}
UNDER_DB = -4
SEAM_S = 0.05
MOVES_TIME = re.compile(r"\b(?:rhythm|tempo|beat|metre|meter|swing|waltz|\d/\d|fast|slow)", re.IGNORECASE)
MOVES_KEY = re.compile(r"\b(?:major|minor|key\b|mode\b|chord|harmon[iy](?!ca|um)|scale)", re.IGNORECASE)


@tool({"Give it a drum track": {"part": "drum track"}})
def add_part(
    edit: Edit,
    part: Text,
    db: Annotated[float, Field(ge=-40, le=20)] = 0,
    strength: Strength | None = None,
    during: Target | None = None,
) -> Result:
    """Add drums, a harmony or an instrument that plays in time and in tune with the music."""
    spans, clip = union(edit.spans(during)), edit.clip
    gain_db = UNDER_DB + db + gain_to_db(edit.scale * STRENGTHS[strength])
    instruments = _playable(edit, part)
    computable = _kind(part) != "instrument" or bool(instruments)
    struck = _kind(part) == "drums" or any(each.manner == "hits" for each in instruments)
    generable = _kind(part) != "harmony" and new_speech.can(edit.context, MUSIC_EDITOR, None, "part")
    generated = generable and not (computable and edit.context.other_backend)

    def results() -> Iterator[Result]:
        for made in _generated_parts(edit, part) if generated else _computed_parts(edit, part):
            made = amplified(levelled(made.converted(clip.rate_hz, clip.channels).fitted(clip.frames), clip), gain_db)
            clips = Clip.spooled(faded(made[span], clip.to_frames(0.002), clip.to_frames(SEAM_S)) for span in spans)
            layers = [(span.start, edit.made(clips[n], n)) for n, span in enumerate(spans)]
            own = _on_the_beat(edit, spans) if struck else _key_holds(clip, spans)
            yield laid_over(edit, layers, f"added {quoted(part)}").also([own, _tempo_holds(clip, spans)])

    result = first_right(edit, part, results(), drawn=generated)
    return result.offering("backend") if computable and generable else result


@tool({"Turn it into a reggae version": {"style": "reggae"}}, needs=(MUSIC_EDITOR,))
def restyle(edit: Edit, style: Text | None = None, like: Target | None = None, target: Target | None = None) -> Result:
    """Change the genre, mood, mode or rhythm of music, or make it like another piece."""
    if not style and not like:
        raise ToolError("restyle needs style or like")
    reference = material(edit, like).clip if like else None
    return _covered(
        edit, union(edit.spans(target)), style or "", reference, f"restyled as {quoted(style or 'another')}"
    )


@tool({"Have it played on a marimba": {"instrument": "marimba"}}, needs=(MUSIC_EDITOR,))
def change_instrument(edit: Edit, instrument: Text, target: Target | None = None) -> Result:
    """Have another instrument play the same notes."""
    return _covered(edit, union(edit.spans(target)), f"solo {instrument}", None, f"played on {quoted(instrument)}")


def _kind(part: str) -> str:
    return next((kind for kind, words in KINDS if re.search(rf"\b(?:{words})\b", part.lower())), "instrument")


def _generated_parts(edit: Edit, part: str) -> Iterator[Clip]:
    for candidate in edit.context.draws():
        yield _reworked(edit, edit.clip, "part", part, None, candidate)


def _computed_parts(edit: Edit, part: str) -> Iterator[Clip]:
    clip, text, kind = edit.clip, part.lower(), _kind(part)
    pulse = edit.context.scene(clip).pulse
    beats = [clip.to_frames(at_s) for at_s in pulse.beats_s] if pulse else []
    if kind == "drums":
        if not beats:
            raise ToolError("no beat is heard that drums could follow")
        yield accompaniment.drums(clip, beats, edit.context.seed)
        return
    if instruments := _playable(edit, part):
        yield _played(edit, part, instruments, pulse.beats_s if pulse else [])
        return
    if kind == "instrument":
        plain = ", or a usual instrument with no style" if edit.context.backends.has(NOTE_PLAYER) else ""
        raise Unavailable(
            f"nothing here plays {quoted(part)} in time with music; only drums, bass, chords or a harmony{plain}"
        )
    if not (key := rhythm.key(clip)):
        raise ToolError("no key is heard that a part could follow")
    if kind == "harmony" and (lead := _lead(edit)):
        degrees = next((steps for name, steps in DEGREES.items() if name in text), 2)
        yield accompaniment.harmony(
            lead, key, -degrees if re.search(r"\b(?:below|low|under|alto|down|beneath)", text) else degrees
        )
    changes = beats[:: 1 if kind == "bass" else 2] or list(range(0, clip.frames, clip.rate_hz))
    yield accompaniment.chords(clip, key, sorted({*changes, clip.frames}), bass=kind == "bass")


def _playable(edit: Edit, part: str) -> list[arranging.Instrument]:
    instruments = arranging.instruments(core(part)) if _kind(part) in ("instrument", "chords") else []
    return instruments if instruments and edit.context.backends.has(NOTE_PLAYER) else []


def _played(edit: Edit, part: str, instruments: list[arranging.Instrument], beats_s: Sequence[float]) -> Clip:
    clip, struck = edit.clip, [each.manner == "hits" for each in instruments]
    if any(struck) and not beats_s:
        raise ToolError(f"no beat is heard that {quoted(part)} could follow")
    if not (key := "C major" if all(struck) else rhythm.key(clip)):
        raise ToolError("no key is heard that a part could follow")
    chords = arranging.heard_chords(clip, key, beats_s or np.arange(0, clip.duration_s, 0.5).tolist())
    made = stock.played(edit.context, instruments, chords, clip.duration_s)
    credit = Chosen(
        wanted=part,
        candidates=[(made["name"], 1)],
        index=0,
        audio=made["clip"].sha256,
        source=made["source"],
        licence=made["licence"],
    )
    edit.context.backends.emit(credit)
    return made["clip"]


def _sung(edit: Edit) -> bool:
    """Return whether the music has singing or speech that can be separated from it."""
    if not edit.context.backends.has(EVENT_DETECTOR, STEM_SEPARATOR, VOICE_DETECTOR):
        return False
    return any(re.search("sing|speech", tag.label) for tag in edit.context.scene(edit.clip).tags)


def _lead(edit: Edit) -> Clip | None:
    """Return the single line that a harmony can follow (the singing, or a whole solo), or None."""
    lead = Voice(edit, [edit.clip.whole]).clip if _sung(edit) else edit.clip
    sounding_s = sum(span.frames for span in measures.sounding(lead, 0.05)) / lead.rate_hz
    return lead if np.isfinite(pitch_hz(lead)).sum() * measures.HOP_S > 0.6 * sounding_s else None


def _reworked(edit: Edit, clip: Clip, mode: str, description: str, like: Clip | None, candidate: int) -> Clip:
    pulse = None if MOVES_TIME.search(description) else edit.context.scene(clip).pulse
    tempo_bpm = pulse.tempo_bpm if pulse else None
    key = None if MOVES_KEY.search(description) else rhythm.key(clip)
    made = edit.context.backends.music_editor.rework(clip, mode, description, like, tempo_bpm, key, candidate)
    return made.converted(clip.rate_hz, clip.channels).fitted(clip.frames)


def _covered(edit: Edit, spans: Sequence[Span], description: str, like: Clip | None, summary: str) -> Result:
    new_speech.require(edit.context, MUSIC_EDITOR, None, "cover")
    clip = edit.clip

    def is_it(output: Clip) -> Check:
        new = output.gathered(spans)
        return new_sound.sounds_right(edit.context, new_sound.Candidate(new, "restyled"), new, f"{description} music")

    def is_new(output: Clip) -> Check:
        alike = measures.likeness(clip.gathered(spans), output.gathered(spans))
        return Check(name="new", passed=alike < 0.98, evidence=f"it is {alike:.0%} like the original", blames="seed")

    claims: list[Claim] = [is_new, is_it] if description else [is_new]
    if not MOVES_KEY.search(description):
        claims.append(_key_holds(clip, spans))
    if not MOVES_TIME.search(description) and not like:
        claims.append(_tempo_holds(clip, spans))

    # A cover has no words, so any singing is taken off first and laid back as it was.
    singer = Voice(edit, spans) if _sung(edit) and not edit.separated else None
    vocals = singer.clip if singer and singer.separated else clip.silence(clip.frames)

    def covered(span: Span, candidate: int) -> Clip:
        backing = clip[span] - vocals[span]
        new = levelled(_reworked(edit, backing, "cover", description, like, candidate), backing)
        return new + vocals[span]

    def results() -> Iterator[Result]:
        for candidate in edit.context.draws():
            take = splice.overwritten(edit.take, [(span, covered(span, candidate)) for span in spans], SEAM_S)
            yield Result(take, f"{summary}: {edit.where(spans)}", claims, spans)

    return first_right(edit, description or "the reference's style", results())


def _on_the_beat(edit: Edit, spans: Sequence[Span]) -> Claim:
    def claim(output: Clip) -> Check:
        pulse = edit.context.scene(edit.clip).pulse
        levels = measures.envelope_db(output.fitted(edit.clip.frames) - edit.clip)
        frames = [edit.clip.to_frames(at_s) for at_s in pulse.beats_s] if pulse else []
        hops = [round(at / edit.clip.to_frames(measures.HOP_S)) for at in frames if any(a < at < b for a, b in spans)]
        hits = [
            levels[at - 2 : at + 4].max() > levels[at - 8 : at - 3].max() + 3 for at in hops if 8 <= at < len(levels)
        ]
        evidence = f"a hit falls on {sum(hits)} of {len(hits)} beats"
        passed = bool(sum(hits) >= 0.6 * len(hits)) if hits else None
        return Check(name="on the beat", passed=passed, evidence=evidence, blames="seed")

    return claim


def _tempo_holds(before: Clip, spans: Sequence[Span]) -> Claim:
    def claim(output: Clip) -> Check:
        old, new = (rhythm.pulse(clip.gathered(spans)) for clip in (before, output))
        if not old or not new:
            return Check(name="tempo", passed=True if not old else None, evidence="there is no beat to compare")
        # A tracker may count in halves, doubles or dotted beats.
        passed = any(abs(new.tempo_bpm / old.tempo_bpm / ratio - 1) < 0.05 for ratio in (0.5, 2 / 3, 1, 1.5, 2))
        evidence = f"it has {new.tempo_bpm:.0f} BPM, and had {old.tempo_bpm:.0f}"
        return Check(name="tempo", passed=passed, evidence=evidence, blames="seed")

    return claim


def _key_holds(before: Clip, spans: Sequence[Span]) -> Claim:
    def claim(output: Clip) -> Check:
        old, new = (rhythm.key(clip.gathered(spans)) for clip in (before, output))
        notes = [{note % 12 for note in accompaniment.scale_of(key)} for key in (old, new) if key]
        # Neighbouring keys share all but a note or two, and are easily taken for each other.
        passed = not old or (
            len(notes) == 2 and (len(notes[0] & notes[1]) >= 6 or old.split()[0] == str(new).split()[0])
        )
        evidence = f"it is in {new or 'no clear key'}, and was in {old or 'none'}"
        return Check(name="key", passed=passed, evidence=evidence, blames="seed")

    return claim
