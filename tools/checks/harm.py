"""Every step must pass these checks that it harmed nothing."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tools.audio.clip import Clip
from tools.audio.spans import Span, complement, describe, intersection, overlapping
from tools.audio.take import Take
from tools.media.writing import clipped_samples, for_submission
from tools.result import Check

NEIGHBOURHOOD_S = 0.015
HARMS = ("rest untouched", "no clipping", "no clicks")


def harmless(take: Take, sources: Mapping[str, Clip], heard: Clip | None = None) -> list[Check]:
    """`heard` is the take's audio with its peaks limited, if that differs."""
    delivered = replace(take, clip=heard or take.clip)
    return [_untouched(take, sources), _unclipped(delivered, sources), _seamless(delivered, sources)]


def _untouched(take: Take, sources: Mapping[str, Clip]) -> Check:
    outside = complement(take.footprint, take.clip.frames)
    wrong = intersection(outside, complement((piece.span for piece in take.pieces), take.clip.frames))
    for piece in take.pieces:
        for span in intersection(overlapping(outside, piece.span), [piece.span]):
            source = sources.get(piece.origin.source, take.clip.silence(0))
            start = source.to_frames(piece.source_s(span.start))
            if not take.clip[span].equals(source[Span(start, start + span.frames)]):
                wrong.append(span)
    evidence = f"changed at {describe(wrong, take.clip.rate_hz)}" if wrong else "bit-identical outside the footprint"
    return Check(name="rest untouched", passed=not wrong, evidence=evidence)


def _unclipped(take: Take, sources: Mapping[str, Clip]) -> Check:
    peak = max((take.clip[span].peak for span in take.footprint), default=0)
    if peak <= 1:
        return Check(name="no clipping", passed=True, evidence=f"the peak in the footprint is {peak:.2f}")
    earlier = max(source.peak for source in sources.values())
    evidence = f"the peak is {peak:.2f}, and was {earlier:.2f}"
    return Check(name="no clipping", passed=peak <= max(1, earlier) + 1e-6, evidence=evidence)


def _seamless(take: Take, sources: Mapping[str, Clip]) -> Check:
    edges = {edge for span in (*take.footprint, *(piece.span for piece in take.pieces)) for edge in span}
    clicks = [
        f"{edge / take.clip.rate_hz:.2f} s"
        for edge in sorted(edges)
        if _jumps(take.clip, edge)
        and not any(
            _jumps(source, source.to_frames(piece.source_s(edge)), ratio=2)
            for piece in take.pieces
            if piece.span.start <= edge <= piece.span.end and (source := sources.get(piece.origin.source))
        )
    ]
    return Check(name="no clicks", passed=not clicks, evidence=f"a click at {', '.join(clicks)}" if clicks else "none")


def _jumps(clip: Clip, frame: int, ratio: float = 4) -> bool:
    """Return whether the waveform jumps far more at `frame` than anywhere close by."""
    reach = clip.to_frames(NEIGHBOURHOOD_S)
    if not reach <= frame <= clip.frames - reach or reach < 8:
        return False
    steps = np.abs(np.diff(clip[Span(frame - reach, frame + reach)].samples)).max(0)
    here = slice(reach - 3, reach + 2)
    return bool(steps[here].max() > max(0.01, ratio * np.delete(steps, here).max()))


def exported_cleanly(output: Clip, inputs: list[Clip]) -> Check:
    """Check that export clips the output little more than the inputs. Conversion can push peaks over full scale."""

    def share(clip: Clip) -> float:
        exported = for_submission(clip)
        return clipped_samples(exported) / exported.frames

    now = share(output)
    passed = not now or now <= 2 * max(map(share, inputs)) + 1e-4
    return Check(name="clean export", passed=passed, evidence=f"{now:.3%} of the exported samples clip")
