"""Show the amounts of a step in their own units, whether it states them or leaves them to a default."""

import re

from agent.plan.steps import Step
from agent.session.sheet import Row
from tools.audio.levels import gain_to_db
from tools.edit import STRENGTHS
from tools.errors import InputError
from tools.registry import all_tools

SCALE = "scale"  # It is all there is to a tool with no unit, such as a reverb.
MAX_SCALE = 100
# Each of these tools has a main argument, whose value its summary gives.
IN_SUMMARY = {
    "volume": ("db", r"([\d.]+) dB"),
    "equalise": ("db", r"([\d.]+) dB"),
    "pitch": ("semitones", r"([\d.]+) semitones"),
    "speed": ("factor", r"([\d.]+)x"),
}
AS_LONG_AS_ITS_PLACE = ("pause", "fade")
# These are other ways to state a main argument.
RIVALS = {"strength", "percent", "to_percent", "factor", "octaves", "interval", "from_bpm", "to_bpm"}
RIVALS |= {"from_key", "to_key"}


def of(row: Row) -> dict[str, float]:
    step, tool = row.step, all_tools().get(row.step.tool)
    stated = {name: value for name, value in step.args.items() if type(value) in (int, float)}
    if main := _main(row):
        return {name: value for name, value in stated.items() if name not in RIVALS} | dict([main])
    scalable = tool and "strength" in tool.arguments.model_fields
    return stated | ({SCALE: step.scale} if step.scale != 1 or (scalable and not stated) else {})


def changed(row: Row, name: str, value: float) -> Step:
    step, main = row.step, _main(row)
    if name not in of(row):
        raise InputError(f"step {step.id} has no amount called {name!r}")
    if name == SCALE:
        if not 0 < value <= MAX_SCALE:
            raise InputError(f"the amount must be above 0, and at most {MAX_SCALE} times the usual one")
        return step.model_copy(update={SCALE: value})
    if not main or name != main[0]:
        return step.model_copy(update={"args": step.args | {name: value}})
    args = {key: old for key, old in step.args.items() if key not in RIVALS} | {name: value}
    if step.tool == "speed":  # Where it is to be slower, a factor above 1 would be turned round.
        args["change"] = "faster" if value > 1 else "slower"
    return step.model_copy(update={"args": args, SCALE: 1})


def _main(row: Row) -> tuple[str, float] | None:
    """Return the main argument as it took effect, unless the step's own numbers say that already."""
    step, tool = row.step, all_tools().get(row.step.tool)
    name, pattern = IN_SUMMARY.get(step.tool, ("length_s" if step.tool in AS_LONG_AS_ITS_PLACE else "db", ""))
    field = tool and tool.arguments.model_fields.get(name)
    is_stated = any(type(step.args.get(key)) in (int, float) for key in (name, *RIVALS))
    if not field or (is_stated and step.scale == 1 and "strength" not in step.args):
        return None
    if pattern:
        found = re.search(pattern, row.summary)
        return (name, float(found[1])) if found and step.args.get("change") != "remove" else None
    if name == "length_s":
        return (name, round(row.made_s, 3)) if row.made_s else None
    if field.default == 0:  # It is an offset from the usual level of what is added.
        return name, round(step.args.get(name, 0) + gain_to_db(step.scale * STRENGTHS[step.args.get("strength")]), 1)
    return None
