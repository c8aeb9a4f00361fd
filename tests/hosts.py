"""A server on loopback that answers as each hosted planner is reported to. See docs/planners.md."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from batches import planned

STANDARD = {"model", "messages", "temperature", "max_tokens", "seed", "response_format"}


def completion(content, finish_reason="stop", **more):
    return 200, {"choices": [{"message": {"content": content, **more}, "finish_reason": finish_reason}]}


def refusal(message, status=400):
    return status, {"error": {"message": message, "type": "invalid_request_error"}}


def form(request):
    return request.get("response_format", {}).get("type")


class Plain:
    """It takes any field, and enforces a schema. A route returns a status and a body, and may add headers."""

    def __init__(self):
        self.requests, self.keys, self.replies = [], [], []

    def get(self, path):
        return (200, {"data": [{"id": "open"}, {"id": "closed"}]}) if path == "/v1/models" else (404, "no such page")

    def post(self, request):
        return completion(self.text(request))

    def text(self, request):
        if '"ready"' in json.dumps(request).replace("\\", ""):
            return '{"ready": "yes"}'
        return json.dumps(self.replies.pop(0) if self.replies else planned(request))

    def thinking(self, request, field):
        """The thoughts take 3,000 tokens, and leave no content if there is no room for them."""
        if request["max_tokens"] < 3000:
            return completion("", "length", **{field: "Let me see"})
        return completion(self.text(request), **{field: "Let me see"})


class Together(Plain):
    def get(self, path):
        return 200, [{"id": "closed", "type": "chat"}, {"id": "open", "type": "chat", "context_length": 131072}]


class Groq(Plain):
    """Its model cannot stop thinking."""

    def post(self, request):
        if unknown := request.keys() - STANDARD - {"reasoning_effort"}:
            return refusal(f"property '{min(unknown)}' is unsupported")
        if request.get("reasoning_effort") == "none":
            return refusal("`reasoning_effort` must be one of `low`, `medium`, or `high`")
        if form(request) and request["max_tokens"] < 3000:
            return self.invalid("max completion tokens reached before generating a valid document")
        status, body = self.thinking(request, "reasoning")
        text = body["choices"][0]["message"]["content"]
        return self.invalid(text) if form(request) and not text.startswith("{") else (status, body)

    def invalid(self, text):
        error = refusal("Failed to generate JSON.")[1]["error"]
        return 400, {"error": error | {"code": "json_validate_failed", "failed_generation": text}}


class Vllm(Plain):
    """Its model thinks without end, unless it is given a budget. Only a reasoning parser can apply one."""

    has_parser = True

    def post(self, request):
        if "thinking_token_budget" in request and not self.has_parser:
            return refusal("thinking_token_budget is set but reasoning_config is not configured")
        thinks = self.has_parser and request["chat_template_kwargs"]["enable_thinking"]
        if thinks and request.get("thinking_token_budget", request["max_tokens"]) >= request["max_tokens"]:
            return completion("", "length", reasoning="Let me see")
        return super().post(request)


class Cerebras(Plain):
    """It takes a schema only if that is short."""

    def post(self, request):
        if unknown := request.keys() - STANDARD:
            return refusal(f"body.{min(unknown)}: property is unsupported", 422)
        if len(json.dumps(request.get("response_format"))) > 5000:
            return refusal("the schema is too long")
        return super().post(request)


class DeepSeek(Plain):
    def post(self, request):
        if form(request) == "json_schema":
            return refusal("This response_format type is unavailable now")
        if form(request) and "json" not in json.dumps(request["messages"]).lower():
            return refusal("Prompt must contain the word 'json' in some form")
        if request.get("thinking") != {"type": "disabled"}:
            return self.thinking(request, "reasoning_content")
        return super().post(request)


class Ollama(Plain):
    context_tokens = 32768

    def get(self, path):
        if path == "/api/ps":
            return 200, {"models": [{"name": "open:latest", "context_length": self.context_tokens}]}
        return 200, {"data": [{"id": "closed:latest"}, {"id": "open:latest"}]}

    def post(self, request):
        if request["model"] not in ("open", "open:latest"):
            return refusal("model not found", 404)
        return (
            super().post(request) if request.get("reasoning_effort") == "none" else self.thinking(request, "reasoning")
        )


class LmStudio(Plain):
    def post(self, request):
        if form(request) == "json_object":
            return refusal("'response_format.type' must be 'json_schema' or 'text'")
        return completion("", reasoning_content=self.text(request))


class OpenRouter(Plain):
    """Two requests in three fail, with HTTP 200."""

    def post(self, request):
        if len(self.requests) % 3 == 1:
            return 200, {"error": {"code": 429, "message": "The provider is busy"}}
        if len(self.requests) % 3 == 2:
            return completion("", "error")
        return super().post(request)


@contextmanager
def hosted(host):
    """Serve `host`, and yield its address. A body that is a generator is sent piece by piece."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send(*host.get(self.path))

        def do_HEAD(self):
            status, _, headers = host.get(self.path)
            self.send(status, (piece for piece in ()), headers)

        def do_POST(self):
            host.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            host.keys.append(self.headers["Authorization"])
            self.send(*host.post(host.requests[-1]))

        def send(self, status, body, headers=()):
            if status:
                self.send_response(status)
                for header in headers:
                    self.send_header(*header)
                self.end_headers()
            for piece in body if hasattr(body, "send") else [json.dumps(body).encode()]:
                self.wfile.write(piece)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None  # A client that gives up breaks the pipe.
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()
