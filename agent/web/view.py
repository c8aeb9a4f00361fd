"""Describe the open work for the page. All times are in seconds."""

from collections.abc import Sequence
from typing import Any

from agent.plan.steps import CANNOT
from agent.session import amounts, places
from agent.session.sheet import Row
from agent.web.work import Work
from tools.audio import timemap
from tools.audio.take import Take
from tools.audio.timemap import Anchor
from tools.errors import readable
from tools.registry import offered


def of(work: Work) -> dict[str, Any]:
    session = work.steering.session
    standing = {None, *session.history.lineage}
    return {
        "name": work.folder.name,
        "title": work.record.title,
        "status": session.status,
        "notes": session.notes,
        "before": _audio(work.before),
        "after": _audio(work.after),
        "pieces": _pieces(work.after, "audio1"),
        "tracks": _tracks(work),
        "parts": _parts(work),
        "steps": [_step(row, work) for row in work.steering.sheet.rows],
        "exchanges": [each.model_dump() | {"undone": each.version not in standing} for each in work.record.exchanges],
        "tools": list(offered(session.renderer.context.backends.capabilities)),
        "can_choose_again": session.ended_round is not None,
        "can_undo": work.steering.can_undo,
        "can_redo": work.steering.can_redo,
        "has_picture": work.has_picture,
    }


def _pieces(take: Take, name: str) -> list[dict[str, Any]]:
    return [
        {
            "before": (piece.origin.start_s, piece.origin.end_s),
            "after": (piece.span.start / take.clip.rate_hz, piece.span.end / take.clip.rate_hz),
            "backwards": piece.backwards,
            "copy": bool(piece.origin.copy),
        }
        for piece in take.pieces
        if piece.origin.source == name
    ]


def _tracks(work: Work) -> list[dict[str, Any]]:
    """List every audio track of every input. A file's other tracks get the cuts of the one that is edited."""
    files = work.steering.session.files
    return [
        {
            "input": name,
            "title": readable(path.name) + (f", track {number}" if source.tracks > 1 else ""),
            "peaks": f"peaks/{name}/{number}?of={work.folder.name}",
            "seconds": files.clips[name].duration_s,
            "pieces": _pieces(work.after, name),
        }
        for (name, source), path in zip(files.sources.items(), files.originals, strict=True)
        for number in range(1, source.tracks + 1)
    ]


def _parts(work: Work) -> list[dict[str, Any]]:
    """List the stretches of the output that an export writes as files of their own."""
    rate_hz = work.after.clip.rate_hz
    return [
        {
            "name": file.tags.get("title") or file.name,
            "after": [(start / rate_hz, end / rate_hz) for start, end in file.spans],
        }
        for file in work.steering.rendering.extras.files
    ]


def _audio(take: Take) -> dict[str, Any]:
    return {"hash": take.clip.sha256, "seconds": take.clip.duration_s}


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
        "amounts": amounts.of(row),
        "can_choose": places.can_choose(step),
        "places": [
            {
                "on": place.on,
                "before": _spans_s(work.before, place.anchors),
                "after": _spans_s(work.after, place.anchors) or _new_words_s(row, number, work.after),
            }
            for number, place in enumerate(row.places)
        ],
    }


def _new_words_s(row: Row, number: int, output: Take) -> list[tuple[float, float]]:
    """Return where the words are that a step put in one of its places."""
    source = f"{row.step.id}#{sum(place.on for place in row.places[:number])}"
    made = [piece.origin for piece in output.pieces if piece.origin.source == source]
    return _spans_s(output, made) if "new_words" in row.step.args and row.places[number].on else []


def _spans_s(take: Take, anchors: Sequence[Anchor]) -> list[tuple[float, float]]:
    rate_hz, spans = take.clip.rate_hz, timemap.spans_of(take.pieces, anchors)
    return [(span.start / rate_hz, span.end / rate_hz) for span in spans if span.frames > 2]  # Less is only rounding.
