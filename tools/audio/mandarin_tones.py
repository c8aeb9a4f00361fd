"""Give a short Mandarin utterance the pitch contours of its tones."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from tools.audio import measures
from tools.audio.clip import Clip, Samples
from tools.audio.filters import band_passed
from tools.audio.psola import revoiced

# Each tone's course, in semitones from the voice's middle. The fifth is the neutral tone.
COURSES = {1: (3, 3, 3), 2: (-1.5, -1.5, 3.5), 3: (-2.5, -5, -4.5), 4: (4.5, 2, -4), 5: (0, -1, -2)}
LAST_LONGER = 0.3  # The last syllable is this much longer than the others.
SLACK = 0.3  # A boundary is looked for within this share of a syllable of its usual place.


def intoned(clip: Clip, tones: Sequence[int]) -> Clip:
    """`tones` has one for each syllable. Syllables are parted where the vowels' band is weakest."""
    levels_db = measures.envelope_db(band_passed(clip, 400, 3000, 2))

    def contour(times_s: Samples, hz: Samples) -> Samples:
        syllable_s = np.ptp(times_s) / (len(tones) + LAST_LONGER)
        edges_s = [times_s[0]]
        for number in range(1, len(tones)):
            near_s = times_s[0] + syllable_s * (number + np.linspace(-SLACK, SLACK, 25))
            edges_s.append(near_s[np.interp(near_s / measures.HOP_S, np.arange(len(levels_db)), levels_db).argmin()])
        semitones = np.zeros(len(hz))
        for tone, (start_s, end_s) in zip(tones, pairwise([*edges_s, np.inf]), strict=True):
            own = (start_s <= times_s) & (times_s < end_s)
            semitones[own] = np.interp(np.linspace(0, 2, own.sum()), range(3), COURSES[tone])
        gliding = np.convolve(np.pad(semitones, 2, "edge"), np.ones(5) / 5, "valid")
        return np.asarray(np.median(hz) * 2 ** (gliding / 12))

    return revoiced(clip, contour)
