"""Print docs/tools.md from the registry."""

import json
from typing import Any, Literal, get_args, get_origin

from agent.planner.directives import DIRECTIVES
from agent.planner.prompts import signature
from tools.inspections import INSPECTIONS
from tools.registry import ToolSpec, all_tools
from tools.scene.target import Selects, Target

INTRODUCTION = """# Tools

`python scripts/document_tools.py > docs/tools.md` writes this page from the tools' own signatures and docstrings. An
argument with `?` is optional. [Configuration](configuration.md#keys) has the default amounts.

## Targets

Each key narrows the choice, so `{}` is the whole audio. A target with a null or empty value is refused, unless another
key selects something. [Formats](formats.md#targets) explains places, and which moment a time refers to.

| Key | What it selects |
|---|---|
"""
TIMES = """
A time may be written as `65.5`, `1:05.5`, `1m5.5s`, `1h30`, `500 ms` or `00:01:05,500`. One that could be read in
two ways, such as `1,500`, is refused.
"""


def choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return [f"`{value}`" for value in get_args(annotation)]
    return [choice for inner in get_args(annotation) for choice in choices(inner)]


def targets() -> str:
    rows = []
    for name, field in Target.model_fields.items():
        (text,) = (each.text for each in field.metadata if isinstance(each, Selects))
        listed = ", ".join(choices(field.annotation))
        rows.append(f"| `{name}` | {text}{listed and ': '}{listed} |\n")
    return "".join(rows) + TIMES


def section(spec: ToolSpec) -> str:
    request, arguments = next(iter(spec.examples.items()))
    needs = f" Needs a {' and a '.join(names)}." if (names := getattr(spec, "needs", ())) else ""
    text = f"{spec.summary} {spec.details}".strip() + needs
    example = f"{request}: `{json.dumps(arguments)}`"
    return f"\n## {spec.name}\n\n`{signature(spec)}`\n\n{text}\n\n> {example}\n"


def inspections() -> str:
    rows = [f"| `{signature(each)}` | {each.summary} | {', '.join(each.needs)} |\n" for each in INSPECTIONS.values()]
    heading = (
        "\n## Inspection\n\nThe planner may call these before it plans.\n\n| Tool | Answer | Needs |\n|---|---|---|\n"
    )
    return heading + "".join(rows)


if __name__ == "__main__":
    print(INTRODUCTION, targets(), *map(section, {**all_tools(), **DIRECTIVES}.values()), inspections(), sep="", end="")
