"""Whoever attends a session at its stops: a person at the prompt, or nobody."""

import os
import signal
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from prompt_toolkit import PromptSession
from pydantic import ValidationError

from agent.debug.commands import Commands
from agent.debug.debugger import Session
from agent.debug.terminal import prompter, say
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

    def __call__(self, session: Session) -> None:
        if not self._commands:
            self._commands = Commands(session, self._item)
            say("step runs to the next stop and continue to the end. help lists the commands; Tab completes.")
        if session.at.complete and session.idle:
            say(HINT)
        while not (session.going or session.ending):
            try:
                draft, self._commands.draft = self._commands.draft, ""
                line = self._prompt.prompt(f"debug {session.at.number}> ", default=draft)
            except KeyboardInterrupt:
                continue
            except (EOFError, OSError):
                session.ending = "quit"
            else:
                self._obey(self._commands, line.strip() or self._repeat)

    def _obey(self, commands: Commands, line: str) -> None:
        self._repeat = line if line in ("step", "s", "next", "n") else "step" * line.startswith(("tell ", "again"))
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
        except Exception:  # a bug, but the session may be why the person is looking for it
            say(*traceback.format_exc().splitlines())


class Nobody:
    """Runs through once, and never reads from stdin."""

    def __init__(self) -> None:
        self._begun = False

    def __call__(self, session: Session) -> None:
        if session.at.complete:
            session.ending = "done"
        elif self._begun:
            session.ending = "crashed"
        else:
            self._begun = True
            session.go("continue")


@contextmanager
def signals(session: Session, attended: bool) -> Iterator[None]:
    """Ctrl-C pauses `continue`, and otherwise interrupts. Being told to end, or a hang-up, saves the session."""

    def handle(number: int, _: object) -> None:
        if number != signal.SIGINT or not attended:
            raise SystemExit  # which, unlike KeyboardInterrupt, gets past the prompt
        if session.going != "continue":
            raise KeyboardInterrupt
        session.going = "step"
        os.write(1, b"\nPausing at the next stop. Ctrl-C again interrupts now.\n")  # print is not re-entrant

    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    before = {each: signal.signal(each, handle) for each in numbers if signal.getsignal(each) != signal.SIG_IGN}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
