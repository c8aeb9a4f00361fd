"""Bring audio to a loudness under a true-peak ceiling, and say what a finished file must then satisfy."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import soxr

from tools.audio import threads
from tools.audio.clip import Clip, Samples, remembered
from tools.audio.levels import amplified, db_to_gain, gain_to_db, level_db, limited, near_flags
from tools.audio.measures import Loudness, loudness
from tools.audio.spans import Span, tiles

CEILING_DB = -1
TOLERANCES = {"LUFS": 0.5, "dB RMS": 2.5}
MARGIN_DB = 0.2  # Meters differ by about this much in the peaks that they find between samples.
MOST_DRIVE_DB = 12
_OVERSAMPLING, _BLOCK_FRAMES, _RINGING_FRAMES = 4, 1 << 18, 256
_MOST_OVERSHOOT = 2  # Even noise rises less than this over its samples.


@dataclass(frozen=True)
class Promise:
    """A promise is what the written file must satisfy. `layout` names the loudspeakers, if they are known."""

    level: Loudness | None = None
    true_peak_db: float | None = None
    least_kbps: int | None = None  # for a lossy format
    layout: tuple[str, ...] = ()

    def measured(self, clip: Clip) -> Loudness:
        """Return the clip's level, in the unit of the promised one."""
        if self.level and self.level.unit == "dB RMS":
            return Loudness(level_db(clip), "dB RMS")
        return loudness(clip, self.layout)

    def allows_level(self, value: float) -> bool:
        return not self.level or abs(value - self.level.value) <= TOLERANCES[self.level.unit]

    def allows_peak(self, true_db: float) -> bool:
        return self.true_peak_db is None or true_db <= self.true_peak_db + 0.05

    def as_kept_by(self, clip: Clip) -> "Promise":
        """Return the promise without the parts that the clip breaks."""
        kept = self
        if self.level and not self.allows_level(self.measured(clip).value):
            kept = replace(kept, level=None)
        if self.true_peak_db is not None and not self.allows_peak(true_peak_db(clip)):
            kept = replace(kept, true_peak_db=None)
        return kept


Standard = Literal["podcast", "streaming", "EBU R128", "audiobook"]
STANDARDS: dict[Standard, Promise] = {
    "podcast": Promise(Loudness(-16, "LUFS"), -1),
    "streaming": Promise(Loudness(-14, "LUFS"), -1),
    "EBU R128": Promise(Loudness(-23, "LUFS"), -1),
    "audiobook": Promise(Loudness(-20.5, "dB RMS"), -3, 192),  # ACX asks for -23 to -18 dB RMS.
}


def promised(
    standard: Standard | None, lufs: float | None, peak_db: float | None, layout: tuple[str, ...] = ()
) -> Promise:
    """Return what is asked for. A stated figure goes before that of the standard."""
    usual = STANDARDS[standard] if standard else Promise(true_peak_db=CEILING_DB)
    level = usual.level if lufs is None else Loudness(lufs, "LUFS")
    return Promise(level, usual.true_peak_db if peak_db is None else peak_db, usual.least_kbps, layout)


@remembered
def true_peak_db(clip: Clip) -> float:
    spans, least = tiles(clip.whole, min(_BLOCK_FRAMES, clip.part_frames)), clip.peak
    peaks = threads.mapped(lambda span: float(_true_peaks(clip, span, least).max()), spans, clip.is_long)
    return gain_to_db(max(peaks, default=0))


def held_under(clip: Clip, ceiling_db: float) -> Clip:
    """Limit the true peaks, which lie between the samples and can be higher than any of them."""
    return limited(clip, db_to_gain(ceiling_db - MARGIN_DB), _true_peaks)


def brought_to(clip: Clip, promise: Promise) -> Clip:
    """Apply one gain, and limit the true peaks. The gain is raised to make up for what the limiter takes."""
    assert promise.level and promise.true_peak_db is not None
    gain_db = plain_db = promise.level.value - promise.measured(clip).value
    for _ in range(8):
        result = held_under(amplified(clip, gain_db), promise.true_peak_db)
        missing_db = promise.level.value - promise.measured(result).value
        if abs(missing_db) < 0.1 or gain_db >= plain_db + MOST_DRIVE_DB:
            break
        gain_db = min(plain_db + MOST_DRIVE_DB, gain_db + 1.3 * missing_db)
    return result


def _true_peaks(clip: Clip, span: Span, least: float) -> Samples:
    """Return the highest value that any channel reaches from each frame of the span to the next.

    In a long clip, the samples stand for it wherever they lie so low that it cannot reach `least`.
    """
    around = span.widened(_RINGING_FRAMES, clip.frames)
    samples = clip[around].samples
    peaks = np.abs(samples).max(0)
    near = near_flags(peaks >= least / _MOST_OVERSHOOT, _RINGING_FRAMES // 2) if clip.is_long else slice(None)
    if (frames := np.stack([channel[near] for channel in samples], 1)).size:
        fine = np.abs(soxr.resample(frames, 1, _OVERSAMPLING))
        fine = np.maximum.reduce(list(fine.T))
        between = np.maximum.reduce([fine[n::_OVERSAMPLING] for n in range(_OVERSAMPLING)])
        peaks[near] = np.maximum(between, peaks[near])
    return np.asarray(peaks[slice(*span.shifted(-around.start))])
