"""Measure how loud each source range plays in an edit, so that another editor can be given its levels and mutes.

In each frame, the output is explained as a sum of the sources that play then. Where that fails, an effect is at work.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from tools.audio import timemap
from tools.audio.clip import Clip
from tools.audio.spans import Span, hull, intersection, runs, tiles, touching, union
from tools.audio.take import Take
from tools.media.source_ranges import SourceRange

Gains = NDArray[np.float64]
_BLOCK_FRAMES = 250
_UNEXPLAINED = 1e-3  # the share of a frame's power that may be left over
_SILENT_POWER, _MUTED_GAIN = 1e-9, 1e-3
_SAME_DB, _SHORTEST_S = 0.3, 0.2
_OFF_SHARE = 0.1  # A gain that is further from its clip's is that of a fade.


def levelled(
    rows: Sequence[Sequence[SourceRange]], take: Take, clips: Mapping[str, Clip], fps: float
) -> tuple[list[list[SourceRange]], bool]:
    """Cut the ranges wherever their gain changes. Also return whether there are effects that gains do not explain."""
    hop = take.clip.rate_hz / fps
    gains = np.ones((len(rows), round(take.clip.frames / hop) + 1))
    sources = {name: clip.converted(take.clip.rate_hz, take.clip.channels) for name, clip in clips.items()}
    unexplained = np.zeros(gains.shape[1], bool)
    touched = union(Span(int(span.start / hop), int(span.end / hop) + 1) for span in take.footprint)
    for block in (block for span in touched for block in tiles(span, _BLOCK_FRAMES)):
        edges = np.minimum((np.arange(block.start, block.end + 1) * hop).round().astype(int), take.clip.frames)
        if len(edges := np.unique(edges)) > 1:
            frames = slice(block.start, block.start + len(edges) - 1)
            gains[:, frames], unexplained[frames] = _fitted(rows, take.clip, sources, edges)
    least, result, is_off = max(2, round(_SHORTEST_S * fps)), [], unexplained.copy()
    for row, own in zip(rows, gains, strict=True):
        steady, muted = np.ones(len(own)), _muted(own, unexplained)
        for frames in (slice(round(used.start_s * fps), round(used.end_s * fps)) for used in row):
            steady[frames] = _steady(own[frames], least)
        # The timeline plays the inputs, so what was bleeped or replaced would be heard.
        hidden = [each.anchor for each in take.hidden if any(used.source == each.anchor.source for used in row)]
        muted += [Span(int(start / hop), math.ceil(end / hop)) for start, end in timemap.spans_of(take.pieces, hidden)]
        is_off |= (own > 0) & (abs(own - steady) > _OFF_SHARE * steady)
        for start, end in muted:
            steady[start:end], is_off[start:end] = 0, False
        result.append([part for used in row for part in _by_gain(used, steady, fps)])
    return result, any(run.frames >= least for run in runs(is_off))


def _fitted(
    rows: Sequence[Sequence[SourceRange]], output: Clip, sources: Mapping[str, Clip], edges: NDArray[np.int_]
) -> tuple[Gains, NDArray[np.bool_]]:
    """Return each row's gain in each frame, which is NaN where it cannot be told, and which frames are unexplained."""
    span = Span(int(edges[0]), int(edges[-1]))
    signals = np.array([*(_played(row, span, output, sources) for row in rows), output[span].samples], float)
    products = np.add.reduceat(np.einsum("acf,bcf->fab", signals, signals), edges[:-1] - span.start)
    products /= np.diff(edges)[:, None, None]
    among, with_output, power = products[:, :-1, :-1], products[:, :-1, -1], products[:, -1, -1]
    gains = np.einsum("fab,fb->fa", np.linalg.pinv(among, 1e-9, hermitian=True), with_output)
    is_wrong = power - (gains * with_output).sum(1) > _UNEXPLAINED * power + _SILENT_POWER
    is_known = (np.einsum("faa->fa", among) > _SILENT_POWER) & ~is_wrong[:, None]
    return np.where(is_known, abs(gains) * (abs(gains) > _MUTED_GAIN), np.nan).T, is_wrong


def _played(row: Sequence[SourceRange], span: Span, output: Clip, sources: Mapping[str, Clip]) -> Gains:
    samples = np.zeros((output.channels, span.frames))
    for used in (used for used in row if used.speed == 1 and used.start_s * output.rate_hz < span.end):
        place = Span(output.to_frames(used.start_s), output.to_frames(used.end_s))
        for part in intersection([place], [span]) if place.end > span.start else ():
            own = sources[used.source][part.shifted(output.to_frames(used.from_s) - place.start)]
            samples[:, slice(*part.shifted(-span.start))] = own.fitted(part.frames).samples
    return samples


def _by_gain(used: SourceRange, gains: Gains, fps: float) -> Iterator[SourceRange]:
    first, end = round(used.start_s * fps), round(used.end_s * fps)
    changes = (first + 1 + np.flatnonzero(np.diff(gains[first:end]))).tolist()
    edges_s = [used.start_s, *(frame / fps for frame in changes), used.end_s]
    for frame, (start_s, end_s) in zip([first, *changes], pairwise(edges_s), strict=True):
        times_s = start_s, end_s, used.source_s(start_s), used.source_s(end_s)
        yield SourceRange(used.source, *times_s, float(gains[frame]))


def _steady(gains: Gains, least: int) -> Gains:
    """Keep the gains that last. Each reaches halfway to the next, over the frames whose gain is unknown or moving."""
    found: list[list[int]] = []
    for frame in np.flatnonzero(gains > 0).tolist():
        if found and _is_same(gains[found[-1][0]], gains[frame]):
            found[-1].append(frame)
        else:
            found.append([frame])
    steady, before, end = np.ones(len(gains)), np.nan, 0
    for own in (own for own in found if len(own) >= least):
        if not _is_same(before, gain := float(f"{np.median(gains[own]):.4g}")):
            steady[end and (end + own[0]) // 2 :] = before = gain
        end = own[-1] + 1
    return steady


def _muted(gains: Gains, unexplained: NDArray[np.bool_]) -> list[Span]:
    """Return the mutes. One goes on where the source is silent too, and takes in the frames in which it fades."""
    silent = runs((gains == 0) | (np.isnan(gains) & ~unexplained))
    mutes = (hull(intersection(runs(gains == 0), [span])) for span in touching(silent, runs(gains == 0)))
    fading = np.r_[False, unexplained, False]
    return [Span(start - int(fading[start]), end + int(fading[end + 1])) for start, end in mutes]


def _is_same(gain: float, other: float) -> bool:
    return abs(20 * math.log10(gain / other)) <= _SAME_DB
