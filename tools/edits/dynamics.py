"""These tools change loudness and dynamic range."""

from functools import partial
from itertools import accumulate, pairwise
from typing import Annotated

import numpy as np
from pydantic import Field

from tools.audio import loudness, measures
from tools.audio.clip import Clip
from tools.audio.filters import through
from tools.audio.levels import CEILING, amplified, gain_to_db, level_db, limited, made_louder, matched
from tools.audio.spans import Span, union
from tools.checks import finish
from tools.edit import Edit, Strength
from tools.registry import tool
from tools.result import Check, Result
from tools.scene.target import Target
from tools.sources.targeting import material


@tool(
    {
        "Bring it to a standard loudness": {},
        "Normalize to -23 LUFS": {"lufs": -23},
        "Make it meet the broadcast rules": {"standard": "EBU R128"},
        "Peak-normalise at -3 dB": {"peak_db": -3},
        "Match its level to the second clip": {"like": {"input": "audio2"}, "on": "audio1"},
    }
)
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
    lufs, peak_db = loudness.wanted(standard, lufs, peak_db)
    if peak_db is None or lufs is not None or like:
        if like:
            lufs = measures.loudness(material(edit, like).clip).value
        spans = union(edit.spans(target))
        if level_db(edit.clip.gathered(spans)) >= -90:
            lufs = edit.defaults.loudness_lufs if lufs is None else lufs
            return _at_loudness(edit, spans, lufs, loudness.CEILING_DB if peak_db is None else peak_db)
    if peak_db is not None:
        wanted = peak_db
    elif like:
        wanted = measures.loudness(material(edit, like).clip).value
    else:
        wanted = edit.defaults.loudness_lufs if lufs is None else lufs

    def measure(clip: Clip) -> tuple[float, str]:
        return (gain_to_db(clip.peak), "dB peak") if peak_db is not None else measures.loudness(clip)

    spans = union(edit.spans(target))
    now, unit = measure(edit.clip.gathered(spans))
    silent = now < -90
    gain_db = 0 if silent else wanted - now

    def compare(_: Clip, after: Clip) -> Check:
        value, unit = measure(after)
        evidence = "the target is silent" if silent else f"it is at {value:.1f} {unit}, and should be at {wanted:.1f}"
        return Check(name="loudness", passed=None if silent else abs(value - wanted) <= 1, evidence=evidence)

    def effect(clip: Clip) -> Clip:
        return made_louder(clip, gain_db) if peak_db is None else amplified(clip, gain_db)

    summary = f"normalised from {now:.1f} to {wanted:.1f} {unit}"
    return edit.process(spans, effect, compare, summary, ceiling=CEILING if peak_db is None else 1)


def _at_loudness(edit: Edit, spans: list[Span], lufs: float, ceiling_db: float) -> Result:
    old = edit.clip.gathered(spans)
    new, (now, unit) = loudness.brought_to(old, lufs, ceiling_db), measures.loudness(old)
    edges = list(accumulate((span.frames for span in spans), initial=0))
    parts = iter(new[Span(*each)] for each in pairwise(edges))
    summary = f"normalised from {now:.1f} to {lufs:.1f} {unit}, under {ceiling_db:g} dBTP"
    return edit.process(
        spans, lambda _: next(parts), lambda _, after: finish.as_loud(after, lufs, ceiling_db), summary, ceiling=1
    )


@tool(
    {
        "Even out the loud and soft passages": {},
        "Squash the dynamic range hard": {"strength": "strong"},
        "Light compression on the first 8 seconds": {"strength": "slight", "target": {"first_s": 8}},
    }
)
def compress(edit: Edit, strength: Strength | None = None, target: Target | None = None) -> Result:
    """Compress the dynamic range, so that the level is even."""
    import pedalboard

    amount = edit.amount(None, 1, strength)

    def effect(clip: Clip) -> Clip:
        threshold_db = measures.active_level_db(clip) - 10 * amount
        compressor = partial(pedalboard.Compressor, threshold_db, 1 + 3 * amount, attack_ms=2, release_ms=120)
        # Use one gain for all channels, read off what the compressor does to their envelope.
        envelope = clip.holding(np.abs(clip.samples).max(0, keepdims=True) + 1e-9)
        squeezed = clip.holding(clip.samples * (through(envelope, compressor).samples / envelope.samples))
        return limited(matched(squeezed, clip), max(clip.peak, 1e-6))

    def compare(before: Clip, after: Clip) -> Check:
        old, new = (measures.envelope_db(clip, 0.1) for clip in (before, after))
        active = old > old.max() - 25
        was, now = float(old[active].std()), float(new[active].std())
        return Check(name="dynamics", passed=now < 0.9 * was, evidence=f"levels spread by {now:.1f} dB, from {was:.1f}")

    return edit.process(edit.spans(target), effect, compare, "compressed")
