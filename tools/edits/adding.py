"""These tools add a new sound, over the audio or in place of another sound."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field

from tools.audio import measures, splice
from tools.audio.clip import Clip
from tools.audio.levels import amplified, faded, level_db
from tools.audio.loops import looped
from tools.audio.spans import Span, intersection, union
from tools.audio.take import Take
from tools.backends.capabilities import VOICE_DETECTOR
from tools.checks import measured
from tools.checks.listening import ListeningChecks
from tools.edit import STRENGTHS, Edit, Strength
from tools.edits.combining import laid_over
from tools.errors import ToolError
from tools.generate import new_sound
from tools.registry import tool
from tools.result import Check, Claim, Result
from tools.scene.edges import Edges
from tools.scene.listing import quoted
from tools.scene.target import Place, Target, Text
from tools.sources.overlaps import hiding
from tools.text.descriptions import is_bed

OVER_SPEECH_DB, BEHIND_DB = -2, 3
EVENT_S = 4  # A new sound is cut to this length if no length is asked for.
SILENT_BASE_DB = -20
_LOOPED_FROM_S = 300


@tool({"Put a siren at 4 s": {"sound": "siren", "place": {"at_s": 4}}})
def add(
    edit: Edit,
    sound: Text,
    background: bool = False,
    length_s: Annotated[float, Field(ge=0.02, le=3600)] | None = None,
    place: Place | None = None,
    during: Target | None = None,
    db: Annotated[float, Field(ge=-40, le=20)] = 0,
    strength: Strength | None = None,
) -> Result:
    """Add a new sound effect or background music, by description.

    background lays it quietly under everything from place on, or under during. db and strength change its level.
    """
    clip = edit.clip
    start = edit.points(place)[0] if place else 0
    series = bool(place and (place.times or place.every_s))
    bed = bool(during) or (start < clip.frames and not series and (background or (not place and is_bed(sound))))
    wanted = clip.to_frames(length_s) if length_s else None
    if during:
        beds = union(edit.spans(during))
    else:
        beds = [Span(start, start + (wanted or clip.frames - start))] if bed else []
    edit.allow(start + (wanted or 0))
    made_s = max(span.frames for span in beds) / clip.rate_hz if bed else length_s and min(length_s, _LOOPED_FROM_S)
    found = new_sound.best(edit.context, sound, made_s, bed)
    if bed:
        edit.widen_for(found.clip)
        beds = [Span(*(round(edge * edit.clip.frames / clip.frames) for edge in span)) for span in beds]
        clip = edit.clip
    new = edit.made(found.clip.converted(clip.rate_hz, clip.channels))
    base_db = _base_db(clip)
    gain_db = db + 20 * np.log10(edit.scale * STRENGTHS[strength])
    if background and not bed:
        gain_db -= BEHIND_DB
    if bed:
        under_db = base_db - edit.defaults.background_db + gain_db
        layers = [(span.start, _at_level(_filling(new, span.frames, edit.step_id), under_db)) for span in beds]
    else:
        new = _filling(new, wanted, edit.step_id) if wanted else _shortened(new, clip.to_frames(EVENT_S))
        if place and place.at == "end" and edit.defaults.keep_timeline and not place.times:
            points = [_at_the_end(edit, new.clip.frames)]
        else:
            points = edit.points(place or Place(at_s=0), new.clip.frames + clip.to_frames(0.25))
        if len(points) > 1000:
            raise ToolError("that would take more than 1000 copies")
        layers = [(at, _event(edit, new, at, base_db, gain_db)) for at in points]
    layers = [(at, layer.copied(f"{edit.step_id}.{n}") if n else layer) for n, (at, layer) in enumerate(layers)]
    result = laid_over(edit, layers, f"added {quoted(sound)} ({found.origin})").offering(*found.alternatives)
    return result.also([_is_it(edit, found, clip, layers, sound), *_speech_clear(edit, bed and gain_db <= 0)])


@tool({"Turn the siren into a whistle": {"target": {"sound": "siren"}, "new": "whistle"}}, erases=True)
def replace_sound(edit: Edit, target: Target, new: Text) -> Result:
    """Replace one named sound with another sound.

    Each occurrence gets one of the new sound, at the same time and level.
    """
    clip, spans = edit.clip, edit.locator.occurrences(target)
    bed = is_bed(new) or max(span.frames for span in spans) > clip.to_frames(EVENT_S)
    found = new_sound.best(edit.context, new, max(1.5, *(span.frames / clip.rate_hz for span in spans)), bed)
    source = edit.made(found.clip.converted(clip.rate_hz, clip.channels))
    if not bed and len(spans) > 1:
        source = source[_loudest(source.clip)]
    emptied = splice.overwritten(edit.take, ((s, edit.ambience(s, s.frames)) for s in union(spans)), 0.01)
    layers = []
    for number, (span, following) in enumerate(zip(spans, [*(s.start for s in spans[1:]), clip.frames], strict=True)):
        onset = span.start + measures.onset(clip[span])
        room = min(following, span.end + clip.to_frames(0.5)) - onset
        layer = _filling(source, span.end - onset, edit.step_id) if bed else _shortened(source, room)
        layer = _at_level(layer, measures.active_level_db(clip[span]) + 20 * np.log10(edit.scale))
        layers.append((onset, layer.copied(f"{edit.step_id}.{number}") if number else layer))
    take, places = splice.overlaid(emptied, layers), union(Span(at, at + each.clip.frames) for at, each in layers)

    def old_is_gone(output: Clip) -> Check:
        alike = abs(measures.likeness(clip.gathered(spans), output.gathered(spans)))
        return Check(name="old gone", passed=alike < 0.35, evidence=f"the result is {alike:.0%} like the old sound")

    summary = f"replaced {edit.named(target, spans)} with {quoted(new)} ({found.origin})"
    audible = partial(measured.layers_heard, emptied.clip, [(start, layer.clip) for start, layer in layers])
    held: list[Claim] = [old_is_gone, audible, _is_it(edit, found, emptied.clip, layers, new)]
    result = Result(take, summary, held, places, splice.isolated(edit.take, union(spans)), layers[0][1], union(spans))
    listening = ListeningChecks(edit, target, spans, take).others_remain()
    return replace(result, listening=listening, hidden=hiding(target, spans)).offering(*found.alternatives)


def _base_db(clip: Clip) -> float:
    return base_db if (base_db := measures.active_level_db(clip)) > -70 else SILENT_BASE_DB


def _at_level(take: Take, wanted_db: float) -> Take:
    return take.becoming(amplified(take.clip, wanted_db - measures.active_level_db(take.clip)))


def _event(edit: Edit, new: Take, start: int, base_db: float, gain_db: float) -> Take:
    """Set a new sound as loud as the scene, or as what it must be heard over, but a little under any speech."""
    clip, scene = edit.clip, edit.context.scene(edit.clip)
    if edit.defaults.keep_timeline and clip.frames - start >= min(new.clip.frames // 2, clip.to_frames(1)):
        new = _shortened(new, clip.frames - start)
    span = Span(start, start + new.clip.frames)
    speaks = scene.has(VOICE_DETECTOR) and intersection(scene.speech, [span])
    wanted_db = max(base_db, level_db(clip[span])) + (OVER_SPEECH_DB if speaks else 0)
    return _at_level(new, wanted_db + gain_db)


def _at_the_end(edit: Edit, frames: int) -> int:
    """Return where the last sound stops, so that a new sound neither covers it nor follows a gap."""
    sounding = measures.sounding(edit.clip)
    return min(edit.clip.frames, sounding[-1].end) if sounding else max(0, edit.clip.frames - frames)


def _shortened(take: Take, frames: int) -> Take:
    if take.clip.frames <= frames:
        return take
    if frames <= 0:
        raise ToolError("there is no room for the new sound")
    take = take[Span(0, frames)]
    return take.becoming(faded(take.clip, 0, min(frames // 4, take.clip.to_frames(0.3))))


def _filling(take: Take, frames: int, label: str) -> Take:
    filled = looped(take, frames, label)
    return filled.becoming(faded(filled.clip, take.clip.to_frames(0.02), 0))


def _loudest(clip: Clip) -> Span:
    """Return the loudest occurrence in a recording that may hold several."""
    parts = [part for span in measures.sounding(clip, 0.25) for part in Edges(clip).repeats(span)]
    return max(parts, key=lambda span: clip[span].peak, default=clip.whole)


def _is_it(edit: Edit, found: new_sound.Candidate, base: Clip, layers: Sequence[tuple[int, Take]], sound: str) -> Claim:
    def claim(output: Clip) -> Check:
        start, layer = layers[0]
        span = Span(start, start + min(layer.clip.frames, output.to_frames(new_sound.LONGEST_S)))
        added = output[span].fitted(span.frames) - base[span].fitted(span.frames)
        return new_sound.sounds_right(edit.context, found, added, sound)

    return claim


def _speech_clear(edit: Edit, asked: bool) -> list[Claim]:
    scene = edit.context.scene(edit.clip)

    def claim(output: Clip) -> Check:
        speech = edit.clip.gathered(scene.speech)
        margin_db = level_db(speech) - level_db(output.gathered(scene.speech) - speech)
        return Check(
            name="speech clear", passed=margin_db >= 4, evidence=f"speech is {margin_db:.0f} dB over the new sound"
        )

    return [claim] if asked and scene.has(VOICE_DETECTOR) and scene.speech else []
