"""The planner can choose these directives besides tools. They patch the plan, or say something about the request."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import Field

from agent.plan.steps import ADJUST, CANNOT, UNDO, Step
from tools.registry import ToolSpec
from tools.scene.target import Strict

ALL, LAST = "all", "last"


class Undo(Strict):
    steps: Annotated[list[str], Field(min_length=1, max_length=16)]


class Adjust(Strict):
    step: str
    effect: Literal["less", "more"]


class Cannot(Strict):
    reason: Annotated[str, Field(max_length=200)]


def with_ids(tool: str, arguments: dict[str, Any], steps: Sequence[Step]) -> dict[str, Any]:
    """Resolve names to step ids. A tool's name means its latest step, and `last` means the latest round's steps."""
    edits = [step for step in steps if step.tool != CANNOT]
    latest_round = max((step.round for step in edits), default=0)
    meanings = {step.tool: [step.id] for step in edits if step.tool != ADJUST} | {ALL: [step.id for step in edits]}
    meanings[LAST] = [step.id for step in edits if step.round == latest_round]
    if tool == ADJUST:
        return arguments | {"step": meanings.get(arguments["step"], [arguments["step"]])[-1]}
    if tool == UNDO:
        return {"steps": [step_id for name in arguments["steps"] for step_id in meanings.get(name, [name])]}
    return arguments


DIRECTIVES = {
    UNDO: ToolSpec(
        UNDO,
        "Undo an earlier edit: restore, revert, back to the original.\n\n"
        "List the ids of the steps to take back, and none that should stay.",
        Undo,
        {"Take that back": {"steps": ["s1"]}},
    ),
    ADJUST: ToolSpec(
        ADJUST,
        "An earlier edit was too much or not enough.\n\nSay whether that step should have less or more effect.",
        Adjust,
        {
            "Not quite that much": {"step": "s1", "effect": "less"},
            "Even quieter": {"step": "volume", "effect": "more"},
            "That's too high": {"step": "pitch", "effect": "less"},
            "I want more of the hall": {"step": "reverb", "effect": "more"},
        },
    ),
    CANNOT: ToolSpec(
        CANNOT,
        "No tool does this.\n\nSay briefly what is missing.",
        Cannot,
        {
            "Make the talk into an opera": {"reason": "No tool turns speech into song."},
            "Compose an ending for it": {"reason": "No tool composes what is missing."},
        },
    ),
}
