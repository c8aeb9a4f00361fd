"""These are the commands that a person can type.

A command's docstring is its help: its arguments, then what it does.
"""

import difflib
import json
import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from agent.debug import arguments, drawing, playback, saving, views
from agent.debug.debugger import Debugger
from agent.debug.terminal import say
from agent.plan.steps import CANNOT, Proposal, Step
from agent.runs import manifest
from agent.trace import reader
from agent.trace.events import Heard
from tools.errors import InputError
from tools.events import ModelCall
from tools.inspections import INSPECTIONS, inspections
from tools.registry import ToolSpec, all_tools, offered

Command = TypeVar("Command", bound=Callable[["Commands", str], None])
COMMANDS: dict[str, Callable[["Commands", str], None]] = {}
SHORT = {"s": "step", "n": "step", "next": "step", "c": "continue", "b": "back", "q": "quit", "exit": "quit"}
SHORT |= {"?": "help", "h": "help"}
SCENE = ("measure", "transcribe", "speakers", "sounds")


def command(function: Command) -> Command:
    COMMANDS[function.__name__.removesuffix("_")] = function
    return function


@dataclass
class Commands:
    debugger: Debugger
    item: manifest.Item
    draft: str = ""  # the text that the next prompt begins with

    def run(self, line: str) -> None:
        name, *rest = line.split(maxsplit=1)
        name, text = SHORT.get(name, name), "".join(rest)
        if name == "save!":
            self.save(text, overwrite=True)
        elif name in COMMANDS:
            if text and _usage(name)[0] == name:
                raise InputError(f"{name} takes no arguments")
            COMMANDS[name](self, text)
        elif name in all_tools() or name in INSPECTIONS:
            self.call(line)
        else:
            raise InputError(f'there is no command "{name[:40]}". {_like(name, [*COMMANDS, *self._specs])}Try help')

    def choices(self, words: Sequence[str], typed: str) -> Iterable[str]:
        at, specs = self.debugger.at, self._specs
        steps = {step.id: step.tool for step in at.plan.steps}
        match list(words):
            case [] | ["help"]:
                return [*COMMANDS, *specs]
            case ["call"] | ["edit", _]:
                return specs
            case ["edit" | "set" | "checks"] | ["drop", *_]:
                return steps
            case ["play" | "compare" | "save" | "save!" as name]:
                return [*playback.named(at.rendering), *(["plan"] if name.startswith("save") else [])]
            case ["scene"]:
                return at.rendering.workspace.tracks
            case ["set", step, *_]:
                tool = steps.get(step, "")
            case ["call", tool, *_] | ["edit", _, tool, *_] | [tool, *_]:
                pass
        return [*arguments.choices(specs[tool].arguments, typed), "on="] if tool in specs else []

    @command
    def step(self, _: str) -> None:
        """| Run to the next stop (s). Enter repeats it"""
        self.debugger.go("step")

    @command
    def continue_(self, _: str) -> None:
        """| Run to the end of the last round (c)"""
        self.debugger.go("continue")

    @command
    def back(self, text: str) -> None:
        """[STOP] | Go to the stop before this one, which undoes an edit, or to any stop by number (b)"""
        history = self.debugger.history
        if (number := _number(text, range(len(history.states)), "stop") if text else history.back) is None:
            raise InputError("this is the first stop")
        history.position = number
        say(*views.stop(history.current))

    @command
    def stops(self, _: str) -> None:
        """| List the stops so far"""
        say(*(f"{' >'[stop is self.debugger.at]} {views.stop(stop)[0]}" for stop in self.debugger.history.states))

    @command
    def scene(self, text: str) -> None:
        """[TRACK] | Listen afresh for levels, words, speakers and sounds"""
        track, captioner = text or self.debugger.at.rendering.plan.output, self.debugger.context.backends.captioner
        for name in (name for name in [*SCENE, *(["caption"] if captioner else [])] if name in self._specs):
            say(*f"{name}: {self.debugger.inspect(name, track, {}, afresh=True)}".split("\n"))

    @command
    def plan(self, _: str) -> None:
        """| The steps, with what came of each"""
        say(*views.plan(self.debugger.at.plan, self.debugger.at.rendering))

    @command
    def checks(self, text: str) -> None:
        """[STEP] | Every check with its evidence"""
        at = self.debugger.at
        wanted = at.plan.step(text).id if text else None
        lines = []
        for run in (run for run in at.rendering.runs if wanted in (None, run.step.id)):
            lines += [views.step(run.step), *views.checks(run.checks)]
            lines += [
                f"    {when}: {said}" for when, said in zip(("before", "after"), run.captions or (), strict=False)
            ]
        if not wanted:
            heard = [each for each in reader.read(self.debugger.folder)[: at.events] if isinstance(each, Heard)]
            own = [each for each in heard if each.audio == at.rendering.output.clip.sha256 and not each.dropped]
            lines += [f"heard: {views.MARKS[each.passed]} {each.evidence}" for each in own] + views.doubts(at.outcome)
        say(*lines or ["Nothing has run yet."])

    @command
    def prompt(self, text: str) -> None:
        """[N] | The exact messages and reply of event N, or of the planner's latest request"""
        events = enumerate(reader.read(self.debugger.folder), 1)
        calls = {n: each for n, each in events if isinstance(each, ModelCall) and views.is_exchange(each)}
        own = [n for n, each in calls.items() if each.role == "planner" and n <= self.debugger.at.events]
        if not (own or text):
            raise InputError("the planner had not been asked by this stop")
        number = _number(text, list(calls), "prompt") if text else own[-1]
        say(*views.exchange(number, calls[number]))

    @command
    def trace_(self, text: str) -> None:
        """[N] | List the events, or show one in full"""
        events = dict(enumerate(reader.read(self.debugger.folder), 1))
        if text:
            entry = events[_number(text, range(1, len(events) + 1), "event")].model_dump(mode="json")
            say(*json.dumps(entry, indent=1, ensure_ascii=False).split("\n"))
        else:
            say(*(views.entry(number, event) for number, event in events.items()))

    @command
    def set_(self, text: str) -> None:
        """STEP KEY=VALUE... | Change some of a step's arguments; KEY=null takes one away"""
        name, rest = _first(text, "set")
        old = self.debugger.at.plan.step(name)
        if not rest:
            raise InputError(f"usage: {_usage('set')[0]}. It is now: {views.step(old)}")
        self._put(old.tool, arguments.parse(rest, arguments.of_step(old)), old)

    @command
    def edit(self, text: str) -> None:
        """STEP [TOOL KEY=VALUE...] | Rewrite a step. With STEP alone, it is put on the prompt to be edited"""
        name, rest = _first(text, "edit")
        old = self.debugger.at.plan.step(name)
        if rest:
            tool, rest = _first(rest, "edit")
            self._put(tool, arguments.parse(rest), old)
        else:
            self.draft = f"edit {views.step(old)}"

    @command
    def drop(self, text: str) -> None:
        """STEP... | Take steps out of the plan"""
        _first(text, "drop")
        plan = self.debugger.at.plan
        for name in dict.fromkeys(text.split()):
            plan = plan.undone(name)
        self.debugger.give(plan, f"dropped {text}")

    @command
    def call(self, text: str) -> None:
        """TOOL [KEY=VALUE...] | Add a step, or run an inspection. The word "call" may be left out"""
        name, rest = _first(text, "call")
        if name in INSPECTIONS:
            self._inspect(name, arguments.parse(rest))
        else:
            self._put(name, arguments.parse(rest))

    @command
    def ask(self, text: str) -> None:
        """QUESTION | Ask the captioner about the audio"""
        _first(text, "ask")
        self._inspect("ask", arguments.parse(text) if text.startswith("question=") else {"question": text})

    @command
    def tell(self, text: str) -> None:
        """INSTRUCTION | Give the planner a further instruction, as a new round"""
        debugger, instruction = self.debugger, self._instruction(text)
        if debugger.at.midway:
            debugger.give(debugger.at.plan, "the plan as it stood")
        debugger.plan_anew(replace(debugger.at, waiting=(instruction, *debugger.at.waiting)))

    @command
    def again(self, text: str) -> None:
        """[INSTRUCTION] | Plan the latest round anew, perhaps in other words"""
        if not (origin := self.debugger.at.origin or self.debugger.at).waiting:
            raise InputError("the planner has had no round yet. Use tell")
        instruction = self._instruction(text) if text else origin.waiting[0]
        self.debugger.plan_anew(replace(origin, waiting=(instruction, *origin.waiting[1:])))

    @command
    def play(self, text: str) -> None:
        """[AUDIO] [START-END] | Play output (the default), input, audio2, s1, s1.removed, s1.added or a hash"""
        name, take = playback.pick(self.debugger.at.rendering, self.debugger.folder, text.split())
        say(f"Playing {name}, {take.clip.duration_s:.1f} s. Ctrl-C stops it.")
        playback.play(take.clip)

    @command
    def compare(self, text: str) -> None:
        """[AUDIO] [START-END] | Draw it under the input"""
        say(*drawing.chart(*playback.beside_input(self.debugger.at.rendering, self.debugger.folder, text.split())))

    @command
    def save(self, text: str, overwrite: bool = False) -> None:
        """[AUDIO] [START-END] FILE | Write audio, its picture (.svg) or the plan (.json). save! overwrites"""
        _first(text, "save")
        say(
            *saving.save(
                text, self.debugger.at, self.debugger.session, self.debugger.folder, self.item.paths, overwrite
            )
        )

    @command
    def done(self, _: str) -> None:
        """| Deliver the audio of this stop, and leave"""
        if (final := self.debugger.at.final).status == "failed":
            raise InputError(f"no edit has been carried out ({'; '.join(final.doubts)}). To leave anyway, use quit")
        self.debugger.ending = "done"

    @command
    def quit(self, _: str) -> None:
        """| Leave without writing --output; the debug folder keeps this stop's plan and audio (q, Ctrl-D)"""
        self.debugger.ending = "quit"

    @command
    def help(self, text: str) -> None:
        """[COMMAND|TOOL] | This list, or a tool's arguments and examples"""
        if text in self._specs and text not in COMMANDS:
            return say(*views.spec(self._specs[text]))
        if text and text not in COMMANDS:
            self._spec(text)
        say(*("{:30} {}".format(*_usage(name)) for name in ([text] if text else COMMANDS)))
        return None if text else say("", *textwrap.wrap(f"Tools: {', '.join(self._specs)}", 100))

    @property
    def _specs(self) -> dict[str, ToolSpec]:
        workers = self.debugger.context.backends.capabilities
        return {**offered(workers), **inspections(workers)}

    def _spec(self, name: str) -> ToolSpec:
        if spec := self._specs.get(name):
            return spec
        if known := all_tools().get(name) or INSPECTIONS.get(name):
            raise InputError(f"{name} needs a backend that this config lacks: {', '.join(known.needs)}")
        raise InputError(f'there is no tool "{name[:40]}". {_like(name, self._specs)}help lists them')

    def _valid(self, name: str, values: dict[str, Any]) -> dict[str, Any]:
        model = self._spec(name).arguments
        if unknown := [key for key in values if key not in model.model_fields]:
            raise InputError(f'{name} has no argument "{unknown[0]}"; it has {", ".join(model.model_fields) or "none"}')
        return model.model_validate(values).model_dump(mode="json", exclude_unset=True, exclude_none=True)

    def _inspect(self, name: str, values: dict[str, Any]) -> None:
        rendering = self.debugger.at.rendering
        rendering.workspace.track(track := str(values.pop("on", rendering.plan.output)))
        say(*self.debugger.inspect(name, track, self._valid(name, values)).split("\n"))

    def _put(self, tool: str, values: dict[str, Any], old: Step | None = None) -> None:
        """Add a step, or replace `old`. A new step gets its own round, so its times refer to the current audio."""
        if tool == CANNOT:
            raise InputError("a cannot step has nothing to set. Give it a tool with edit, or drop it")
        if tool in INSPECTIONS:
            raise InputError(f"{tool} only inspects, so it cannot be a step")
        at, own = self.debugger.at, {key: values.pop(key) for key in arguments.STEP_KEYS if key in values}
        given = {"meets": old.meets if old else "", "replaces": old and old.id, "args": self._valid(tool, values)}
        plan = at.plan.patched([Proposal.model_validate({"tool": tool, **given, **own})], len(at.told) + 1)
        name = old.id if old else f"s{plan.ids_used}"
        told = () if old else (f"{tool} {arguments.typed(values)}".rstrip(),)
        self.debugger.give(plan, f"{name} was {'edited' if old else 'added'} by hand", name, told)

    def _instruction(self, text: str) -> str:
        if (item := manifest.checked(self.item.id, [*self.item.paths], [text])).fault:
            raise InputError(item.fault)
        return item.instructions[0]


def _usage(name: str) -> tuple[str, str]:
    given, _, does = (COMMANDS[name].__doc__ or "").rpartition("| ")
    return f"{name} {given}".strip(), does


def _first(text: str, name: str) -> tuple[str, str]:
    if not text:
        raise InputError(f"usage: {_usage(name)[0]}")
    first, *rest = text.split(maxsplit=1)
    return first, "".join(rest)


def _number(text: str, known: Sequence[int], what: str) -> int:
    if (found := {str(each): each for each in known}.get(text.lstrip("#"))) is None:
        there = f"{known[0]} to {known[-1]}" if isinstance(known, range) else ", ".join(map(str, known))
        raise InputError(f'there is no {what} "{text[:40]}"; there is {there or "none"}')
    return found


def _like(name: str, known: Iterable[str]) -> str:
    return "".join(f"Did you mean {close}? " for close in difflib.get_close_matches(name[:40], list(known), 1))
