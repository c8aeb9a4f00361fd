"""Work out which stretches of an input and of the output to frame, and what happened to each."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from agent.report.history import TracedItem
from agent.trace.events import ToolCall
from tools.audio.spans import Span, complement, intersection, union
from tools.audio.timemap import Piece

Kind = Literal["changed", "removed", "moved", "kept"]
SEAM_S = 0.03  # The fade at a cut is no change of its own.


def of(history: TracedItem, name: str) -> dict[Kind, list[Span]]:
    """Return the marks of an input or of "output", in milliseconds."""
    if not (call := history.last_call) or not call.rate_hz:
        return {}
    keeps_only = any(each.output and _keeps_only(each) for each in history.delivered)
    if name == "output":
        return _of_output(call, history, keeps_only)
    if not (pieces := [piece for piece in call.time_map if piece.origin.source == name]):
        return {}
    read = history.inputs[name]
    total_ms = round(1000 * read.frames / read.rate_hz)
    untouched = complement(call.footprint, max(piece.span.end for piece in pieces))
    present = _origins_ms(pieces)
    intact = _origins_ms([piece.within(part) for piece in pieces for part in intersection([piece.span], untouched)])
    changed = _wider(intersection(present, complement(intact, total_ms)), SEAM_S * 1000)
    removed = _wider(complement(present, total_ms), 1)
    if keeps_only and intact:
        return {"kept": intact, "removed": union([*removed, *changed], round(SEAM_S * 1000))}
    kept = present if keeps_only and removed else []
    return {"kept": kept, "changed": changed, "removed": removed, "moved": _origins_ms(_moved(pieces))}


def _of_output(call: ToolCall, history: TracedItem, keeps_only: bool) -> dict[Kind, list[Span]]:
    assert call.rate_hz
    per_ms = call.rate_hz / 1000

    def in_ms(spans: Sequence[Span]) -> list[Span]:
        return union(Span(int(span.start / per_ms), int(span.end / per_ms + 0.999)) for span in spans)

    pieces, changed = call.time_map, in_ms(call.footprint)
    whole = in_ms([piece.span for piece in pieces])
    if keeps_only and (kept := intersection(complement(_wider(changed, SEAM_S * 1000), whole[-1].end), whole)):
        return {"kept": kept}
    moved = (each for name in history.inputs for each in _moved([p for p in pieces if p.origin.source == name]))
    return {"changed": changed, "moved": in_ms([piece.span for piece in moved])}


def _keeps_only(call: ToolCall) -> bool:
    return call.step.tool == "extract" or bool(call.step.args.get("keep"))


def _moved(pieces: Sequence[Piece]) -> list[Piece]:
    """Return the stretches whose turn in the output is not their turn in the input."""
    runs: list[Piece] = []
    for piece in sorted((piece for piece in pieces if not piece.origin.copy), key=lambda piece: piece.span):
        if runs and abs(runs[-1].origin.end_s - piece.origin.start_s) < 0.001:
            last = runs.pop()
            piece = Piece(replace(last.origin, end_s=piece.origin.end_s), Span(last.span.start, piece.span.end))
        runs.append(piece)
    in_order = sorted(runs, key=lambda piece: piece.origin.start_s)
    return [piece for piece, expected in zip(runs, in_order, strict=True) if piece is not expected]


def _origins_ms(pieces: Sequence[Piece]) -> list[Span]:
    return union(Span(round(1000 * piece.origin.start_s), round(1000 * piece.origin.end_s)) for piece in pieces)


def _wider(spans: Sequence[Span], than_ms: float) -> list[Span]:
    return [span for span in spans if span.frames > than_ms]
