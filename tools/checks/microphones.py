"""Measure tracks that were lined up, freed of bleed and levelled."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from tools.audio import alignment, bands, bleed
from tools.audio.bleed import NOBODY, Leaders
from tools.audio.clip import Clip, Samples
from tools.audio.levels import level_db
from tools.audio.measures import active_level_db, envelope_db, likeness
from tools.audio.spans import Span
from tools.result import Check

IN_LINE_S, UNHEARD_S = 0.001, 0.02
SAME_VOICES_DB = 1.5
_UNCONFIRMED_S, _IDLE_DB = 20, 15


def in_line(name: str, track: Clip, reference: Clip) -> Check:
    """Check from start to end that the tracks agree. One that skipped samples agrees only for a part."""

    def found(passed: bool | None, evidence: str) -> Check:
        return Check(name="lined up", passed=passed, evidence=f"{name} {evidence}")

    matches = alignment.matches(track, reference, alignment.Clock())
    if not (clock := alignment.fitted(matches)):
        return found(False, "is not in step")
    off_s = max(abs(clock.lag_s(time_s)) for time_s in (0, track.duration_s))
    if off_s > IN_LINE_S:
        return found(None if off_s < UNHEARD_S else False, f"is up to {1000 * off_s:.1f} ms out of step")
    times_s = [0, *(each.time_s for each in matches if abs(each.lag_s) < UNHEARD_S), track.duration_s]
    longest_s = max(min(_UNCONFIRMED_S, track.duration_s / 3), track.duration_s / 30)
    for start_s, end_s in pairwise(times_s):
        gap = Span(track.to_frames(start_s), track.to_frames(end_s))
        if end_s - start_s > longest_s and level_db(track[gap]) > active_level_db(track) - _IDLE_DB:
            return found(None, f"could not be confirmed to be in step for {end_s - start_s:.0f} s of what both have")
    return found(True, f"is in step within {max(0.1, 1000 * off_s):.1f} ms")


def gated(name: str, raw: Clip, track: Clip, own: int, leading: Leaders, bleed_db: float) -> list[Check]:
    """Check the track's gain at each hop, against who leads by level alone, which is not how it was gated."""
    from scipy.ndimage import maximum_filter1d

    before_db = envelope_db(raw, bands.HOP_S)
    gains_db, speaks = envelope_db(track, bands.HOP_S) - before_db, leading == own
    falls_db = np.percentile(gains_db[before_db >= min(-90, before_db.max())], 99) - gains_db
    lost_s = float((falls_db[speaks] > 1).sum()) * bands.HOP_S
    evidence = f"{lost_s:.2f} s of the speech of {name} was turned down"
    kept = Check(name="own speech", passed=lost_s <= max(0.1, speaks.sum() * bands.HOP_S / 1000), evidence=evidence)
    others = (leading != NOBODY) & ~maximum_filter1d(speaks, 2 * bleed.hops(0.5) + 1) & (before_db > -90)
    if not bleed_db or not others.any():
        return [kept]
    fall_db = float(np.percentile(falls_db[others], 15))  # In the rest, this speaker may well murmur or laugh.
    evidence = f"the bleed in the microphone of {name} fell by {fall_db:.0f} dB"
    return [kept, Check(name="bleed", passed=fall_db >= bleed_db, evidence=evidence, blames="amount")]


def voice_levels_db(levels_db: Sequence[Samples], leading: Leaders) -> dict[int, float]:
    """Return the level of each track while it leads, for those that ever do."""
    speaking = (number for number in range(len(levels_db)) if (leading == number).sum() >= bleed.hops(0.3))
    return {n: float(bands.in_db(np.mean(10 ** (levels_db[n][leading == n] / 10)))) for n in speaking}


def equally_loud(leading: Leaders, count: int, output: Clip) -> Check:
    levels = voice_levels_db([envelope_db(output, bands.HOP_S)] * count, leading)
    gap_db = float(np.ptp([*levels.values()] or [0]))
    evidence = f"the voices are within {gap_db:.1f} dB"
    return Check(name="voices", passed=gap_db <= SAME_VOICES_DB, evidence=evidence, blames="amount")


def holds_all(mix: Clip, output: Clip) -> Check:
    """Check that the output is the sum of the tracks, on which the other checks are made."""
    is_alike = (output.frames, output.channels) == (mix.frames, mix.channels)
    passed = is_alike and (output.equals(mix) or likeness(mix, output) > 0.95)
    return Check(name="mixed", passed=passed, evidence=f"the result is {'' if passed else 'not '}the mix of the tracks")
