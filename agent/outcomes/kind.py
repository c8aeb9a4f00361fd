"""A kind of outcome is one class: its arguments, wording, examples, usual route, what it may change, and its measure.

The planner writes it as {name: the first argument, ...the others}. The prompt, the grammar and the docs are made from
the classes, and a class's docstring is written for the planner. Arguments without a default come first, since
llama.cpp's grammar puts them there.
"""

import importlib
import pkgutil
from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

from pydantic import BaseModel

from agent.outcomes.fates import Aspect
from agent.outcomes.located import Resolver
from tools.result import Cause, Check
from tools.scene.target import Strict, Target

if TYPE_CHECKING:
    from agent.outcomes.comparison import Comparison

ALL = Target()
# Each has a request, what it means, and the outcome as the planner would write it.
Examples = Sequence[tuple[str, str, Mapping[str, Any]]]
# This says what becomes of the target: it stays, goes, gives way to something new, or is all that is left.
Presence = Literal["stays", "goes", "covered", "alone"]
_KINDS: dict[str, type["Outcome"]] = {}


class Call(NamedTuple):
    tool: str
    args: dict[str, Any]
    on: str | None = None


class Outcome(Strict):
    name: ClassVar[str]
    wording: ClassVar[str]  # completes "The dog should ...", and may hold the arguments in braces
    examples: ClassVar[Examples]
    opposite: ClassVar[str | None] = None  # the name of the kind that does the reverse
    tools: ClassVar[tuple[str, ...]] = ()  # those that its route may take
    frees: ClassVar[tuple[Aspect, ...]] = ()  # what may change in its targets
    presence: ClassVar[Presence] = "stays"
    adds: ClassVar[bool] = False  # whether the output may hold audio that no input has
    in_the_mix: ClassVar[bool] = False  # whether it is measured together with whatever overlaps its target
    finishes: ClassVar[bool] = False  # whether, for the whole audio, it says how the finished result must be
    sets_level: ClassVar[bool] = False  # whether it names a level, which any later edit would move
    stage: ClassVar[Literal["first", "last"] | None] = None  # It is done and measured before or after the others.
    in_prompt: ClassVar[bool] = True  # Otherwise a small planner meets it only in the examples near a request.
    for_files: ClassVar[bool] = False  # whether it shapes the files that a person gets, of which a manifest has one
    for_inputs: ClassVar[bool] = False  # A small planner is offered it only where there are several inputs.
    needs_part: ClassVar[bool] = False  # whether it makes no sense for the whole audio
    id: str = ""

    @classmethod
    def __pydantic_init_subclass__(cls, **_: Any) -> None:
        if "name" in vars(cls):
            if cls.name in _KINDS or not cls.__doc__ or not cls.examples:
                raise TypeError(f"outcome {cls.name} needs a name of its own, a docstring and an example")
            _KINDS[cls.name] = cls

    @classmethod
    def arguments(cls) -> list[str]:
        return [name for name in cls.model_fields if name != "id"]

    def spelled_out(self, audio: Resolver) -> list["Outcome"]:
        """Return the outcomes that this stands for, where the type of its target makes it another kind or several."""
        return [self]

    def route(self, audio: Resolver) -> list[Call]:
        raise NotImplementedError

    def measure(self, compared: "Comparison") -> Check:
        """The evidence completes "The dog should be gone, but ...". One that only falls short blames "amount"."""
        raise NotImplementedError

    @property
    def targets(self) -> list[Target]:
        """Return the parts of the audio that it changes."""
        return []

    @property
    def materials(self) -> list[Target]:
        """Return the audio that only serves it, as what is added or as a model to match."""
        return [like] if (like := getattr(self, "like", None)) else []

    @property
    def withdrawn(self) -> list[str]:
        """Return the ids of the earlier steps that it takes back."""
        return []

    @property
    def freed(self) -> tuple[Aspect, ...]:
        return self.frees

    @property
    def level_sign(self) -> int:
        return 0

    @property
    def subject(self) -> str:
        return "the audio"

    @property
    def detail(self) -> str:
        return ""

    @property
    def text(self) -> str:
        """Return the outcome as a sentence, without its full stop."""
        values = {name: getattr(value, "described", value) for name, value in self}
        sentence = f"{self.subject} should {self.wording.format(**values)}{self.detail}"
        return sentence[:1].upper() + sentence[1:]


class Aimed(Outcome):
    """An outcome about a part of the audio. Where `each_alone` is set, a list of parts is an outcome for each."""

    each_alone: ClassVar[bool] = False
    target: Target

    def spelled_out(self, audio: Resolver) -> list[Outcome]:
        if not self.each_alone or len(self.targets) == 1:
            return [self]
        own = [each for number, each in enumerate(self.targets) if each not in self.targets[:number]]
        return [each for part in own for each in self.model_copy(update={"target": part}).spelled_out(audio)]

    @property
    def targets(self) -> list[Target]:
        return members(self.target)

    @property
    def subject(self) -> str:
        return self.target.described

    def call(self, tool: str, target_as: str = "target", **arguments: Any) -> list[Call]:
        """Call a tool on the target, in the input that holds it. Where it is all of that, the tool gets no target."""
        inputs = {each.input for each in self.targets}
        on = inputs.pop() if len(inputs) == 1 else None
        is_whole = self.target == ALL or is_input(self.target)
        return call(tool, on=on, **{target_as: None if is_whole else self.target}, **arguments)


def call(tool: str, on: str | None = None, **arguments: Any) -> list[Call]:
    return [Call(tool, {name: _plain(value) for name, value in arguments.items() if value is not None}, on)]


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", exclude_none=True)
    return [_plain(each) for each in value] if isinstance(value, list) else value


def members(target: Target) -> list[Target]:
    """Split a target that is only a list into its members."""
    if target.any_of and target == Target(any_of=target.any_of):
        return [each for member in target.any_of for each in members(member)]
    return [target]


def listed(targets: Sequence[Target]) -> Target:
    return targets[0] if len(targets) == 1 else Target(any_of=list(targets))


def is_input(target: Target) -> bool:
    """Return whether the target is one whole input."""
    return list(target.model_dump(exclude_none=True)) == ["input"]


def is_time(target: Target) -> bool:
    """Return whether the target is stretches of time, with all that sounds in them."""
    return not target.listens and any(each.timed for each in target.members)


def seen(passed: bool | None, evidence: str, blames: Cause = "plan") -> Check:
    return Check(name="measured", passed=passed if passed is None else bool(passed), evidence=evidence, blames=blames)


def worst(checks: Sequence[Check]) -> Check:
    return min(checks, key=credit)


def credit(check: Check) -> float:
    """Return what a measurement is worth in ranking, from 0 to 1."""
    return 1 if check.passed else 0.75 if check.passed is None else 0.5 if check.blames == "amount" else 0


@cache
def all_kinds() -> Mapping[str, type[Outcome]]:
    """Return every kind by name. The kinds register themselves as their modules are imported."""
    for module in pkgutil.iter_modules(importlib.import_module("agent.outcomes").__path__):
        importlib.import_module(f"agent.outcomes.{module.name}")
    return dict(sorted(_KINDS.items(), key=lambda each: each[1].__module__))
