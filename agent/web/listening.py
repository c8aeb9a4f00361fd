"""Listen to the inputs beside the page's jobs, so that a person can edit meanwhile and read the words as they come."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from agent.session.input_scene import InputScene, heard_words, lanes
from agent.session.transcript import Transcript
from tools import cancelling
from tools.audio import progress
from tools.audio.clip import Clip
from tools.audio.spans import Span
from tools.backends.capabilities import EVENT_DETECTOR, TRANSCRIBER, VOICE_DETECTOR
from tools.context import Context
from tools.scene.progress import LONG_RECORDING_S
from tools.scene.scene import Scene

PAUSE_S = 0.1


class Listening:
    """This adds to the transcript what it lacks. Between its parts it waits while the page `is_busy` with a job."""

    def __init__(self, transcript: Transcript, inputs: Mapping[str, Clip], context: Context) -> None:
        self._transcript, self._inputs, self._context = transcript, inputs, context
        self._watch: cancelling.Watch | None = None
        self._thread = threading.Thread()
        self.first_words: dict[str, InputScene] = {}  # of the inputs that are only partly heard
        self.shown_s = 0.0  # where the page's view of the first input begins
        self.doing = ""
        self._share_heard: float | None = None  # of the speech, while its words are being heard
        self._reached = progress.Reached()
        self.revision = 0  # It rises with everything that is heard.
        self.errors: list[Exception] = []

    @property
    def is_complete(self) -> bool:
        scenes = self._transcript.scenes
        return scenes.keys() >= self._inputs.keys() and scenes["audio1"].sounds is not None

    @property
    def is_running(self) -> bool:
        return self._watch is not None

    @property
    def share_done(self) -> float | None:
        """Return how far the part under way has got."""
        if self._share_heard is not None:
            return self._share_heard
        return self._reached.share if self._reached.stages else None

    def start(self, is_busy: Callable[[], bool]) -> threading.Thread:
        if not (self.is_running or self.is_complete):
            self._watch, self._reached = cancelling.Watch(), progress.Reached()
            self.doing, self._share_heard = "Starting", None
            self._thread = threading.Thread(target=self._run, args=(self._watch, is_busy), daemon=True)
            self._thread.start()
        return self._thread

    def stop(self) -> None:
        if watch := self._watch:
            watch.cancelled.set()

    def _run(self, watch: cancelling.Watch, is_busy: Callable[[], bool]) -> None:
        def listen() -> None:
            for doing, share_heard in self._parts():
                self.doing, self._share_heard = doing, share_heard
                while is_busy() and not watch.cancelled.wait(PAUSE_S):
                    pass
                cancelling.check()

        try:
            with suppress(cancelling.Stopped), progress.noted_in(self._reached):
                watch.run(listen)
        except Exception as error:
            self.errors += [] if watch.cancelled.is_set() else [error]
        finally:
            self.revision += 1
            self._watch = None

    def _parts(self) -> Iterator[tuple[str, float | None]]:
        """Before each part of the work, yield what it is and, for the words, what share of them has been heard."""
        scenes = self._transcript.scenes
        for name, clip in self._inputs.items():
            where = f" in {name}" if len(self._inputs) > 1 else ""
            is_long = clip.duration_s > LONG_RECORDING_S
            yield ("Finding the speech" if is_long else "Listening") + where, None
            scene = self._context.scene(clip)
            if name not in scenes and is_long and scene.has(VOICE_DETECTOR):
                yield from ((f"Hearing the words{where}", share) for share in self._first_words(name, scene))
                yield f"Telling the speakers apart{where}", None
            self._transcript.listen({name: clip}, self._context)
            self.revision += 1
        yield "Finding the sounds", None
        scene = self._context.scene(clip := self._inputs["audio1"])
        sounds = lanes(scene.parts.sounds, clip.rate_hz) if scene.has(EVENT_DETECTOR) else []
        scenes["audio1"] = scenes["audio1"].model_copy(update={"sounds": sounds})

    def _first_words(self, name: str, scene: Scene) -> Iterator[float]:
        """Hear a long recording window by window, going on from wherever the page is looking."""
        left, rate_hz = list(scene.speech_windows if scene.has(TRANSCRIBER) else ()), scene.clip.rate_hz
        total, words = len(left), []

        def turn(window: Span) -> tuple[bool, int]:
            return window.end <= self.shown_s * rate_hz, window.start

        while left and name not in self._transcript.scenes:  # An export of subtitles may have heard it all meanwhile.
            yield 1 - len(left) / total
            left.remove(window := min(left, key=turn))
            words += heard_words(scene.words_in(window), rate_hz)
            self.first_words[name] = InputScene(words=sorted(words))
            self.revision += 1
