"""Detect sounds with YAMNet, using a sentence encoder to match descriptions to its 521 AudioSet classes."""

import csv
import re
from functools import cached_property
from pathlib import Path

import numpy as np

from tools.audio.clip import Clip, Samples
from tools.audio.measures import sounding
from tools.audio.spans import Span
from tools.backends.adapters import audioset
from tools.backends.adapters.common import SPEECH_RATE_HZ, onnx_session, prepared
from tools.backends.adapters.meaning import Meanings
from tools.backends.capabilities import Curve, EventDetector, Labelled
from tools.backends.worker import Backend
from tools.text.descriptions import core

HOP_S = 0.02
PATCH, PATCH_HOP = 96, 24  # in frames of 10 ms
CELL_S = 1.0  # a long sound is judged in parts of this length
# These are the scales and zero points of the quantised graph.
INPUT_SCALE, INPUT_ZERO, OUTPUT_SCALE, OUTPUT_ZERO = 0.04793788, 144, 0.7565417, 190
VAGUE = re.compile("Silence|Sound effect|Inside|Outside|Field recording|Noise$|Environmental")


def mel_bank() -> Samples:
    """Compute torchaudio's `melscale_fbanks(257, 125, 7500, 64, 16000)` without the 300 MB that its import costs."""
    edges_hz = np.geomspace(700 + 125, 700 + 7500, 64 + 2) - 700
    bins_hz = np.fft.rfftfreq(512, 1 / SPEECH_RATE_HZ)
    return np.array([np.interp(bins_hz, edges_hz[n : n + 3], [0, 1, 0]) for n in range(64)], np.float32).T


class Yamnet(Backend, EventDetector):
    packages = ("onnxruntime", "tokenizers", "torch", "transformers")

    def __init__(self, folder: Path, encoder: Path) -> None:
        self._bank = mel_bank()
        self._session, self._encoder = onnx_session(folder / "model.onnx"), encoder
        with (folder / "yamnet_class_map.csv").open(encoding="utf-8") as table:
            self._names = [row["display_name"] for row in csv.DictReader(table)]
        self._labels = [audioset.plain(name) for name in self._names]
        self._categories = np.array([name in audioset.CATEGORIES for name in self._names])
        self._telling = np.array([not VAGUE.match(name) for name in self._names])
        self._latest: tuple[str, list[tuple[Span, Samples]]] = ("", [])

    @cached_property
    def _meanings(self) -> tuple[Meanings, Samples]:
        meanings = Meanings(self._encoder)
        return meanings, meanings.of(self._labels)

    def detect(self, clip: Clip, description: str) -> Curve:
        """Score the sound over time. Probabilities vary a lot by class, so a faint match counts if it is the best."""
        fitting = self._fitting(description)
        cells = self._cells(clip)
        # Scale by the cell's likeliest class, so that what a sound is weighs more than how sure the model is.
        evidence = np.array([(fitting * p).max() / np.sqrt(max(p.max(), 0.1)) for _, p in cells] or [0.0])
        bar = max(0.015, 0.18 * evidence.max())
        scores, hop = np.zeros(int(np.ceil(clip.duration_s / HOP_S))), SPEECH_RATE_HZ * HOP_S
        for (span, _), own in zip(cells, evidence, strict=False):
            scores[int(span.start / hop) : int(np.ceil(span.end / hop))] = own / (own + bar)
        return {"hop_s": HOP_S, "scores": scores.round(2).tolist()}

    def likeness(self, clip: Clip, description: str) -> float:
        fitting = self._fitting(description)
        chances = np.array([(fitting * p).max() for _, p in self._cells(clip)] or [0.0])
        return round(float(chances.max() + chances.mean()) / 2, 3)

    def tag(self, clip: Clip) -> list[Labelled]:
        return [
            {"label": label, "start_s": span.start / SPEECH_RATE_HZ, "end_s": span.end / SPEECH_RATE_HZ}
            for span, chances in self._cells(clip)
            for label in self._plainest(chances)
        ]

    def _plainest(self, chances: Samples) -> list[str]:
        """Return up to three labels for what is heard, the likeliest first."""
        heard = [n for n in np.argsort(-chances)[:8] if chances[n] >= max(0.25, 0.6 * chances.max())]
        labels = [self._labels[n] for n in [n for n in heard if not self._categories[n]] or heard]
        narrowed = (next((each for each in labels if each in audioset.NARROWER.get(own, ())), own) for own in labels)
        return list(dict.fromkeys(narrowed))[:3]

    def _fitting(self, description: str) -> Samples:
        """Score how well each class fits the description. Broad categories count only if one is the best match."""
        meanings, classes = self._meanings
        alike = classes @ meanings.of([core(description) or description])[0]
        if not self._categories[alike.argmax()]:
            alike[self._categories] = 0
        return np.asarray(np.clip((alike - max(0.4, alike.max() - 0.25)) / 0.2, 0, 1) ** 2)

    def _cells(self, clip: Clip) -> list[tuple[Span, Samples]]:
        """Classify each sound separately, since the model's second of context would smear it over its neighbours."""
        if self._latest[0] != clip.sha256:
            mono, cells = clip.converted(SPEECH_RATE_HZ, 1), []
            for island in sounding(mono, 0.35):
                chances, duration_s = self._chances(mono[island]), island.frames / SPEECH_RATE_HZ
                count = round(duration_s / CELL_S) if duration_s > 2.5 else 1
                edges = np.linspace(*island, count + 1).astype(int).tolist()
                for n, patches in enumerate(np.array_split(chances, count)):
                    cells.append((Span(edges[n], edges[n + 1]), (patches.max(0) + patches.mean(0)) / 2))
            self._latest = clip.sha256, cells
        return self._latest[1]

    def _chances(self, clip: Clip) -> Samples:
        samples = prepared(clip, level_db=-20)
        samples = np.pad(samples, (PATCH_HOP * 160, PATCH_HOP * 160 + max(400, PATCH * 160 - len(samples))))
        frames, logits = np.lib.stride_tricks.sliding_window_view(samples, 400)[::160], []
        for start in range(0, len(frames) - PATCH + 1, PATCH_HOP):
            bands = np.abs(np.fft.rfft(frames[start : start + PATCH] * np.hanning(401)[:-1], 512)) @ self._bank
            patch = np.clip(np.round(np.log(bands + 1e-3) / INPUT_SCALE + INPUT_ZERO), 0, 255).astype(np.uint8)
            logits.append(self._session.run(None, {"audio": patch[None, None]})[0][0])
        return np.asarray(self._telling / (1 + np.exp(-(np.array(logits, float) - OUTPUT_ZERO) * OUTPUT_SCALE)))
