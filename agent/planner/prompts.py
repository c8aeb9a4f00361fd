"""Build the planner's prompts. Each has a fixed prefix, which a server keeps cached, and the item's own text last."""

import tomllib
from collections.abc import Mapping, Sequence
from functools import cache
from string import Template
from typing import Any

from agent.plan.steps import Proposal, Step
from agent.planner import schemas, targets
from agent.planner.conversation import compact
from agent.planner.observation import Observation
from agent.resources import shipped
from agent.rubrics.attempts import Attempt
from agent.rubrics.lines import Rubric, requirements
from tools.backends.llm.chat import Prompt, said
from tools.registry import ToolSpec


@cache
def _text(name: str) -> str:
    return (shipped("prompts") / name).read_text("utf-8").strip()


@cache
def examples(name: str) -> list[dict[str, Any]]:
    """Load a prompt's examples. Each has a `scene`, a `request` and a `reply`, and may list the tools it `needs`."""
    groups = tomllib.loads(_text(f"{name}_examples.toml"))["scenes"]
    return [example | {"scene": group["scene"]} for group in groups for example in group["examples"]]


def _prompt(
    name: str, observation: Observation, request: str, shows: Sequence[Mapping[str, Any]] = (), **slots: str
) -> Prompt:
    system = Template(_text(f"{name}.md")).substitute(
        targets=_targets(observation), inspecting=_inspecting(observation), **slots
    )
    offered = {*observation.specs, *(observation.inspections if observation.guidance.inspections else ())}
    fixed = [said("system", system.strip() + observation.guidance.system_suffix)]
    scene = None
    for example in [each for each in shows if set(each.get("needs", ())) <= offered][: observation.guidance.examples]:
        # To save tokens, a scene is shown once for the examples in a row that share it.
        shown = ([example["scene"].strip()] if example["scene"] != scene else []) + [example["request"].strip()]
        fixed += [said("user", "\n".join(shown)), said("assistant", example["reply"])]
        scene = example["scene"]
    return Prompt(fixed, [said("user", request)])


def for_rubric(observation: Observation) -> Prompt:
    return _prompt("rubric", observation, _state(observation), examples("rubric"))


def for_plan(observation: Observation, rubric: Rubric | None, more: Sequence[str] = ()) -> Prompt:
    request = "\n".join([_state(observation), *more, *([_expected(rubric)] if rubric else [])])
    shown = "".join(example["reply"] for example in examples("plan"))
    tools = "\n".join(_entry(spec, observation.guidance.full_manual, shown) for spec in observation.specs.values())
    return _prompt("plan", observation, request, examples("plan"), tools=tools)


def for_revision(observation: Observation, last: Attempt, may_correct: bool) -> Prompt:
    """Build the prompt for a revision. A small model would copy its own steps, so it is told only what came of them."""
    told = [f"Wrong in the last try: {' '.join(last.faults())}"]
    if observation.guidance.full_manual:
        told = [f"Tried: {_steps(last.patch)}", *told, *_results(last)]
    return for_plan(observation, last.rubric, [*told, *([_text("correct.md")] if may_correct else [])])


def for_review(observation: Observation, attempt: Attempt) -> Prompt:
    told = [_state(observation), _expected(attempt.rubric), f"Steps: {_steps(attempt.patch)}", *_results(attempt)]
    return _prompt("review", observation, "\n".join(told))


def for_questions(observation: Observation, rubric: Rubric) -> Prompt:
    lines = [f"{each.id}: {each.text}." for each in requirements(rubric)]
    return _prompt("questions", observation, "\n".join([_state(observation), "Lines:", *lines]))


def _state(observation: Observation) -> str:
    lines = [observation.scene]
    steps = observation.before.plan.changes
    for number, instruction in enumerate(observation.instructions[:-1], 1):
        lines.append(f"Earlier request: {instruction}")
        lines += [f"{step.id}: {compact(_written(step, observation))}" for step in steps if step.round == number]
    now_s = observation.before.output.clip.duration_s
    if steps and abs(now_s - observation.before.workspace.originals["audio1"].clip.duration_s) > 0.05:
        lines.append(f"It now lasts {now_s:.1f} s.")
    lines += [f"Heard: {text}" for text in observation.heard]
    return "\n".join([*lines, request_line(observation)])


def request_line(observation: Observation) -> str:
    return f"Request: {observation.instruction}"


def _expected(rubric: Rubric) -> str:
    return f"Meaning: {rubric.meaning}\nExpected: [{','.join(dict.fromkeys(line.written for line in rubric.lines))}]"


def _results(attempt: Attempt) -> list[str]:
    """List what happened to each part, what each step says that it did, and what the captioner heard there."""
    lines = [
        f"Measured: {check.evidence}" for each in attempt.verdicts for check in each.checks if check.passed is not False
    ]
    for run in (run for run in attempt.runs if not run.error):
        lines.append(f"Step {run.step.id} did: {run.summary}")
        if run.captions:
            lines.append(f"Heard before it: {run.captions[0]} After it: {run.captions[1]}")
    return lines


def _steps(patch: Sequence[Proposal]) -> str:
    return compact([_written(proposal) for proposal in patch])


def _written(step: Step | Proposal, observation: Observation | None = None) -> dict[str, Any]:
    arguments = {key: targets.written(value) for key, value in step.args.items()}
    ordered = dict(sorted(arguments.items(), key=lambda each: each[0] != "target"))
    shows_track = step.on and (not observation or len(observation.inputs) > 1)
    return {"tool": step.tool, **ordered, **({"on": step.on} if shows_track else {})}


def _targets(observation: Observation) -> str:
    more = [_text("targets_in_full.md")] if observation.guidance.full_manual else []
    order = f"Write a target's keys in this order: {', '.join(schemas.TARGET_KEYS)}."
    return "\n".join([_text("targets.md"), *more, *([order] if more else [])])


def _inspecting(observation: Observation) -> str:
    if not observation.inspections or not observation.guidance.inspections:
        return ""
    lines = [f"{signature(each)}: {each.summary}" for each in observation.inspections.values()]
    return Template(_text("inspect.md")).substitute(tools="\n".join(lines))


def signature(spec: ToolSpec) -> str:
    schema = schemas.arguments(spec)
    fields = [
        name + ("" if name in schema["required"] else "?") + _kind(of) for name, of in schema["properties"].items()
    ]
    return f"{spec.name}({', '.join(fields)})"


def _entry(spec: ToolSpec, in_full: bool, shown: str) -> str:
    if not in_full:
        return f"{signature(spec)} {spec.summary}"
    request, arguments = next(iter(spec.examples.items()))
    ordered = {key: arguments[key] for key in [*schemas.arguments(spec)["properties"], "on"] if key in arguments}
    example = "" if f'"tool":"{spec.name}"' in shown else f"{compact(request)} = {compact(ordered)}"
    return " ".join(filter(None, [signature(spec), spec.summary, spec.details, example]))


def _kind(schema: Mapping[str, Any]) -> str:
    """Return a short type hint for an argument. A long list of choices is left to the schema."""
    if "items" in schema:
        return "[]"
    if 0 < len(schema.get("enum", ())) <= 8:
        return ": " + "|".join(schema["enum"])
    return ""
