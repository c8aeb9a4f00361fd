"""Describe an item's result in sentences, for the person who asked."""

from pathlib import Path

from agent.runs.folder import ItemResult
from tools.errors import readable

HEADINGS = {
    "unverified": "I am not sure that this is right, so please listen to it:",
    "unsupported": "Not done:",
    "failed": "This could not be done:",
}


def lines(result: ItemResult) -> list[str]:
    told = [f"Answer: {text}" for text in result.answers]
    if result.status != "answered":
        told = [*(f"Understood: {text}" for text in result.meanings), *told]
    told += [f"Changed: {text}" for text in result.changes]
    if result.notes and result.status in HEADINGS:
        told.append(HEADINGS[result.status])
    return told + [f"- {text}" for text in result.notes]


def has_edit(result: ItemResult) -> bool:
    """Return whether there is an edit to write. A question or a declined request leaves none."""
    return result.status != "failed" and bool(result.requirements or not result.meanings)


def for_file(result: ItemResult, output: Path) -> str:
    if result.status == "answered":
        return "\n".join([*result.answers, *(f"- {text}" for text in result.notes)])
    if not has_edit(result):
        return "\n  ".join(["Nothing was written.", *lines(result)])
    unchanged = [] if result.changes else ["Nothing was changed."]
    return "\n  ".join([f"Wrote {readable(str(output))} ({result.status})", *lines(result), *unchanged])
