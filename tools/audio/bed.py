"""Tell a steady bed of noise from what sounds over it, without a model."""

import numpy as np

from tools.audio import spectra
from tools.audio.clip import Clip, Samples, remembered
from tools.audio.filters import band_passed
from tools.audio.measures import envelope_db
from tools.audio.spans import Span

HOP_S, WINDOW_S, BLOCK_S = 0.05, 0.032, 20
DIGITAL_SILENCE_DB = -95
RUMBLE_HZ = 120
_MOST_SAMPLES = 400


@remembered
def levels_db(clip: Clip) -> Samples:
    """Return the level of each hop, without the rumble and DC offset that say nothing about what is heard."""
    return envelope_db(band_passed(clip, RUMBLE_HZ, None, 4), HOP_S)


def floor_db(levels: Samples) -> float:
    """Return the level of the bed. Digital silence counts only if there is much of it."""
    heard = levels[levels > DIGITAL_SILENCE_DB]
    return float(np.percentile(heard if len(heard) > 0.85 * len(levels) else levels, 5))


def foreground(clip: Clip) -> Clip:
    """Return what rises above the bed, by a Wiener filter whose noise is that of the quietest moments."""
    from scipy.ndimage import uniform_filter

    window_s = spectra.quick_window_s(clip, WINDOW_S)
    noise = _noise_power(clip, window_s)

    def block(own: Span) -> Samples:
        around = own.widened(clip.to_frames(8 * WINDOW_S), clip.frames)
        values = spectra.spectra(clip[around], window_s)
        power = uniform_filter((np.abs(values) ** 2).mean(0), (3, 7))
        mask = uniform_filter(np.clip(1 - (2.5 * noise / np.maximum(power, 1e-18)) ** 2, 0, 1), (1, 3))
        return spectra.resynthesised(values * mask, clip[around], window_s)[own.shifted(-around.start)].samples

    return clip.remade(block, clip.part_frames // 2 if clip.is_long else clip.to_frames(BLOCK_S))


def _noise_power(clip: Clip, window_s: float) -> Samples:
    levels, hop = levels_db(clip), max(1, clip.to_frames(HOP_S))
    floor = floor_db(levels)
    quiet = np.flatnonzero((levels <= floor + 2) & (levels >= floor - 6))
    quiet = quiet[:: 1 + len(quiet) // _MOST_SAMPLES] if len(quiet) else levels.argsort()[:1]
    powers = [np.abs(spectra.spectra(clip[Span(n * hop, (n + 1) * hop)], window_s)) ** 2 for n in quiet.tolist()]
    # The windows at either end of a sample are half empty.
    return np.asarray(np.mean([each[..., 2:-2].mean((0, 2)) for each in powers], 0)[:, None], np.float32)
