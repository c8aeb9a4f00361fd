"""Describe the open work for the page. All times are in seconds."""

from collections.abc import Sequence
from typing import Any

from agent.plan.steps import CANNOT
from agent.session import new_speech, places, steering
from agent.session.sheet import Row
from agent.web import sound
from agent.web.work import Work
from tools.audio import timemap
from tools.audio.take import Take
from tools.audio.timemap import Anchor
from tools.registry import offered


def of(work: Work) -> dict[str, Any]:
    session, rate_hz = work.steering.session, work.after.clip.rate_hz
    pieces = [piece for piece in work.after.pieces if piece.origin.source == "audio1"]
    return {
        "name": work.folder.name,
        "title": work.record.title,
        "status": session.status,
        "notes": session.notes,
        "before": _audio(work.before),
        "after": _audio(work.after),
        "pieces": [
            {
                "before": (piece.origin.start_s, piece.origin.end_s),
                "after": (piece.span.start / rate_hz, piece.span.end / rate_hz),
                "backwards": piece.backwards,
                "copy": bool(piece.origin.copy),
            }
            for piece in pieces
        ],
        "erased": _spans_s(work.before, work.after.erased),
        "new_speech": [
            {"text": each.text, "before": [frame / work.before.clip.rate_hz for frame in each.stands_for]}
            for each in new_speech.in_output(work.steering.rendering)
        ],
        "steps": [_step(row, work) for row in work.steering.sheet.rows],
        "exchanges": [exchange.model_dump() for exchange in work.record.exchanges],
        "tools": list(offered(session.renderer.context.backends.capabilities)),
        "can_choose_again": session.ended_round is not None,
        "can_undo": work.steering.can_undo,
        "can_redo": work.steering.can_redo,
        "has_picture": work.has_picture,
        "has_scene": work.record.scene is not None,
    }


def _audio(take: Take) -> dict[str, Any]:
    clip = take.clip
    return {"hash": clip.sha256, "seconds": clip.duration_s, "peak_s": sound.frames_per_peak(clip) / clip.rate_hz}


def _step(row: Row, work: Work) -> dict[str, Any]:
    step = row.step
    run = next((run for run in work.steering.rendering.runs if run.step.id == step.id), None)
    return {
        "id": step.id,
        "tool": step.tool,
        "summary": str(step.args.get("reason")) if step.tool == CANNOT else row.summary,
        "new_words": step.args.get("new_words"),
        "on": row.on,
        "heard": run is not None,
        "by_hand": row.by_hand,
        "doubts": [check.evidence for check in run.checks if not check.passed] if run else [],
        "amounts": steering.amounts(row),
        "can_choose": places.can_choose(step),
        "places": [
            {
                "on": place.on,
                "before": _spans_s(work.before, place.anchors),
                "after": _spans_s(work.after, place.anchors),
            }
            for place in row.places
        ],
    }


def _spans_s(take: Take, anchors: Sequence[Anchor]) -> list[tuple[float, float]]:
    rate_hz, spans = take.clip.rate_hz, timemap.spans_of(take.pieces, anchors)
    return [(span.start / rate_hz, span.end / rate_hz) for span in spans if span.frames > 2]  # Less is only rounding.
