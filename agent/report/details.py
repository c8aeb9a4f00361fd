"""What the page shows of one item when it is opened: the audio, the plan and every attempt."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress

from agent.plan.steps import Plan, Step
from agent.report import history, media
from agent.report.history import Entry, History, RoundHistory, Section
from agent.report.markup import Html, badge, joined, tag
from agent.runs.folder import RunFolder
from agent.runs.manifest import Item
from agent.trace.events import Heard, ToolCall
from agent.trace.writer import audio_name
from tools.audio.clip import Clip

OUTCOMES = {True: "passed", False: "failed", None: "not run"}
MOST_CHARACTERS = 600  # of one field of an event; the trace has the rest


def render(folder: RunFolder, item: Item, clips: Mapping[str, Clip]) -> Html:
    own = folder.item(item.id)
    item_history = history.read(own / "trace.jsonl")
    files = [name for name in ("trace.jsonl", "plan.json", "result.json") if (own / name).exists()]
    return joined(
        None
        if item_history.author == "agent"
        else tag("p.fault", f"Made by a {item_history.author}, so it cannot be submitted."),
        media.tracks(folder, item, item_history, clips),
        _plan(folder, item, item_history),
        *(_round(folder, item, each) for each in item_history.rounds),
        tag("pre", item_history.ended.traceback) if item_history.ended and item_history.ended.traceback else None,
        tag("p.files", *(tag("a", name, href=media.link(folder, own / name)) for name in files)),
    )


def _plan(folder: RunFolder, item: Item, item_history: History) -> Html:
    body = tag("p.quiet", "plan.json cannot be read.")
    with suppress(OSError, ValueError):
        plan = Plan.model_validate_json((folder.item(item.id) / "plan.json").read_bytes())
        calls = {call.step.id: call for call in item_history.delivered}
        body = joined(*(_step(folder, item, step, calls.get(step.id)) for step in plan.steps))
    return tag("section.plan", tag("h3", "Plan"), body or tag("p.quiet", "No steps."))


def _step(folder: RunFolder, item: Item, step: Step, call: ToolCall | None) -> Html:
    arguments = json.dumps(step.args, ensure_ascii=False) + (f" scaled by {step.scale:g}" if step.scale != 1 else "")
    text = [tag("b", f"{step.id} {step.tool}"), f" on {step.on} ", tag("code", arguments)]
    if not call:
        return tag("div.step", tag("div", *text))
    text.append(tag("div", call.summary, tag("span.quiet", " (reused)" if call.cached else f" ({call.seconds:.2f} s)")))
    if call.stored and call.stored != call.output:
        text.append(tag("div.quiet", "Of long audio, only the part that changed is kept."))
    audio = media.player(folder, folder.item(item.id) / audio_name(call.stored)) if call.stored else None
    return tag("div.step", tag("div", *text), audio)


def _round(folder: RunFolder, item: Item, round: RoundHistory) -> Html | None:
    body = joined(*(_section(folder, item, each, round.chose(each)) for each in round.sections))
    if round.given:
        ran = {call.step.id for each in round.sections for call in each.calls}
        rest = (_step(folder, item, step, None) for step in round.given.plan.steps if step.id not in ran)
        return tag("section.given", tag("h3", "A plan was given, in place of the planner's"), body, *rest)
    if not (edge := round.began or round.ended):
        return tag("section", body) if body else None
    ending = round.ended and tag("p.quiet", f"It ended because {round.ended.reason}.")
    return tag("section", tag("h3", f"Round {edge.round}"), _expectation(round), body, ending)


def _expectation(round: RoundHistory) -> Html | None:
    if not (round.began and round.began.meaning):
        return None
    corrected = round.corrected and tag("p", f"Read anew as: {round.corrected.meaning} ({round.corrected.reason})")
    answer = tag("p", f"Answer: {round.began.answer}") if round.began.answer else None
    return joined(
        tag("pre.quiet", round.began.scene), tag("p", f"Understood: {round.began.meaning}"), corrected, answer
    )


def _section(folder: RunFolder, item: Item, section: Section, chosen: bool) -> Html:
    steps = [joined(_step(folder, item, call.step, call), _checks(call)) for call in section.calls]
    if not (attempt := section.attempt):
        return joined(*steps, _heard(section.heard), _others(section.others))
    times = tag("span.quiet", f" {section.seconds:.2f} s{_model_times(section.others)} ")
    return tag(
        "div.attempt",
        tag("h4", f"Attempt {attempt.attempt}", times, badge("chosen") if chosen else None),
        *(tag("div", badge(standing), section.wanted.get(key, key)) for key, standing in attempt.standings.items()),
        *(tag("div.fault", fault) for fault in attempt.faults),
        *steps,
        _heard(section.heard),
        _others([{"event": "patch", "steps": attempt.model_dump(exclude_defaults=True)["patch"]}, *section.others]),
    )


def _checks(call: ToolCall) -> Html:
    checks = (tag("li", badge(OUTCOMES[each.passed]), f"{each.name}: {each.evidence}") for each in call.checks)
    return tag("ul.checks", *checks)


def _heard(answers: Sequence[Heard]) -> Html | None:
    rows = [
        tag(
            "li",
            badge("dropped" if each.dropped else OUTCOMES[each.passed]),
            f"{each.rubric.question} Wanted: {each.rubric.right} ",
            tag("span.quiet", f"({each.source}) {each.evidence}"),
        )
        for each in answers
    ]
    return tag("div.heard", tag("b", "Drafted rubrics"), tag("ul.checks", *rows)) if rows else None


def _model_times(entries: Sequence[Entry]) -> str:
    seconds: dict[str, float] = defaultdict(float)
    for entry in entries:
        if entry["event"] == "model_call":
            seconds[entry.get("role", "model")] += entry.get("seconds", 0)
    return "".join(f", {role} {total:.2f} s" for role, total in seconds.items())


def _others(entries: Sequence[Entry]) -> Html | None:
    """Field by field, so that a new kind of event needs no code here."""
    rows = []
    for entry in entries:
        fields = {key: value for key, value in entry.items() if key not in ("event", "time", "request")}
        texts = (f"{key}: {_short(value)}" for key, value in fields.items() if value is not None)
        rows.append(tag("li", tag("b", entry["event"]), " ", "; ".join(texts)))
    return tag("details.events", tag("summary", f"Events ({len(rows)})"), tag("ul", *rows)) if rows else None


def _short(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3g}"
    text = value if isinstance(value, str) else json.dumps(_abridged(value), ensure_ascii=False, default=str)
    return text if len(text) <= MOST_CHARACTERS else f"{text[:MOST_CHARACTERS]}…"


def _abridged(value: object) -> object:
    """A detector's curve has thousands of numbers, of which only the first would be shown."""
    if isinstance(value, dict):
        return {key: _abridged(each) for key, each in value.items()}
    return value[: MOST_CHARACTERS // 3] if isinstance(value, list) else value
