"""Arrange an item's trace as the renderings that it records and the replies that went into them."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from pydantic import ValidationError

from agent.plan.steps import Step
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
    step_ids: set[str] = field(default_factory=set)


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
    earlier: list[Pass] = field(default_factory=list)  # those of the work from which this carried on
    _last_step: int = 0  # the line number of the last step

    @property
    def used_library(self) -> bool:
        return any(_from_library(chosen) for _, chosen in self.choices)

    def results(self) -> dict[str, Called]:
        """Return the latest record of each step that ran, by its key."""
        found = {}
        for each in (*self.earlier, *self.passes):
            before = ""
            last = max((number for number, (call, _) in enumerate(each.calls, 1) if not call.cached), default=0)
            for called in (called for called in each.calls[:last] if called.call.output):
                before = step_key(before, called.call.step)
                if not called.call.cached:
                    found[before] = called
        return found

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
                if ran.step.id in current.step_ids:
                    self.passes.append(Pass())
                self.passes[-1].step_ids.add(ran.step.id)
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
    recording, count = Recording(), 0
    for name in (*sorted(path.name for path in folder.glob(reader.EARLIER)), reader.NAME):
        recording.earlier += recording.passes
        recording.began, recording.inputs, recording.passes, recording.ended = None, {}, [Pass()], None
        number = 0
        try:
            for number, line in reader.lines(folder, name):
                recording._add(json.loads(line), count + number)
        except OSError as error:
            raise Damaged(f"{name}: {error.strerror}") from error
        except ValidationError as error:
            raise Damaged(f"{name}, line {number}: {explain(error)}") from error
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise Damaged(f"{name}, line {number}: this is not an event") from error
        count += number
    recording.passes = [each for each in recording.passes if each.calls or each.decision]
    return recording


def step_key(before: str, step: Step) -> str:
    """Name a step together with all that ran before it, whose key is `before`."""
    return digest(before, essence(step))


def essence(step: Step) -> dict[str, Any]:
    """Return a step's fields without the anchors that rendering adds, or the requirement that it was for."""
    return step.model_dump(mode="json", exclude={"anchors", "meets"})


def key(role: str, request: Mapping[str, Any]) -> str:
    """Return a request's lookup key. A chat's key is its words alone, so equal ones are told apart by position."""
    if "messages" in request:
        return digest(role, [_words(message["content"]) for message in request["messages"]])
    return digest(role, described(request["method"], request["arguments"]))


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
