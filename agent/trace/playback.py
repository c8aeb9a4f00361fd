"""These backends answer from a trace."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from agent.trace.files import Differs, Files, NotKept
from agent.trace.recording import Called, Recording, key, spoken
from tools.audio.clip import Clip
from tools.backends import compact_stems
from tools.backends.client import Backends, Worker, described
from tools.backends.llm.chat import Chat, Endpoint, Prompt, Reply
from tools.errors import BackendError, Unavailable
from tools.events import ModelCall


@dataclass
class Playback:
    """Playback finds recorded replies, first within the current step, since one request may have had two answers."""

    recording: Recording
    files: Files
    step: Called | None = None
    _used: set[int] = field(default_factory=set)

    def begin(self, step: Called | None) -> None:
        self.step, self._used = step, set()

    def recorded(self, role: str, request: Mapping[str, Any]) -> ModelCall | None:
        replies, lines = dict(self.recording.replies.get(key(role, request), ())), self._lines
        unused = [line for line in replies if line in lines and line not in self._used]
        earlier = [line for line in replies if line < lines.stop]
        if not (found := [*unused, *reversed(earlier), *replies]):
            return None
        self._used.add(found[0])
        if error := replies[found[0]].error:
            raise BackendError(error)
        return replies[found[0]]

    def revived(self, reply: Any, role: str) -> Any:
        if isinstance(reply, dict):
            if set(reply) == {"sha256"}:
                return self.files.artifact(str(reply["sha256"]), f"a reply of the {spoken(role)}")
            return {name: self.revived(each, role) for name, each in reply.items()}
        return [self.revived(each, role) for each in reply] if isinstance(reply, list) else reply

    def sound(self, description: str, seed: int) -> Clip:
        """Return the new sound that the step chose. The other candidates from the library are not kept."""
        for line, chosen in reversed(self.recording.choices):
            if line < self._lines.stop and chosen.wanted == description and chosen.seed in (seed, None):
                return self.files.artifact(chosen.audio, f"the sound chosen for {description!r}")
        if self.step and not self.step.call.output:
            raise Unavailable(self.step.call.summary)
        raise Differs(f"it asks for a sound that was not recorded: {description!r}")

    @property
    def _lines(self) -> range:
        return self.step.lines if self.step else range(2**62)


@dataclass(frozen=True, kw_only=True)
class RecordedBackends(Backends):
    playback: Playback

    def call(self, capability: str, method: str, **arguments: Any) -> Any:
        if capability not in self.workers:
            raise Unavailable(f"no {spoken(capability)} is available")
        return _played(self, self.playback, capability, method, arguments)


@dataclass(frozen=True, kw_only=True)
class RecordedFirst(Backends):
    """These ask a model only what it was not asked when the work was made."""

    playback: Playback

    @property
    def capabilities(self) -> set[str]:
        return super().capabilities | set(self.playback.recording.models)

    def worker(self, capability: str) -> Worker | None:
        stand_in = Worker(adapter=capability, port=0) if capability in self.playback.recording.models else None
        return super().worker(capability) or stand_in

    def call(self, capability: str, method: str, **arguments: Any) -> Any:
        with suppress(Differs, NotKept, BackendError):
            return _played(self, self.playback, capability, method, arguments)
        if not super().worker(capability):
            raise Unavailable(f"no {spoken(capability)} is available")
        return super().call(capability, method, **arguments)


@dataclass(frozen=True, kw_only=True)
class LiveBackends(Backends):
    idle: Collection[str]  # offered to the tools as in the run, but not started

    def call(self, capability: str, method: str, **arguments: Any) -> Any:
        if capability in self.idle:
            raise _unrecorded(capability, method)
        return super().call(capability, method, **arguments)


class RecordedChat(Chat):
    """This chat answers from the trace.

    When the audio models run again, an audio LLM may be `optional`: the scores then decide what it was not asked.
    """

    def __init__(self, role: str, playback: Playback, optional: bool = False) -> None:
        super().__init__(Endpoint("", role), role)
        self._playback, self._optional = playback, optional

    def ask(self, prompt: Prompt, schema: Mapping[str, Any] | None, **_: Any) -> Reply:
        if call := self._playback.recorded(self.role, {"messages": [*prompt.fixed, *prompt.variable]}):
            return Reply.model_validate(call.reply)
        if self._optional:
            raise BackendError(f"the {self.role} was not asked this in the run")
        raise _unrecorded(self.role, "chat")


def _played(backends: Backends, playback: Playback, capability: str, method: str, arguments: dict[str, Any]) -> Any:
    if not (call := playback.recorded(capability, described(method, arguments))):
        raise _unrecorded(capability, method)
    reply, mix = playback.revived(call.reply, capability), backends._separated_mix(capability, method, arguments)
    return compact_stems.restored(reply, mix) if mix else reply


def _unrecorded(role: str, method: str) -> Differs:
    return Differs(f"it makes a call that was not recorded: {method}, of the {spoken(role)}")
