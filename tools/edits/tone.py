"""These tools change the tone of the sound: equalisation, distortion and presets."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from tools.audio.clip import Clip, Samples
from tools.audio.filters import band_passed, through
from tools.audio.levels import amplified, db_to_gain, level_db, matched
from tools.audio.measures import active_level_db, band_db
from tools.audio.spans import Span
from tools.checks import measured
from tools.edit import Edit, Strength
from tools.errors import ToolError
from tools.registry import tool
from tools.result import Check, Result
from tools.scene.target import Target

Band = Literal["bass", "mids", "treble"]
MEASURED_S = 90  # About this much of a longer target is measured.
CORNERS_HZ = {"bass": 250, "mids": 1200, "treble": 3000}


@tool({"Give it more low end": {"change": "boost", "band": "bass"}})
def equalise(
    edit: Edit,
    change: Literal["boost", "reduce", "remove"],
    band: Band,
    frequency_hz: Annotated[float, Field(ge=20, le=20000)] | None = None,
    db: Annotated[float, Field(ge=-40, le=40)] | None = None,
    strength: Strength | None = None,
    target: Target | None = None,
) -> Result:
    """Change the bass, mids or treble (EQ, filter).

    frequency_hz is where the bass ends, where the treble begins, or the centre of the mids.
    """
    import pedalboard

    hz, top_hz = frequency_hz or min(CORNERS_HZ[band], edit.clip.rate_hz / 4), edit.clip.rate_hz / 2
    if hz >= 0.95 * top_hz:
        raise ToolError(f"the audio holds nothing above {top_hz:g} Hz")
    size_db = 30 if change == "remove" else min(40, edit.amount(db and abs(db), edit.defaults.tone_db, strength))
    gain_db = size_db if change == "boost" else -size_db

    def effect(clip: Clip) -> Clip:
        if not gain_db:
            return clip
        if change == "remove" and band != "mids":
            return band_passed(clip, hz if band == "bass" else None, hz if band == "treble" else None)
        shapes = {
            "bass": pedalboard.LowShelfFilter,
            "mids": pedalboard.PeakFilter,
            "treble": pedalboard.HighShelfFilter,
        }
        return through(clip, lambda: shapes[band](hz, gain_db))

    inside = {
        "bass": (0, hz * 0.7),
        "mids": (hz * 0.85, hz * 1.15),
        "treble": (min(hz * 1.4, (hz + top_hz) / 2), top_hz),
    }

    def compare(before: Clip, after: Clip) -> Check:
        least_db = max(-100, level_db(before) - 70)
        # Stretches from all over a long target show what a filter did, unless they miss the band.
        every = max(1, int(before.duration_s / MEASURED_S))
        was_db = band_db(before, *inside[band], every)
        if was_db < least_db and every > 1:
            every, was_db = 1, band_db(before, *inside[band])
        if not was_db >= least_db:
            return Check(name="tone", passed=None, evidence=f"the target has no {band}")
        moved_db = band_db(after, *inside[band], every) - was_db
        passed = bool(moved_db * np.sign(gain_db) >= min(6, size_db / 3))
        return Check(name="tone", passed=passed, evidence=f"the {band} moved by {moved_db:+.1f} dB of {gain_db:+.1f}")

    return edit.process(edit.spans(target), effect, compare, f"{band} {gain_db:+.0f} dB at {hz:g} Hz")


@tool({"Make it gritty and overdriven": {}})
def distort(edit: Edit, strength: Strength | None = None, target: Target | None = None) -> Result:
    """Add distortion or overdrive."""
    drive_db = edit.amount(None, 14, strength)
    return edit.process(
        edit.spans(target),
        lambda clip: matched(_saturated(clip, drive_db), clip),
        measured.keeping_place(lambda before, after: measured.differs(before, after, "distortion", -20)),
        "distorted",
    )


def _saturated(clip: Clip, drive_db: float) -> Clip:
    """Saturate the clip relative to its own level, so that a quiet recording distorts as much as a loud one."""
    driven = amplified(clip, drive_db - active_level_db(clip))
    return matched(clip.remade(lambda span: np.arctan(driven[span].samples)), clip)


@dataclass(frozen=True)
class Preset:
    low_hz: float | None
    high_hz: float | None
    drive_db: float | None = None
    peak_hz: float | None = None  # a horn's resonance
    wobble: tuple[float, float] | None = None  # rate in Hz, depth in seconds
    crackle_db: float | None = None
    ring_hz: float | None = None


PresetName = Literal["telephone", "radio", "megaphone", "underwater", "muffled", "gramophone", "robot"]
PRESETS: dict[PresetName, Preset] = {
    "telephone": Preset(330, 3300, drive_db=-10),
    "radio": Preset(300, 4000, drive_db=-3, peak_hz=1800, crackle_db=-32),
    "megaphone": Preset(550, 3600, drive_db=5, peak_hz=2000),
    "underwater": Preset(None, 600, peak_hz=350, wobble=(3.5, 0.0012)),
    "muffled": Preset(None, 800),
    "gramophone": Preset(320, 3300, drive_db=-4, peak_hz=1100, wobble=(1.3, 0.0007), crackle_db=-22),
    "robot": Preset(None, None, ring_hz=55),
}


@tool({"As if heard on a call": {"style": "telephone"}})
def sound_like(edit: Edit, style: PresetName, target: Target | None = None) -> Result:
    """Sound like a telephone, radio, megaphone, gramophone or robot, or underwater or muffled."""
    preset = PRESETS[style]

    def compare(before: Clip, after: Clip) -> Check:
        if not preset.high_hz or level_db(before) < -90 or preset.high_hz * 1.5 > before.rate_hz / 2:
            return measured.differs(before, after, style, -10)
        above = (preset.high_hz * 1.5, before.rate_hz / 2)
        was_db, now_db = (band_db(clip, *above) - level_db(clip) for clip in (before, after))
        evidence = f"the highs are at {now_db:.0f} dB, from {was_db:.0f}"
        return Check(name=style, passed=now_db <= max(was_db - 10, -45), evidence=evidence)

    effect = partial(_styled, preset=preset, seed=edit.context.seed)
    return edit.process(edit.spans(target), effect, measured.keeping_place(compare), f"{style} sound")


def _styled(dry: Clip, preset: Preset, seed: int) -> Clip:
    import pedalboard

    clip = band_passed(dry, preset.low_hz, None, order=2)
    if preset.peak_hz and preset.peak_hz < clip.rate_hz / 2:
        clip = through(clip, lambda: pedalboard.PeakFilter(preset.peak_hz, 8, 1.5))
    if preset.drive_db is not None:
        clip = _saturated(clip, preset.drive_db)
    if preset.wobble:
        clip = _wobbled(clip, *preset.wobble)
    if preset.crackle_db is not None:
        clip = _crackling(clip, db_to_gain(active_level_db(clip) + preset.crackle_db), seed)
    if preset.ring_hz:
        clip = through(_ringing(clip, preset.ring_hz), lambda: pedalboard.Delay(0.009, feedback=0.6, mix=0.5))
    return matched(band_passed(clip, preset.low_hz, preset.high_hz), dry)


def _wobbled(clip: Clip, rate_hz: float, depth_s: float) -> Clip:
    def block(span: Span) -> Samples:
        frames, around = np.arange(*span), span.widened(clip.to_frames(depth_s) + 2, clip.frames)
        moments = frames + depth_s * clip.rate_hz * np.sin(2 * np.pi * rate_hz * frames / clip.rate_hz)
        return np.stack([np.interp(moments, np.arange(*around), channel) for channel in clip[around].samples])

    return clip.remade(block)


def _crackling(clip: Clip, gain: float, seed: int) -> Clip:
    def block(span: Span) -> Samples:
        random = np.random.default_rng(seed + span.start)
        noise = random.standard_normal(span.frames) * (0.6 + 25 * (random.random(span.frames) < 25 / clip.rate_hz))
        return np.asarray(clip[span].samples + noise * gain)

    return clip.remade(block)


def _ringing(clip: Clip, hz: float) -> Clip:
    return clip.remade(lambda span: clip[span].samples * np.cos(2 * np.pi * hz * np.arange(*span) / clip.rate_hz))
