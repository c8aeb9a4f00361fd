"""Find out, with a few short requests, what a server that we did not start accepts.

Servers word their refusals differently, so each feature is tried, and no error message is read.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, get_args

from tools.backends.llm.chat import INVALID, LISTING_TIMEOUT_S, Chat, Endpoint, Prompt, Reply, listed_models, said
from tools.backends.llm.dialect import Dialect, ReplyFormat
from tools.backends.llm.transport import RequestFailed, exchange
from tools.errors import BackendError

READY = {
    "type": "object",
    "properties": {"ready": {"enum": ["yes"]}},
    "required": ["ready"],
    "additionalProperties": False,
}
# The first is that of Ollama, Groq and Cerebras, the second DeepSeek's, and the third OpenRouter's and Together's.
THINKING_SWITCHES = (
    {"reasoning_effort": "none"},
    {"thinking": {"type": "disabled"}},
    {"reasoning": {"enabled": False}},
)
# The first is vLLM's, which refuses it without a reasoning parser, and the second llama.cpp's.
THINKING_LIMITS = ("thinking_token_budget", "thinking_budget_tokens")
CONTEXT_FIELDS = ("max_model_len", "context_length", "context_window")


def probed(endpoint: Endpoint, hardest_schema: Mapping[str, Any] | None = None) -> Endpoint:
    """Return the endpoint with its dialect. Some servers take a simple schema, and refuse one like `hardest_schema`."""
    schema: dict[str, Any] = dict(READY)
    if hardest_schema:
        inner = {key: value for key, value in hardest_schema.items() if key != "$defs"}
        schema |= {"properties": schema["properties"] | {"example": inner}, "$defs": hardest_schema.get("$defs", {})}
    dialect = Dialect()
    if not (reply := _accepted(endpoint, dialect, schema)):
        dialect, reply = _by_elimination(endpoint, schema)
    if _thought(reply):
        dialect = _without_thinking(endpoint, dialect, schema)
    return replace(endpoint, dialect=replace(dialect, context_tokens=_context_tokens(endpoint)))


def with_thinking_limit(endpoint: Endpoint, tokens: int) -> Endpoint:
    """Have the server end the model's thoughts after so many tokens, if it can. They would crowd out the reply."""
    limit = {
        name: tokens
        for name in THINKING_LIMITS
        if name not in endpoint.extra_body
        and _accepted(replace(endpoint, extra_body={**endpoint.extra_body, name: tokens}), endpoint.dialect, READY)
    }
    return replace(endpoint, dialect=replace(endpoint.dialect, thinking_limit=limit))


def _by_elimination(endpoint: Endpoint, schema: Mapping[str, Any]) -> tuple[Dialect, Reply]:
    """Start from the plainest request, whose failure is the server's real complaint, and add one feature at a time."""
    optional = ("seed", *endpoint.extra_body)
    # A server that checks a reply's form refuses one that thinking has cut short, so leave room for that.
    dialect = Dialect("text", optional, always_thinks=True)
    reply = _asked(endpoint, dialect, schema)
    for name in optional:
        bolder = replace(dialect, refused=tuple(other for other in dialect.refused if other != name))
        if answer := _accepted(endpoint, bolder, schema):
            dialect, reply = bolder, answer
    for reply_format in get_args(ReplyFormat)[:-1]:
        if answer := _accepted(endpoint, bolder := replace(dialect, reply_format=reply_format), schema):
            dialect, reply = bolder, answer
            break
    return replace(dialect, always_thinks=False), reply


def _without_thinking(endpoint: Endpoint, dialect: Dialect, schema: Mapping[str, Any]) -> Dialect:
    for switch in THINKING_SWITCHES:
        if switch.keys() & endpoint.extra_body.keys():
            break  # The user has chosen how much it thinks.
        switched = replace(dialect, thinking_off=switch)
        if (reply := _accepted(endpoint, switched, schema)) and not _thought(reply):
            return switched
    return replace(dialect, always_thinks=True)


def _thought(reply: Reply) -> bool:
    return bool((reply.reasoning or "").strip()) or "<think>" in reply.text or not reply.text.strip()


def _asked(endpoint: Endpoint, dialect: Dialect, schema: Mapping[str, Any]) -> Reply:
    prompt = Prompt([], [said("user", 'Reply with {"ready": "yes"} and nothing else.')])
    chat = Chat(replace(endpoint, dialect=dialect), "probe")
    return chat.ask(prompt, schema, seed=0, max_tokens=64, emit=lambda _: None)


def _accepted(endpoint: Endpoint, dialect: Dialect, schema: Mapping[str, Any]) -> Reply | None:
    try:
        reply = _asked(endpoint, dialect, schema)
    except RequestFailed as error:
        if error.is_refusal:
            return None
        raise
    return None if reply.finish_reason == INVALID else reply


def _context_tokens(endpoint: Endpoint) -> int | None:
    """Return the model's context, if the server says. Ollama, which silently cuts long prompts, says it elsewhere."""
    entries = [entry for entry in listed_models(endpoint) if entry["id"] == endpoint.name]
    if not any(name in entry for entry in entries for name in CONTEXT_FIELDS):
        with suppress(BackendError, KeyError, TypeError), endpoint.http_client() as client:
            url = f"{endpoint.base_url.rstrip('/').removesuffix('/v1')}/api/ps"
            ask = partial(client.stream, "GET", url, timeout=LISTING_TIMEOUT_S)
            loaded = exchange(ask, LISTING_TIMEOUT_S)["models"]
            entries = [entry for entry in loaded if entry["name"] in (endpoint.name, f"{endpoint.name}:latest")]
    sizes = (entry.get(name) for entry in entries for name in CONTEXT_FIELDS)
    return next((size for size in sizes if isinstance(size, int) and size > 0), None)
