"""These tools change where the sound seems to be: reverb, echo and panning."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from tools.audio import splice
from tools.audio.clip import Clip, Samples
from tools.audio.levels import level_db, sloped
from tools.audio.measures import likeness
from tools.audio.spans import Span, union
from tools.audio.timbre import reverberated, room_response
from tools.checks import measured
from tools.edit import Edit, Strength
from tools.errors import ToolError
from tools.registry import tool
from tools.result import Check, Result
from tools.scene.target import Target

Space = Literal["room", "hall", "church", "cave"]
# Each space has a 60 dB decay time, a delay to the first reflection, and a level relative to the dry sound.
SPACES: dict[Space, tuple[float, float, float]] = {
    "room": (0.8, 0.008, -5),
    "hall": (2.4, 0.025, -3),
    "church": (3.6, 0.035, -2),
    "cave": (4.2, 0.06, -1),
}


@tool({"Put it in a big auditorium": {"space": "hall"}})
def reverb(edit: Edit, space: Space = "hall", strength: Strength | None = None, target: Target | None = None) -> Result:
    """Add reverb: a room, hall, church or cave."""
    decay_s, delay_s, wet_db = SPACES[space]
    wet_db += 20 * np.log10(edit.amount(None, 1, strength))
    response = room_response(edit.clip, decay_s, delay_s, edit.context.seed)

    def effect(clip: Clip) -> Clip:
        return reverberated(clip, response, wet_db)

    def compare(before: Clip, after: Clip) -> Check:
        return measured.differs(before, after, "reverb", min(-20, wet_db - 6))

    return edit.process(
        edit.spans(target), effect, measured.keeping_place(compare), f"{space} reverb", tail_s=decay_s * 0.8
    )


@tool({"Have it bounce back like in a canyon": {}})
def echo(
    edit: Edit,
    delay_s: Annotated[float, Field(ge=0.01, le=10)] = 0.3,
    strength: Strength | None = None,
    target: Target | None = None,
) -> Result:
    """Add an echo (delay effect)."""
    feedback, delay = min(0.75, edit.amount(None, 0.45, strength)), edit.clip.to_frames(delay_s)
    repeats = max(1, round(np.log(0.02) / np.log(feedback)))

    def effect(clip: Clip) -> Clip:
        def block(span: Span) -> Samples:
            samples = clip[span].samples.copy()
            for number in range(1, repeats + 1):
                earlier = clip[Span(*(max(0, edge - number * delay) for edge in span))]
                samples[:, span.frames - earlier.frames :] += feedback**number * earlier.samples
            return samples

        return clip.remade(block)

    def compare(before: Clip, after: Clip) -> Check:
        if before.frames <= delay or level_db(before) < -90:
            return Check(name="echo", passed=None, evidence="the target is too short or silent to measure")
        new = after - (before.scaled(_gain(before, after)) if after.peak > 0.85 else before)
        alike = likeness(before[Span(0, before.frames - delay)], new[Span(delay, new.frames)])
        return Check(name="echo", passed=alike > 0.3, evidence=f"an echo is {'' if alike > 0.3 else 'not '}heard")

    summary, tail_s = f"echo every {delay_s:g} s", (repeats + 1) * delay_s
    return edit.process(edit.spans(target), effect, compare, summary, tail_s=tail_s, lag_s=delay_s)


def _gain(before: Clip, after: Clip) -> float:
    """Estimate how much of the dry sound the limiter left."""
    return min(1.0, likeness(before, after) * 10 ** ((level_db(after) - level_db(before)) / 20))


Side = Literal["left", "centre", "right"]
POSITIONS = {"left": -1.0, "centre": 0.0, "right": 1.0}


@tool({"Put it in the left ear": {"to": "left"}})
def pan(
    edit: Edit, to: Side, sweep: bool = False, strength: Strength | None = None, target: Target | None = None
) -> Result:
    """Pan to the left or right.

    With sweep, it travels there from the other side.
    """
    if edit.clip.channels > 2:
        raise ToolError("only mono and stereo audio can be panned")
    width, spans = min(1, edit.amount(None, 1, strength)), union(edit.spans(target))
    stereo = edit.take.converted(edit.clip.rate_hz, 2)

    def effect(clip: Clip) -> Clip:
        mono, start = clip.converted(clip.rate_hz, 1), (-POSITIONS[to] or -1) if sweep else POSITIONS[to]

        def block(span: Span) -> Samples:
            places = sloped(start, POSITIONS[to], clip.frames, span) if sweep else np.array([start])
            angles = (1 + width * places) * np.pi / 4
            return np.asarray(mono[span].samples * np.sqrt(2) * np.stack([np.cos(angles), np.sin(angles)]))

        return clip.remade(block)

    def claim(output: Clip) -> Check:
        if edit.context.mono_export:
            return Check(name="balance", passed=None, evidence="the submission is mono, so panning cannot be heard")
        heard = output.gathered(spans)
        heard = heard[Span(heard.frames * 2 // 3 if sweep else 0, heard.frames)]
        return measured.leans(heard, int(POSITIONS[to]), 6 if sweep else 1)

    take = splice.overwritten(stereo, ((span, effect(stereo.clip[span])) for span in spans))
    return Result(take, f"panned {to}: {edit.where(spans)}", [claim], spans)
