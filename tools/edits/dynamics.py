"""These tools change loudness and dynamic range."""

from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Annotated

import numpy as np
from pydantic import Field

from tools.audio import loudness, measures
from tools.audio.clip import Clip, Samples
from tools.audio.filters import through
from tools.audio.levels import amplified, gain_to_db, level_db, limited, matched
from tools.audio.loudness import Promise
from tools.audio.spans import Span, union
from tools.checks import finish, measured
from tools.edit import Edit, Strength
from tools.registry import tool
from tools.result import Check, Result
from tools.scene.target import Target
from tools.sources.targeting import material

SETTLING_S = 0.4  # By then, the compressor has forgotten how it began.


@tool({"Bring it to a standard loudness": {}})
def normalise(
    edit: Edit,
    lufs: Annotated[float, Field(ge=-70, le=0)] | None = None,
    peak_db: Annotated[float, Field(ge=-70, le=0)] | None = None,
    like: Target | None = None,
    target: Target | None = None,
    standard: loudness.Standard | None = None,
) -> Result:
    """Set to a standard loudness (LUFS), or as loud as other audio.

    Beside a loudness, peak_db is a ceiling for the true peak. Alone, it is the level of the highest sample.
    """
    spans = union(edit.spans(target))
    old = edit.clip.gathered(spans)
    if level_db(old) < -90:
        return Result(edit.take, "left the silence as it is", []).doubting("loudness", "the target is silent")
    if like:
        lufs = measures.loudness(material(edit, like).clip, edit.context.layout).value
    if standard or lufs is not None or peak_db is None:
        promise = promised(edit, standard, lufs, peak_db)
        new, (now, unit) = loudness.brought_to(old, promise), promise.measured(old)
        reached = f"{promise.measured(new).value:.1f} {unit}, under {promise.true_peak_db:g} dBTP"
        summary = f"normalised from {now:.1f} to {reached}"
        claim = partial(finish.keeps, promise=promise)
    else:
        promise = replace(edit.locator.take.promise, level=None, true_peak_db=None)
        new = amplified(old, peak_db - gain_to_db(old.peak))
        summary = f"normalised from {gain_to_db(old.peak):.1f} to {peak_db:.1f} dB peak"
        claim = partial(finish.peaks_at, peak_db=peak_db)
    edges = list(accumulate((span.frames for span in spans), initial=0))
    parts = iter(new[Span(*each)] for each in pairwise(edges))
    result = edit.process(spans, lambda _: next(parts), lambda _, after: claim(after), summary)
    if spans == [edit.clip.whole] and not edit.separated:
        result = replace(result, claims=[claim], promise=promise)
    return replace(result, allowed_peak=new.peak)


def promised(edit: Edit, standard: loudness.Standard | None, lufs: float | None, peak_db: float | None) -> Promise:
    """Return the step's promise, which keeps the bit rate of an earlier one unless it names another standard."""
    if standard:
        return loudness.promised(standard, lufs, peak_db, edit.context.layout)
    promise = loudness.promised(
        None, edit.defaults.loudness_lufs if lufs is None else lufs, peak_db, edit.context.layout
    )
    return replace(promise, least_kbps=edit.locator.take.promise.least_kbps)


@tool({"Even out the loud and soft passages": {}})
def compress(edit: Edit, strength: Strength | None = None, target: Target | None = None) -> Result:
    """Compress the dynamic range, so that the level is even."""
    import pedalboard

    amount = edit.amount(None, 1, strength)

    def effect(clip: Clip) -> Clip:
        threshold_db = measures.active_level_db(clip) - 10 * amount
        compressor = partial(pedalboard.Compressor, threshold_db, 1 + 3 * amount, attack_ms=2, release_ms=120)

        def gains(span: Span) -> Samples:
            """Return one gain for all channels, read off what the compressor does to their envelope."""
            around = Span(max(0, span.start - clip.to_frames(SETTLING_S)), span.end)
            envelope = np.abs(clip[around].samples).max(0, keepdims=True) + 1e-9
            heard = through(clip.holding(envelope), compressor).samples
            return np.asarray(heard / envelope)[:, -span.frames :]

        squeezed = clip * clip.remade(gains, clip.part_frames if clip.is_long else None, channels=1)
        return limited(matched(squeezed, clip), max(clip.peak, 1e-6))

    def compare(before: Clip, after: Clip) -> Check:
        old, new = (measures.envelope_db(clip, 0.1) for clip in (before, after))
        active = old > old.max() - 25
        was, now = float(old[active].std()), float(new[active].std())
        return Check(name="dynamics", passed=now < 0.9 * was, evidence=f"levels spread by {now:.1f} dB, from {was:.1f}")

    return edit.process(edit.spans(target), effect, measured.keeping_place(compare), "compressed")
