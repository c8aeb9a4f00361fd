"""Lay out what a language model was asked and what it answered."""

import json
from dataclasses import dataclass, field
from typing import Any

from agent.report.history import Entry


@dataclass(frozen=True)
class Exchange:
    role: str
    seconds: float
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
class Transcript:
    """Every request repeats a long manual, which a page shows only once."""

    _shown: set[tuple[str, str]] = field(default_factory=set)

    def exchange(self, entry: Entry) -> Exchange:
        *earlier, last = [(str(each.get("role")), _text(each.get("content"))) for each in entry["request"]["messages"]]
        new = [message for message in earlier if message not in self._shown]
        self._shown.update([*new, last])
        reply = entry["reply"] if isinstance(entry.get("reply"), dict) else {}
        return Exchange(
            role=entry.get("role", "model"),
            seconds=entry.get("seconds", 0),
            earlier=new,
            repeated=len(earlier) - len(new),
            asked=last[1],
            reasoning=reply.get("reasoning") or "",
            reply=_indented(reply.get("text", "")),
            error=entry.get("error"),
        )


def _text(content: Any) -> str:
    return "\n".join(part.get("text", "(audio)") for part in content) if isinstance(content, list) else str(content)


def _indented(reply: str) -> str:
    try:
        text = json.dumps(json.loads(reply), ensure_ascii=False, indent=2)
    except (ValueError, RecursionError):
        return reply
    return text.encode(errors="backslashreplace").decode()  # A model can write half of a surrogate pair.
