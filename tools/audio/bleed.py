"""Tell who speaks when from a microphone for each person, although each also picks up the others.

All of this counts in the hops of `bands.powers`, and depends on neither the microphones' gains nor a model.
"""

from collections.abc import Sequence
from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from tools.audio.bands import HOP_S, in_db
from tools.audio.clip import Samples
from tools.audio.spans import Span, complement, intersection, runs, union

NOBODY = -1
Leaders = NDArray[np.intp]
_LOUD_DB, _OVER_NOISE_DB, _LEAST_SWING_DB, _PLAIN_DB = 20, 10, 12, 3
_DECAY_DB_PER_S = 60  # as in a room whose sound takes a second to die away
_MARGIN, _OWN_SHARE, _FAINTEST_DB = 15, 0.03, 45  # A band is a speaker's own at this many times the expected power.
_LEAD_S, _TAIL_S, _GAP_S = 0.1, 0.16, 0.3


def hops(seconds: float) -> int:
    return round(seconds / HOP_S)


def leaders(levels_db: Samples, shared: Span) -> Leaders:
    """Return for each hop the track that is plainly the nearest to whoever speaks, or `NOBODY`.

    The balance of two tracks swings one way for each speaker, and is judged against the middle of that swing. It is
    learnt from the `shared` hops, in which all the recorders run.
    """
    from scipy.ndimage import maximum_filter1d

    tops_db, floors_db = np.percentile(levels_db[:, slice(*shared)], [99, 5], axis=1)[..., None]
    held_db = np.maximum(maximum_filter1d(levels_db, hops(0.2) + 1, axis=1), tops_db - 60)
    loud = levels_db > np.maximum(tops_db - _LOUD_DB, floors_db + _OVER_NOISE_DB)
    loud[:, : shared.start] = loud[:, shared.end :] = False
    leads, heard = loud.copy(), loud.any(0)
    for one, other in permutations(range(len(levels_db)), 2):
        balance_db = held_db[one] - held_db[other]
        low_db, high_db = np.percentile(balance_db[heard], [1, 99]) if heard.any() else (0, 0)
        leads[one] &= (balance_db > (low_db + high_db) / 2 + _PLAIN_DB) & (high_db - low_db > _LEAST_SWING_DB)
    # One moving speaker also swings the balance, but leaves it near the middle for much of the time.
    is_plain = 2 * leads.any(0).sum() > heard.sum()
    return np.where(leads.any(0) & is_plain, leads.argmax(0), NOBODY)


def speech(powers: Sequence[Samples], leading: Leaders) -> list[list[Span]]:
    """Return when each track has sound of its own, even under another speaker.

    Two voices seldom fill the same bands, so a soft one shows where a band holds more than the bleed explains.
    """
    own = np.zeros((len(powers), len(leading)), np.float32)
    for band in range(len(powers[0])):
        rows = [power[band] for power in powers]
        ringing = [_ringing(row) for row in rows]
        for track, row in enumerate(rows):
            expected = np.full(len(row), np.percentile(row[row > 0], 20) if row.any() else 0)
            for other in (other for other in range(len(rows)) if other != track):
                expected += ringing[other] * _coupling(row, ringing[other], leading == other)
            own[track] += np.maximum(0, row - _MARGIN * expected)
    found = []
    for track, (excess, power) in enumerate(zip(own, powers, strict=True)):
        least = np.maximum(_OWN_SHARE * power.sum(0), np.percentile(excess, 99.5) * 10 ** (-_FAINTEST_DB / 10))
        lasting = (run for run in runs(excess > least) if run.frames > 1)
        found.append(union([*lasting, *runs(leading == track)], hops(_GAP_S)))
    return found


def only_others(spoken: Sequence[Sequence[Span]], track: int, count: int) -> list[Span]:
    """Return when the track holds nothing but other speakers, leaving room for the soft edges of its own words."""
    wide = [[Span(start - hops(_LEAD_S), end + hops(_TAIL_S)) for start, end in own] for own in spoken]
    others = union((span for number, own in enumerate(wide) if number != track for span in own), hops(_GAP_S))
    return [span for span in intersection(others, complement(wide[track], count)) if span.frames >= hops(0.1)]


def _ringing(power: Samples) -> Samples:
    """Return the power with the tail that a room gives it, starting a hop early."""
    fall_db = np.arange(len(power)) * _DECAY_DB_PER_S * HOP_S
    held_db = np.maximum.accumulate(in_db(np.maximum(power, np.roll(power, -1))) + fall_db) - fall_db
    return np.asarray(10 ** (held_db / 10))


def _coupling(power: Samples, source: Samples, speaks: NDArray[np.bool_]) -> float:
    """Return the share of the source's power that usually arrives, while the source's speaker fills the band."""
    if not speaks.any():
        return 0
    strong = speaks & (source >= np.median(source[speaks]))
    return float(np.percentile(power[strong] / source[strong], 70))
