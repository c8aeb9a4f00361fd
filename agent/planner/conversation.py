"""Get a valid reply out of a language model, or nothing."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import ValidationError

from agent.budget import Meter
from agent.planner.schemas import Schema, obj, one_of
from agent.trace.events import Rejected
from agent.validation import explain
from tools.backends.llm.chat import Chat, Prompt, Reply, said
from tools.errors import AgentError, BackendError, ToolError
from tools.events import Sink
from tools.storage import derive_seed

Parsed = TypeVar("Parsed")
RETRY_TEMPERATURE = 0.7
WRAPPED = re.compile(r"(?:<think>.*?</think>)?\s*(?:```(?:json)?)?(.*?)(?:```)?", re.DOTALL)


class NoValidReply(AgentError):
    pass


@dataclass(frozen=True)
class Conversation:
    chat: Chat
    meter: Meter
    emit: Sink
    seed: int
    max_tokens: int
    retries: int
    thinking_tokens: int = 0

    def ask(self, prompt: Prompt, schema: Schema, parse: Callable[[Any], Parsed]) -> Parsed:
        """Ask for a reply and parse it. A reply that `parse` refuses goes back to the model with the reason."""
        sent, fault = prompt, ""
        for retry in range(self.retries + 1):
            try:
                reply = self.chat.ask(
                    sent,
                    schema,
                    seed=derive_seed(self.seed, sent.variable, retry),
                    max_tokens=self.max_tokens + self.thinking_tokens,
                    thinking=bool(self.thinking_tokens),
                    emit=self.emit,
                    temperature=RETRY_TEMPERATURE if retry else 0.0,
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
            self.emit(Rejected(reason=fault))
            sent = prompt.answered(
                reply.text.strip()[:600], f"That is not valid: {fault}. Reply again, with JSON only."
            )
        raise NoValidReply(f"the planner gave no valid reply in {self.retries + 1} tries: {fault}")


def compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def require_known(what: str, names: Sequence[str], known: Sequence[str]) -> None:
    if unknown := [name for name in names if name not in known]:
        raise ToolError(f"there is no {what} {unknown[0]}; choose from {', '.join(known)}")


def _json(reply: Reply) -> Any:
    if reply.finish_reason == "length":
        raise ToolError("the reply was cut off at the token limit")
    unwrapped = WRAPPED.fullmatch(reply.text.strip())
    try:
        return json.loads(unwrapped[1] if unwrapped else "")
    except (ValueError, RecursionError) as error:
        raise ToolError(f"the reply is not JSON ({error})") from error


def obeys_schemas(chat: Chat) -> bool:
    """Test whether the server enforces schemas, with a question whose answer only the schema gives."""
    schema = obj({"ready": one_of(["yes"])})
    reply = chat.ask(Prompt([], [said("user", "Say hello.")]), schema, seed=0, max_tokens=64, emit=lambda _: None)
    try:
        return bool(_json(reply) == {"ready": "yes"})
    except ToolError:
        return False
