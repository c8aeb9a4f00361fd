"""Print docs/tools.md from the registry."""

import json

from agent.planner.directives import DIRECTIVES
from agent.planner.prompts import signature
from tools.inspections import INSPECTIONS
from tools.registry import ToolSpec, all_tools

INTRODUCTION = """# Tools

`python scripts/document_tools.py > docs/tools.md` writes this page from the tools' own signatures and docstrings. An
argument with `?` is optional. [Formats](formats.md#targets) explains targets and places, and
[Configuration](configuration.md#keys) has the default amounts.
"""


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
    print(INTRODUCTION, *map(section, {**all_tools(), **DIRECTIVES}.values()), inspections(), sep="", end="")
