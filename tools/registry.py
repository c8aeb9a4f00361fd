"""A tool is one typed, documented function. Its schema, validation and documentation come from that."""

import importlib
import inspect
import pkgutil
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, TypeVar, get_type_hints

from pydantic import BaseModel, create_model

from tools.edit import Edit
from tools.locate import step_layers
from tools.result import Result
from tools.scene import music
from tools.scene.target import Strict, Target
from tools.sources import one_channel, targeting

Function = TypeVar("Function", bound=Callable[..., Result])
Examples = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class ToolSpec:
    """A spec holds all that the planner is told about something it can choose."""

    name: str
    doc: str
    signature: type[BaseModel] | Callable[..., Any]  # the model of its arguments, or a function that takes them
    examples: Examples  # an example request, with its arguments

    @cached_property
    def arguments(self) -> type[BaseModel]:
        """Build the model when it is first needed, since a plan uses few of the tools."""
        return self.signature if isinstance(self.signature, type) else arguments_of(self.signature)

    @property
    def summary(self) -> str:
        return self.doc.splitlines()[0]

    @property
    def details(self) -> str:
        return " ".join(self.doc.split("\n", 1)[-1].split()) if "\n" in self.doc else ""


@dataclass(frozen=True)
class Tool(ToolSpec):
    function: Callable[..., Result]
    needs: tuple[str, ...]  # the capabilities that it requires
    combines: bool  # its result is a new piece of audio, not an edit of one input
    by_time: bool = False  # a target stands for a stretch of time, with all that sounds in it
    erases: bool = False  # its target is not heard afterwards
    finds_voice: bool = False  # it is given the mix, since it separates the voice around its target itself
    for_files: bool = False  # it leaves the audio alone, and makes files, chapters or tags

    def __call__(self, edit: Edit, arguments: Mapping[str, Any]) -> Result:
        """Run the tool. If finding one of its targets took a guess, the result says so."""
        result = self._aimed(edit, arguments)
        return result.doubting("found", "; ".join(edit.locator.doubts)) if edit.locator.doubts else result

    def _aimed(self, edit: Edit, arguments: Mapping[str, Any]) -> Result:
        """A target's channel is split off first, and then its source is separated if need be."""
        values = dict(self.arguments.model_validate(arguments))
        target: Target | None = values.get("target")
        if target and target.channel:
            return self._on_channel(edit, target, arguments)
        is_input = target and target.input and step_layers.name_of(edit.locator, target)
        is_layer = is_input or (target and step_layers.speaker_of(edit.locator, target))
        if not target or self.finds_voice or (self.by_time and not is_layer):
            return self._applied(edit, values)
        unwanted = self.erases or values.get("change") == "quieter"
        return targeting.run(edit, target, lambda own: self._applied(own, values), unwanted, self.name == "remove")

    def _applied(self, edit: Edit, values: Mapping[str, Any]) -> Result:
        result = self.function(edit, **values)
        for target in (each for value in values.values() if isinstance(value, Target) for each in value.members):
            if target.section and not music.is_plain(
                edit.context.scene(edit.locator.within(target).clock.clip), target
            ):
                return result.doubting("section", f"where the {target.section} lies is only an estimate")
        return result

    def _on_channel(self, edit: Edit, target: Target, arguments: Mapping[str, Any]) -> Result:
        assert target.channel
        chosen, within = self, target.model_dump(exclude={"channel"}, exclude_none=True)
        arguments = {key: value for key, value in arguments.items() if key != "target"}
        if not within and self.name == "extract":
            return all_tools()["channels"](edit, {"to": f"{target.channel} on both"})
        if not within and self.name == "remove":
            chosen, arguments = all_tools()["mute"], {}
        elif within or self.arguments.model_fields["target"].is_required():
            arguments = {**arguments, "target": within}
        return one_channel.run(edit, target.channel, lambda alone: chosen._aimed(alone, arguments))


_TOOLS: dict[str, Tool] = {}


def arguments_of(function: Callable[..., Any]) -> type[BaseModel]:
    """Build a model of the function's arguments, except the first, through which it reaches the audio."""
    hints = get_type_hints(function, include_extras=True)
    fields: dict[str, Any] = {
        each.name: (hints[each.name], ... if each.default is each.empty else each.default)
        for each in list(inspect.signature(function).parameters.values())[1:]
    }
    return create_model(function.__name__, __base__=Strict, **fields)


def tool(
    examples: Examples,
    needs: tuple[str, ...] = (),
    combines: bool = False,
    by_time: bool = False,
    erases: bool = False,
    finds_voice: bool = False,
    for_files: bool = False,
) -> Callable[[Function], Function]:
    """Register a function that takes an `Edit` and typed arguments. Its docstring is written for the planner."""

    def register(function: Function) -> Function:
        if (name := function.__name__) in _TOOLS or not function.__doc__ or not examples:
            raise TypeError(f"tool {name} needs a name of its own, a docstring and an example")
        doc = inspect.cleandoc(function.__doc__)
        traits = combines, by_time, erases, finds_voice, for_files
        _TOOLS[name] = Tool(name, doc, function, examples, function, needs, *traits)
        return function

    return register


@cache
def all_tools() -> Mapping[str, Tool]:
    """Return every tool by name. The tools register themselves as their modules are imported."""
    for module in pkgutil.iter_modules(importlib.import_module("tools.edits").__path__):
        importlib.import_module(f"tools.edits.{module.name}")
    return dict(sorted(_TOOLS.items()))


def offered(capabilities: Collection[str]) -> dict[str, Tool]:
    return {name: each for name, each in all_tools().items() if all(need in capabilities for need in each.needs)}
