"""Measure a bed of music or noise by what it added. The tools' claims and the outcomes share these."""

from collections.abc import Sequence

import numpy as np

from tools.audio.clip import Clip
from tools.audio.levels import CEILING, level_db, limited
from tools.audio.measures import active_level_db, envelope_db
from tools.audio.spans import Span, complement, intersection, runs, union
from tools.result import Check

FADE_IN_S, FADE_OUT_S = 1, 2.5
DUCK_S, RISE_S, SHORTEST_BREAK_S = 0.4, 0.8, 2  # The music stays down through a shorter pause.
UNDER_DB, TOLERANCE_DB, LEAST_RISE_DB, FADED_DB = 20, 1.5, 4, 20
_HOP_S, _LONGEST_REST_S, _REST_DB = 0.1, 2, 25


def talk(clip: Clip, spoken: Sequence[Span]) -> list[Span]:
    return union(spoken, clip.to_frames(SHORTEST_BREAK_S))


def breaks(clip: Clip, spoken: Sequence[Span]) -> list[Span]:
    """Return where the music has had time to rise, and is not fading."""
    near = [Span(start - clip.to_frames(DUCK_S), end + clip.to_frames(RISE_S)) for start, end in talk(clip, spoken)]
    found = intersection(complement(near, clip.frames), [unfaded(clip)])
    return [span for span in found if span.frames >= clip.to_frames(0.5)]


def unfaded(clip: Clip) -> Span:
    rise, fall = (min(clip.to_frames(seconds), clip.frames // 5) for seconds in (FADE_IN_S, FADE_OUT_S))
    return Span(rise, clip.frames - fall)


def bedded(speech: Clip, spoken: Sequence[Span], under_db: float, output: Clip) -> Check:
    """Check that music plays from end to end, that far under the speech, louder in the breaks, and with fades."""

    def found(passed: bool, evidence: str) -> Check:
        return Check(name="music bed", passed=passed, evidence=evidence, blames="plan")

    if output.frames != speech.frames:
        return found(False, f"it lasts {output.duration_s:.2f} s, and the speech {speech.duration_s:.2f} s")
    music = output - limited(speech, max(CEILING, output.peak))  # What the limiter took is no part of the music.
    speech_db = active_level_db(speech.gathered(spoken))
    levels, ducked_db = envelope_db(music, _HOP_S), level_db(music.gathered(spoken))
    rests = runs(levels < speech_db - under_db - _REST_DB)
    if rest := next((each for each in rests if each.frames * _HOP_S > _LONGEST_REST_S), None):
        return found(False, f"no music is heard from {rest.start * _HOP_S:.1f} s to {rest.end * _HOP_S:.1f} s")
    evidence = f"the music is {speech_db - ducked_db:.0f} dB under the speech"
    if abs(speech_db - ducked_db - under_db) > TOLERANCE_DB:
        return found(False, f"{evidence}, and not {under_db:.0f} dB")
    if (free := breaks(speech, spoken)) and level_db(music.gathered(free)) < ducked_db + LEAST_RISE_DB:
        return found(False, "the music does not duck under the speech")
    steady, edge = unfaded(speech), max(1, unfaded(speech).start // 20)
    ends = {"in": (Span(0, edge), Span(0, 2 * steady.start))}
    ends["out"] = Span(music.frames - edge, music.frames), Span(2 * steady.end - music.frames, music.frames)
    for way, (outermost, around) in ends.items():
        if level_db(music[outermost]) > float(np.max(envelope_db(music[around], _HOP_S))) - FADED_DB:
            return found(False, f"the music does not fade {way}")
    return found(True, f"{evidence}, plays throughout and fades")


def mixed_at(signal: Clip, spans: Sequence[Span], snr_db: float, output: Clip) -> Check:
    """Check how far the RMS level of what was added lies under the signal's, within the spans."""
    own = signal.gathered(spans or [signal.whole])
    ratio_db = level_db(own) - level_db(output.gathered(spans or [signal.whole]).fitted(own.frames) - own)
    evidence = f"the signal-to-noise ratio is {ratio_db:.1f} dB"
    return Check(name="ratio", passed=abs(ratio_db - snr_db) <= 0.5, evidence=evidence, blames="plan")
