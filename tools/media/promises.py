"""Make a lossy file keep the loudness and the ceiling that the edit promised, which encoding changes."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from tools.audio.clip import Clip
from tools.audio.levels import amplified
from tools.audio.loudness import MARGIN_DB, TOLERANCES, Promise, brought_to, held_under, true_peak_db
from tools.media import encoding, reading
from tools.media.encoding import Track
from tools.media.export_checks import Delivered

_LIMITED_TRIALS, _TRIALS = 9, 11  # The last ones give up the loudness for the ceiling.
_RAISING_TRIALS = (3, 5, 7)
_SPARE_DB, _NEAR_SHARE = 0.1, 0.6  # These leave room for another meter.


def are_at_risk(track: Track, promise: Promise) -> bool:
    return track.is_lossy and (promise.level is not None or promise.true_peak_db is not None)


def kept(track: Track, promise: Promise, encode: Callable[[Track], Path], report: Delivered) -> Track:
    """Encode and decode the track until it keeps the promise, and return it as it was last encoded."""
    trial, aim, like = track, replace(promise, layout=track.layout), track.like
    for number in range(1, _TRIALS + 1):
        heard, source = reading.load(encode(trial))
        level, peak_db = replace(promise, layout=source.layout).measured(heard), true_peak_db(heard)
        over_db = 0 if promise.true_peak_db is None else max(0, peak_db + _SPARE_DB - promise.true_peak_db)
        missing_db = promise.level.value - level.value if promise.level else 0
        is_level = abs(missing_db) <= _NEAR_SHARE * TOLERANCES[level.unit] or number >= _LIMITED_TRIALS
        if number == _TRIALS or (is_level and not over_db):
            break
        if number >= _LIMITED_TRIALS:
            trial = replace(trial, clip=amplified(trial.clip, -over_db - number * _SPARE_DB))
            continue
        if number in _RAISING_TRIALS:  # More bits overshoot less, so the peaks need not be held as low.
            like = replace(like, bit_rate=round(1.5 * encoding.bit_rate(trial)))
            aim = replace(aim, true_peak_db=((aim.true_peak_db or 0) + (promise.true_peak_db or 0)) / 2)
        elif over_db:
            aim = replace(aim, true_peak_db=true_peak_db(trial.clip) + MARGIN_DB - over_db - number * _SPARE_DB)
        if aim.level:
            aim = replace(aim, level=aim.level._replace(value=aim.measured(trial.clip).value + missing_db))
        trial = replace(track, clip=_aimed(track.clip, aim), like=like)
    if like != track.like:
        report.notes.append(f"the bit rate was raised to {encoding.bit_rate(trial) // 1000} kb/s to hold the peaks")
    if not promise.allows_peak(peak_db):
        report.faults.append(f"the encoded file peaks at {peak_db:.1f} dBTP, over {promise.true_peak_db:g}")
    if promise.level and not promise.allows_level(level.value):
        report.faults.append(f"the encoded file is at {level.value:.1f} {level.unit}, not {promise.level.value:g}")
    return trial


def _aimed(clip: Clip, aim: Promise) -> Clip:
    ceiling_db = 0 if aim.true_peak_db is None else aim.true_peak_db
    return brought_to(clip, replace(aim, true_peak_db=ceiling_db)) if aim.level else held_under(clip, ceiling_db)
