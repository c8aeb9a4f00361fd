"""Format stops, plans, checks and events as lines of text."""

import json
import re
from collections.abc import Iterable
from typing import Any

from agent.debug import arguments
from agent.debug.stops import Stop
from agent.judging.assessment import Assessment
from agent.plan.steps import CANNOT, Plan, Step
from agent.render import Rendering
from agent.trace import events
from agent.trace.requirements import Requirement
from tools.events import Captioned, Chosen, Event, ModelCall
from tools.registry import ToolSpec
from tools.result import Check

MARKS = {True: "ok  ", False: "FAIL", None: "?   "}
SHORT_CHARS = 160
SLOW_S = 2


def stop(at: Stop) -> list[str]:
    return [f"[{at.number}] {at.title}", *(f"  {line}" for line in at.details)]


def inputs(rendering: Rendering) -> list[str]:
    clips = {name: take.clip for name, take in rendering.workspace.originals.items()}
    return [f"{name}: {c.duration_s:.2f} s, {c.rate_hz} Hz, {c.channels} ch" for name, c in clips.items()]


def requirement(each: Requirement) -> str:
    return f"{each.id}  {each.text}" + (f"  ({each.tool})" if each.tool else "")


def rubric(began: events.RoundBegan) -> list[str]:
    answer = [f"answer: {began.answer}"] if began.answer else []
    return [*began.scene.splitlines(), f"meaning: {began.meaning}", *map(requirement, began.requirements), *answer]


def step(each: Step) -> str:
    """Format a step in the way that the `edit` command takes it."""
    return f"{each.id} {each.tool} {arguments.typed(arguments.of_step(each))}".rstrip()


def plan(whole: Plan, rendering: Rendering | None = None) -> list[str]:
    """List the plan's steps, with the result under each step that has run as it is written."""
    runs = {step(run.step): run for run in rendering.runs} if rendering else {}
    declined = {each.id: each.args for each in rendering.plan.steps if each.tool == CANNOT} if rendering else {}
    lines = []
    for each in whole.steps:
        lines.append(step(each))
        if run := runs.get(step(each)):
            lines.append(f"    {'COULD NOT RUN: ' if run.error else ''}{run.summary}")
            lines += [] if run.error else checks(check for check in run.checks if not check.passed)
        elif each.tool != CANNOT and each.id in declined:
            lines.append(f"    COULD NOT RUN: {declined[each.id].get('reason')}")
    return [*lines, *([f"delivered: {whole.output}"] if whole.output != "audio1" else [])] or ["the plan has no steps"]


def checks(made: Iterable[Check]) -> list[str]:
    return [f"    {MARKS[each.passed]} {each.name}: {each.evidence}" for each in made]


def call(made: events.ToolCall) -> list[str]:
    return [step(made.step), f"    {made.summary} ({made.seconds:.1f} s)", *checks(made.checks if made.output else [])]


def attempt(made: events.Attempted) -> list[str]:
    standings = ", ".join(f"{name} {standing}" for name, standing in made.standings.items())
    return [standings, *(f"fault: {fault}" for fault in made.faults)]


def doubts(outcome: Assessment) -> list[str]:
    """List the doubts that `plan` does not already show."""
    shown = tuple(run.summary for run in outcome.rendering.runs if run.error)
    return [f"doubt: {text}" for text in outcome.shortfalls if not text.endswith(shown)]


def spec(each: ToolSpec) -> list[str]:
    examples = [f"  {each.name} {arguments.typed(given)}    ({text})" for text, given in each.examples.items()]
    keys = [
        name + (" (required)" if field.is_required() else "") for name, field in each.arguments.model_fields.items()
    ]
    return [*each.doc.splitlines(), f"Arguments: {', '.join(keys) or 'none'}", *examples[:6]]


def progress(number: int, event: Event) -> list[str]:
    """Return a line for the event if it is worth showing while the loop runs."""
    if isinstance(event, ModelCall):
        shown = bool(event.role == "planner" or event.error or event.seconds > SLOW_S)
    else:
        shown = isinstance(event, events.Rejected | events.Inspected | events.Heard | events.BudgetEnded | Chosen)
    return [f"  {entry(number, event)}"] if shown else []


def entry(number: int, event: Event) -> str:
    name = getattr(event, "event", "")
    match event:
        case ModelCall():
            said = event.error or (_reply(event) if is_exchange(event) else event.request.get("method"))
            hashes = [] if is_exchange(event) else re.findall(r"'sha256': '(\w{8})", str(event.reply))
            said = f"{said}, giving audio {', '.join(hashes)}" if hashes else said
            text = f"{event.role} ({'cached' if event.cached else f'{event.seconds:.1f} s'}): {said}"
        case events.ToolCall():
            text = f"{event.step.id} {event.step.tool}{' (cached)' if event.cached else ''}: {event.summary}"
        case events.Inspected():
            text = f"{event.tool} on {event.on}: {event.answer}"
        case events.Heard():
            text = f"heard: {MARKS[event.passed]} {event.evidence}"
        case events.Rejected():
            text = f"rejected: {event.reason}"
        case Captioned():
            text = f"caption of {event.subject}: {event.text}"
        case Chosen():
            scores = ", ".join(f"{name} {score:.2f}" for name, score in event.candidates)
            text = f"chose {event.audio[:8]} for {event.wanted}, number {event.index + 1} of: {scores}"
        case _:
            text = f"{name} {json.dumps(event.model_dump(mode='json', exclude={'event'}), ensure_ascii=False)}"
    text = " ".join(text.split())
    return f"#{number} {text[:SHORT_CHARS]}{'...' if len(text) > SHORT_CHARS else ''}"


def is_exchange(event: Event) -> bool:
    return isinstance(event, ModelCall) and "messages" in event.request


def exchange(number: int, event: ModelCall) -> list[str]:
    lines = [f"#{number} {event.role}, {event.model}, seed {event.seed}"]
    for message in event.request["messages"]:
        lines += [f"--- {message['role']}", *_text(message["content"]).split("\n")]
    if reasoning := (event.reply or {}).get("reasoning"):
        lines += ["--- reasoning", *reasoning.split("\n")]
    return [*lines, "--- error" if event.error else "--- reply", *(event.error or _reply(event)).split("\n")]


def _reply(event: ModelCall) -> str:
    return str((event.reply or {}).get("text", ""))


def _text(content: Any) -> str:
    return content if isinstance(content, str) else "\n".join(part.get("text", "(audio)") for part in content)
