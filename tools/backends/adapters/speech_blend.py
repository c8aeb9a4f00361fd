"""Separate speech from its background on a CPU, by pooling the odds that several small models give each cell."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from tools.audio import spectra
from tools.audio.clip import Clip, Samples
from tools.audio.spans import Span
from tools.backends.adapters.common import SPEECH_RATE_HZ, in_windows
from tools.backends.adapters.gtcrn import Gtcrn
from tools.backends.adapters.rnnoise import INAUDIBLE_HZ, WINDOW_S, Rnnoise
from tools.backends.adapters.spleeter import Spleeter
from tools.backends.capabilities import BACKGROUND, SIDED, Separator, Stems
from tools.backends.worker import Backend

# These weigh the log odds of RNNoise, GTCRN forwards, GTCRN backwards and Spleeter. They were fitted by logistic
# regression on mixes with known sources.
WEIGHTS = {3: (0.18, 0.58, 0.45), 4: (0.16, 0.52, 0.39, 0.19)}
# What is in doubt goes to the stem that was not asked for. A steady background is easy to tell from speech, so there
# the speech gets the benefit of the doubt. The spread is between the background's loud and quiet moments.
BACKGROUND_BIAS = 0.9
SPREADS_DB, SPEECH_BIASES = (6, 12), (0.5, -0.7)


class SpeechBlend(Backend, Separator):
    packages, bundled = Rnnoise.packages, Rnnoise.bundled
    modes = (SIDED,)

    def __init__(self, gtcrn: Path, spleeter: Path | None = None) -> None:
        self._rnnoise, self._gtcrn, self._spleeter = Rnnoise(), Gtcrn(gtcrn), spleeter and Spleeter(spleeter)
        self._latest: tuple[str, Samples] = ("", np.zeros(0))

    def separate(self, clip: Clip, what: str, spans: list[tuple[float, float]], candidate: int) -> Stems:
        def part(span: Span) -> Samples:
            odds = self._odds(mono := clip[span].converted(clip.rate_hz, 1))
            mask = 1 / (1 + np.exp(-odds - (BACKGROUND_BIAS if what == BACKGROUND else _speech_bias(mono, odds))))
            mask[: 1 + int(INAUDIBLE_HZ * spectra.WINDOW_S)] = 1
            return spectra.masked(clip[span], mask).samples

        speech = clip.holding(in_windows(clip, WINDOW_S, clip.channels, part))
        rest = clip.holding(clip.samples - speech.samples)
        return {"target": rest, "rest": speech} if what == BACKGROUND else {"target": speech, "rest": rest}

    def _odds(self, mono: Clip) -> Samples:
        """Return the log odds that each cell is speech."""
        from scipy.ndimage import uniform_filter

        if self._latest[0] == mono.sha256:
            return self._latest[1]
        power = spectra.power(mono)
        # RNNoise and GTCRN go hop by hop, and each fills only one core.
        with ThreadPoolExecutor(3) as threads:
            first = threads.submit(self._rnnoise.gains, mono, power)
            # GTCRN cannot look ahead, so a second pass from the end corrects it at onsets.
            forwards, backwards = threads.map(self._gtcrn.speech, (mono, _reversed(mono)))
        voices = [forwards, _reversed(backwards), *([self._spleeter.vocals(mono)] if self._spleeter else [])]
        gains = [first.result(), *(np.sqrt(spectra.power(v) / (power + 1e-18)) for v in voices)]
        chances = np.clip(gains, 0.01, 0.99)
        each = np.log(chances / (1 - chances))
        odds = np.tensordot(WEIGHTS[len(each)], each, 1)
        # The models blur a voice's harmonics into their surroundings, so the contrast is raised.
        odds = 1.8 * odds - 0.36 * uniform_filter(odds, (5, 5)) - 0.3 * uniform_filter(odds, (33, 3))
        # Above GTCRN's range, RNNoise and the top of that range decide together.
        top = int(0.47 * SPEECH_RATE_HZ * spectra.WINDOW_S)
        if mono.rate_hz > SPEECH_RATE_HZ:
            odds[top:] = (each[0, top:] + odds[top * 3 // 4 : top].mean(0)) / 2 + 0.5
        self._latest = mono.sha256, odds
        return self._latest[1]


def _speech_bias(mono: Clip, odds: Samples) -> float:
    from scipy.ndimage import uniform_filter1d

    behind = (spectra.power(mono) / (1 + np.exp(odds + BACKGROUND_BIAS)) ** 2)[8:].sum(0)
    quiet, loud = np.percentile(uniform_filter1d(behind, 9).clip(1e-18), [10, 90])
    return float(np.interp(10 * np.log10(loud / quiet), SPREADS_DB, SPEECH_BIASES))


def _reversed(clip: Clip) -> Clip:
    return clip.holding(clip.samples[:, ::-1].copy())
