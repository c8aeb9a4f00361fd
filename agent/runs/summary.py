"""Describe an item's result in sentences, for the person who asked."""

from dataclasses import replace

from agent.runs.folder import ItemResult
from agent.runs.manifest import Outputs

HEADINGS = {
    "unverified": "I am not sure that this is right, so please listen to it:",
    "incomplete": "This is missing, or was measured to be wrong:",
    "unsupported": "Not done:",
    "failed": "This could not be done:",
}


def lines(result: ItemResult) -> list[str]:
    told = [f"Answer: {text}" for text in result.answers]
    if result.status != "answered":
        told = [*(f"Understood: {text}" for text in result.meanings), *told]
    told += [f"Changed: {text}" for text in result.changes]
    edits = [each for each in result.requirements if each.requirement.kind == "instruction following"]
    if result.status == "incomplete":
        told += [f"This holds: {each.requirement.text}" for each in edits if each.standing == "met"]
    if result.notes and result.status in HEADINGS:
        told.append(HEADINGS[result.status])
    told += [f"- {text}" for text in result.notes]
    if any(each.standing == "left out" for each in edits):
        told.append("To hear what was left out, run this again with --keep-attempt.")
    return told + [f"It could also mean: {text}" for text in result.rivals]


def has_edit(result: ItemResult) -> bool:
    """Return whether there is an edit to write. A question or a declined request leaves none."""
    return result.status != "failed" and bool(result.requirements or not result.meanings)


def is_whole(result: ItemResult, outputs: Outputs) -> bool:
    """Return whether all that was asked for was written. A question is answered in place of the audio."""
    is_question = bool(result.answers) and len(result.answers) == len(result.meanings)
    return result.has_written(replace(outputs, audio=None) if is_question else outputs)


def for_file(result: ItemResult, outputs: Outputs) -> str:
    # The status is about an edit, and would seem to vouch for subtitles that were written without one.
    status = f" ({result.status})" if outputs.audio or result.changes else ""
    wrote = f"Wrote {', '.join(result.written)}{status}"
    if result.status == "answered":
        told = [*result.answers, *(f"- {text}" for text in result.notes)]
        return "\n".join([*told, *([wrote] if result.written else [])])
    if not result.written:
        return "\n  ".join(["Nothing was written.", *lines(result)])
    unchanged = ["Nothing was changed."] if outputs.audio and not result.changes else []
    return "\n  ".join([wrote, *lines(result), *unchanged])
