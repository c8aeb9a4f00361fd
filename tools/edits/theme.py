"""Open and close a programme with music."""

from dataclasses import replace
from typing import Literal

import numpy as np

from tools.audio import measures, splice
from tools.audio.levels import amplified
from tools.audio.loops import looped
from tools.audio.spans import Span, hull
from tools.audio.take import Take
from tools.checks import measured
from tools.edit import Edit
from tools.edits.combining import laid_over
from tools.errors import ToolError
from tools.generate import new_sound
from tools.registry import tool
from tools.result import Result
from tools.scene import pauses
from tools.scene.target import Target, Text
from tools.sources.targeting import material

ALONE_S, UNDER_S, DUCKING_S, FADE_S = 5, 6, 0.5, 2.5
ALONE_DB, UNDER_DB = -2, -16  # against the speech


@tool({"Top and tail the show with audio2": {"add": {"input": "audio2"}, "on": "audio1"}}, combines=True)
def theme_music(
    edit: Edit, add: Target | None = None, sound: Text = "music", where: Literal["intro", "outro", "both"] = "both"
) -> Result:
    """Add intro or outro music that plays alone, ducks under speech and fades.

    add is the music, or else sound describes it; on is the speech.
    """
    if add and add.input == edit.locator.track:
        raise ToolError("add is the music, and on must be the speech")
    length_s = ALONE_S + UNDER_S
    music = material(edit, add) if add else edit.made(new_sound.best(edit.context, sound, length_s, True).clip)
    edit.widen_for(music.clip)
    clip, frames = edit.clip, edit.clip.to_frames
    if not (spoken := pauses.speech_of(edit.scene) or measures.sounding(clip)):
        raise ToolError("nobody speaks, so there is nothing for the music to lead into")
    music = music.converted(clip.rate_hz, clip.channels)
    music = music[hull(measures.sounding(music.clip) or [music.clip.whole])]
    speech_db, talk = measures.active_level_db(clip.gathered(spoken)), hull(spoken)
    lead = max(0, frames(ALONE_S) - talk.start) if where != "outro" else 0
    tail = max(0, frames(ALONE_S) - (clip.frames - talk.end)) if where != "intro" else 0
    edit.allow(lead + clip.frames + tail)
    talk, under = talk.shifted(lead), min(frames(UNDER_S), talk.frames // 3)
    alone, ducked = (10 ** ((db + 20 * np.log10(edit.scale)) / 20) for db in (ALONE_DB, UNDER_DB))
    ducking, fade = frames(DUCKING_S), min(frames(FADE_S), under // 2)

    def shaped(label: str, points: list[tuple[int, float]]) -> tuple[int, Take]:
        """Return the music with its gain drawn through the points, and where it starts."""
        start, end = points[0][0], points[-1][0]
        take = looped(music, end - start + frames(1), f"{edit.step_id}.{label}")[Span(0, end - start)]
        level = amplified(take.clip, speech_db - measures.active_level_db(take.clip))
        moments, shares = np.array(points).T
        gains = np.interp(np.arange(start, end), moments, shares).astype(np.float32)
        return start, take.holding(level.samples * gains)

    layers = []
    if where != "outro":
        opening = [(talk.start - frames(ALONE_S), 0.0), (talk.start - frames(ALONE_S - 0.02), alone)]
        ducks = [(talk.start - ducking, alone), (talk.start, ducked), (talk.start + under - fade, ducked)]
        layers.append(shaped("intro", [*opening, *ducks, (talk.start + under, 0)]))
    if where != "intro":
        rises = [(talk.end - under, 0.0), (talk.end - under + fade, ducked), (talk.end, ducked)]
        closing = [(talk.end + ducking, alone), (talk.end + frames(ALONE_S - FADE_S), alone)]
        start, take = shaped("outro", [*rises, *closing, (talk.end + frames(ALONE_S), 0)])
        layers.append((start, take.copied(f"{edit.step_id}.outro") if layers else take))
    padded = edit.on_stem(clip)
    padded.take = splice.join([edit.made(clip.silence(lead), 1), edit.take, edit.made(clip.silence(tail), 2)])
    padded.clip = padded.take.clip
    result = laid_over(padded, layers, f"added {'intro and outro' if where == 'both' else where} music")
    return replace(result, claims=[*result.claims, measured.lasts(padded.clip.duration_s)])
