"""Get a valid reply out of a language model, or nothing."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import ValidationError

from agent.budget import Meter
from agent.planner.grammar import Schema, obj, one_of
from agent.trace.events import Rejected
from agent.validation import explain
from tools.backends.llm.chat import Chat, Prompt, Reply, said
from tools.backends.llm.transport import RequestFailed
from tools.errors import AgentError, BackendError, ToolError
from tools.events import Sink
from tools.storage import derive_seed

Parsed = TypeVar("Parsed")
RETRY_TEMPERATURE = 0.7
FENCE = "```"


class NoValidReply(AgentError):
    pass


class Preventable(ToolError):
    """A tighter schema rules this fault out. That mends more than an objection, which a small model ignores."""

    def __init__(self, reason: str, tighten: Callable[[Schema], Schema]) -> None:
        super().__init__(reason)
        self.tighten = tighten


@dataclass(frozen=True)
class Conversation:
    chat: Chat
    meter: Meter
    emit: Sink
    seed: int
    max_tokens: int
    retries: int
    thinking_tokens: int = 0

    def ask(self, prompt: Prompt, schema: Schema, parse: Callable[[Any], Parsed], reminder: str = "") -> Parsed:
        """Ask for a reply and parse it. A reply that `parse` refuses goes back to the model with the reason.

        The reminder follows the reason, since a small model takes the last thing that it is told for its task.
        """
        sent, fault, is_bound = prompt, "", self.chat.endpoint.dialect.reply_format == "json_schema"
        for retry in range(self.retries + 1):
            try:
                reply = self.chat.ask(
                    sent,
                    schema,
                    seed=derive_seed(self.seed, sent.variable, retry),
                    max_tokens=self.max_tokens + self.thinking_tokens,
                    thinking=bool(self.thinking_tokens),
                    emit=self.emit,
                    temperature=0.0 if sent is prompt else RETRY_TEMPERATURE,
                    timeout_s=self.meter.seconds_left(),
                )
            except BackendError:
                self.meter.seconds_left()  # a request that ran into the budget is not the server's fault
                raise
            try:
                return parse(_json(reply))
            except ValidationError as error:
                fault = explain(error)
            except ToolError as error:
                fault = str(error)
                if isinstance(error, Preventable) and is_bound:
                    self.emit(Rejected(reason=fault))
                    schema = error.tighten(schema)
                    continue
            self.emit(Rejected(reason=fault))
            objection = f"That is not valid: {fault}. Reply again, with JSON only.\n{reminder}".strip()
            sent = prompt.answered(reply.text.strip()[:600], objection)
        raise NoValidReply(f"the planner gave no valid reply in {self.retries + 1} tries: {fault}")


def compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def require_known(what: str, names: Sequence[str], known: Sequence[str]) -> None:
    if unknown := [name for name in names if name not in known]:
        raise ToolError(f"there is no {what} {unknown[0]}; choose from {', '.join(known)}")


def _json(reply: Reply) -> Any:
    if reply.finish_reason == "length":
        raise ToolError("the reply was cut off at the token limit")
    value = _unwrapped(reply.text)
    try:
        compact(value).encode()
    except UnicodeEncodeError:
        raise ToolError("the reply holds half of a surrogate pair; write each character whole") from None
    except RecursionError:
        raise ToolError("the reply is nested too deeply") from None
    return value


def _unwrapped(text: str) -> Any:
    """Read the JSON in a reply. A model that no schema binds may put thoughts, prose or a fence around it."""
    answer = text.rpartition("</think>")[2]
    fenced = [block.removeprefix("json") for block in answer.split(FENCE)[1::2]]
    braced = answer[answer.find("{") : answer.rfind("}") + 1]
    faults = []
    for candidate in (answer.strip(), text, braced, *reversed(fenced)):
        try:
            return json.loads(candidate)
        except (ValueError, RecursionError) as error:
            faults.append(error)
    raise ToolError(f"the reply is not JSON ({faults[-1] if fenced else faults[0]})")


def obeys_schemas(chat: Chat) -> bool:
    """Test whether the server enforces schemas, with a question whose answer only the schema gives."""
    if chat.endpoint.dialect.reply_format != "json_schema":
        return False
    schema = obj({"ready": one_of(["yes"])})
    try:
        reply = chat.ask(Prompt([], [said("user", "Say hello.")]), schema, seed=0, max_tokens=64, emit=lambda _: None)
        return bool(_json(reply) == {"ready": "yes"})
    except RequestFailed as error:
        if error.is_refusal:  # Some servers only check the finished reply against the schema.
            return False
        raise
    except ToolError:
        return False
