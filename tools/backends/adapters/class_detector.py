"""Detect described sounds with a classifier of AudioSet's classes, which are matched to a description by meaning."""

import re
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from tools.audio.clip import Clip, Samples
from tools.audio.measures import sounding
from tools.audio.spans import Span
from tools.backends.adapters import audioset
from tools.backends.adapters.common import SPEECH_RATE_HZ
from tools.backends.adapters.meaning import Meanings
from tools.backends.capabilities import CLASSES, ClassList, Curve, EventDetector, Labelled
from tools.backends.worker import Backend
from tools.text.descriptions import core

HOP_S = 0.02
KNOWN, RELATED = 0.7, 0.5  # how alike in meaning a class must be to a word of a description, and to all of it
VAGUE = re.compile("Silence|Sound effect|Inside|Outside|Field recording|Noise$|Environmental")


class ClassDetector(Backend, EventDetector, ClassList):
    modes = (CLASSES,)
    cell_s = 1.0  # A long sound is judged in parts of this length.

    def __init__(self, names: Sequence[str], encoder: Path) -> None:
        """`names` are the classifier's classes in its own order, and `encoder` is a sentence encoder's folder."""
        self._names, self._encoder = names, encoder
        self._labels = [audioset.plain(name) for name in names]
        self._categories = np.array([name in audioset.CATEGORIES for name in names])
        self._telling = np.array([not VAGUE.match(name) for name in names])
        self._latest: tuple[str, list[tuple[Span, Samples]]] = ("", [])

    @abstractmethod
    def _classified(self, sound: Clip, count: int) -> list[Samples]:
        """Return each class's probability in each of `count` equal parts of one sound, which is mono at 16 kHz."""

    @cached_property
    def _meanings(self) -> tuple[Meanings, Samples]:
        meanings = Meanings(self._encoder)
        return meanings, meanings.of(self._labels)

    @cached_property
    def _own_names(self) -> Samples:
        """AudioSet also has a class for the source of many a sound, such as "Dog" beside "Bark"."""
        return self._meanings[0].of(self._names)

    def knows(self, description: str) -> bool:
        meanings, labels = self._meanings
        text = core(description) or description
        asked = meanings.of([text, *text.split()]).T
        alike = np.maximum(labels @ asked, self._own_names @ asked)
        return bool(((alike.max(1) >= KNOWN) & (alike[:, 0] >= RELATED) & ~self._categories).any())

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
        """Classify each sound separately, since a model's context would smear it over its neighbours."""
        if self._latest[0] != clip.sha256:
            mono, cells = clip.converted(SPEECH_RATE_HZ, 1), []
            for island in sounding(mono, 0.35):
                duration_s = island.frames / SPEECH_RATE_HZ
                count = round(duration_s / self.cell_s) if duration_s > 2.5 else 1
                edges = np.linspace(*island, count + 1).astype(int).tolist()
                for n, chances in enumerate(self._classified(mono[island], count)):
                    cells.append((Span(edges[n], edges[n + 1]), self._telling * chances))
            self._latest = clip.sha256, cells
        return self._latest[1]
