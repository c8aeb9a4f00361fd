"""Open and close a programme with music, or lay music under all of it."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from tools.audio import measures, splice
from tools.audio.clip import Clip
from tools.audio.levels import amplified, db_to_gain, drawn, faded, gain_to_db, level_db
from tools.audio.loops import looped
from tools.audio.spans import Span, hull
from tools.audio.take import Take
from tools.checks import measured
from tools.checks import music_bed as bed_checks
from tools.edit import Edit
from tools.edits.combining import laid_over
from tools.errors import ToolError
from tools.generate import new_sound
from tools.music.looping import looped_in_time
from tools.registry import tool
from tools.result import Check, Result
from tools.scene import pauses
from tools.scene.target import Target, Text
from tools.sources.targeting import material

ALONE_S, UNDER_S, DUCKING_S, FADE_S = 5, 6, 0.5, 2.5
ALONE_DB, UNDER_DB = -2, -16  # against the speech
RISE_DB = 10  # A bed is this much louder between the passages of speech.
MADE_S = 60  # A bed that is only described is made this long, and looped.


@tool({"Top and tail the show with audio2": {"add": {"input": "audio2"}, "on": "audio1"}}, combines=True)
def theme_music(
    edit: Edit,
    add: Target | None = None,
    sound: Text = "music",
    where: Literal["intro", "outro", "both"] = "both",
    length_s: Annotated[float, Field(ge=1, le=600, description="Let the music play alone for this long")] = ALONE_S,
) -> Result:
    """Add intro or outro music that plays alone, ducks under speech and fades.

    add is the music, or else sound describes it; on is the speech. It plays alone for length_s.
    """
    music, _ = _music(edit, add, sound, length_s + UNDER_S)
    clip, frames, spoken = edit.clip, edit.clip.to_frames, _spoken(edit)
    speech_db, talk = measures.active_level_db(clip.gathered(spoken)), hull(spoken)
    lead = max(0, frames(length_s) - talk.start) if where != "outro" else 0
    tail = max(0, frames(length_s) - (clip.frames - talk.end)) if where != "intro" else 0
    edit.allow(lead + clip.frames + tail)
    talk, under = talk.shifted(lead), min(frames(UNDER_S), talk.frames // 3)
    alone, ducked = (10 ** ((db + 20 * np.log10(edit.scale)) / 20) for db in (ALONE_DB, UNDER_DB))
    ducking, fade = frames(DUCKING_S), min(frames(FADE_S), under // 2)

    def shaped(label: str, points: list[tuple[int, float]]) -> tuple[int, Take]:
        """Return the music with its gain drawn through the points, and where it starts."""
        start, end = points[0][0], points[-1][0]
        take = looped(music, end - start + frames(1), f"{edit.step_id}.{label}")[Span(0, end - start)]
        level = amplified(take.clip, speech_db - measures.active_level_db(take.clip))
        return start, take.becoming(drawn(level, [(frame - start, gain) for frame, gain in points]))

    layers = []
    if where != "outro":
        opening = [(talk.start - frames(length_s), 0.0), (talk.start - frames(length_s - 0.02), alone)]
        ducks = [(talk.start - ducking, alone), (talk.start, ducked), (talk.start + under - fade, ducked)]
        layers.append(shaped("intro", [*opening, *ducks, (talk.start + under, 0)]))
    if where != "intro":
        rises = [(talk.end - under, 0.0), (talk.end - under + fade, ducked), (talk.end, ducked)]
        closing = [(talk.end + ducking, alone), (talk.end + frames(length_s - min(FADE_S, length_s / 2)), alone)]
        start, take = shaped("outro", [*rises, *closing, (talk.end + frames(length_s), 0)])
        layers.append((start, take.copied(f"{edit.step_id}.outro") if layers else take))
    padded = edit.on_stem(clip)
    padded.take = splice.join([edit.made(clip.silence(lead), 1), edit.take, edit.made(clip.silence(tail), 2)])
    padded.clip = padded.take.clip
    result = laid_over(padded, layers, f"added {'intro and outro' if where == 'both' else where} music")
    return replace(result, claims=[*result.claims, measured.lasts(padded.clip.duration_s)])


@tool({"Lay audio2 under the whole show as a bed": {"add": {"input": "audio2"}, "on": "audio1"}}, combines=True)
def music_bed(
    edit: Edit,
    add: Target | None = None,
    sound: Text = "music",
    under_db: Annotated[float, Field(ge=3, le=40, description="Stay this far under speech")] = bed_checks.UNDER_DB,
) -> Result:
    """Lay music under a whole recording: looped, ducked under speech, and faded.

    add is the music, or else sound describes it; on is the speech, whose length stays.
    """
    music, made = _music(edit, add, sound, min(MADE_S, edit.clip.duration_s))
    clip, spoken, under_db = edit.clip, _spoken(edit), under_db - gain_to_db(edit.scale)
    music = looped_in_time(music, clip.frames, edit.step_id)
    steady = bed_checks.unfaded(clip)
    played = faded(music.clip, steady.start, clip.frames - steady.end)
    # Each level is set by what the music plays just there, since it has soft and loud passages of its own.
    ducked_db = level_db(played.gathered(spoken))
    breaks = bed_checks.breaks(clip, spoken)
    softer_db = np.clip(ducked_db - level_db(played.gathered(breaks)), -RISE_DB / 2, RISE_DB / 2) if breaks else 0
    low = db_to_gain(measures.active_level_db(clip.gathered(spoken)) - under_db - ducked_db)
    high, duck, rise = low * db_to_gain(RISE_DB + softer_db), bed_checks.DUCK_S, bed_checks.RISE_S
    points = []
    for start, end in bed_checks.talk(clip, spoken):
        points += [(start - clip.to_frames(duck), high), (start, low), (end, low), (end + clip.to_frames(rise), high)]
    layer = music.becoming(drawn(played, points))
    result = laid_over(edit, [(0, layer)], f"laid music {under_db:.0f} dB under the speech")

    def is_it(_: Clip) -> Check:
        assert made
        return new_sound.sounds_right(edit.context, made, made.clip, sound)

    return replace(result, claims=[partial(bed_checks.bedded, clip, spoken, under_db), *([is_it] if made else [])])


def _music(edit: Edit, add: Target | None, sound: str, length_s: float) -> tuple[Take, new_sound.Candidate | None]:
    """Return the music without silence at its ends, and where it came from if it was only described."""
    if add and add.input == edit.locator.track:
        raise ToolError("add is the music, and on must be the speech")
    made = None if add else new_sound.best(edit.context, sound, length_s, True)
    music = edit.made(made.clip) if made else material(edit, add or Target())
    edit.widen_for(music.clip)
    music = music.converted(edit.clip.rate_hz, edit.clip.channels)
    if not (heard := measures.sounding(music.clip)):
        raise ToolError("the music is silent")
    return music[hull(heard)], made


def _spoken(edit: Edit) -> list[Span]:
    if not (spoken := pauses.speech_of(edit.scene) or measures.sounding(edit.clip)):
        raise ToolError("nobody speaks, so there is nothing for the music to go with")
    return spoken
