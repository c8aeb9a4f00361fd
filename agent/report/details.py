"""Render what the page shows of one item when it is opened: the audio, the plan and every attempt."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from agent.plan.steps import Plan
from agent.report import exchanges, history, media
from agent.report.history import Entry
from agent.report.templating import fill
from agent.runs.folder import RunFolder
from agent.runs.manifest import Item
from tools.audio.clip import Clip

MOST_CHARACTERS = 600  # per field of an event; the trace has the rest


def render(folder: RunFolder, item: Item, clips: Mapping[str, Clip]) -> str:
    own = folder.item(item.id)
    item_history = history.read(own / "trace.jsonl")
    plan = None
    with suppress(OSError, ValueError):
        plan = Plan.model_validate_json((own / "plan.json").read_bytes())
    names = [name for name in ("trace.jsonl", "plan.json", "result.json") if (own / name).exists()]
    return fill(
        "details.html",
        history=item_history,
        tracks=media.tracks(folder, item, item_history, clips),
        plan=plan,
        delivered={call.step.id: call for call in item_history.delivered},
        files={name: media.link(folder, own / name) for name in names},
        addresses=partial(media.addresses, folder),
        **_helpers(partial(media.step_player, folder, own), exchanges.ExchangeLog(own, links=True)),
    )


def render_rounds(own: Path, address: str) -> str:
    """Render the rounds of the trace in a folder, for the editor. It serves a step's audio at `address` + its hash."""
    helpers = _helpers(lambda sha256: media.Player([address + sha256]), exchanges.ExchangeLog(own))
    return fill("rounds.html", history=history.read(own / "trace.jsonl"), **helpers)


def _helpers(player: Callable[[str], media.Player], transcript: exchanges.ExchangeLog) -> dict[str, object]:
    return {
        "step_player": player,
        "as_json": partial(json.dumps, ensure_ascii=False),
        "model_times": _model_times,
        "fields": _fields,
        "is_exchange": exchanges.is_exchange,
        "transcript": transcript,
    }


def _model_times(entries: Sequence[Entry]) -> str:
    seconds: dict[str, float] = defaultdict(float)
    for entry in entries:
        if entry["event"] == "model_call":
            seconds[entry.get("role", "model")] += entry.get("seconds", 0)
    return "".join(f", {role} {total:.2f} s" for role, total in seconds.items())


def _fields(entry: Entry) -> str:
    """Show an event field by field, so that a new kind of event needs no code here."""
    shown = {key: value for key, value in entry.items() if key not in ("event", "time", "request")}
    return "; ".join(f"{key}: {_short(value)}" for key, value in shown.items() if value is not None)


def _short(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3g}"
    text = value if isinstance(value, str) else json.dumps(_abridged(value), ensure_ascii=False, default=str)
    return text if len(text) <= MOST_CHARACTERS else f"{text[:MOST_CHARACTERS]}…"


def _abridged(value: object) -> object:
    """Shorten long lists, such as a detector's thousands of scores, of which only the start would be shown."""
    if isinstance(value, dict):
        return {key: _abridged(each) for key, each in value.items()}
    return value[: MOST_CHARACTERS // 3] if isinstance(value, list) else value
