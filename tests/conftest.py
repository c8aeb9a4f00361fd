import json
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from hypothesis import settings
from replies import expects, first_keys, line_for, steps, with_steps

from agent.batch import forking

pytest.register_assert_rewrite("signals")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


def pytest_configure():
    """A shell starts a background job with Ctrl-C ignored, and the commands under test would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def private_environment(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("AGENT_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "cache"))
    for name in ("XDG_CONFIG_HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, str(tmp_path_factory.mktemp("home")))
    for name in ("AGENT_LLM_BASE_URL", "AGENT_LLM_MODEL", "AGENT_LLM_API_KEY", "AGENT_LLAMA_SERVER"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(autouse=True)
def warm_item_processes(monkeypatch):
    """Whichever test starts the fork server, it imports all that the later ones need."""
    prepare = forking.prepare
    monkeypatch.setattr(forking, "prepare", lambda *_, **__: prepare(planning=True))


class ScriptedServer(ThreadingHTTPServer):
    """An OpenAI-compatible server on loopback that gives the replies it was told to, in turn.

    A dict is sent as JSON and a string as it is; a tuple is the text and the finish reason; an int is an HTTP status.
    None drops the connection, and a function is called with the request. Steps that follow a reading become its own.
    """

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.replies, self.requests, self.obeys = [], [], True
        self.approves = True  # of every attempt that it is asked to review, without using up a reply
        self.otherwise = 400  # when the replies have run out
        self.outage = None  # a status for every request, even the one that tests the server

    def plans(self, *attempts, expect=None):
        """The replies for a round of one step, with each revision. The last is the right one, unless `expect` says."""
        reading = with_steps(expects(expect or line_for(attempts[-1])), steps(attempts[0]))
        self.replies += [reading, *map(steps, attempts[1:])]

    def reply_to(self, request):
        if self.outage:
            return self.outage
        if '"ready"' in json.dumps(request.get("response_format")):
            return {"ready": "yes"} if self.obeys else "Hello there!"
        if ("reason", "right") in first_keys(request) and self.approves:
            return {"reason": "It is as asked.", "right": True}
        self.requests.append(request)
        reply = self.replies.pop(0) if self.replies else self.otherwise
        reply = reply(request) if callable(reply) else reply
        is_reading = isinstance(reply, dict) and "outcomes" in reply and "reason" not in reply
        if is_reading and "steps" not in reply["outcomes"][0] and self.replies[:1] and _is_patch(self.replies[0]):
            return with_steps(reply, self.replies.pop(0))
        return reply

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # some tests kill the client
            super().handle_error(request, client_address)


def _is_patch(reply):
    return isinstance(reply, dict) and list(reply) == ["steps"]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send(200, {"object": "list", "data": [{"id": "scripted", "object": "model"}]})

    def do_POST(self):
        reply = self.server.reply_to(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        if reply is None:
            return None
        if isinstance(reply, int):
            return self.send(reply, {"error": {"message": f"refused {self.headers['Authorization']}"}})
        text, reason = reply if isinstance(reply, tuple) else (reply, "stop")
        message = {"role": "assistant", "content": json.dumps(text) if isinstance(text, dict) else text}
        choice = {"index": 0, "message": message | {"tool_calls": []}, "finish_reason": reason}
        return self.send(200, {"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 5}})

    def send(self, status, body):
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Retry-After", "0")
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with ScriptedServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def inside(tmp_path, monkeypatch, capsys):
    """The command in this process, which spares a test the seconds of its imports. Items still get processes."""
    from agent import cli, run

    def command(*arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["agent.run", *map(str, arguments)])
        handler = signal.getsignal(signal.SIGTERM)
        with pytest.raises(SystemExit) as ended:
            cli.finish(run._main)
        signal.signal(signal.SIGTERM, handler)
        return subprocess.CompletedProcess(arguments, ended.value.code, *capsys.readouterr())

    return command


@pytest.fixture
def llm():
    with serving() as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    from browsing import chromium

    with chromium() as launched:
        yield launched
