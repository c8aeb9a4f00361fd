"""Tell a recording's bed from what passes over it, using only the recording's other moments.

Spectrograms hold power, and are shaped (frequencies, hops).
"""

import numpy as np

from tools.audio import spectra
from tools.audio.clip import Clip, Samples
from tools.audio.spans import Span, hull, runs, touching, union, with_edges

HOP_S = spectra.WINDOW_S / 4
OWN_S, CONTEXT_S = 1.7, 8  # A moment is compared with those that lie between these distances from it.
BLOCK_HOPS = 16
RUMBLE_BINS = 4
# A sound that comes back often is part of its own context, and only the lower ceiling lets it show.
CEILING_SHARES = (0.97, 0.8)
PLAIN_DB, RIVAL_DB, EDGE_DB = -9, 10, 26  # the least score, and its distances below the best and below a peak
BREADTH_WEIGHT = 0.7
RUN_GAP_S, LEAD_S, TAIL_S = 0.7, 0.7, 0.8
NEAR_HOPS = 20
BRIEF_S = 3  # In a longer stretch of sound, one thing may happen over another, or after it.
NEIGHBOURS, CONTEXT_HOPS, COMPARED_BINS = 8, 3, 384
SURPLUS_COST = 0.35  # What a moment has beyond its neighbour may be the passing sound, so it counts for less.
MOST_KNOWN_HOPS = 2000


def standouts(clip: Clip) -> list[tuple[float, float, float]]:
    """Find what rises above all that its frequencies hold nearby, the plainest first.

    Each has its start and end in seconds, and the power of its excess against the clip's mean, in dB.
    """
    from scipy.ndimage import uniform_filter1d

    power, found = _smoothed(spectra.power(clip.converted(16000, 1))), dict[Span, float]()
    excesses = [_excess(power, share) for share in CEILING_SHARES]
    plainness_db = 10 * np.log10(uniform_filter1d(excesses[0][0], 7).clip(1e-9))
    for excess, breadth in excesses:
        # Power finds a loud note as readily as a new sound, and breadth also finds a new sound's quiet tail.
        spans = _peaks(10 * np.log10(excess ** (1 - BREADTH_WEIGHT) * breadth**BREADTH_WEIGHT + 1e-9))
        found |= {span: float(plainness_db[slice(*span)].max()) for span in spans if not touching([span], found)}
    return [(span.start * HOP_S, min(clip.duration_s, span.end * HOP_S), db) for span, db in found.items()]


def passing_mask(inside: Samples, around: Samples, margin: float) -> Samples:
    """Return the share of `inside` that a bed like the one in `around` does not explain.

    The bed is mostly the likest moments, which follow its repetition, and a little of the mean, which steadies them.
    """
    around = around[:, :: 1 + around.shape[1] // MOST_KNOWN_HOPS]
    nearest = np.argsort(_distances(inside, around), 1, kind="stable")[:, :NEIGHBOURS]
    likest = sum(around[:, column] for column in nearest.T) / nearest.shape[1]
    bed = 0.8 * _smoothed(np.asarray(likest)) + 0.2 * around.mean(1, keepdims=True)
    return _share(_smoothed(inside), margin * bed, 2)


def steady_mask(power: Samples) -> Samples:
    """Return the share that is ambience: a spectrum with no sharp peaks, which never stops and swells as a whole."""
    from scipy.ndimage import grey_opening, uniform_filter1d

    smooth = _smoothed(power, 5)
    rough = np.percentile(smooth, 25, 1, keepdims=True)
    swell = uniform_filter1d(np.percentile((smooth / rough)[8:512], 35, 0), 15) + 1e-9
    floor = grey_opening(np.percentile(smooth / swell, 12, 1, keepdims=True), (11, 1))
    # Most of music's power lies in the bass, where taking too much is worse than leaving some.
    margin = np.interp(np.arange(len(power)), [0, 25, 80], [5, 9, 12])[:, None]
    return _share(margin * floor * swell, smooth, 3)


def _share(own: Samples, other: Samples, sharpness: float) -> Samples:
    return np.asarray(1 / (1 + np.clip(other / own, 0, 1e6) ** sharpness))


def _smoothed(power: Samples, hops: int = 3) -> Samples:
    from scipy.ndimage import uniform_filter

    return np.asarray(np.maximum(uniform_filter(power, (3, hops)), 1e-18))


def _excess(power: Samples, share: float) -> tuple[Samples, Samples]:
    """Compare each hop with twice the ceiling that `share` of its context stays under.

    Return its power above that, against the clip's mean, and by how many doublings its frequencies exceed it.
    """
    from scipy.ndimage import maximum_filter1d

    hops = np.arange(0, power.shape[1], 2)
    widened, floor = maximum_filter1d(power[:, hops], 5, axis=0)[RUMBLE_BINS:], 1e-4 * power.mean()
    excess, breadth = np.zeros((2, power.shape[1]))
    for start in range(0, power.shape[1], BLOCK_HOPS):
        apart_s = abs(hops - start - BLOCK_HOPS / 2) * HOP_S
        context = widened[:, (apart_s > OWN_S) & (apart_s < CONTEXT_S)]
        if context.shape[1] >= BLOCK_HOPS:
            rank, block = int(share * context.shape[1]), slice(start, start + BLOCK_HOPS)
            own, ceiling = power[RUMBLE_BINS:, block], 2 * (np.partition(context, rank, 1)[:, rank, None] + floor)
            excess[block] = np.maximum(own - ceiling, 0).sum(0)
            breadth[block] = np.maximum(np.log2(own / ceiling), 0).mean(0)
    return excess / power.sum(0).mean(), breadth


def _peaks(scores_db: Samples) -> list[Span]:
    """Return the runs of high scores with their onsets and tails, the one with the greatest sum first."""
    found = []
    for core in union(runs(scores_db > max(PLAIN_DB, scores_db.max() - RIVAL_DB)), round(RUN_GAP_S / HOP_S)):
        heard = union(runs(scores_db > scores_db[slice(*core)].max() - EDGE_DB), 4)
        start, end = with_edges(core, heard, round(LEAD_S / HOP_S), round(TAIL_S / HOP_S))
        found.append(Span(max(0, start - 4), min(len(scores_db), end + 8)))
        if len(found) > 1 and (both := hull(found[-2:])).frames < found[-2].frames + found[-1].frames + NEAR_HOPS:
            found[-2:] = [both] if both.frames * HOP_S < BRIEF_S else _parted(scores_db, *found[-2:])
    return sorted(found, key=lambda span: -np.sum(10 ** (scores_db[slice(*span)] / 10)))


def _parted(scores_db: Samples, one: Span, other: Span) -> list[Span]:
    """Keep two sounds apart, though the tail of one reaches the onset of the other."""
    if other.start >= one.end:
        return [one, other]
    trough = other.start + int(scores_db[other.start : one.end].argmin())
    return [Span(one.start, trough), Span(trough, other.end)]


def _distances(inside: Samples, around: Samples) -> Samples:
    """Return how unlike each hop of `inside` is to each hop of `around`, together with the hops beside them."""
    from scipy.spatial.distance import cdist

    one, other = (each[:COMPARED_BINS].T ** 0.25 for each in (inside, around))
    apart, surplus = cdist(one, other, "cityblock"), one.sum(1)[:, None] - other.sum(1)
    cost = np.pad((apart - surplus) + SURPLUS_COST * (apart + surplus), CONTEXT_HOPS, "edge")
    return np.asarray(sum(cost[n : n + len(one), n : n + len(other)] for n in range(2 * CONTEXT_HOPS + 1)))
