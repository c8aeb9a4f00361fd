"""Take noise and the room out of speech."""

from functools import partial

import numpy as np

from tools.audio import measures, spectra, splice
from tools.audio.clip import Clip
from tools.audio.levels import db_to_gain, matched
from tools.audio.spans import intersection, union
from tools.backends.capabilities import SPEECH_SEPARATOR, VOICE_DETECTOR
from tools.checks import measured
from tools.checks.listening import ListeningChecks
from tools.edit import Edit, Strength
from tools.errors import Unavailable
from tools.registry import tool
from tools.result import Check, Result
from tools.scene.target import Target
from tools.sources import separation

WPE_WINDOW_S, WPE_BLOCK_S, WPE_REACH_S = 0.032, 30, 0.5
LATE_HOPS = 6  # after about 50 ms, a reflection blurs speech instead of colouring it
DECAY_S = 0.6


@tool({"Clean up the recording, it's noisy": {}}, needs=(SPEECH_SEPARATOR, VOICE_DETECTOR), by_time=True)
def denoise(edit: Edit, strength: Strength | None = None, target: Target | None = None) -> Result:
    """Remove all background noise and leave clean speech."""
    spans = union(edit.spans(target))
    if not (speech := intersection(edit.context.scene(edit.clip).speech, spans)):
        raise Unavailable("denoise keeps speech only, and there is none here")
    noise = separation.noise(edit.context, edit.clip, spans)
    share = 1 - db_to_gain(-edit.amount(None, 10 if strength == "slight" else 40, None))
    take = splice.overwritten(edit.take, ((span, edit.clip[span] - noise[span].scaled(share)) for span in spans))

    def claim(output: Clip) -> Check:
        old, new = (np.percentile(measures.envelope_db(clip.gathered(spans), 0.05), 15) for clip in (edit.clip, output))
        passed = bool(old - new >= 3 or old < -80)
        return Check(name="noise floor", passed=passed, evidence=f"the noise floor fell by {old - new:.0f} dB")

    def speech_stays(output: Clip) -> Check:  # Much of what was loud may have been the noise.
        return measured.follows(edit.clip.gathered(speech), output.gathered(speech), least=0.5)

    removed = splice.isolated(edit.take.becoming(noise), spans)
    listening = ListeningChecks(edit.on_stem(noise), Target(sound="noise"), spans, take).others_remain()
    return Result(take, f"denoised: {edit.where(spans)}", [claim, speech_stays], spans, removed, listening=listening)


@tool({"It sounds like a bathroom, make it dry": {}}, by_time=True)
def dereverb(edit: Edit, strength: Strength | None = None, target: Target | None = None) -> Result:
    """Remove the reverb or room echo that was recorded."""
    depth = edit.amount(None, 1, strength)

    def dried(clip: Clip, window_s: float) -> Clip:
        values = spectra.spectra(clip, window_s)
        blocks = np.array_split(values, max(1, round(clip.duration_s / WPE_BLOCK_S)), -1)
        dry = np.concatenate([_late_suppressed(_predicted_away(block), depth) for block in blocks], -1)
        return spectra.resynthesised(dry, clip, window_s)

    def effect(clip: Clip) -> Clip:
        block_frames = min(clip.to_frames(WPE_BLOCK_S), 3 * clip.part_frames)
        each = partial(dried, window_s=spectra.quick_window_s(clip, WPE_WINDOW_S))
        return matched(clip.in_blocks(each, clip.to_frames(WPE_REACH_S), block_frames), clip)

    def compare(before: Clip, after: Clip) -> Check:
        old, new = (np.diff(np.percentile(measures.envelope_db(clip), [30, 90]))[0] for clip in (before, after))
        return Check(name="drier", passed=bool(new - old >= 1), evidence=f"the gaps deepened by {new - old:.1f} dB")

    return edit.process(edit.spans(target), effect, measured.keeping_place(compare), "dereverberated")


def _predicted_away(values: spectra.Spectra) -> spectra.Spectra:
    """Dereverberate by weighted prediction error, up to 8 kHz, above which rooms ring little."""
    from nara_wpe.wpe import wpe_v8

    taps, bins = max(4, 24 // len(values)), round(8000 * WPE_WINDOW_S)
    if values.shape[-1] < 6 * taps or not values.any():
        return values
    # Identical channels, and bands that a codec emptied, would make the prediction singular.
    floor = np.random.default_rng(0).normal(0, 1e-5 * np.abs(values).max(), values[:, :bins].shape)
    low = wpe_v8((values[:, :bins] + floor).transpose(1, 0, 2), taps=taps, delay=3, iterations=2).transpose(1, 0, 2)
    return np.concatenate([low, values[:, bins:]], 1)


def _late_suppressed(values: spectra.Spectra, depth: float) -> spectra.Spectra:
    """Suppress late reverberation that one microphone cannot predict.

    Each time-frequency cell is turned down by how much of it could be the tail of an earlier one.
    """
    from scipy.ndimage import uniform_filter

    power = uniform_filter((np.abs(values) ** 2).mean(0), (3, 5))
    late = np.pad(power, ((0, 0), (LATE_HOPS, 0)))[:, :-LATE_HOPS] * 10 ** (-6 * LATE_HOPS * WPE_WINDOW_S / 4 / DECAY_S)
    return np.asarray(values * np.sqrt(np.clip(1 - 1.5 * depth * late / (power + 1e-20), 10**-depth, 1)))
