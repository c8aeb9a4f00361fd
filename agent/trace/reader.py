"""Read a trace, as typed events or as plain entries."""

import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from agent.trace import events, shared_prompts
from tools.events import Captioned, Chosen, Event, ModelCall

NAME = "trace.jsonl"
EARLIER = "earlier-trace-*.jsonl"  # the traces of the work from which this carried on
AnyEvent = Annotated[
    events.ItemBegan
    | events.InputRead
    | events.RoundBegan
    | events.RubricCorrected
    | ModelCall
    | Captioned
    | Chosen
    | events.Inspected
    | events.SecondOpinion
    | events.Kept
    | events.Rejected
    | events.ToolCall
    | events.Heard
    | events.Attempted
    | events.PlanGiven
    | events.RoundEnded
    | events.BudgetEnded
    | events.ItemEnded,
    Field(discriminator="event"),
]


def lines(folder: Path, name: str = NAME) -> Iterator[tuple[int, bytes]]:
    """Yield each line with its number. A last line that a crash left unfinished is left out."""
    with (folder / name).open("rb") as file:
        for number, line in enumerate(file, 1):
            if line.endswith(b"\n") and line.strip():
                yield number, line


def whole_lines(folder: Path) -> Iterator[bytes]:
    """Yield each line with the prompts put back that the run stores once for all its items."""
    for _, line in lines(folder):
        if f'"{shared_prompts.MARK}"'.encode() in line:
            line = json.dumps(shared_prompts.restored(json.loads(line), folder), ensure_ascii=False).encode() + b"\n"
        yield line


def entries(folder: Path) -> Iterator[dict[str, Any]]:
    """Yield each event unvalidated, so that those which only an older release wrote are read too."""
    for line in whole_lines(folder):
        yield json.loads(line)


def read(folder: Path) -> list[Event]:
    return [_adapter().validate_json(line) for line in whole_lines(folder)]


@cache
def _adapter() -> TypeAdapter[AnyEvent]:
    return TypeAdapter(AnyEvent)
