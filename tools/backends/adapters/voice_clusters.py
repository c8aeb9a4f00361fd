"""Cluster the voice embeddings of windows of speech into speaker turns."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from tools.audio.clip import Samples
from tools.backends.capabilities import Labelled

Times = Sequence[tuple[float, float]]
WINDOW_S, HOP_S = 1.5, 0.25
LEAST_S = 1.0  # A speaker needs at least this much speech.
NOISE_S, NOISE_SLACK = 2, 1.04  # fitted to the recordings that docs/results.md names
MOST_VOICES = 16
MOST_CLUSTERED = 3000  # Windows beyond this number are not clustered, but join the nearest voice.
SWITCH_COST = 0.12  # A change of speaker with no pause costs this much, in summed cosines.


def windows_of(speech: Times) -> list[tuple[float, float]]:
    """Split speech into windows that never cross a pause, since that is where speakers change."""
    return [
        (float(at), min(end, float(at) + WINDOW_S))
        for start, end in speech
        for room in [max(0, end - start - WINDOW_S)]
        for at in np.linspace(start, start + room, 1 + round(room / HOP_S))
    ]


def turns_of(speech: Times, windows: Times, voices: Samples, same_voice: float) -> list[Labelled]:
    starts, ends = np.array(windows).T
    seconds = ends - np.maximum(starts, [0, *ends[:-1]])
    long, step = ends - starts >= min(0.6, (ends - starts).max()), 1 + len(windows) // MOST_CLUSTERED
    alike = voices @ _centres(voices[long][::step], seconds[long][::step] * step, same_voice).T
    turns: list[Labelled] = []
    for start, end in speech:
        own = np.flatnonzero((starts >= start) & (starts < end))
        middles = (starts[own] + ends[own]) / 2
        edges, done = [start, *(middles[1:] + middles[:-1]) / 2, end], 0
        for speaker, run in groupby(_steadiest(alike[own])):
            count = len(list(run))
            turns.append({"label": str(speaker), "start_s": edges[done], "end_s": edges[done + count]})
            done += count
    return turns


def _centres(voices: Samples, seconds: Samples, same_voice: float) -> Samples:
    """Return one centre per speaker, starting with too many clusters and merging those with nearly the same mean.

    The mean of little speech is noisy, so less is asked of it. `seconds` is the new speech in each window.
    """
    from scipy.cluster.hierarchy import fcluster, linkage

    if len(voices) < 2:
        return voices
    labels = fcluster(linkage(voices, "ward"), MOST_VOICES, "maxclust")
    while True:
        labels = np.argmax(voices @ _means(voices, labels).T, 1)
        centres, names = _means(voices, labels), np.unique(labels)
        if len(centres) == 1:
            return centres
        amounts_s = np.array([seconds[labels == name].sum() for name in names])
        trust = np.sqrt(1 / (1 + NOISE_S / np.maximum(amounts_s, HOP_S)))
        alike = centres @ centres.T - np.minimum(same_voice, NOISE_SLACK * np.outer(trust, trust))
        np.fill_diagonal(alike, -np.inf)
        one, other = np.unravel_index(alike.argmax(), alike.shape)
        if alike.max() < 0:
            if amounts_s.min() >= LEAST_S:
                return centres
            one, other = amounts_s.argmin(), alike[amounts_s.argmin()].argmax()
        labels[labels == names[one]] = names[other]


def _means(voices: Samples, labels: NDArray[np.int_]) -> Samples:
    means = np.array([voices[labels == label].mean(0) for label in np.unique(labels)])
    return np.asarray(means / np.maximum(np.linalg.norm(means, axis=1, keepdims=True), 1e-9))


def _steadiest(alike: Samples) -> list[int]:
    """Return the best speaker for each window, with a penalty for each change of speaker."""
    totals, sources = alike[0], []
    for row in alike[1:]:
        switched = totals.max() - SWITCH_COST
        sources.append(np.where(totals >= switched, np.arange(len(row)), totals.argmax()))
        totals = np.maximum(totals, switched) + row
    path = [int(totals.argmax())]
    for source in reversed(sources):
        path.append(int(source[path[-1]]))
    return path[::-1]
