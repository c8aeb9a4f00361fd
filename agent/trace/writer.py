"""Write an item's trace: one line for each event as it happens, with its audio beside it."""

import json
import shutil
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Self

import structlog

from agent.budget import Meter
from agent.trace import audio, events, reader, shared_audio
from agent.trace.shared_audio import Shared
from agent.trace.shared_prompts import Sharer
from tools import cancelling
from tools.audio.clip import Clip
from tools.audio.spans import Span, complement
from tools.audio.take import Take
from tools.backends.client import LONG_S
from tools.events import Event
from tools.media.writing import write_float
from tools.storage import link_or_copy, replacing, write_text

LONG_SHARE = 0.75  # of the storage budget. The rest is for the results of steps.
LEAST_SHARED = 0.25  # A result that shares less is stored whole.


class Trace:
    """A `compact` trace, for an item of a batch, stores no prompt twice, and packs what audio it can.

    One that is `sharing` stores little more of a result than what its step changed, as all do for long audio.
    """

    def __init__(self, folder: Path, meter: Meter, compact: bool = False, sharing: bool = False) -> None:
        self.folder, self.meter = folder, meter
        self._sharer = Sharer(folder) if compact else None
        self._packs, self._shares = compact, compact or sharing
        folder.mkdir(parents=True, exist_ok=True)
        self._file = (folder / reader.NAME).open("a", encoding="utf-8")
        processors = [structlog.processors.TimeStamper("iso", key="time"), structlog.processors.JSONRenderer(_dumps)]
        self._log = structlog.BoundLogger(structlog.WriteLogger(self._file), processors, {})  # type: ignore[arg-type]

    @property
    def closed(self) -> bool:
        return self._file.closed

    def emit(self, event: Event) -> None:
        cancelling.check()  # Work that was cancelled and left behind must not write on.
        self.meter.observe(event)
        if isinstance(event, events.InputRead):
            self.meter.grow_for(event.frames, event.channels, event.rate_hz)
        entry = event.model_dump(mode="json")
        self._log.info(**(self._sharer.shortened(entry) if self._sharer else entry))

    def keep(self, clip: Clip) -> str:
        """Store the audio once, under its hash. Long audio is left out rather than let it end the item's budget."""
        size_bytes, budget_bytes = 4 * clip.channels * clip.frames, self.meter.budgets.storage_mb * 1e6
        if clip.duration_s > LONG_S and self.meter.totals.storage_bytes + size_bytes > LONG_SHARE * budget_bytes:
            return clip.sha256
        if not self.holds(clip.sha256):
            self._store(clip, audio.name(clip.sha256, ""))
        return clip.sha256

    def holds(self, sha256: str) -> bool:
        return audio.find(self.folder, sha256) is not None

    def keep_result(self, take: Take, bases: Sequence[Take], most_new_s: float = LONG_S) -> bool:
        """Store a step's result, unless more than `most_new_s` of it is in none of the stored `bases`.

        If its peaks were limited, it is stored as it was before that too, since later steps go on from there.
        """
        bases = [base for each in bases for base in (each.with_headroom, each)]
        if take.unlimited and not self._keep_take(take.unlimited, bases, most_new_s):
            return False
        return self._keep_take(take, [*filter(None, [take.unlimited]), *bases], most_new_s)

    def _keep_take(self, take: Take, bases: Sequence[Take], most_new_s: float) -> bool:
        clip = take.clip
        if self.holds(clip.sha256):
            return True
        stored = {
            base.clip.sha256: base for base in bases if (self._shares or clip.is_long) and self.holds(base.clip.sha256)
        }
        shared: list[Shared] = []
        for base in stored.values():
            shared = shared_audio.between(take, base)
            if sum(each.span.frames for each in shared) >= LEAST_SHARED * clip.frames:
                break
            shared = []
        new = complement([each.span for each in shared], clip.frames)
        if sum(span.frames for span in new) > most_new_s * clip.rate_hz:
            return False
        if shared:
            self._store_listed(clip, new, shared, audio.stretches(self.folder, base.clip.sha256))
        else:
            self._store(clip, audio.name(clip.sha256, ""))
        return True

    def _store_listed(self, clip: Clip, new: list[Span], shared: list[Shared], base: list[audio.Stretch]) -> None:
        by_span = {span: audio.within(base, span.shifted(offset)) for span, offset in shared}
        if new:
            path = self._store(clip.gathered(new), audio.name(clip.sha256, audio.NEW))
            ends = accumulate(span.frames for span in new)
            by_span |= {s: [audio.Stretch(path, Span(end - s.frames, end))] for s, end in zip(new, ends, strict=True)}
        listed = [(each.path.name, each.span.start, each.span.end) for s in sorted(by_span) for each in by_span[s]]
        write_text(self.folder / audio.name(clip.sha256, ".json"), audio.Listing(stretches=listed).model_dump_json())

    def _store(self, clip: Clip, stem: str) -> Path:
        size_bytes = 4 * clip.channels * clip.frames
        if self._packs and (flac := audio.packed(clip)) and len(flac) < size_bytes:
            self.meter.spend_storage(len(flac))
            with replacing(path := self.folder / f"{stem}.flac") as draft:
                draft.write_bytes(flac)
        else:
            self.meter.spend_storage(size_bytes)
            write_float(clip, path := self.folder / f"{stem}.wav")
        return path

    def take_over(self, folder: Path) -> None:
        """Bring in the audio and the traces of earlier work, so that this folder is whole without that one."""
        for path in folder.iterdir():
            if is_stored_work(path):
                link_or_copy(path, self.folder / path.name)
        if (folder / "result.json").exists():  # An item's trace has ended, while a session's goes on.
            number = len(list(self.folder.glob(reader.EARLIER))) + 1
            shutil.copy(folder / reader.NAME, self.folder / reader.EARLIER.replace("*", f"{number:06}"))
        else:
            self._file.writelines(line.decode(errors="replace") for _, line in reader.lines(folder))
            self._file.flush()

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


def is_stored_work(path: Path) -> bool:
    """Return whether the file is audio or an earlier trace. Neither ever changes, so folders can share it."""
    return bool(audio.NAME.fullmatch(path.name)) or path.match(reader.EARLIER)


def _dumps(entry: dict[str, object], **_: object) -> str:
    return json.dumps({"event": entry.pop("event"), "time": entry.pop("time"), **entry}, ensure_ascii=False)
