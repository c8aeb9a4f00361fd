"""Arrange an item's trace as the renderings that it records and the replies that went into them."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from pydantic import ValidationError

from agent.trace import reader
from agent.trace.events import Attempted, InputRead, ItemBegan, ItemEnded, PlanGiven, RoundEnded, ToolCall
from agent.validation import explain
from tools.backends.client import described
from tools.errors import AgentError
from tools.events import Chosen, ModelCall
from tools.media.sound_library import SUFFIXES
from tools.storage import digest


class Damaged(AgentError):
    """The trace cannot be read."""


class Called(NamedTuple):
    call: ToolCall
    lines: range  # the lines of the trace that were written while it ran


@dataclass
class Pass:
    """A pass is one rendering of a plan. With no `decision`, it was cut short or made by hand."""

    calls: list[Called] = field(default_factory=list)
    decision: Attempted | PlanGiven | None = None
    chosen: bool = False


@dataclass
class Recording:
    began: ItemBegan | None = None
    inputs: dict[str, InputRead] = field(default_factory=dict)
    passes: list[Pass] = field(default_factory=lambda: [Pass()])
    # Each reply comes with its line number in the trace.
    replies: dict[str, list[tuple[int, ModelCall]]] = field(default_factory=lambda: defaultdict(list))
    choices: list[tuple[int, Chosen]] = field(default_factory=list)
    models: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # by role
    ended: ItemEnded | None = None
    _last_step: int = 0  # the line number of the last step

    @property
    def used_library(self) -> bool:
        return any(_from_library(chosen) for _, chosen in self.choices)

    def artifacts(self) -> dict[str, str]:
        """Return the hash of every audio file that should lie beside the trace, with a description of each."""
        found: dict[str, str] = {}
        for _, call in (each for replies in self.replies.values() for each in replies):
            found |= dict.fromkeys(_clips(call.reply), f"a reply of the {spoken(call.role)}")
        for _, chosen in self.choices:
            if chosen.seed is not None or _from_library(chosen):
                found[chosen.audio] = f"the sound chosen for {chosen.wanted!r}"
        calls = (call for each in self.passes for call, _ in each.calls)
        return found | {call.stored: f"the result of step {call.step.id}" for call in calls if call.stored}

    def _add(self, entry: dict[str, Any], line: int) -> None:
        current = self.passes[-1]
        match entry["event"]:
            case "item_began":
                self.began = ItemBegan.model_validate(entry)
            case "input_read":
                self.inputs[entry["name"]] = InputRead.model_validate(entry)
            case "model_call":
                self.models[entry["role"]].add(entry["model"])
                if entry["role"] != "planner":
                    call = ModelCall.model_validate(entry)
                    self.replies[key(call.role, call.request)].append((line, call))
            case "chosen":
                self.choices.append((line, Chosen.model_validate(entry)))
            case "tool_call":
                ran = ToolCall.model_validate(entry)
                if any(each.call.step.id == ran.step.id for each in current.calls):
                    self.passes.append(Pass())
                self.passes[-1].calls.append(Called(ran, range(self._last_step, line)))
                self._last_step = line
            case "plan_given":
                self.passes.append(Pass(decision=PlanGiven.model_validate(entry)))
            case "attempted":
                if current.decision:
                    self.passes.append(Pass())
                self.passes[-1].decision = Attempted.model_validate(entry)
                self.passes.append(Pass())
            case "round_began":
                self.passes.append(Pass())
            case "round_ended":
                self._choose(RoundEnded.model_validate(entry))
                self.passes.append(Pass())
            case "item_ended":
                self.ended = ItemEnded.model_validate(entry)

    def _choose(self, ended: RoundEnded) -> None:
        for each in reversed(self.passes):
            made = each.decision
            if isinstance(made, Attempted) and (made.round, made.attempt) == (ended.round, ended.chosen):
                each.chosen = True
                return


def read(folder: Path) -> Recording:
    """Read a trace, skipping events that do not affect the samples, whichever version wrote them."""
    recording, number = Recording(), 0
    try:
        for number, line in reader.lines(folder):
            recording._add(json.loads(line), number)
    except OSError as error:
        raise Damaged(f"trace.jsonl: {error.strerror}") from error
    except ValidationError as error:
        raise Damaged(f"trace.jsonl, line {number}: {explain(error)}") from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise Damaged(f"trace.jsonl, line {number}: this is not an event") from error
    recording.passes = [each for each in recording.passes if each.calls or each.decision]
    return recording


def key(role: str, request: Mapping[str, Any]) -> str:
    """Return a request's lookup key. A chat's key is its words alone, so equal ones are told apart by position."""
    if "messages" in request:
        return digest(role, [_words(message["content"]) for message in request["messages"]])
    return digest(role, described(request["method"], request["arguments"]))  # older traces spell out long lists


def spoken(role: str) -> str:
    return role.replace("_", " ")


def _words(content: str | Sequence[Mapping[str, Any]]) -> str | list[str | None]:
    return content if isinstance(content, str) else [part.get("text") for part in content]


def _clips(reply: Any) -> Iterator[str]:
    if isinstance(reply, dict) and set(reply) == {"sha256"}:
        yield str(reply["sha256"])
    elif isinstance(reply, dict | list):
        for each in reply.values() if isinstance(reply, dict) else reply:
            yield from _clips(each)


def _from_library(chosen: Chosen) -> bool:
    names = [name for name, _ in chosen.candidates[chosen.index :][:1]]
    return any(PurePosixPath(name).suffix.lower() in SUFFIXES for name in names)
