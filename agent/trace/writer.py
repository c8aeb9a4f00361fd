"""Write an item's trace: one line for each event as it happens, with its audio beside it."""

import json
from pathlib import Path
from typing import Self

import structlog

from agent.budget import Meter
from agent.trace import audio, events, reader
from agent.trace.shared_prompts import Sharer
from tools.audio.clip import Clip
from tools.backends.client import LONG_S
from tools.events import Event
from tools.media.writing import write_float
from tools.storage import replacing

LONG_SHARE = 0.75  # of the storage budget. The rest is for the results of steps.


class Trace:
    """A `compact` trace, which is for an item of a run, stores neither a prompt nor a stretch of audio twice."""

    def __init__(self, folder: Path, meter: Meter, compact: bool = False) -> None:
        self.folder, self.meter = folder, meter
        self._sharer = Sharer(folder) if compact else None
        self._patcher = audio.Patcher(folder) if compact else None
        folder.mkdir(parents=True, exist_ok=True)
        self._file = (folder / reader.NAME).open("a", encoding="utf-8")
        processors = [structlog.processors.TimeStamper("iso", key="time"), structlog.processors.JSONRenderer(_dumps)]
        self._log = structlog.BoundLogger(structlog.WriteLogger(self._file), processors, {})  # type: ignore[arg-type]

    @property
    def closed(self) -> bool:
        return self._file.closed

    def emit(self, event: Event) -> None:
        self.meter.observe(event)
        entry = event.model_dump(mode="json")
        self._log.info(**(self._sharer.shortened(entry) if self._sharer else entry))

    def keep(self, clip: Clip) -> str:
        """Store the audio once, under its hash. Long audio is left out rather than let it end the item's budget."""
        size_bytes, budget_bytes = 4 * clip.channels * clip.frames, self.meter.budgets.storage_mb * 1e6
        if clip.duration_s > LONG_S and self.meter.totals.storage_bytes + size_bytes > LONG_SHARE * budget_bytes:
            return clip.sha256
        if not audio.find(self.folder, clip.sha256):
            self._store(clip)
        return clip.sha256

    def _store(self, clip: Clip) -> None:
        name, held = self._patcher.shortest(clip) if self._patcher else (audio.whole_name(clip.sha256), clip)
        size_bytes = 4 * held.channels * held.frames
        if self._patcher and (flac := audio.packed(clip)) and len(flac) < size_bytes:
            self.meter.spend_storage(len(flac))
            with replacing(self.folder / audio.packed_name(clip.sha256)) as draft:
                draft.write_bytes(flac)
        else:
            self.meter.spend_storage(size_bytes)
            write_float(held, self.folder / name)

    def resume(self) -> bool:
        """Take over from a process that died, and say whether it had got as far as reading an input."""
        path = self.folder / reader.NAME
        self._file.truncate(path.read_bytes().rfind(b"\n") + 1)
        earlier = reader.read(self.folder)
        for event in earlier:
            self.meter.observe(event)
        return any(isinstance(event, events.InputRead) for event in earlier)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()


def _dumps(entry: dict[str, object], **_: object) -> str:
    return json.dumps({"event": entry.pop("event"), "time": entry.pop("time"), **entry}, ensure_ascii=False)
