"""Separate rough stems of a song with no model: drums are what is percussive, and vocals what does not repeat."""

import numpy as np

from tools.audio import spectra
from tools.audio.clip import Clip, Samples
from tools.audio.spans import Span
from tools.backends.adapters.common import in_windows
from tools.backends.capabilities import ROUGH, Separator, Stems
from tools.backends.worker import Backend

WINDOW_S = 30
BASS_HZ, VOICE_HZ = 200, (130, 9000)


class ClassicalStems(Backend, Separator):
    packages = ("librosa",)
    modes = ("vocals", "drums", "bass", ROUGH)

    def separate(self, clip: Clip, what: str, spans: list[tuple[float, float]], candidate: int) -> Stems:
        def part(span: Span) -> Samples:
            return spectra.masked(clip[span], _mask(clip[span], what)).samples

        stem = in_windows(clip, WINDOW_S, clip.channels, part)
        return {"target": clip.holding(stem), "rest": clip.holding(clip.samples - stem)}


def _mask(clip: Clip, what: str) -> Samples:
    from librosa.decompose import hpss, nn_filter
    from librosa.util import softmask

    levels = np.sqrt(spectra.power(clip))
    hz = np.linspace(0, clip.rate_hz / 2, len(levels))[:, None]
    harmonic, percussive = hpss(levels, kernel_size=(17, 17), mask=True)
    if what == "drums":
        return np.asarray(percussive)
    if what == "bass":
        return np.asarray(harmonic / (1 + (hz / BASS_HZ) ** 8))
    apart = min(60, (levels.shape[1] - 1) // 2 - 1)  # This many hops keep a held note from being its own repeat.
    repeating = np.zeros_like(levels)
    if apart >= 2 and levels.any():
        repeating = np.minimum(levels, nn_filter(levels + 1e-12, aggregate=np.median, metric="cosine", width=apart))
    return np.asarray(softmask(levels - repeating, repeating, power=2) * (hz > VOICE_HZ[0]) * (hz < VOICE_HZ[1]))
