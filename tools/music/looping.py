"""Loop a piece of music so that its beat and its level run on across each join."""

import numpy as np

from tools.audio import bands, splice
from tools.audio.clip import Clip
from tools.audio.levels import ramp
from tools.audio.measures import envelope_db, likeness
from tools.audio.spans import Span, hull, intersection, runs
from tools.audio.take import Take
from tools.errors import ToolError

SHORTEST_S, MOST_TURNS = 1, 2000
OVERLAP_S, COMPARED_S = 1, 4
_HOP_S, _FADING_DB = 0.25, 6


def looped_in_time(take: Take, frames: int, label: str) -> Take:
    """Return exactly `frames` of the music. One that was made as a loop is repeated whole."""
    clip = take.clip
    if clip.frames >= frames:
        return take[Span(0, frames)]
    body = _body(clip)
    if body.frames < clip.to_frames(SHORTEST_S) or frames > MOST_TURNS * body.frames:
        raise ToolError(f"{body.frames / clip.rate_hz:.1f} s of music is too short to loop for that long")
    first = again = take
    if not (splice.is_seamless(clip) and clip.frames - body.frames <= clip.to_frames(2 * _HOP_S)):
        overlap = Span(0, min(clip.to_frames(OVERLAP_S), body.frames // 8))
        jump = body.start + _most_like_its_start(clip[body])
        seam = _crossfade(clip[overlap.shifted(jump)], clip[overlap.shifted(body.start)])
        turn = Clip.joined([seam, clip[Span(body.start + overlap.end, jump)]])
        first, again = take[Span(0, jump)], take[Span(body.start, jump)].becoming(turn)
    turns = -(-(frames - first.clip.frames) // again.clip.frames)
    copies = [again.copied(f"{label}~{number}") for number in range(turns)]
    return splice.join([first, *copies], by_waveform=True)[Span(0, frames)]


def _body(clip: Clip) -> Span:
    """Return the music without its soft opening and its fading end, which would leave a hole in each turn."""
    levels = envelope_db(clip, _HOP_S)
    usual_db = np.median(levels[levels > levels.max() - 40])
    return intersection([hull(runs(levels > usual_db - _FADING_DB, clip.to_frames(_HOP_S)))], [clip.whole])[0]


def _most_like_its_start(clip: Clip) -> int:
    """Return the frame in the second half from which the notes and the accents are most like those at the start."""
    from scipy.signal import correlate

    length, hop = min(clip.to_frames(COMPARED_S), clip.frames // 4), bands.hop_of(clip)
    later = Span(clip.frames // 2, clip.frames - hop)
    one, other = (bands.powers(clip[span]) ** 0.25 for span in (Span(0, length), later))
    one, other = (each - each.mean(1, keepdims=True) for each in (one, other))
    energies = np.convolve(np.square(other).sum(0), np.ones(one.shape[1]), "valid")
    near = later.start + hop * int(np.argmax(correlate(other, one, "valid")[0] / np.sqrt(energies + 1e-12)))
    waves = (clip[span].mono() for span in (Span(near - hop, near + hop + length // 2), Span(0, length // 2)))
    return near - hop + int(correlate(*waves, "valid").argmax())


def _crossfade(leaving: Clip, arriving: Clip) -> Clip:
    """Keep the power steady, whether the two waveforms are alike or unrelated."""
    rise, alike = ramp(leaving.frames), max(0, likeness(leaving, arriving))
    power = rise**2 + (1 - rise) ** 2 + 2 * alike * rise * (1 - rise)
    return leaving.holding((leaving.samples * (1 - rise) + arriving.samples * rise) / np.sqrt(power))
