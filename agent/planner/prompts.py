"""Build the planner's prompts. Each has a fixed prefix, which a server keeps cached, and the item's own text last."""

from collections.abc import Mapping, Sequence
from string import Template
from typing import Any

from agent.judging.attempts import Attempt
from agent.outcomes.amounts import AMOUNTS
from agent.outcomes.kind import Outcome, all_kinds
from agent.outcomes.reading import Reading
from agent.plan.steps import Proposal, Step
from agent.planner import examples, grammar, targets
from agent.planner.conversation import compact
from agent.planner.examples import Shown
from agent.planner.observation import Observation
from agent.resources import prompt
from tools.backends.llm.chat import Message, Prompt, said
from tools.registry import ToolSpec


def _text(name: str) -> str:
    return prompt(f"{name}.md").strip()


def for_reading(observation: Observation) -> Prompt:
    guidance, kinds = observation.guidance, all_kinds().values()
    if guidance.full_manual:
        tools = "\n".join(map(_entry, observation.specs.values()))
        manual = Template(_text("reading_in_full")).substitute(kinds="\n".join(map(_in_full, kinds)), tools=tools)
        manual, nearest = f"{manual}\n\n{_inspecting(observation)}", []
    else:
        tools = "".join(f"\n{signature(spec)} {spec.summary}" for spec in examples.unrouted(observation))
        manual = f"Kinds: {' '.join(kind.name for kind in kinds if kind.in_prompt)}" + (
            tools and f'\nTools for "other":{tools}'
        )
        nearest = _turns(examples.nearest(observation, guidance.nearest_examples), "Request: ")
    system = Template(_text("reading")).substitute(manual=manual.strip())
    fixed = _opening(system, observation, examples.fixed("reading")[: guidance.examples], "Request: ")
    looks = [] if guidance.full_manual else [_inspecting(observation)]
    return Prompt(fixed, [*nearest, said("user", _state(observation, *looks))])


def for_second_opinion(observation: Observation, description: str) -> Prompt:
    fixed = _opening(_text("second_opinion"), observation, examples.fixed("second_opinion"), "Description: ")
    return Prompt(fixed, [said("user", f"{observation.scene}\nDescription: {description}")])


def for_revision(observation: Observation, last: Attempt, may_correct: bool) -> Prompt:
    told = [f"That went wrong: {' '.join(last.faults())}"]
    if observation.guidance.full_manual:
        told += [_expected(last.reading), f"Tried: {_steps(last.patch)}", *_results(last)]
    told += _heard(observation.heard_in(last.rendering))
    told += [_text("revise")] if observation.guidance.full_manual else []
    told += [_text("correct")] if may_correct else []
    return for_reading(observation).answered(last.reading.written, "\n".join([*told, request_line(observation)]))


def for_review(observation: Observation, attempt: Attempt) -> Prompt:
    told = [_state(observation), _expected(attempt.reading), f"Steps: {_steps(attempt.patch)}", *_results(attempt)]
    told += _heard(observation.heard_in(attempt.rendering))
    system = f"{_text('review')}\n\n{_inspecting(observation)}"
    return Prompt(_opening(system, observation), [said("user", "\n".join(told))])


def for_questions(observation: Observation, reading: Reading) -> Prompt:
    told = f"{_state(observation)}\n{_expected(reading)}"
    return Prompt(_opening(_text("questions"), observation), [said("user", told)])


def request_line(observation: Observation) -> str:
    return f"Request: {observation.instruction}"


def _opening(system: str, observation: Observation, shown: Sequence[Shown] = (), label: str = "") -> list[Message]:
    return [said("system", system.strip() + observation.guidance.system_suffix), *_turns(shown, label)]


def _turns(shown: Sequence[Shown], label: str) -> list[Message]:
    """To save tokens, a scene is shown once for the examples in a row that share it."""
    turns, scene = list[Message](), ""
    for example in shown:
        lines = [*([example.scene] if example.scene != scene else []), label + example.request]
        turns += [said("user", "\n".join(lines)), said("assistant", example.reply)]
        scene = example.scene
    return turns


def _state(observation: Observation, *more: str) -> str:
    lines, steps = [observation.scene], observation.before.plan.changes
    for number, instruction in enumerate(observation.instructions[:-1], 1):
        lines.append(f"Earlier request: {instruction}")
        lines += [f"{step.id}: {_earlier(step, observation)}" for step in steps if step.round == number]
    now_s = observation.before.output.clip.duration_s
    if steps and abs(now_s - observation.before.workspace.originals["audio1"].clip.duration_s) > 0.05:
        lines.append(f"It now lasts {now_s:.1f} s.")
    return "\n".join([*lines, *_heard(observation.heard), *filter(None, more), request_line(observation)])


def _heard(notes: Sequence[str]) -> list[str]:
    return [f"Heard: {text}" for text in notes]


def _earlier(step: Step, observation: Observation) -> str:
    """Describe an earlier step in words, so that a planner does not take it for the form of a reply."""
    arguments = sorted(step.args.items(), key=lambda each: each[0] != "target")
    told = [
        ("" if key in ("target", "change") else f"{key} ") + _plainly(targets.written(each)) for key, each in arguments
    ]
    return f"{step.tool} {', '.join([*told, *([f'on {step.on}'] if len(observation.inputs) > 1 else [])])}".strip()


def _plainly(value: Any) -> str:
    return value if isinstance(value, str) else f"{value:g}" if type(value) is float else compact(value)


def _expected(reading: Reading) -> str:
    return "\n".join([f"Meaning: {reading.meaning}", *(f"{each.id}: {each.text}." for each in reading.requirements)])


def _results(attempt: Attempt) -> list[str]:
    """List what happened to each part, what each step says that it did, and what the captioner heard there."""
    checks = [check for each in attempt.verdicts for check in each.checks]
    lines = [f"Measured: {check.evidence}" for check in checks if check.passed is not False]
    for run in attempt.runs:
        lines.append(f"Step {run.step.id} {'could not run' if run.error else 'did'}: {run.summary}")
        if run.captions:
            lines.append(f"Heard before it: {run.captions[0]} After it: {run.captions[1]}")
    return lines


def _steps(patch: Sequence[Proposal]) -> str:
    own = [{"tool": each.tool, **targets.written(each.args | {"on": each.on, "for": each.meets})} for each in patch]
    return compact([{key: value for key, value in each.items() if value is not None} for each in own])


def _inspecting(observation: Observation) -> str:
    if not observation.may_inspect:
        return ""
    lines = [f"{signature(each)}: {each.summary}" for each in observation.inspections.values()]
    return Template(_text("inspect")).substitute(tools="\n".join(lines))


def signature(spec: ToolSpec) -> str:
    return f"{spec.name}({_fields(grammar.arguments(spec), 8)})"


def _entry(spec: ToolSpec) -> str:
    request, arguments = next(iter(spec.examples.items()))
    example = f"{compact(request)} = {compact(examples.step(spec, arguments))}"
    return " ".join(filter(None, [signature(spec), spec.summary, spec.details, example]))


def form_of(kind: type[Outcome]) -> str:
    return f"{{{_fields(grammar.written(kind), 20, typed=True)}}}"


def _in_full(kind: type[Outcome]) -> str:
    request, _, written = kind.examples[0]
    return f"{form_of(kind)} {' '.join(str(kind.__doc__).split())} {compact(request)} = {compact(written)}"


def _fields(schema: Mapping[str, Any], most_choices: int, typed: bool = False) -> str:
    """List the arguments with a short hint at each type. A long list of choices is left to the schema."""
    fields = []
    for name, own in schema["properties"].items():
        kind, hint = grammar.definition_of(own), ""
        if 0 < len(choices := own.get("enum", [own["const"]] if "const" in own else [])) <= most_choices:
            hint = f": {'|'.join(choices)}"
        elif typed:
            units = f"amount in {'|'.join(AMOUNTS[kind].units)}" if kind in AMOUNTS else ""
            hint = f": {units or kind.lower() or own['type']}"
        fields.append(name + ("" if name in schema["required"] else "?") + ("[]" if "items" in own else hint))
    return ", ".join(fields)
