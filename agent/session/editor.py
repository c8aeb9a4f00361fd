"""This is the entry to the Python API: an editor owns the models, and opens sessions that share them."""

import logging
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from agent import chosen_planner, own_prompts
from agent import config as configs
from agent.budget import Meter
from agent.models.clients import Models
from agent.models.servers import Servers
from agent.models.startup import read_sound_library
from agent.planner.planner import Planner
from agent.render import Renderer
from agent.session import finished_item, saved
from agent.session.background import Background
from agent.session.inputs import read_inputs
from agent.session.session import Session
from agent.trace import inputs as kept_inputs
from agent.trace import lazy_clip
from agent.trace.writer import Trace
from tools.audio.clip import Clip
from tools.context import Context, Defaults
from tools.errors import InputError
from tools.media import reading, transcripts, writing
from tools.storage import derive_seed, file_name, temporary_folder

Audio = str | Path | NDArray[np.floating[Any]]
Started = TypeVar("Started")
CANCEL_POLL_S = 0.1


class Editor:
    """An editor starts each model when it is first needed, and stops them all when it is closed.

    `config` is a config's name or path. `settings` overrides its keys, and is nested as its TOML is.
    """

    def __init__(self, config: str | Path = "auto", settings: Mapping[str, Any] | None = None) -> None:
        self._config, _ = configs.load(str(config), chosen_planner.added(str(config), settings or {}), one_file=True)
        own_prompts.use(None)
        sounds = read_sound_library(self._config)
        self._stack = ExitStack()
        self._folder = self._stack.enter_context(temporary_folder())
        self._stack.callback(lazy_clip.release)
        servers = Servers(self._config, sounds, self._folder / "servers", logging.getLogger("agent").warning)
        self._servers, self._starter = servers, Background()
        self._starting: Future[Any] | None = None
        self._stack.callback(self._stop_servers)

    def open(
        self, *audio: Audio, rate_hz: int | None = None, track: int | None = None, transcript: str | Path | None = None
    ) -> Session:
        """Open files or arrays, which are named audio1, audio2 and so on.

        An array holds floats, is shaped (frames,) or (frames, channels), and needs `rate_hz`.
        `track` chooses among the audio tracks of a file, counted from 1. `transcript` is a file with the corrected
        words of the first input.
        """
        if not audio:
            raise InputError("give at least one file or array")
        paths = [self._as_file(each, rate_hz) for each in audio]
        text = transcripts.read(Path(transcript)) if transcript else None
        return self._session(paths, derive_seed(self._config.seed, "edit"), track, text)

    def reopen(self, folder: str | Path) -> Session:
        """Go on with a session that `Session.save` wrote. The folder changes only if the session is saved again."""
        earlier, folder = saved.read(Path(folder)), Path(folder)
        paths = []
        for name in earlier.input_hashes:
            if not (path := kept_inputs.kept(folder, name)):
                raise InputError(f"{folder} has lost its copy of {name}")
            paths.append(path)
        originals = [Path(file_name(path)) for path in earlier.originals]
        # If they have moved, a cut list names the folder's copies. A name alone is that of a file that was uploaded.
        is_there = (os.path.isfile(path) or not path.is_absolute() for path in originals)  # noqa: PTH113 (never raises)
        originals = originals if len(originals) == len(paths) and all(is_there) else []
        session = self._session(
            paths, earlier.seed, earlier.track, kept_inputs.kept_transcript(folder), originals, earlier.defaults
        )
        session.take_over(folder, earlier)
        return session

    def resume(self, run_folder: str | Path, id: str | None = None) -> Session:
        """Carry on from an item of a run, with its originals, its plan and its history. The run does not change.

        `id` names the item, if the run has several.
        """
        item = finished_item.read(Path(run_folder), id)
        earlier, text = item.session, kept_inputs.kept_transcript(item.folder)
        session = self._session(item.copies, earlier.seed, earlier.track, text, item.originals, item.defaults)
        session.take_over(item.folder, earlier)
        return session

    def close(self) -> None:
        """Stop the models, and delete the working files of every session. Export or save before this."""
        self._stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _session(
        self,
        paths: Sequence[Path],
        seed: int,
        track: int | None,
        transcript: str | None,
        originals: Sequence[Path] = (),
        defaults: Defaults | None = None,
    ) -> Session:
        config, servers = self._config, self._servers
        if defaults:
            config = config.model_copy(update={"defaults": defaults})
        trace = self._stack.enter_context(Trace(self._new_folder(), Meter(config.budgets), sharing=True))

        def started(start: Callable[[], Started]) -> Started:
            """Wait for models to start. If the call is cancelled, they go on starting, and are there for the next."""
            self._starting = done = self._starter.submit(start)
            while not wait([done], CANCEL_POLL_S).done:
                session.stop_if_cancelled()
            return done.result()

        def context_of(models: Models) -> Context:
            models = replace(models, start_worker=lambda role: started(partial(servers.worker, role)))
            context = models.context(config, seed, trace, for_submission=False)
            return context.transcribed(inputs.clips["audio1"], transcript)

        def planner(renderer: Renderer) -> Planner:
            with renderer.meter.paused():
                models = started(servers.start_all)
            if not renderer.context.backends.translator:  # The session was opened before the planner was up.
                renderer.context = inputs.informing(context_of(models))
            assert models.planner
            return models.planner(renderer)

        inputs = read_inputs(paths, trace, track, originals)
        kept_inputs.keep_transcript(trace.folder, transcript, paths[0])
        for note in inputs.notes:
            logging.getLogger("agent").warning("%s", note)
        context = context_of(servers.models)
        session = Session(inputs.clips, context, trace.meter, planner, trace, inputs, not config.keep_attempt)
        return session

    def _stop_servers(self) -> None:
        """Stop them now, or else as soon as a start that was cancelled has ended."""
        if self._starting and not self._starting.done():
            self._starter.submit(self._servers.close)
        else:
            self._servers.close()
        self._starter.stop()

    def _new_folder(self) -> Path:
        if not self._folder.exists():
            raise InputError("this editor is closed")
        return Path(tempfile.mkdtemp(dir=self._folder))

    def _as_file(self, audio: Audio, rate_hz: int | None) -> Path:
        """Return the audio's path. An array is written out, so that it is limited and saved like a file."""
        if not isinstance(audio, np.ndarray):
            return Path(file_name(str(audio)))
        if not rate_hz or rate_hz < 0:
            raise InputError("an array needs its sample rate: give rate_hz")
        if audio.dtype.kind != "f" or not np.isfinite(audio).all():
            raise InputError("an array must hold finite floats, with full scale at 1.0")
        samples = np.atleast_2d(audio.T)
        if samples.ndim > 2 or len(samples) > reading.MAX_CHANNELS or not samples.size:
            raise InputError(
                f"an array of shape {audio.shape} is not (frames,) or (frames, channels), "
                f"with at most {reading.MAX_CHANNELS} channels"
            )
        path = self._new_folder() / "array.wav"
        writing.write_float(Clip(np.array(samples), rate_hz), path)
        return path
