"""Describe how a server departs from the requests that vLLM and llama.cpp take, and rewrite a request to suit it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

ReplyFormat = Literal["json_schema", "json_object", "text"]
TEMPLATE_OPTIONS = "chat_template_kwargs"
THINKING_TOKENS = 4096  # A model that cannot stop thinking is given this many more.
LONGEST_SCHEMA = 1000  # A schema with more characters is not quoted, since the prompt's examples show the form.


@dataclass(frozen=True)
class Dialect:
    reply_format: ReplyFormat = "json_schema"
    refused: tuple[str, ...] = ()  # the fields that are left out of every request
    thinking_off: Mapping[str, Any] = field(default_factory=dict)  # the fields that stop the model from thinking
    thinking_limit: Mapping[str, int] = field(default_factory=dict)  # the fields that end its thinking in time
    always_thinks: bool = False
    context_tokens: int | None = None  # if the server says

    def rewritten(self, request: Mapping[str, Any], thinking: bool) -> dict[str, Any]:
        """Return the arguments for the OpenAI client."""
        extra = {**request["extra_body"], **(self.thinking_limit if thinking else self.thinking_off)}
        sent = {name: value for name, value in request.items() if name not in self.refused}
        sent["extra_body"] = {name: value for name, value in extra.items() if name not in self.refused}
        if self.always_thinks and not thinking:
            sent["max_tokens"] += THINKING_TOKENS
        if "response_format" in sent and self.reply_format != "json_schema":
            schema = sent.pop("response_format")["json_schema"]["schema"]
            *earlier, last = sent["messages"]
            sent["messages"] = [*earlier, _asking_for_json(last, schema)]
            if self.reply_format == "json_object":
                sent["response_format"] = {"type": "json_object"}
        return sent


def _asking_for_json(message: Mapping[str, Any], schema: Mapping[str, Any]) -> dict[str, Any]:
    """Ask in words for what the server cannot enforce. Some servers refuse `json_object` unless JSON is named."""
    quoted = json.dumps(schema, ensure_ascii=False)
    text = "\n\nReply with one JSON object" + (f" of this schema: {quoted}" if len(quoted) <= LONGEST_SCHEMA else ".")
    content = message["content"]
    return {
        **message,
        "content": content + text if isinstance(content, str) else [*content, {"type": "text", "text": text}],
    }
