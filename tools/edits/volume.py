"""These tools change the level: volume, muting and fades."""

from dataclasses import replace
from itertools import chain
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from tools.audio import amounts, measures
from tools.audio.clip import Clip
from tools.audio.levels import amplified, level_db, sloped
from tools.audio.spans import Span, intersection, union
from tools.audio.splice import FADE_S, isolated, overwritten
from tools.checks import measured
from tools.checks.listening import ListeningChecks
from tools.edit import Edit, Strength
from tools.errors import ToolError
from tools.registry import tool
from tools.result import Check, Result
from tools.scene.target import Target
from tools.sources.overlaps import hiding
from tools.sources.targeting import material

DUCKING_S = 0.15
HIDING_DB = 40  # Speech that is turned down this far is as good as muted.
AUDIBLE_DB = 12  # After a larger change, part of the audio may rightly be too quiet to detect.


@tool(
    {"Turn it down 4 dB between 1 and 7 seconds": {"change": "quieter", "db": 4, "target": {"start_s": 1, "end_s": 7}}}
)
def volume(
    edit: Edit,
    change: Literal["louder", "quieter"],
    db: Annotated[float, Field(ge=-80, le=80)] | None = None,
    percent: Annotated[float, Field(ge=0, le=2000)] | None = None,
    factor: Annotated[float, Field(gt=0, le=100)] | None = None,
    strength: Strength | None = None,
    gradual: bool = False,
    target: Target | None = None,
    under: Target | None = None,
) -> Result:
    """Make louder or quieter (dB, gain).

    The amount is db, percent (by), factor (times) or strength. gradual ramps up to it. under ducks: the change
    applies only while that other audio sounds.
    """
    spans, sign = edit.spans(target), 1 if change == "louder" else -1
    if under:
        other = material(edit, under).clip.converted(edit.clip.rate_hz, 1) if under.input else edit.clip
        active = measures.sounding(other, 0.5) if under.input else edit.spans(under)
        lead = edit.clip.to_frames(DUCKING_S)
        if not (spans := intersection(union(span.widened(lead, edit.clip.frames) for span in active), spans)):
            raise ToolError("what `under` names never sounds during the target")
    if db := amounts.gain_db(change == "louder", db, percent, factor):
        sign = 1 if db > 0 else -1
    # A separator leaves part of a source behind, which does not fall with it.
    default_db = edit.defaults.volume_db * (4 / 3 if edit.separated and sign < 0 else 1)
    gain_db = sign * min(120, edit.amount(db and abs(db), default_db, strength))

    def effect(clip: Clip) -> Clip:
        if not gradual:
            return amplified(clip, gain_db)
        return clip.remade(lambda s: clip[s].samples * 10 ** (sloped(0, gain_db, clip.frames, s).astype("f") / 20))

    def compare(before: Clip, after: Clip) -> Check:
        heard = Span(before.frames * 3 // 4 * gradual, before.frames)
        wanted_db = gain_db * (3 / 4 if gradual else 1)
        return measured.level_moved(before[heard], after[heard], wanted_db, stated=db is not None and not gradual)

    summary = f"volume {gain_db:+.1f} dB{' gradually' if gradual else ''}"
    result = edit.process(spans, effect, compare, summary, fade_s=DUCKING_S if under else FADE_S)
    if gain_db <= -HIDING_DB and not gradual:
        result = replace(result, hidden=hiding(target, spans))
    audible = abs(gain_db) <= AUDIBLE_DB and not edit.separated
    return replace(result, listening=ListeningChecks(edit, target, spans, result.take).still_there() if audible else [])


@tool({"Silence 2.5s-3s": {"target": {"start_s": 2.5, "end_s": 3}}}, by_time=True)
def mute(edit: Edit, target: Target = Target()) -> Result:  # noqa: B008 (frozen)
    """Make a stretch silent, keeping its length."""

    spans = edit.spans(target)
    result = edit.process(spans, lambda clip: clip.silence(clip.frames), measured.silenced, "muted")
    return replace(
        result,
        removed=isolated(edit.take, spans),
        erased=spans,
        hidden=hiding(target, spans),
    )


@tool({"Let the ending die away": {"direction": "out"}}, by_time=True)
def fade(
    edit: Edit,
    direction: Literal["in", "out", "both"],
    length_s: Annotated[float, Field(gt=0, le=3600)] | None = None,
    target: Target | None = None,
) -> Result:
    """Fade in at the start or fade out at the end.

    Without length_s, the fade takes the whole target.
    """
    rises, falls = [], []
    for span in edit.spans(target):
        room = span.frames // (2 if direction == "both" else 1)
        default_s = room / edit.clip.rate_hz if target else min(edit.defaults.fade_s, edit.clip.duration_s / 3)
        frames = max(1, min(room, edit.clip.to_frames(edit.amount(length_s, default_s, None))))
        if direction != "out":
            rises.append(Span(span.start, span.start + frames))
        if direction != "in":
            falls.append(Span(span.end - frames, span.end))

    def rising(clip: Clip) -> Clip:
        return clip.remade(lambda span: clip[span].samples * sloped(0, 1, clip.frames, span).astype(np.float32) ** 1.5)

    risen = ((span, rising(edit.clip[span])) for span in rises)
    fallen = ((span, rising(edit.clip[span].backwards()).backwards()) for span in falls)
    take = overwritten(edit.take, chain(risen, fallen))
    edges = [Span(s.start + s.frames // 20, s.start + s.frames // 5 + 1) for s in rises]
    edges += [Span(s.end - s.frames // 5 - 1, s.end - s.frames // 20) for s in falls]

    tops = [Span(s.end - s.frames // 5 - 1, s.end) for s in rises]
    tops += [Span(s.start, s.start + s.frames // 5 + 1) for s in falls]

    def claim(output: Clip) -> Check:
        if any(level_db(output[top]) < level_db(edit.clip[top]) - 10 for top in tops):
            return Check(name="fade", passed=False, evidence="the sound is cut off, and does not fade")
        levels = [(level_db(edit.clip[edge]), level_db(output[edge])) for edge in edges]
        passed = all(after <= max(before - 10, -90) for before, after in levels)
        evidence = ", ".join(f"the edge fell by {before - after:.0f} dB" for before, after in levels[:4])
        return Check(name="fade", passed=passed, evidence=evidence)

    return Result(take, f"faded {direction.replace('both', 'in and out')}: {edit.where(union(rises + falls))}", [claim])
