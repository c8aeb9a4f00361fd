"""Change a voice's pitch contour, formants and timing, by Praat's overlap-add."""

from collections.abc import Callable

import numpy as np

from tools.audio.clip import Clip, Samples
from tools.audio.levels import matched
from tools.audio.stretch import stretched
from tools.audio.voicing import median_pitch_hz

# A contour maps the times (s) and pitches (Hz) of the voiced moments to their new pitches.
Contour = Callable[[Samples, Samples], Samples]
RUN_UP_S = 0.06
ROUGH = 0.72


def revoiced(clip: Clip, contour: Contour | None = None, formants: float = 1, frames: int | None = None) -> Clip:
    """Resynthesise a voice with a new contour, formant ratio and length, keeping its level and stereo position."""
    import parselmouth
    from parselmouth.praat import call, run

    frames, run_up = frames or clip.frames, clip.to_frames(RUN_UP_S)
    if not clip.peak:
        return clip.silence(frames)
    # Playing faster raises the formants. The pitch and the length are then corrected.
    rate_hz, longer = round(clip.rate_hz * formants), frames / clip.frames
    sound = parselmouth.Sound(np.pad(clip.mono().astype(float), run_up), rate_hz)
    usual_hz = (median_pitch_hz(clip) or 150) * formants
    manipulation = call(sound, "To Manipulation", 0.01, max(55, 0.55 * usual_hz), min(1200, 2.6 * usual_hz))
    tier = call(manipulation, "Extract pitch tier")
    if call(tier, "Get number of points"):
        times_s, hz = call(call(tier, "Down to TableOfReal", "Hertz"), "To Matrix").values.T
        new_hz = contour(times_s * formants - RUN_UP_S, hz / formants) if contour else hz / formants
        tier = call("Create PitchTier", "new", sound.xmin, sound.xmax)
        for time_s, each_hz in zip(times_s, np.clip(new_hz, 55, 1500), strict=True):
            call(tier, "Add point", time_s, each_hz)
        call([manipulation, tier], "Replace pitch tier")
    if longer * formants != 1:
        durations = call("Create DurationTier", "new", sound.xmin, sound.xmax)
        call(durations, "Add point", sound.xmin, longer * formants)
        call([manipulation, durations], "Replace duration tier")
    run("random_initializeWithSeedUnsafelyButPredictably (1)")  # Praat cuts unvoiced stretches at random.
    made = Clip(call(manipulation, "Get resynthesis (overlap-add)").values, rate_hz).mono(clip.rate_hz)
    return matched(spread(clip.holding(made[None, round(run_up * longer) :]).fitted(frames), clip), clip)


def retuned(clip: Clip, hz: float, formants: float = 1, intervals: float = 1) -> Clip:
    """Move the voice's median pitch to `hz`.

    Overlap-add sounds rough in any room when it lowers the pitch a lot, so then the whole clip is transposed instead.
    """
    own_hz = median_pitch_hz(clip)
    if own_hz and hz > ROUGH * own_hz and intervals == 1:  # One exact ratio keeps a tune in key.
        return revoiced(clip, lambda _, track_hz: track_hz * hz / own_hz, formants)
    if not own_hz or hz > ROUGH * own_hz:
        return revoiced(clip, centred(hz, intervals), formants)
    larger = Clip(clip.samples, round(clip.rate_hz * formants)).converted(clip.rate_hz, clip.channels)
    return stretched(larger, clip.frames, 12 * np.log2(hz / own_hz / formants))


def spread(new: Clip, like: Clip) -> Clip:
    """Convert `new` to the rate and channels of `like`, with the same balance between the channels."""
    powers = np.mean(np.square(like.samples), 1, keepdims=True) + 1e-20 if like.frames else np.ones((like.channels, 1))
    return like.holding(new.mono(like.rate_hz) * np.sqrt(powers / powers.mean()))


def centred(median_hz: float, range_factor: float = 1) -> Contour:
    """Return a contour that moves the melody to a new median pitch and scales its intervals."""
    return lambda _, hz: np.asarray(median_hz * (hz / np.median(hz)) ** range_factor)
