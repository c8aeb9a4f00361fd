"""Parse and print a step's arguments as a person types them: db=6 target.sound="dog barking", or one JSON object."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, get_args

from pydantic import BaseModel

from agent.plan.steps import Step
from agent.validation import MAX_DEPTH, shallow
from tools.errors import InputError, readable

STEP_KEYS = ("on", "scale", "redraws", "other_backend")  # these belong to the step, not to its tool
KEY = re.compile(r"(\w+(?:\.\w+)*)\s*=\s*")
PLAIN = re.compile(r"'([^']*)'|([^\s']\S*)")


def parse(text: str, onto: Mapping[str, Any] = {}) -> dict[str, Any]:
    """Parse typed arguments on top of `onto`. A dotted key reaches inside an argument, and null removes one."""
    values = dict(onto)
    for key, value in _pairs(text.strip()):
        try:
            values = shallow(_with(values, key.split(".", MAX_DEPTH), value))
        except ValueError as error:
            raise InputError(str(error)) from error
    return values


def of_step(step: Step) -> dict[str, Any]:
    return step.args | step.model_dump(include=set(STEP_KEYS), exclude_defaults=True)


def typed(values: Mapping[str, Any], inside: str = "") -> str:
    """Format arguments in the way that `parse` reads them."""
    words = []
    for key, value in values.items():
        if isinstance(value, dict) and value:
            words.append(typed(value, f"{inside}{key}."))
        else:
            bare = isinstance(value, str) and re.fullmatch(r"[A-Za-z]\w*", value) and _value(value)[0] == value
            words.append(f"{inside}{key}={value if bare else json.dumps(value, ensure_ascii=False)}")
    return " ".join(words)


def choices(model: type[BaseModel], word: str, inside: str = "") -> Iterator[str]:
    """Yield completions of a half-typed word: a key, a nested key, or a key with one of its fixed values."""
    for name, field in model.model_fields.items():
        key, kinds = inside + name, list(_kinds(field.annotation))
        nested = [kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)]
        if word.startswith(f"{key}="):
            yield from (typed({key: kind}) for kind in kinds if isinstance(kind, str))
        elif nested and word.startswith(f"{key}."):
            yield from (choice for kind in nested for choice in choices(kind, word, f"{key}."))
        else:
            yield key + ("." if nested else "=")


def _kinds(annotation: Any) -> Iterator[Any]:
    yield annotation
    if getattr(annotation, "__origin__", None) is not list:  # a list is typed as JSON
        for each in get_args(annotation):
            yield from _kinds(each)


def _pairs(text: str) -> Iterator[tuple[str, Any]]:
    while text:
        if text.startswith("{"):
            whole, text = _value(text)
            yield from whole.items()
        elif key := KEY.match(text):
            value, text = _value(text[key.end() :])
            yield key[1], value
        else:
            raise InputError(f'expected KEY=VALUE at: {text[:40]}. Put a value with spaces in quotes: words="a b"')
        text = text.lstrip()


def _value(text: str) -> tuple[Any, str]:
    """Return the value that the text begins with, and the rest of the text."""
    if text.startswith(("{", "[", '"')):
        try:
            value, end = json.JSONDecoder().raw_decode(text)
            json.dumps(value, ensure_ascii=False).encode()  # half a surrogate pair could not be written to the trace
        except (ValueError, RecursionError) as error:
            raise InputError(f"{text[:40]} is not valid JSON: {error}") from error
        return value, text[end:]
    if not (found := PLAIN.match(text)):
        raise InputError("a quote is not closed" if text else "a value is missing after =")
    if found[2]:
        with suppress(ValueError, RecursionError):
            return json.loads(found[2]), text[found.end() :]
    return readable(found[2] or found[1]), text[found.end() :]


def _with(values: Mapping[str, Any], path: list[str], value: Any) -> dict[str, Any]:
    key, *rest = path
    if rest:
        value = _with(values[key] if isinstance(values.get(key), dict) else {}, rest, value) or None
    return {name: each for name, each in {**values, key: value}.items() if each is not None}
