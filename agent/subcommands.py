"""Run one tool from the command line, with no planner. Its flags and its help are made from the registry."""

import argparse
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

import agent.batch  # noqa: F401 (It decides how NumPy is loaded.)
from agent import cli, run
from agent.plan.steps import Plan, Proposal
from agent.planner.grammar import definition_of
from agent.validation import explain, shallow
from tools.errors import InputError, readable
from tools.registry import Tool, all_tools
from tools.scene.target import Place
from tools.text.times import seconds

Schema = Mapping[str, Any]
ALL_FILES = ("parts", "tracks")  # An argument of one of these names is given all the files.
OTHER_FILES = ("add", "like")  # And one of these is given the files that serve as material.
_POINTS = get_args(get_args(Place.model_fields["at"].annotation)[0])
_FORMS = {
    "Target": "FROM-TO, such as 1:05-1:30; or KEY=VALUE,..., such as last_s=5 or words=hello; or JSON",
    "Place": "a time, start, middle or end; or KEY=VALUE,..., such as after.words=hello; or JSON",
}
_MOST_LISTED = 8  # A longer list of choices is left out of the usage line.


def commands() -> dict[str, Tool]:
    return {name.replace("_", "-"): tool for name, tool in all_tools().items()}


def parser_of(command: str) -> argparse.ArgumentParser:
    tool = commands()[command]
    described = f"{tool.summary} {tool.details}".replace("%", "%%")
    parser = argparse.ArgumentParser(prog=f"{cli.SCRIPT} {command}", description=described, allow_abbrev=False)
    fields = tool.arguments.model_fields
    files = "files or folders, each edited by itself"
    if fields.keys() & ALL_FILES or "add" in fields:
        files = "the files that make one result" + "; those after the first are added to it" * ("add" in fields)
    parser.add_argument("audio", type=Path, nargs="+", metavar="PATH", help=files)
    schema, own = tool.arguments.model_json_schema(), parser.add_argument_group("the tool's arguments")
    for name, field in schema["properties"].items():
        if name not in ALL_FILES:
            needed = fields[name].is_required() and name != "add"
            flag = f"--{name.replace('_', '-')}"
            own.add_argument(flag, dest=f"tool.{name}", required=needed, **_options(name, field))
    run.add_file_flags(parser)
    cli.add_config_flags(parser, with_planner=False, with_language="language" not in fields)
    return parser


def main(command: str) -> int:
    given = vars(parser_of(command).parse_args())
    tool, paths = commands()[command], given.pop("audio")
    values = {key[5:]: value for key, value in given.items() if key.startswith("tool.") and value is not None}
    fields, materials = tool.arguments.model_fields, list[Path]()
    if name := next((name for name in ALL_FILES if name in fields), None):
        if len(paths) > 1 or fields[name].is_required():
            values[name] = [_input(number) for number in range(1, len(paths) + 1)]
    elif "add" in fields and "add" not in values and len(paths) > 1:
        paths, values["add"] = paths[:1], paths[1:]
    for material in (each for each in OTHER_FILES if each in values):
        inputs = [_input((len(paths) if name else 1) + len(materials) + n) for n, _ in enumerate(values[material], 1)]
        materials += values[material]
        is_list = _plain(tool.arguments.model_json_schema()["properties"][material]).get("type") == "array"
        values[material] = inputs if is_list or len(inputs) > 1 else inputs[0]
    try:
        tool.arguments.model_validate(values)
    except ValidationError as error:
        raise InputError(f"{command}: {explain(error)}") from error
    if name and (folder := next(filter(Path.is_dir, paths), None)) and len(paths) > 1:
        raise InputError(f"{command} makes one result of its files, so name those in {folder}")
    plan = Plan().patched([Proposal(meets="", tool=tool.name, args=values)], 1)
    flags = {key: value for key, value in given.items() if not key.startswith("tool.")}
    return run.with_plan(plan, paths, materials, bool(name), flags)


def _input(number: int) -> dict[str, str]:
    return {"input": f"audio{number}"}


def _plain(field: Schema) -> Schema:
    """Return the schema of an argument without its null."""
    options = [each for each in field.get("anyOf", ()) if each != {"type": "null"}]
    return options[0] if len(options) == 1 else field


def _options(name: str, field: Schema) -> dict[str, Any]:
    """Return how argparse is to read the argument."""
    if name in OTHER_FILES:
        purpose = "a file to add, also to each file of a folder" if name == "add" else "the file to take as a model"
        return {"type": Path, "action": "append", "metavar": "FILE", "help": purpose}
    own, options = _plain(field), dict[str, Any]()
    if own.get("type") == "array":
        own, options = _plain(own.get("items") or own["prefixItems"][0]), {"nargs": "+"}
    kind, choices = definition_of(own) or own.get("type"), own.get("enum", [own["const"]] if "const" in own else [])
    hint = _FORMS.get(str(kind), "")
    if kind == "boolean":
        options["action"] = argparse.BooleanOptionalAction
    elif hint:
        options |= {"type": _target if kind == "Target" else _place, "metavar": str(kind).upper()}
    elif kind in ("number", "integer"):
        options |= {"type": _time if name.endswith("_s") else int if kind == "integer" else float, "metavar": "N"}
    elif choices:
        is_short = len(choices) <= _MOST_LISTED
        options |= {"choices": choices, "metavar": "|".join(choices) if is_short else name.upper()}
        hint = "" if is_short else ", ".join(choices)
    else:
        options |= {"type": readable, "metavar": "TEXT"}
    default = field.get("default")
    default = f"(default: {default})" if default not in (None, False, []) and not isinstance(default, dict) else ""
    return options | {"help": " ".join(filter(None, [field.get("description"), hint, default])).replace("%", "%%")}


def _time(text: str) -> float:
    if (time_s := seconds(text.removeprefix("-"))) is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not plainly a time; write it like 65.5, 1:05.5 or 1m5s")
    return -time_s if text.startswith("-") else time_s


def _target(text: str) -> dict[str, Any]:
    if found := re.fullmatch(r"([\d.][^-=]*)-([^-=]*)", text):
        return {"start_s": _time(found[1])} | ({"end_s": _time(found[2])} if found[2] else {})
    return _keys(text, "Target")


def _place(text: str) -> dict[str, Any]:
    if text in _POINTS:
        return {"at": text}
    return _keys(text, "Place") if seconds(text) is None else {"at_s": seconds(text)}


def _keys(text: str, kind: str) -> dict[str, Any]:
    """Read JSON, or pairs in which a dot leads into a nested target."""
    try:
        if text.lstrip().startswith("{"):
            return dict(shallow(json.loads(text)))
        values: dict[str, Any] = {}
        for pair in re.split(r",\s*(?=[a-z_.]+=)", readable(text)):
            key, value = pair.split("=", 1)
            cli.set_nested(values, key, _value(key.rpartition(".")[2], value))
        return values
    except (ValueError, RecursionError) as error:
        raise argparse.ArgumentTypeError(f"{text!r} cannot be read. Write {_FORMS[kind]}") from error


def _value(key: str, text: str) -> object:
    """Words stay text even if they are digits."""
    if key in ("nth", "bars", "beats"):
        return [int(each) for each in text.split(",")]
    return int(text) if key in ("speaker", "times") and re.fullmatch(r"-?\d+", text) else text
