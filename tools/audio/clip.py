"""Samples with their rate."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import soxr
from numpy.typing import NDArray

from tools.audio.spans import Span

Samples = NDArray[np.floating[Any]]


@dataclass(frozen=True, eq=False)
class Clip:
    """Read-only float32 samples, shaped (channels, frames). They may exceed full scale."""

    samples: Samples
    rate_hz: int

    def __post_init__(self) -> None:
        if self.samples.ndim != 2:
            raise ValueError(f"samples must be shaped (channels, frames), not {self.samples.shape}")
        frozen = self.samples.astype(np.float32, copy=False).view()
        frozen.flags.writeable = False
        object.__setattr__(self, "samples", frozen)

    @property
    def channels(self) -> int:
        return int(self.samples.shape[0])

    @property
    def frames(self) -> int:
        return int(self.samples.shape[1])

    @property
    def duration_s(self) -> float:
        return self.frames / self.rate_hz

    @property
    def whole(self) -> Span:
        return Span(0, self.frames)

    @property
    def peak(self) -> float:
        return float(max(self.samples.max(initial=0), -self.samples.min(initial=0)))

    @cached_property
    def sha256(self) -> str:
        """Of the samples and their layout, so the same in any container."""
        digest = hashlib.sha256(f"{self.rate_hz}:{self.channels}:".encode())
        for channel in self.samples:
            digest.update(np.ascontiguousarray(channel, "<f4").data)
        return digest.hexdigest()

    def to_frames(self, seconds: float) -> int:
        return round(seconds * self.rate_hz)

    def __getitem__(self, span: Span) -> "Clip":
        return self.holding(self.samples[:, span.start : span.end])

    def gathered(self, spans: Sequence[Span]) -> "Clip":
        """Those spans end to end, for measuring: the seams are left raw."""
        return self[spans[0]] if len(spans) == 1 else self.holding(np.hstack([self[span].samples for span in spans]))

    def holding(self, samples: Samples) -> "Clip":
        return Clip(samples, self.rate_hz)

    def silence(self, frames: int) -> "Clip":
        return self.holding(np.zeros((self.channels, frames), np.float32))

    def fitted(self, frames: int) -> "Clip":
        """Cut, or padded with silence, to that length."""
        if frames <= self.frames:
            return self[Span(0, frames)]
        return self.holding(np.pad(self.samples, ((0, 0), (0, frames - self.frames))))

    def converted(self, rate_hz: int, channels: int) -> "Clip":
        if (rate_hz, channels) == (self.rate_hz, self.channels):
            return self
        samples = self.samples
        if channels != self.channels and not 1 < self.channels < channels:
            samples = samples.mean(0, keepdims=True)
        if rate_hz != self.rate_hz:
            samples = soxr.resample(np.ascontiguousarray(samples.T), self.rate_hz, rate_hz).T
        if len(samples) == 1:
            samples = np.repeat(samples, channels, 0)
        # Stereo in a surround layout belongs in the front pair, which comes first.
        samples = np.pad(samples, ((0, channels - len(samples)), (0, 0)))
        return Clip(samples, rate_hz).fitted(max(1, round(self.duration_s * rate_hz)) if self.frames else 0)

    def mono(self, rate_hz: int | None = None) -> Samples:
        """One channel, for analysis."""
        return np.asarray(self.converted(rate_hz or self.rate_hz, 1).samples[0])
