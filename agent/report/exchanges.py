"""Lay out what a language model was asked and what it answered."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agent.report.history import Entry
from agent.trace import shared_prompts
from tools.storage import write_text


@dataclass(frozen=True)
class ModelExchange:
    number: int
    role: str
    seconds: float
    manual: Path | None  # a file with the first messages, which the run's items share
    earlier: list[tuple[str, str]]  # the role and text of each message before the last
    repeated: int  # how many more of those an earlier exchange has shown
    asked: str
    reasoning: str
    reply: str
    error: str | None


def is_exchange(entry: Entry) -> bool:
    request = entry.get("request")
    return entry["event"] == "model_call" and isinstance(request, dict) and bool(request.get("messages"))


@dataclass
class ExchangeLog:
    """Every request repeats a long manual, which a page shows only once."""

    folder: Path  # the trace's
    links: bool = False  # whether messages that the run's items share are linked to, and not shown
    _shown: set[tuple[str, str]] = field(default_factory=set)
    _count: int = 0

    def exchange(self, entry: Entry) -> ModelExchange:
        messages, manual = entry["request"]["messages"], None
        if name := shared_prompts.name_in(messages[0]):
            opening, messages = [], messages[1:]
            with suppress(OSError):  # A damaged run shows what it can.
                opening = shared_prompts.load(self.folder, name)
                manual = _readable_copy(shared_prompts.path(self.folder, name), opening) if self.links else None
            messages = messages if manual else [*opening, *messages]
        *earlier, last = map(_said, messages)
        new = [message for message in earlier if message not in self._shown]
        self._shown.update([*new, last])
        reply = entry["reply"] if isinstance(entry.get("reply"), dict) else {}
        self._count += 1
        return ModelExchange(
            number=self._count,
            role=entry.get("role", "model"),
            seconds=entry.get("seconds", 0),
            manual=manual,
            earlier=new,
            repeated=len(earlier) - len(new),
            asked=last[1],
            reasoning=reply.get("reasoning") or "",
            reply=_indented(reply.get("text", "")),
            error=entry.get("error"),
        )


def _readable_copy(stored: Path, messages: list[Entry]) -> Path:
    if not (copy := stored.with_suffix(".txt")).exists():
        # The byte order mark tells a browser that this is UTF-8.
        write_text(copy, "\ufeff" + "".join(f"[{role}]\n{text}\n\n" for role, text in map(_said, messages)))
    return copy


def _said(message: Entry) -> tuple[str, str]:
    return str(message.get("role")), _text(message.get("content"))


def _text(content: Any) -> str:
    return "\n".join(part.get("text", "(audio)") for part in content) if isinstance(content, list) else str(content)


def _indented(reply: str) -> str:
    try:
        text = json.dumps(json.loads(reply), ensure_ascii=False, indent=2)
    except (ValueError, RecursionError):
        return reply
    return text.encode(errors="backslashreplace").decode()  # A model can write half of a surrogate pair.
