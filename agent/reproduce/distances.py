"""Measure how far regenerated audio lies from the recorded audio, and define how far it may."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tools.audio.clip import Clip, Samples
from tools.audio.spans import Span, intersection, union
from tools.backends import capabilities
from tools.backends.client import Worker

LENGTH_S, WAVEFORM_DB, SPECTRUM_DB = 0.02, -30, 1
DRAWN_LENGTH_S, DRAWN_LENGTH_SHARE, DRAWN_SPECTRUM_DB = 0.2, 0.25, 6
TOLERANCES = (
    f"Tolerances: length {LENGTH_S} s, waveform {WAVEFORM_DB} dB, spectrum {SPECTRUM_DB} dB. After a model that draws "
    f"at random: length {DRAWN_LENGTH_S} s + {DRAWN_LENGTH_SHARE:.0%} of what was edited, "
    f"spectrum {DRAWN_SPECTRUM_DB} dB."
)
DRAWING = {
    *(capabilities.SOUND_MAKER, capabilities.MUSIC_MAKER, capabilities.MUSIC_EDITOR),
    *(capabilities.SPEAKER, capabilities.SPEECH_EDITOR, capabilities.VOICE_CONVERTER),
}
RATE_HZ, WINDOW, BANDS = 16000, 512, 16
RANGE_DB = 40  # A band counts as at most this far below the strongest.
SILENT = 1e-10  # in power


@dataclass(frozen=True)
class Edited:
    clip: Clip
    spans_s: Sequence[tuple[float, float]] = ()  # An empty list means the whole clip.

    @property
    def spans(self) -> list[Span]:
        spans = union(Span(self.clip.to_frames(start), self.clip.to_frames(end)) for start, end in self.spans_s)
        return intersection(spans, [self.clip.whole]) or [self.clip.whole]


@dataclass(frozen=True)
class Distance:
    length_s: float
    waveform_db: float
    spectrum_db: float
    edited_s: float
    drawn: bool

    @property
    def excesses(self) -> list[str]:
        length_s = DRAWN_LENGTH_S + DRAWN_LENGTH_SHARE * self.edited_s if self.drawn else LENGTH_S
        spectrum_db = DRAWN_SPECTRUM_DB if self.drawn else SPECTRUM_DB
        limits = {
            f"{length_s:.2f} s of length": self.length_s <= length_s,
            f"{WAVEFORM_DB} dB of waveform": self.drawn or self.waveform_db <= WAVEFORM_DB,
            f"{spectrum_db} dB of spectrum": self.spectrum_db <= spectrum_db,
        }
        return [limit for limit, holds in limits.items() if not holds]

    @property
    def figures(self) -> str:
        return f"length {self.length_s:.3f} s, waveform {self.waveform_db:.1f} dB, spectrum {self.spectrum_db:.2f} dB"

    def __str__(self) -> str:
        verdict = f"beyond {' and '.join(self.excesses)}" if self.excesses else "within tolerance"
        return f"{self.figures}{' (drawn at random)' if self.drawn else ''}: {verdict}"


def draws(role: str, workers: Mapping[str, Worker]) -> bool:
    return role in DRAWING or (role in workers and capabilities.GENERATIVE in workers[role].modes)


def between(old: Edited, new: Edited, drawn: bool) -> Distance:
    """Measure the distance over the edited spans only, so that a long recording does not hide a short edit."""
    was = old.clip
    now = Edited(new.clip.converted(was.rate_hz, was.channels).fitted(was.frames), new.spans_s)
    spans = union([*old.spans, *now.spans])
    error = _power(was.gathered(spans).samples - now.clip.gathered(spans).samples)
    waveform_db = 10 * np.log10(max(error / max(_power(was.samples), SILENT), 1e-20))
    bands = np.array([_bands(each.clip.gathered(each.spans)) for each in (old, new)])
    floor = max(bands.max() * 10 ** (-RANGE_DB / 10), SILENT)
    heard = np.maximum(bands, floor)[:, bands.max(0) > floor]
    spectrum_db = np.abs(10 * np.log10(heard[0] / heard[1])).mean() if heard.size else 0
    edited_s = sum(span.frames for span in old.spans) / was.rate_hz
    length_s = abs(new.clip.duration_s - was.duration_s)
    return Distance(length_s, float(waveform_db), float(spectrum_db), edited_s, drawn)


def _power(samples: Samples) -> float:
    return float(np.square(samples, dtype=np.float64).mean())


def _bands(clip: Clip) -> Samples:
    """Return the mean power in each band of the mel scale, up to 8 kHz."""
    samples = np.pad(clip.mono(RATE_HZ), WINDOW // 2)
    windows = np.lib.stride_tricks.sliding_window_view(samples, WINDOW)[:: WINDOW // 2]
    taper = np.hanning(WINDOW)
    blocks = (np.abs(np.fft.rfft(windows[at : at + 4096] * taper)) ** 2 for at in range(0, len(windows), 4096))
    power = sum(block.sum(0) for block in blocks) / (len(windows) * taper.sum() ** 2)
    edges_hz = np.geomspace(700, 700 + RATE_HZ / 2, BANDS, endpoint=False) - 700
    return np.asarray(np.add.reduceat(power, np.rint(edges_hz * WINDOW / RATE_HZ).astype(int)))
