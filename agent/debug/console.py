"""Attend to a session's stops, with a person at the prompt or with nobody."""

import os
import signal
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from prompt_toolkit import PromptSession
from pydantic import ValidationError

from agent.budget import Meter
from agent.debug.commands import Commands
from agent.debug.debugger import Debugger
from agent.debug.terminal import attended, prompter, say
from agent.plan.steps import Plan
from agent.runs.manifest import Item
from agent.validation import explain
from tools.errors import AgentError, InputError

MAX_LINE_CHARACTERS = 20_000
HINT = "No instruction is waiting: done delivers this audio, and tell gives a further one."


class Person:
    def __init__(self, item: Item) -> None:
        self._item, self._repeat = item, ""
        self._commands: Commands | None = None
        self._prompt: PromptSession[str] = prompter(
            lambda *typed: self._commands.choices(*typed) if self._commands else []
        )

    def __call__(self, debugger: Debugger) -> None:
        if not self._commands:
            self._commands = Commands(debugger, self._item)
            say("step runs to the next stop and continue to the end. help lists the commands; Tab completes.")
        if debugger.at.complete and debugger.idle:
            say(HINT)
        while not (debugger.going or debugger.ending):
            try:
                draft, self._commands.draft = self._commands.draft, ""
                line = self._prompt.prompt(f"debug {debugger.at.number}> ", default=draft)
            except KeyboardInterrupt:
                continue
            except (EOFError, OSError):
                debugger.ending = "quit"
            else:
                self._obey(self._commands, line.strip() or self._repeat)

    def _obey(self, commands: Commands, line: str) -> None:
        if line in ("step", "s", "next", "n"):
            self._repeat = line
        else:
            self._repeat = "step" if line.startswith(("tell ", "again")) else ""
        try:
            if len(line) > MAX_LINE_CHARACTERS:
                raise InputError(f"a line has at most {MAX_LINE_CHARACTERS} characters")
            if line:
                commands.run(line.encode(errors="replace").decode())
        except ValidationError as error:
            say(f"error: {explain(error)}")
        except (AgentError, OSError) as error:
            say(f"error: {error}")
        except KeyboardInterrupt:
            say("", "Interrupted.")
        except Exception:  # This is a bug, but keep the session, which may be what the person is debugging.
            say(*traceback.format_exc().splitlines())


class Nobody:
    """Without a person, the session runs through once, and stdin is never read."""

    def __init__(self) -> None:
        self._begun = False

    def __call__(self, debugger: Debugger) -> None:
        if debugger.at.complete:
            debugger.ending = "done"
        elif self._begun:
            debugger.ending = "crashed"
        else:
            self._begun = True
            debugger.go("continue")


def run(debugger: Debugger, item: Item, plan: Plan | None, meter: Meter) -> None:
    """Take turns between the debugger and whoever attends it, until the session ends."""
    if not (present := attended()):
        say("There is no terminal, so the session runs to its end without stopping.")
    attend = Person(item) if present else Nobody()
    with _signals(debugger, present):
        try:
            debugger.begin(tuple(item.instructions), plan)
            while not debugger.ending:
                with suppress(KeyboardInterrupt):  # One Ctrl-C too many does not end the session.
                    debugger.proceed()
                    with meter.paused():
                        attend(debugger)
        except (KeyboardInterrupt, SystemExit):
            debugger.ending = "interrupted"
        debugger.end()


@contextmanager
def _signals(debugger: Debugger, attended: bool) -> Iterator[None]:
    """Make Ctrl-C pause `continue`, and interrupt otherwise. SIGTERM or a hang-up saves the session and ends it."""

    def handle(number: int, _: object) -> None:
        if number != signal.SIGINT or not attended:
            raise SystemExit  # Unlike KeyboardInterrupt, this gets past the prompt.
        if debugger.going != "continue":
            raise KeyboardInterrupt
        debugger.going = "step"
        os.write(1, b"\nPausing at the next stop. Ctrl-C again interrupts now.\n")  # print is not re-entrant

    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    before = {each: signal.signal(each, handle) for each in numbers if signal.getsignal(each) != signal.SIG_IGN}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
