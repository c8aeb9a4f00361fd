"""Arrange an item's trace as rounds and attempts."""

import json
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from agent.trace import reader
from agent.trace.events import (
    Attempted,
    Heard,
    InputRead,
    ItemEnded,
    PlanGiven,
    RoundBegan,
    RoundEnded,
    RubricCorrected,
    ToolCall,
)

Entry = dict[str, Any]


@dataclass
class Section:
    """A section holds what happened up to the end of an attempt, or else of a round or the item."""

    calls: list[ToolCall] = field(default_factory=list)
    others: list[Entry] = field(default_factory=list)
    heard: list[Heard] = field(default_factory=list)
    attempt: Attempted | None = None
    wanted: dict[str, str] = field(default_factory=dict)  # the rubric lines that the attempt was judged by
    seconds: float = 0


@dataclass
class RoundHistory:
    began: RoundBegan | None = None
    sections: list[Section] = field(default_factory=lambda: [Section()])
    corrected: RubricCorrected | None = None
    ended: RoundEnded | None = None
    given: PlanGiven | None = None  # A given plan stands in place of a round.

    def chose(self, section: Section) -> bool:
        return bool(self.ended and section.attempt and section.attempt.attempt == self.ended.chosen)


@dataclass
class TracedItem:
    inputs: dict[str, InputRead] = field(default_factory=dict)
    rounds: list[RoundHistory] = field(default_factory=lambda: [RoundHistory()])
    ended: ItemEnded | None = None
    author: str = "agent"

    def add(self, entry: Entry, seconds: float) -> None:
        current = self.rounds[-1]
        section = current.sections[-1]
        # The wait for a round's first event includes the time that a person took to ask.
        section.seconds += seconds if current.began or section.others else min(seconds, entry.get("seconds") or 0)
        try:
            match entry["event"]:
                case "item_began":
                    self.author = str(entry.get("author", self.author))
                case "input_read":
                    self.inputs[entry["name"]] = InputRead.model_validate(entry)
                case "round_began":
                    if current.given:  # what the planner was asked since belongs to the new round
                        self.rounds.append(
                            current := RoundHistory(sections=[Section(others=self._asked_since(section))])
                        )
                    current.began = RoundBegan.model_validate(entry)
                case "rubric_corrected":
                    current.corrected = RubricCorrected.model_validate(entry)
                case "plan_given":
                    self.rounds.append(RoundHistory(given=PlanGiven.model_validate(entry)))
                case "heard":
                    section.heard.append(Heard.model_validate(entry))
                case "tool_call":
                    section.calls.append(ToolCall.model_validate(entry))
                case "attempted":
                    section.attempt = Attempted.model_validate(entry)
                    rubric = current.corrected or current.began
                    section.wanted = {each.id: each.text for each in rubric.requirements} if rubric else {}
                    current.sections.append(Section())
                case "round_ended":
                    current.ended = RoundEnded.model_validate(entry)
                    self.rounds.append(RoundHistory())
                case "item_ended":
                    self.ended = ItemEnded.model_validate(entry)
                case _:
                    section.others.append(entry)
        except (ValueError, KeyError):  # Another version wrote this entry, so it is shown as it is.
            section.others.append(entry)

    @staticmethod
    def _asked_since(section: Section) -> list[Entry]:
        asked = [entry for entry in section.others if entry.get("role") == "planner"]
        section.others = [entry for entry in section.others if entry.get("role") != "planner"]
        return asked

    @property
    def delivered(self) -> list[ToolCall]:
        """Return the calls of the last attempt that was chosen, or of the last plan that was given."""
        sections = [(each, section) for each in self.rounds for section in each.sections]
        chosen = [section for each, section in sections if each.given or each.chose(section)]
        return chosen[-1].calls if chosen else [call for _, section in sections for call in section.calls]

    @property
    def last_call(self) -> ToolCall | None:
        """Return the call that made the output, or None if an input was delivered unchanged."""
        output = self.ended and self.ended.output
        if not output or any(each.sha256 == output for each in self.inputs.values()):
            return None
        calls = [call for each in self.rounds for section in each.sections for call in section.calls]
        return next(
            (call for call in reversed([*calls, *self.delivered]) if call.output == output and call.time_map), None
        )


def entries(trace: Path) -> Generator[Entry, None, None]:
    """Yield the trace's entries, skipping unreadable lines so that a damaged trace shows what it can."""
    with suppress(FileNotFoundError):
        for _, line in reader.lines(trace.parent):
            with suppress(ValueError):
                if isinstance(entry := json.loads(line), dict) and "event" in entry:
                    yield entry


def read(trace: Path) -> TracedItem:
    history, before = TracedItem(), None
    for entry in entries(trace):
        now = before
        with suppress(KeyError, TypeError, ValueError):
            now = datetime.fromisoformat(entry["time"]).timestamp()
        history.add(entry, now - before if now and before else 0)
        before = now
    return history
