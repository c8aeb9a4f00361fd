"""Read a plan from a file."""

import re
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from agent.plan.steps import CANNOT, MAX_STEPS, Plan, Step
from agent.validation import decoded, explain, shallow
from tools.errors import InputError
from tools.registry import all_tools

MAX_PLAN_MB = 20
MAX_VALUES = 300_000
_INPUT = re.compile(r"audio[1-9][0-9]*")
_REMARK = re.compile(r"^[ \t\ufeff]*(?:#|//|```).*", re.MULTILINE)  # a comment, or the fence of a pasted block


def read(path: Path) -> Plan:
    """Read and validate a plan. One without an `output` delivers what its last step made."""
    text = _REMARK.sub("", decoded(path, MAX_PLAN_MB)).lstrip("\ufeff")
    if text.count(",") > MAX_VALUES:  # Validation takes about a kilobyte for each fault that it finds.
        raise InputError(f"{path} is larger than the limits of {MAX_STEPS} steps and {MAX_VALUES} values")
    try:
        plan = Plan.model_validate_json(text)
    except ValidationError as error:
        raise InputError(f"{path} is not a plan: {explain(error)}") from error
    for step in plan.steps:
        try:
            shallow(step.args)
        except ValueError as error:
            raise InputError(f"{path}, step {step.id}: {error}") from error
    edits = [step for step in plan.steps if step.tool != CANNOT]
    for number, step in enumerate(edits):
        if _INPUT.fullmatch(step.id):
            raise InputError(f"{path}, step {step.id}: that is the name of an input")
        _require_track(step.on, edits[:number], f"{path}, step {step.id}")
        if step.tool not in all_tools():
            raise InputError(f"{path}, step {step.id}: there is no tool {step.tool!r}; docs/tools.md lists them")
        try:
            all_tools()[step.tool].arguments.model_validate(step.args)
        except ValidationError as error:
            raise InputError(f"{path}, step {step.id}: {explain(error)}") from error
    if edits and "output" not in plan.model_fields_set:
        return plan.model_copy(update={"output": edits[-1].writes})
    _require_track(plan.output, edits, f"{path}, output")
    return plan


def _require_track(name: str, earlier: Sequence[Step], where: str) -> None:
    if not _INPUT.fullmatch(name) and name not in [step.id for step in earlier]:
        raise InputError(f"{where}: {name!r} is neither an input (audio1, audio2, ...) nor an earlier step")
