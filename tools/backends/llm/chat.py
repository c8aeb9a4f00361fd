"""Talk to any server that speaks the OpenAI API."""

import random
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from math import inf
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from pydantic import BaseModel

from tools.backends import tokens
from tools.backends.llm.dialect import TEMPLATE_OPTIONS, Dialect
from tools.backends.llm.prefixes import Prefixes
from tools.backends.llm.transport import TIMED_OUT, InvalidReply, RequestFailed, api_key, exchange, masked, storable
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
RATE_LIMIT_RETRIES = 8  # With no advice from the server, their pauses add up to about four minutes.
LONGEST_PAUSE_S = 60
LONGEST_ADVISED_PAUSE_S = 300  # A server that asks for more has a spent quota, which no item can wait for.
LISTING_TIMEOUT_S = 20
INVALID = "invalid"  # the finish reason of a reply that the server itself found not to fit the schema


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
    """An endpoint says how to reach a server. `model`, `build` and `stamp` are known only for one that we started."""

    base_url: str
    name: str
    model: Model | None = None
    api_key_env: str = "AGENT_LLM_API_KEY"
    extra_body: Mapping[str, Any] = field(default_factory=dict)
    timeout_s: float = 300
    prefixes: Prefixes | None = None
    dialect: Dialect = field(default_factory=Dialect)
    build: str = ""  # the server's program and version
    stamp: str = ""  # a digest of what else its replies depend on, such as its flags and local weights
    token: str = field(default="", repr=False)

    @property
    def key(self) -> str:
        """A server that one of the user's commands started takes its own token, and any other the user's key."""
        with suppress(ValueError):  # A port that is no number is reported by the request.
            if not self.token and is_loopback(self.base_url) and (port := urlsplit(self.base_url).port):
                return tokens.known(port) or api_key(self.api_key_env)
        return self.token or api_key(self.api_key_env)

    @property
    def thinking_body(self) -> dict[str, Any]:
        settings = {**self.extra_body.get(TEMPLATE_OPTIONS, {}), "enable_thinking": True}
        return {**self.extra_body, TEMPLATE_OPTIONS: settings}

    def client(self) -> "openai.OpenAI":
        import openai

        return openai.OpenAI(
            base_url=self.base_url,
            api_key=self.key or "none",
            max_retries=0,  # The client's own retries ignore our deadline.
            http_client=self.http_client(),
        )

    def http_client(self) -> Any:
        import openai

        return openai.DefaultHttpxClient(trust_env=not is_loopback(self.base_url))  # A proxy cannot reach our loopback.

    def failure(self, error: RequestFailed) -> RequestFailed:
        """Return the error as it may be shown and stored: with the server's address, and without the key."""
        return RequestFailed(f"{public_url(self.base_url)}: {masked(str(error), self.key)}", error.status)


def is_loopback(url: str) -> bool:
    return urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1")


def public_url(url: str) -> str:
    """Return the URL without any credentials that it carries."""
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()


def listed_models(endpoint: Endpoint) -> list[dict[str, Any]]:
    """Return the entries of the server's list of models, which some servers wrap in an object and some do not."""
    timeout_s = min(LISTING_TIMEOUT_S, endpoint.timeout_s)
    try:
        with endpoint.client() as client:
            answer = _retried(client.models.with_streaming_response.list, timeout_s, None)
    except RequestFailed as error:
        if error.status in (404, 405, 501):  # listing models is optional
            return []
        raise endpoint.failure(error) from None
    entries = answer.get("data") if isinstance(answer, dict) else answer
    entries = entries if isinstance(entries, list) else []
    return [entry for entry in entries if isinstance(entry, dict) and isinstance(entry.get("id"), str)]


def served_models(endpoint: Endpoint) -> list[str]:
    return [storable(entry["id"]) for entry in listed_models(endpoint)]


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
        return self.endpoint.client()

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
        endpoint, started = self.endpoint, time.monotonic()
        whole = request | {"extra_body": extra_body, "model": endpoint.name, "seed": seed}
        sent = endpoint.dialect.rewritten(whole, thinking)
        # Behind someone else's server the weights can change under one name, so its replies are never reused.
        key = digest(endpoint.model.model_dump_json(), endpoint.build, endpoint.stamp, sent) if endpoint.model else None

        def record(reply: Reply | None, cached: bool = False, error: str | None = None) -> None:
            outcome: dict[str, Any] = {"reply": reply and reply.model_dump(), "cached": cached, "error": error}
            outcome["original_seconds"] = self.cache.original_seconds(key) if cached else None
            outcome |= {"request": request | {"messages": list(map(_without_audio, messages))}}
            emit(
                ModelCall(
                    role=self.role, model=self.endpoint.name, seed=seed, seconds=time.monotonic() - started, **outcome
                )
            )

        def send() -> bytes:
            if not (self.endpoint.prefixes and prompt.fixed):
                return self._send(sent, bool(schema), timeout_s)
            with self.endpoint.prefixes.loaded(prompt.fixed, extra_body) as slot:
                sent["extra_body"] |= {"id_slot": slot}
                return self._send(sent, bool(schema), timeout_s)

        try:
            stored, cached = self.cache.get_or_ask(key, send)
        except BackendError as error:
            record(None, error=str(error))
            raise
        record(reply := Reply.model_validate_json(stored), cached)
        return reply

    def _send(self, request: dict[str, Any], wants_json: bool, within_s: float | None) -> bytes:
        create = partial(self._client.chat.completions.with_streaming_response.create, **request)
        try:
            return _reply(_retried(create, self.endpoint.timeout_s, within_s), wants_json).model_dump_json().encode()
        except InvalidReply as error:
            return Reply(text=error.text, finish_reason=INVALID).model_dump_json().encode()
        except RequestFailed as error:
            raise self.endpoint.failure(error) from None


def _reply(answer: Any, wants_json: bool) -> Reply:
    try:
        choice, usage = answer["choices"][0], answer.get("usage") or {}
        text = storable(choice["message"].get("content") or "")
        reasoning = storable(choice["message"].get("reasoning") or choice["message"].get("reasoning_content") or "")
        # LM Studio applies a schema to a model's thoughts, and then sends no content.
        if wants_json and not text.strip() and reasoning.lstrip().startswith("{"):
            text, reasoning = reasoning, ""
        return Reply(
            text=text,
            finish_reason=choice.get("finish_reason"),
            reasoning=reasoning or None,
            prompt_tokens=usage.get("prompt_tokens") or 0,
            cached_tokens=(usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0,
            output_tokens=usage.get("completion_tokens") or 0,
        )
    except (AttributeError, LookupError, TypeError, ValueError):
        raise RequestFailed("the answer is not a chat completion") from None


def _retried(request: Callable[..., AbstractContextManager[Any]], timeout_s: float, within_s: float | None) -> Any:
    """Send a request, with retries. `timeout_s` limits each attempt, and `within_s` all of them together."""
    deadline, failures = time.monotonic() + (within_s or inf), Counter[int]()
    while True:
        left_s = max(0.001, min(timeout_s, deadline - time.monotonic()))
        try:
            return exchange(partial(request, timeout=left_s), left_s)
        except RequestFailed as error:
            failures[error.status] += 1
            if (pause_s := _pause_s(error, failures)) is None or time.monotonic() + pause_s >= deadline:
                raise
            time.sleep(pause_s)


def _pause_s(error: RequestFailed, failures: Counter[int]) -> float | None:
    """Return the pause before a retry, or None to give up. It is random, so that items do not all retry at once."""
    # A rate limit lifts with time, often only after a minute, so it is waited for longer than a fault.
    is_rate_limit = error.status == 429 and error.retry_after_s != 0
    is_spent = failures[429] > RATE_LIMIT_RETRIES if is_rate_limit else failures.total() > RETRIES
    if is_spent or not error.may_pass or failures[TIMED_OUT] >= MOST_TIMEOUTS:
        return None
    if (advised_s := error.retry_after_s) is not None:
        return advised_s * random.uniform(1, 1.25) if advised_s <= LONGEST_ADVISED_PAUSE_S else None
    return min(LONGEST_PAUSE_S, (1 if is_rate_limit else 0.25) * 2.0 ** failures.total()) * random.uniform(0.75, 1)
