"""Check that an export still sounds like the result that it was made from."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tools.audio.clip import Clip
from tools.audio.spans import Span

WINDOW_S = 0.5
AUDIBLE_POWER = 1e-6  # -60 dB of full scale
LOST_POWER = 1e-3  # An export that keeps less than this share of a window's power is silent there.
HEAVY_CLIPPING = 1e-3  # the power of what is cut off, as a share of the window's
SMALLEST_STEP = 2.0**-15


@dataclass
class Delivered:
    clipped_samples: int = 0
    notes: list[str] = field(default_factory=list)  # what the output lacks, and where else to find it
    faults: list[str] = field(default_factory=list)  # why it does not sound like the result
    paths: list[Path] = field(default_factory=list)  # the output, and then the files that were written beside it

    @property
    def remarks(self) -> list[str]:
        clipped = [f"{self.clipped_samples} samples clipped in {self.paths[0].name}"] if self.clipped_samples else []
        return [*clipped, *self.faults, *self.notes]

    def add(self, other: "Delivered") -> None:
        self.clipped_samples += other.clipped_samples
        self.notes += [text for text in other.notes if text not in self.notes]
        self.faults += other.faults
        self.paths += other.paths


def clipped_samples(clip: Clip) -> int:
    return sum(int(np.count_nonzero(np.abs(block.samples) > 1)) for block in clip.blocks()) if clip.peak > 1 else 0


def clipping_fault(clip: Clip) -> str | None:
    """Say where a format that ends at full scale would distort the clip. A few peaks over it do not."""
    for number, window in enumerate(clip.blocks(max(1, clip.to_frames(WINDOW_S))) if clip.peak > 1 else ()):
        sizes = np.abs(window.samples, dtype=float)
        if np.square(np.maximum(0, sizes - 1)).sum() > HEAVY_CLIPPING * np.square(sizes).sum():
            return f"the export is heavily clipped from {number * WINDOW_S:g} s, as the peak is {clip.peak:.2f}"
    return None


def silence_fault(result: Clip, export: Clip) -> str | None:
    """Say where the export is silent and the result is not, as when channels cancel or the sound is too high."""
    if export.peak < SMALLEST_STEP / 2 and result.peak > SMALLEST_STEP / 256:
        return "the export is silent, though the result is not"
    audible, lost = 0, []
    for start_s in np.arange(0, export.duration_s, WINDOW_S):
        before, after = _power(result, start_s), _power(export, start_s)
        audible += before > AUDIBLE_POWER
        lost += [start_s] if before > AUDIBLE_POWER and after < LOST_POWER * before else []
    if lost and len(lost) >= min(2, audible):
        return f"the export is silent for {len(lost) * WINDOW_S:g} s from {lost[0]:g} s, though the result is not"
    return None


def _power(clip: Clip, start_s: float) -> float:
    """Return the power of the window's loudest channel."""
    window = clip[Span(clip.to_frames(start_s), clip.to_frames(start_s + WINDOW_S))]
    return float(np.square(window.samples, dtype=float).mean(1).max()) if window.frames else 0
