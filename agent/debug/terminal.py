"""Print and prompt. Instructions, transcripts and replies are untrusted, so their control characters are escaped."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import TextIO

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory
from prompt_toolkit.shortcuts import CompleteStyle

from tools.storage import cache_folder

# This matches control characters other than the tab, line separators, and the marks that reorder a line.
UNPRINTABLE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

Choices = Callable[[Sequence[str], str], Iterable[str]]  # given the finished words, and the one being typed


def say(*lines: str, to: TextIO | None = None) -> None:
    """Print lines, ignoring errors, since a terminal that has gone away must not cost the session's files."""
    with suppress(OSError):
        for line in lines:
            print(UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", line), file=to, flush=True)


def attended() -> bool:
    """Return whether a person can see a prompt and answer it. A background job would be stopped for reading."""
    if not (os.isatty(0) and os.isatty(1)):
        return False
    with suppress(OSError, AttributeError):
        return os.tcgetpgrp(0) == os.getpgrp()
    return True


class _Words(Completer):
    def __init__(self, choices: Choices) -> None:
        self.choices = choices

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        *words, typed = re.split(r"\s+", document.text_before_cursor.lstrip())
        for choice in dict.fromkeys(self.choices(words, typed)):
            if choice.startswith(typed):
                yield Completion(choice, -len(typed))


def prompter(choices: Choices) -> PromptSession[str]:
    return PromptSession(
        history=FileHistory(cache_folder("debug") / "history"),
        completer=_Words(choices),
        complete_style=CompleteStyle.READLINE_LIKE,
    )
