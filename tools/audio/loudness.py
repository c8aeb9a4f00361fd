"""Bring audio to a loudness under a true-peak ceiling."""

from typing import Literal

import numpy as np
import soxr

from tools.audio.clip import Clip, Samples
from tools.audio.levels import amplified, db_to_gain, gain_to_db, limited
from tools.audio.measures import loudness
from tools.audio.spans import Span

Standard = Literal["podcast", "streaming", "EBU R128", "audiobook"]
# Each has a loudness in LUFS and a ceiling in dBTP. Audiobook shops ask for -23 to -18 dB RMS, which -20 LUFS lies in.
STANDARDS: dict[Standard, tuple[float, float]] = {
    "podcast": (-16, -1),
    "streaming": (-14, -1),
    "EBU R128": (-23, -1),
    "audiobook": (-20, -3),
}
CEILING_DB, TOLERANCE_LU = -1, 0.5
MARGIN_DB = 0.2  # Meters differ by about this much in the peaks that they find between samples.
MOST_DRIVE_DB = 12
_OVERSAMPLING, _BLOCK_FRAMES = 4, 1 << 18


def wanted(standard: Standard | None, lufs: float | None, peak_db: float | None) -> tuple[float | None, float | None]:
    """Return the loudness and the ceiling that are asked for. A stated figure goes before that of the standard."""
    usual_lufs, usual_peak_db = STANDARDS[standard] if standard else (None, None)
    return usual_lufs if lufs is None else lufs, usual_peak_db if peak_db is None else peak_db


def true_peak_db(clip: Clip) -> float:
    return gain_to_db(float(_true_peaks(clip).max(initial=0)))


def brought_to(clip: Clip, lufs: float, ceiling_db: float) -> Clip:
    """Apply one gain, and limit the true peaks. The gain is raised to make up for what the limiter takes."""
    # The peaks go through the limiter as one more channel, so that they set the gain for all.
    with_peaks = clip.holding(np.vstack([clip.samples, _true_peaks(clip)]))
    gain_db = plain_db = lufs - loudness(clip).value
    for _ in range(8):
        louder = limited(amplified(with_peaks, gain_db), db_to_gain(ceiling_db - MARGIN_DB))
        result = clip.holding(louder.samples[:-1])
        missing_db = lufs - loudness(result).value
        if abs(missing_db) < 0.1 or gain_db >= plain_db + MOST_DRIVE_DB:
            break
        gain_db = min(plain_db + MOST_DRIVE_DB, gain_db + 1.3 * missing_db)
    return result


def _true_peaks(clip: Clip) -> Samples:
    """Return the highest value that any channel reaches from each frame to the next."""
    found = [np.zeros(0, np.float32)]
    for start in range(0, clip.frames, _BLOCK_FRAMES):
        own = Span(start, min(start + _BLOCK_FRAMES, clip.frames))
        around = own.widened(256, clip.frames)
        fine = np.abs(soxr.resample(np.ascontiguousarray(clip[around].samples.T), 1, _OVERSAMPLING)).max(1)
        peaks = np.maximum.reduce([fine[n::_OVERSAMPLING] for n in range(_OVERSAMPLING)])
        found.append(np.maximum(peaks[slice(*own.shifted(-around.start))], np.abs(clip[own].samples).max(0)))
    return np.concatenate(found)
