"""Print docs/outcomes.md from the kinds of outcome."""

from agent.outcomes.kind import Outcome, all_kinds
from agent.planner.prompts import form_of

INTRODUCTION = """# Outcomes

The planner [reads a request](how-it-works.md#the-loop) into these. An argument with `?` is optional.
`python scripts/document_outcomes.py > docs/outcomes.md` writes this page from the classes in `agent/outcomes`.

| Kind and arguments | Meaning | Usual tools |
|---|---|---|
"""


def row(kind: type[Outcome]) -> str:
    form, meaning = form_of(kind).replace("|", "\\|"), " ".join(str(kind.__doc__).split())
    return f"| `{form}` | {meaning} | {', '.join(f'[{tool}](tools.md#{tool})' for tool in kind.tools)} |\n"


if __name__ == "__main__":
    print(INTRODUCTION, *map(row, all_kinds().values()), sep="", end="")
