"""Call the backend that is bound to a capability."""

import inspect
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO, Any, cast

from pydantic import BaseModel, Field
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt

from tools.audio.clip import Clip
from tools.backends import capabilities as can
from tools.backends import compact_stems, wire
from tools.backends.llm.chat import Chat
from tools.backends.models import Model
from tools.backends.reply_cache import ReplyCache
from tools.backends.service import healthy, request
from tools.errors import BackendError, Unavailable
from tools.events import ModelCall, Sink
from tools.storage import derive_seed, digest

_MOST_HELD_BYTES = 1 << 25  # A larger request goes through the disk.
RESTART_S = 20
LONG_S = 300  # Of a step's result that is longer, a run stores only what changed.
IDENTITY = {"adapter", "options", "packages", "commits", "code", "local_weights"}
# After the name of a capability, this tells `start_worker` that a call is waiting, so the weights must be fetched.
WITH_WEIGHTS = " with its weights"


class Worker(BaseModel):
    """A backend that is up, or that starts on its first call because its weights are still to be downloaded."""

    adapter: str
    port: int
    token: str = Field("", exclude=True, repr=False)
    models: list[Model] = []
    options: dict[str, Any] = {}
    languages: list[str] = []
    modes: list[str] = []
    packages: dict[str, str] = {}
    code: str = ""
    timeout_s: float = 600
    commits: dict[str, str] = {}  # the git commits of packages that were installed from a repository
    unseeded: bool = Field(False, exclude_if=lambda unseeded: not unseeded)
    local_weights: str = Field("", exclude_if=lambda stamp: not stamp)  # See `models.local_stamp`.
    binding: str = ""  # a digest of the binding that started it
    awaits_weights: bool = Field(False, exclude_if=lambda awaits: not awaits)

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
    language: str | None = None  # The transcriber hears all speech in this one, if it was stated.
    captioner: Chat | None = None  # an audio LLM
    window_s: float = 30  # the most audio that the captioner is sent at once
    hears: Sequence[can.Content] = can.ALL_CONTENT  # The captioner is asked about nothing else.
    translator: Chat | None = None
    on_demand: frozenset[str] = frozenset()  # capabilities whose workers `start_worker` starts, or has started
    start_worker: Callable[[str], Worker | None] = lambda _: None

    @property
    def capabilities(self) -> set[str]:
        """Return every bound capability, without starting any worker."""
        return {*self.workers, *self.on_demand}

    @property
    def judge(self) -> Chat | None:
        """Return the captioner if it hears everything. A verdict may rest on any sound, even one that is missing."""
        return self.captioner if set(self.hears) == set(can.ALL_CONTENT) else None

    def worker(self, capability: str) -> Worker | None:
        """Return the capability's worker, starting it now if it is on demand, or None if it is unavailable."""
        if capability in self.on_demand:
            return self.start_worker(capability)
        return self.workers.get(capability)

    def has(self, *capabilities: str) -> bool:
        return all(map(self.worker, capabilities))

    def modes(self, capability: str) -> list[str]:
        worker = self.worker(capability)
        return worker.modes if worker else []

    def call(self, capability: str, method: str, **arguments: Any) -> Any:
        """Call a method by name. The properties below do the same with types, for the capabilities that ship."""
        worker = self.worker(capability)
        if worker and worker.awaits_weights:
            worker = self.start_worker(capability + WITH_WEIGHTS)
        if not worker:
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
            data, cached = self.cache.get_or_ask(key, lambda: _post(capability, worker, call))
        except BackendError as error:
            record(reply=None, error=str(error))
            raise
        reply = wire.decode(data)
        if mix := self._separated_mix(capability, method, arguments):
            reply = compact_stems.compacted(reply, mix)
        plain = wire.plain(reply, lambda clip: {"sha256": self.keep(clip)})
        record(reply=plain, cached=cached, original_seconds=self.cache.original_seconds(key) if cached else None)
        return compact_stems.restored(reply, mix) if mix else reply

    def _separated_mix(self, capability: str, method: str, arguments: Mapping[str, Any]) -> Clip | None:
        """Return the clip that a call separates, if its stems are recorded in compact form."""
        is_separator = capability in (can.SPEECH_SEPARATOR, can.STEM_SEPARATOR, can.SOUND_SEPARATOR)
        return arguments["clip"] if is_separator and method == "separate" else None

    @property
    def voice_detector(self) -> can.VoiceDetector:
        return cast(can.VoiceDetector, _Remote(self, can.VOICE_DETECTOR, can.VoiceDetector))

    @property
    def transcriber(self) -> can.Transcriber:
        return cast(can.Transcriber, _Remote(self, can.TRANSCRIBER, can.Transcriber))

    @property
    def diarizer(self) -> can.Diarizer:
        return cast(can.Diarizer, _Remote(self, can.DIARIZER, can.Diarizer))

    @property
    def event_detector(self) -> can.EventDetector:
        return _Detectors(self)

    @property
    def text_matcher(self) -> can.TextMatcher:
        return cast(can.TextMatcher, _Remote(self, can.TEXT_MATCHER, can.TextMatcher))

    @property
    def speaker(self) -> can.Speaker:
        return cast(can.Speaker, _Remote(self, can.SPEAKER, can.Speaker))

    @property
    def speech_editor(self) -> can.SpeechEditor:
        return cast(can.SpeechEditor, _Remote(self, can.SPEECH_EDITOR, can.SpeechEditor))

    @property
    def voice_converter(self) -> can.VoiceConverter:
        return cast(can.VoiceConverter, _Remote(self, can.VOICE_CONVERTER, can.VoiceConverter))

    @property
    def voice_matcher(self) -> can.VoiceMatcher:
        return cast(can.VoiceMatcher, _Remote(self, can.VOICE_MATCHER, can.VoiceMatcher))

    @property
    def music_editor(self) -> can.MusicEditor:
        return cast(can.MusicEditor, _Remote(self, can.MUSIC_EDITOR, can.MusicEditor))

    @property
    def bandwidth_extender(self) -> can.BandwidthExtender:
        return cast(can.BandwidthExtender, _Remote(self, can.BANDWIDTH_EXTENDER, can.BandwidthExtender))

    def separator(self, capability: str) -> can.Separator:
        """The speech, stem and sound separators share this protocol."""
        return cast(can.Separator, _Remote(self, capability, can.Separator))

    @property
    def voice_extractor(self) -> can.VoiceExtractor:
        return cast(can.VoiceExtractor, _Remote(self, can.VOICE_EXTRACTOR, can.VoiceExtractor))

    def maker(self, capability: str) -> can.SoundMaker:
        """The sound maker and the music maker share this protocol."""
        return cast(can.SoundMaker, _Remote(self, capability, can.SoundMaker))


@dataclass(frozen=True)
class _Remote:
    """This proxy has the methods of a capability's protocol, and sends each call to the capability's worker."""

    backends: Backends
    capability: str
    protocol: type

    def __getattr__(self, method: str) -> Callable[..., Any]:
        names = list(inspect.signature(getattr(self.protocol, method)).parameters)[1:]

        def call(*positional: Any, **named: Any) -> Any:
            return self.backends.call(self.capability, method, **dict(zip(names, positional, strict=False)), **named)

        return call


@dataclass(frozen=True)
class _Detectors:
    """The event detector answers all that it can. The second one is heavy, and is not even started for the rest."""

    backends: Backends

    def detect(self, clip: Clip, description: str) -> can.Curve:
        return self._detector(description).detect(clip=clip, description=description)

    def likeness(self, clip: Clip, description: str) -> float:
        return self._detector(description).likeness(clip=clip, description=description)

    def tag(self, clip: Clip) -> list[can.Labelled]:
        return self._detector(None).tag(clip=clip)

    def _detector(self, description: str | None) -> can.EventDetector:
        backends, capability = self.backends, can.EVENT_DETECTOR
        if description and can.SECOND_DETECTOR in backends.capabilities and can.CLASSES in backends.modes(capability):
            is_known = cast(can.ClassList, _Remote(backends, capability, can.ClassList)).knows(description)
            capability = can.SECOND_DETECTOR if not is_known and backends.has(can.SECOND_DETECTOR) else capability
        return cast(can.EventDetector, _Remote(backends, capability, can.EventDetector))


def described(method: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """Describe a call for the trace, with audio and very long lists replaced by hashes."""
    plain = wire.plain(arguments, lambda clip: {"sha256": clip.sha256})
    long = {
        name: {"digest": digest(each)} for name, each in plain.items() if isinstance(each, list) and len(each) > 999
    }
    return {"method": method, "arguments": plain | long}


def _post(capability: str, worker: Worker, call: object) -> bytes:
    """Send a request, retrying once, since another request may have killed the worker or used up its memory."""
    twice = Retrying(stop=stop_after_attempt(2), retry=retry_if_exception_type(BackendError), reraise=True)
    with tempfile.SpooledTemporaryFile(_MOST_HELD_BYTES) as body:
        wire.write(call, body)
        return twice(_post_once, capability, worker, body)


def _post_once(capability: str, worker: Worker, body: IO[bytes]) -> bytes:
    deadline = time.monotonic() + RESTART_S
    while not healthy(worker.port) and time.monotonic() < deadline:
        time.sleep(0.2)
    try:
        status, reply = request(worker.port, "/call", body, 10 * worker.timeout_s, worker.token)
    except OSError as error:
        raise BackendError(f"the {capability} died or hung on this request") from error
    if status != 200:
        raise BackendError(f"the {capability} failed: {reply.decode(errors='replace')[:400]}")
    return reply
