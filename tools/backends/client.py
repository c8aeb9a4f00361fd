"""Call the backend that is bound to a capability."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from tools.audio.clip import Clip
from tools.backends import wire
from tools.backends.llm.chat import Chat
from tools.backends.models import Model
from tools.backends.reply_cache import ReplyCache
from tools.backends.service import healthy, request
from tools.errors import BackendError, Unavailable
from tools.events import ModelCall, Sink
from tools.storage import derive_seed, digest

RESTART_S = 20
LONG_S = 300  # longer audio is not stored with a run
IDENTITY = {"adapter", "options", "packages", "commits", "code"}


class Worker(BaseModel):
    """A backend that is up."""

    adapter: str
    port: int
    models: list[Model] = []
    options: dict[str, Any] = {}
    languages: list[str] = []
    modes: list[str] = []
    packages: dict[str, str] = {}
    code: str = ""
    timeout_s: float = 600
    commits: dict[str, str] = {}  # of packages that were installed from a repository
    binding: str = ""  # a digest of it

    @property
    def name(self) -> str:
        return ", ".join(model.id for model in self.models) or self.adapter


@dataclass(frozen=True)
class Backends:
    workers: Mapping[str, Worker] = field(default_factory=dict)
    cache: ReplyCache = field(default_factory=ReplyCache)
    emit: Sink = lambda _: None
    keep: Callable[[Clip], str] = lambda clip: clip.sha256  # stores a model's audio with the run, and names it
    seed: int = 0
    captioner: Chat | None = None  # an audio LLM
    window_s: float = 30  # the most that it is sent at once
    translator: Chat | None = None

    def has(self, *capabilities: str) -> bool:
        return all(capability in self.workers for capability in capabilities)

    def call(self, capability: str, method: str, **arguments: Any) -> Any:
        if not (worker := self.workers.get(capability)):
            raise Unavailable(f"no {capability.replace('_', ' ')} is available")
        asked = described(method, arguments)
        seed, started = derive_seed(self.seed, asked), time.monotonic()
        weights = [(model.id, model.revision, model.files) for model in worker.models]
        key = digest(worker.model_dump(mode="json", include=IDENTITY), weights, asked, seed)

        def record(**outcome: Any) -> None:
            seconds = time.monotonic() - started
            self.emit(
                ModelCall(role=capability, model=worker.name, seed=seed, request=asked, seconds=seconds, **outcome)
            )

        try:
            call = {"method": method, "seed": seed, "arguments": arguments}
            data, cached = self.cache.get_or_ask(key, lambda: _post(capability, worker, wire.encode(call)))
        except BackendError as error:
            record(reply=None, error=str(error))
            raise
        reply = wire.decode(data)
        record(
            reply=wire.plain(
                reply, lambda clip: {"sha256": self.keep(clip) if clip.duration_s <= LONG_S else clip.sha256}
            ),
            cached=cached,
        )
        return reply


def described(method: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """A call as a trace holds it: audio, and any very long list, stand in it as hashes."""
    plain = wire.plain(arguments, lambda clip: {"sha256": clip.sha256})
    long = {
        name: {"digest": digest(each)} for name, each in plain.items() if isinstance(each, list) and len(each) > 999
    }
    return {"method": method, "arguments": plain | long}


def _post(capability: str, worker: Worker, body: bytes) -> bytes:
    """Tried twice, since the worker may have died, or run out of memory, over someone else's request."""
    for _ in range(2):
        deadline = time.monotonic() + RESTART_S
        while not healthy(worker.port) and time.monotonic() < deadline:
            time.sleep(0.2)
        try:
            status, reply = request(worker.port, "/call", body, timeout_s=10 * worker.timeout_s)
        except OSError:
            fault = "died or hung on this request"
            continue
        if status == 200:
            return reply
        fault = f"failed: {reply.decode(errors='replace')[:400]}"
    raise BackendError(f"the {capability} {fault}")
