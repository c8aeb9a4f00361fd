"""Several tools share these claims, which need no model."""

from collections.abc import Sequence

import numpy as np

from tools.audio.clip import Clip
from tools.audio.levels import level_db
from tools.audio.measures import likeness, pitch_shift_semitones
from tools.audio.spans import Span
from tools.audio.splice import FADE_S
from tools.result import Check, Claim


def lasts(duration_s: float) -> Claim:
    def claim(output: Clip) -> Check:
        evidence = f"it lasts {output.duration_s:.2f} s, and should last {duration_s:.2f} s"
        return Check(name="length", passed=abs(output.duration_s - duration_s) < 0.005, evidence=evidence)

    return claim


def holds(parts: Sequence[tuple[int, Clip]], margin_s: float = FADE_S) -> Claim:
    """Claim that each clip's waveform appears from its start frame on, apart from `margin_s` at either end."""

    def claim(output: Clip) -> Check:
        for start, part in parts:
            part = part.converted(output.rate_hz, output.channels)
            margin = part.to_frames(margin_s)
            core = Span(margin, part.frames - margin)
            if core.frames <= 0:
                continue
            wanted, found = part[core], output[core.shifted(start)].fitted(core.frames)
            if not wanted.equals(found) and likeness(wanted, found) < 0.98:
                return Check(
                    name="order", passed=False, evidence=f"the wrong audio is at {start / output.rate_hz:.2f} s"
                )
        return Check(name="order", passed=True, evidence=f"all {len(parts)} parts are in their places")

    return claim


def in_turn(parts: Sequence[Clip]) -> list[Claim]:
    """Claim that the output is those clips in order, and nothing else."""
    starts = np.cumsum([0, *(part.frames for part in parts)]).tolist()
    return [lasts(starts[-1] / parts[0].rate_hz), holds(list(zip(starts, parts, strict=False)))]


def pitch_moved(before: Clip, after: Clip, semitones: float) -> Check:
    moved = pitch_shift_semitones(before, after)
    if moved is None:  # Where nothing is pitched, the pitch counts as kept.
        return Check(name="pitch", passed=None if semitones else True, evidence="too little is pitched to measure")
    evidence = f"the pitch moved by {moved:+.1f} semitones, and should move by {semitones:+.1f}"
    return Check(name="pitch", passed=abs(moved - semitones) <= 0.4, evidence=evidence)


def differs(before: Clip, after: Clip, name: str, least_db: float) -> Check:
    """Check that the change, apart from any change of gain, is at least `least_db` relative to the whole."""
    if level_db(before) < -90:
        return Check(name=name, passed=None, evidence="the target is silent")
    new_db = 10 * np.log10(max(1e-12, 1 - likeness(before, after) ** 2))
    return Check(name=name, passed=bool(new_db >= least_db), evidence=f"the new part is at {new_db:.0f} dB")
