"""Talk to any server that speaks the OpenAI API."""

import os
import random
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from math import inf
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from pydantic import BaseModel
from tenacity import RetryCallState, Retrying, retry_if_exception

from tools.backends.llm.prefixes import Prefixes
from tools.backends.models import Model
from tools.backends.reply_cache import ReplyCache
from tools.errors import BackendError
from tools.events import ModelCall, Sink
from tools.storage import digest

if TYPE_CHECKING:
    import openai

Message = Mapping[str, Any]
RETRIES = 3
MOST_TIMEOUTS = 2  # per request, since each timeout takes minutes
LONGEST_PAUSE_S = 60


def said(role: str, text: str) -> Message:
    """Build a chat message, defusing <|...|> turn markers, which must not come from a user or a recording."""
    return {"role": role, "content": text.replace("<|", "< |")}


def _without_audio(message: Message) -> Message:
    if isinstance(message["content"], str):
        return message
    parts = [
        part | {"input_audio": {"digest": digest(part["input_audio"])}} if "input_audio" in part else part
        for part in message["content"]
    ]
    return {**message, "content": parts}


@dataclass(frozen=True)
class Prompt:
    """`fixed` is the same for many requests, so a server can keep it cached."""

    fixed: Sequence[Message]
    variable: Sequence[Message]

    def answered(self, reply: str, objection: str) -> "Prompt":
        return Prompt(self.fixed, [*self.variable, said("assistant", reply or "(nothing)"), said("user", objection)])


@dataclass(frozen=True)
class Endpoint:
    """An endpoint says how to reach a server. `model` is known only for a server that we started."""

    base_url: str
    name: str
    model: Model | None = None
    api_key_env: str = "AGENT_LLM_API_KEY"
    extra_body: Mapping[str, Any] = field(default_factory=dict)
    timeout_s: float = 300
    prefixes: Prefixes | None = None

    @property
    def thinking_body(self) -> dict[str, Any]:
        settings = {**self.extra_body.get("chat_template_kwargs", {}), "enable_thinking": True}
        return {**self.extra_body, "chat_template_kwargs": settings}

    def client(self) -> "openai.OpenAI":
        import openai

        loopback = urlsplit(self.base_url).hostname in ("127.0.0.1", "localhost", "::1")
        return openai.OpenAI(
            base_url=self.base_url,
            api_key=os.environ.get(self.api_key_env) or "none",
            max_retries=RETRIES,
            http_client=openai.DefaultHttpxClient(trust_env=not loopback),  # a proxy cannot reach our loopback
        )

    def failure(self, error: Exception) -> BackendError:
        reason, key = str(error)[:400], os.environ.get(self.api_key_env)
        return BackendError(f"{public_url(self.base_url)}: {reason.replace(key, '***') if key else reason}")


def public_url(url: str) -> str:
    """Return the URL without any credentials that it carries."""
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()


def served_models(endpoint: Endpoint) -> list[str]:
    import openai

    try:
        with endpoint.client() as client:
            return [model.id for model in client.models.list(timeout=20).data or []]
    except openai.APIStatusError as error:
        if error.status_code in (404, 405, 501):  # listing models is optional
            return []
        raise endpoint.failure(error) from error
    except (openai.OpenAIError, AttributeError, ValueError) as error:
        raise endpoint.failure(error) from error


class Reply(BaseModel):
    text: str
    finish_reason: str | None = None
    reasoning: str | None = None
    prompt_tokens: int = 0
    cached_tokens: int = 0  # how many of the prompt's tokens were cached
    output_tokens: int = 0


@dataclass
class Chat:
    endpoint: Endpoint
    role: str
    cache: ReplyCache = field(default_factory=ReplyCache)

    @cached_property
    def _client(self) -> "openai.OpenAI":
        return self.endpoint.client().with_options(max_retries=0)  # The client's own retries ignore our deadline.

    def ask(
        self,
        prompt: Prompt,
        schema: Mapping[str, Any] | None,
        *,
        seed: int,
        max_tokens: int,
        emit: Sink,
        temperature: float = 0,
        timeout_s: float | None = None,
        thinking: bool = False,
    ) -> Reply:
        extra_body = self.endpoint.thinking_body if thinking else self.endpoint.extra_body
        messages = [*prompt.fixed, *prompt.variable]
        request: dict[str, Any] = {"messages": messages, "temperature": temperature, "max_tokens": max_tokens}
        if schema:
            request["response_format"] = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
        model, started = self.endpoint.model, time.monotonic()
        # Behind someone else's server the weights can change under one name, so its replies are never reused.
        key = digest(model.model_dump_json(), request, extra_body, temperature and seed) if model else None

        def record(reply: Reply | None, cached: bool = False, error: str | None = None) -> None:
            outcome: dict[str, Any] = {"reply": reply and reply.model_dump(), "cached": cached, "error": error}
            outcome |= {"request": request | {"messages": list(map(_without_audio, messages))}}
            emit(
                ModelCall(
                    role=self.role, model=self.endpoint.name, seed=seed, seconds=time.monotonic() - started, **outcome
                )
            )

        def send() -> bytes:
            if not (self.endpoint.prefixes and prompt.fixed):
                return self._send(request | {"extra_body": extra_body}, seed, timeout_s)
            with self.endpoint.prefixes.loaded(prompt.fixed, extra_body):
                return self._send(request | {"extra_body": extra_body}, seed, timeout_s)

        try:
            stored, cached = self.cache.get_or_ask(key, send)
        except BackendError as error:
            record(None, error=str(error))
            raise
        record(reply := Reply.model_validate_json(stored), cached)
        return reply

    def _send(self, request: dict[str, Any], seed: int, timeout_s: float | None) -> bytes:
        import openai

        try:
            answer = self._answer(request | {"model": self.endpoint.name, "seed": seed}, timeout_s)
            choice, usage = answer.choices[0], answer.usage
            extra = choice.message.model_extra or {}
            reply = Reply(
                text=choice.message.content or "",
                finish_reason=choice.finish_reason,
                reasoning=extra.get("reasoning") or extra.get("reasoning_content"),
                prompt_tokens=getattr(usage, "prompt_tokens", None) or 0,
                cached_tokens=getattr(getattr(usage, "prompt_tokens_details", None), "cached_tokens", None) or 0,
                output_tokens=getattr(usage, "completion_tokens", None) or 0,
            )
        except openai.OpenAIError as error:
            raise self.endpoint.failure(error) from error
        except (AttributeError, IndexError, TypeError, ValueError) as error:
            raise self.endpoint.failure(ValueError("the answer is not a chat completion")) from error
        return reply.model_dump_json().encode()

    def _answer(self, request: dict[str, Any], within_s: float | None) -> Any:
        """Send the request, with retries. `within_s` limits all the attempts together."""
        import openai

        deadline, timeouts = time.monotonic() + (within_s or inf), 0

        def send() -> Any:
            nonlocal timeouts
            timeout_s = max(0.001, min(self.endpoint.timeout_s, deadline - time.monotonic()))
            try:
                return self._client.chat.completions.create(timeout=timeout_s, **request)
            except openai.APITimeoutError:
                timeouts += 1
                raise

        def is_out_of_time(state: RetryCallState) -> bool:
            return timeouts >= MOST_TIMEOUTS or time.monotonic() + state.upcoming_sleep >= deadline

        retrying = Retrying(
            retry=retry_if_exception(_may_pass),
            wait=_pause_s,
            sleep=time.sleep,
            stop=lambda state: state.attempt_number > RETRIES or is_out_of_time(state),
            reraise=True,
        )
        return retrying(send)


def _may_pass(error: BaseException) -> bool:
    """Return whether the error may be temporary, so that a retry is worthwhile."""
    import openai

    if isinstance(error, openai.APIStatusError):
        return error.status_code >= 500 or error.status_code in (408, 409, 429)
    return isinstance(error, openai.APIConnectionError)


def _pause_s(state: RetryCallState) -> float:
    """Return the pause before a retry: the server's Retry-After, or a random one so that items do not retry at once."""
    response = getattr(state.outcome and state.outcome.exception(), "response", None)
    if response is not None:
        with suppress(ValueError):
            return min(LONGEST_PAUSE_S, max(0, float(response.headers.get("retry-after", ""))))
    return 0.25 * 2.0**state.attempt_number * random.uniform(0.75, 1)
