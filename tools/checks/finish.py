"""Measure the finish of a spoken recording. A tool's claims and a rubric's lines share these."""

from collections.abc import Callable, Sequence

import numpy as np

from tools.audio import bed, blemishes, hum, loudness, measures
from tools.audio.clip import Clip
from tools.audio.filters import band_passed
from tools.audio.levels import gain_to_db, level_db
from tools.audio.loudness import Promise
from tools.audio.spans import Span, complement, intersection, runs
from tools.result import Check
from tools.scene import faults, pauses
from tools.scene.faults import Fault
from tools.scene.scene import Scene

# This returns the audio of some spans of the input, and what became of it, for as much as is in the output.
Follow = Callable[[Sequence[Span]], tuple[Clip, Clip]]
HUM_DB, HISS_DB, BREATH_DB, SIBILANT_DB = 20, 10, 10, 3
OFFSET, QUIET_BED_DB = 0.001, 55
SAME_VOICES_DB, SAME_PHRASES_DB, STEADY_BED_DB = 1.5, 3, 4
HISS_HZ = 1500
PAUSE_SLACK_S = 0.6  # A pause looks longer by its level than to a voice detector.


def in_place(before: Clip, after: Clip) -> Follow:
    return lambda spans: (before.gathered(spans), after.gathered(spans)) if spans else (before.silence(0),) * 2


def is_there(scene: Scene, fault: Fault) -> bool:
    clip = scene.clip
    match fault:
        case "hum":
            return bool(hum.find(clip))
        case "dc offset":
            return _offset(clip) > OFFSET
        case "hiss":
            if 2 * sum(span.frames for span in pauses.music(scene)) > clip.frames:
                return False  # The quietest moments hold music, which would be filtered as if it were the hiss.
            floor_db = bed.floor_db(measures.envelope_db(band_passed(clip, HISS_HZ, None), bed.HOP_S))
            return floor_db > max(bed.DIGITAL_SILENCE_DB, measures.active_level_db(clip) - QUIET_BED_DB)
    return bool(faults.spans(scene, fault))


def speech_gain_db(scene: Scene, follow: Follow) -> float:
    """Return how the level of the speech moved, in a band that hum and hiss add little to."""
    old, new = follow(pauses.speech_of(scene) or [scene.clip.whole])
    old_db, new_db = (measures.active_level_db(band_passed(clip, 300, 3400)) for clip in (old, new))
    return new_db - old_db


def cleaned(scene: Scene, fault: Fault, follow: Follow, output: Clip, gain_db: float = 0) -> Check:
    """Check that a fault fell far enough, allowing for a `gain_db` that the whole was given as well."""
    clip = scene.clip
    if fault == "dc offset":
        return Check(name=fault, passed=_offset(output) <= OFFSET, evidence=f"the offset is {_offset(output):.2%}")
    if fault == "hum" and (mains := hum.find(clip)):
        old, new = follow([clip.whole])
        return hum_fell(mains, hum.waveform(old, mains), new, gain_db)
    if fault == "hiss":
        quiet = pauses.pauses(scene, 0.15) or [clip.whole]
        levels = (measures.envelope_db(band_passed(each, HISS_HZ, None), bed.HOP_S) for each in follow(quiet))
        old_db, new_db = (float(np.percentile(each, 10 if quiet == [clip.whole] else 50)) for each in levels)
        return _fell(fault, old_db - new_db + gain_db, HISS_DB)
    found = faults.spans(scene, fault)
    if fault == "clicks":
        left = blemishes.clicks(output)
        return Check(name=fault, passed=not left, evidence=f"{len(left)} of {len(found)} clicks are left")
    old, new = follow(found)
    if not new.frames:
        return Check(name=fault, passed=fault == "breaths", evidence="that audio was cut out")
    if fault == "sibilance":
        old, new = blemishes.highs(old), blemishes.highs(new)
    return _fell(fault, level_db(old) - level_db(new) + gain_db, SIBILANT_DB if fault == "sibilance" else BREATH_DB)


def hum_fell(found: hum.Hum, wave: Clip, output: Clip, gain_db: float) -> Check:
    """Check the hum's fall. One that was faint already need only fall below hearing."""
    least_db = float(np.clip(found.level_db - hum.FAINTEST_DB, HUM_DB / 3, HUM_DB))
    return _fell("hum", gain_db - hum.left_db(wave, output), least_db)


def levelled(scene: Scene, follow: Follow) -> list[Check]:
    groups = pauses.voices(scene)
    levels = [measures.active_level_db(new) for _, new in map(follow, groups) if new.duration_s >= pauses.PHRASE_S]
    if len(levels) < 2:
        return [Check(name="voices", passed=None, evidence="there are no two voices to compare")]
    by_speaker = len(groups) == 2 or any(len(own) > 1 for own in groups)
    gap_db = float(np.ptp(levels))
    passed = gap_db <= (SAME_VOICES_DB if by_speaker else SAME_PHRASES_DB)
    moves = []
    for old, new in (follow([pause]) for pause in pauses.pauses(scene, 0.25)):
        if old.duration_s >= 0.1 and level_db(old) > bed.DIGITAL_SILENCE_DB:
            moves.append(float(np.median(bed.levels_db(new)) - np.median(bed.levels_db(old))))
    jump_db = float(np.ptp(np.percentile(moves, [10, 90]))) if moves else 0
    return [
        Check(name="voices", passed=passed, evidence=f"the voices are within {gap_db:.1f} dB"),
        Check(name="bed", passed=jump_db <= STEADY_BED_DB, evidence=f"the noise bed moves by {jump_db:.1f} dB"),
    ]


def sound_kept(before: Clip, after: Clip) -> Check:
    """Check that as much is heard as before. This goes by the level alone, unlike the search for pauses."""
    old, new = (bed.levels_db(clip) for clip in (before, after))
    active_db = measures.active_level_db(before)
    least_db = np.clip(bed.floor_db(old) + 12, active_db - 25, active_db - 6)
    was_s, now_s = (float((levels > least_db).sum()) * bed.HOP_S for levels in (old, new))
    evidence = f"{now_s:.1f} s of sound is left, of {was_s:.1f} s"
    return Check(name="sound kept", passed=now_s >= 0.97 * was_s - 2 * bed.HOP_S, evidence=evidence)


def pauses_gone(before: Clip, longer_than_s: float, spared: Sequence[Span], after: Clip) -> Check:
    """Check that the output has no long stretch of plain silence, outside its `spared` spans."""
    active_db = measures.active_level_db(before)
    most_db = np.clip(bed.floor_db(bed.levels_db(before)) + 3, active_db - 55, active_db - 25)
    quiet = runs(bed.levels_db(after) < most_db, max(1, after.to_frames(bed.HOP_S)))
    left = intersection(quiet, complement(spared, after.frames))
    longest_s = max((span.frames for span in left), default=0) / after.rate_hz
    passed = longest_s <= longer_than_s + PAUSE_SLACK_S
    return Check(name="pauses", passed=passed, evidence=f"the longest pause that is left lasts {longest_s:.1f} s")


def peaks_at(clip: Clip, peak_db: float) -> Check:
    now_db = gain_to_db(clip.peak)
    return Check(name="loudness", passed=abs(now_db - peak_db) <= 0.3, evidence=f"it peaks at {now_db:.1f} dB")


def keeps(clip: Clip, promise: Promise) -> Check:
    (value, unit), true_db = promise.measured(clip), loudness.true_peak_db(clip)
    passed = promise.allows_level(value) and promise.allows_peak(true_db)
    return Check(name="loudness", passed=passed, evidence=f"it is at {value:.1f} {unit}, and {true_db:.1f} dBTP")


def _fell(name: str, fall_db: float, least_db: float) -> Check:
    return Check(name=name, passed=fall_db >= least_db, evidence=f"the {name} fell by {fall_db:.0f} dB")


def _offset(clip: Clip) -> float:
    return float(np.abs(measures.offsets(clip)).max())
