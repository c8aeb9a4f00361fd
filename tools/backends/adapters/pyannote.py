"""Find who speaks when on a CPU, also where two talk at once.

pyannote's segmentation model tells voices apart within ten seconds, and Resemblyzer across the whole clip.
"""

from itertools import combinations
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tools.audio.clip import Clip
from tools.audio.spans import Span, runs, touching, union
from tools.backends.adapters.common import SPEECH_RATE_HZ, onnx_session, prepared
from tools.backends.adapters.resemblyzer import Resemblyzer
from tools.backends.capabilities import OVERLAPS, Diarizer, Labelled
from tools.backends.worker import Backend

Flags = NDArray[np.bool_]
STEP, WINDOW, WINDOW_HOPS = 270, 160_000, 589  # samples between hops, and samples and hops in a window
HOP_S, OFFSET_S = STEP / SPEECH_RATE_HZ, 360 / SPEECH_RATE_HZ
# Each row is one of the model's classes, and says which of a window's three voices sound in it.
CLASSES = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]], bool)
SHORTEST_S = 0.15
NEW_VOICE_S = 0.8  # A voice that is never heard alone must talk this long to count as a speaker.


class Pyannote(Backend, Diarizer):
    packages = Resemblyzer.packages
    bundled = Resemblyzer.bundled
    modes = (OVERLAPS,)

    def __init__(self, folder: Path, same_voice: float = 0.9) -> None:
        self._session, self._clusters = onnx_session(folder / "onnx/model.onnx"), Resemblyzer(same_voice)

    def turns(self, clip: Clip, speech: list[tuple[float, float]]) -> list[Labelled]:
        windows, hops = self._windows(clip)
        heard, counts = np.zeros(hops), np.zeros(hops)
        for start, voices in windows:
            heard[start : start + len(voices)] += 1
            counts[start : start + len(voices)] += voices.sum(1)
        given = [Span(_hop(start_s), min(hops, _hop(end_s))) for start_s, end_s in speech]
        # The model also takes cries and animals for voices, so it may only lengthen the speech that was found.
        spoken = _flags(given, hops) | _flags(touching(runs(counts > 0.5 * heard), given), hops)
        together = _flags(_lasting(runs(counts >= 1.5 * heard)), hops) & spoken
        known = self._alone(clip, spoken & ~together)
        votes = np.zeros((hops, known.shape[1] + 1))
        for start, voices in windows:
            own = slice(start, start + len(voices))
            for voice, speaker in _speakers(voices, known[own], known.sum(0)).items():
                votes[own, speaker] += voices[:, voice]
        active = np.hstack([known, np.zeros((hops, 1), bool)])
        unknown = (votes[:, -1] > 0.5 * heard) & spoken
        if (unknown & together).sum() * HOP_S >= NEW_VOICE_S:
            active[unknown] = np.arange(active.shape[1]) == active.shape[1] - 1
        else:
            votes[:, -1] = 0
        likeliest = votes >= np.sort(votes, 1)[:, -min(2, votes.shape[1]), None]
        active[together] = (likeliest & (votes > 0))[together]
        return [
            {"label": str(speaker), "start_s": _time_s(span.start), "end_s": min(clip.duration_s, _time_s(span.end))}
            for speaker, flags in enumerate(active.T)
            for span in _lasting(runs(flags))
        ]

    def _windows(self, clip: Clip) -> tuple[list[tuple[int, Flags]], int]:
        """Return each window's first hop and its voices, shaped (hops, 3), and the number of hops in the clip."""
        samples = prepared(clip)
        hops, windows = max(1, len(samples) // STEP), []
        room = max(0, hops - WINDOW_HOPS)
        for start in np.linspace(0, room, 1 + -(-4 * room // WINDOW_HOPS)).astype(int).tolist():
            part = samples[start * STEP :][:WINDOW]
            logits = self._session.run(None, {"input_values": np.pad(part, (0, WINDOW - len(part)))[None, None]})[0]
            windows.append((start, CLASSES[logits[0].argmax(1)][: hops - start]))
        return windows, hops

    def _alone(self, clip: Clip, alone: Flags) -> Flags:
        """Return who speaks where only one does, shaped (hops, speakers)."""
        times = [(_time_s(span.start), _time_s(span.end)) for span in _lasting(runs(alone))]
        spans: dict[str, list[Span]] = {}
        for turn in self._clusters.turns(clip, times):
            spans.setdefault(turn["label"], []).append(Span(_hop(turn["start_s"]), _hop(turn["end_s"])))
        return np.array([_flags(own, len(alone)) for own in spans.values() or [[]]]).T


def _speakers(voices: Flags, known: Flags, talk: NDArray[np.int_]) -> dict[int, int]:
    """Give each voice of a window the speaker that it shares the most with. Two that sound at once must differ.

    The number after the last speaker's stands for one that was not known.
    """
    shared = voices.T.astype(float) @ known + 1e-6 * talk / max(1, talk.max())
    clashing = {pair for pair in combinations(range(3), 2) if voices[:, pair].all(1).sum() * HOP_S >= SHORTEST_S}
    chosen: dict[int, int] = {}
    for voice in sorted(np.flatnonzero(voices.any(0)).tolist(), key=lambda each: -shared[each].max()):
        taken = {speaker for other, speaker in chosen.items() if tuple(sorted((voice, other))) in clashing}
        free = [speaker for speaker in np.argsort(-shared[voice]).tolist() if speaker not in taken]
        chosen[voice] = free[0] if free else len(talk)
    return chosen


def _lasting(spans: list[Span]) -> list[Span]:
    return [span for span in union(spans, 2) if span.frames * HOP_S >= SHORTEST_S]


def _flags(spans: list[Span], hops: int) -> Flags:
    flags = np.zeros(hops, bool)
    for span in spans:
        flags[span.start : span.end] = True
    return flags


def _hop(time_s: float) -> int:
    return max(0, round((time_s - OFFSET_S) / HOP_S))


def _time_s(hop: int) -> float:
    return OFFSET_S + hop * HOP_S
