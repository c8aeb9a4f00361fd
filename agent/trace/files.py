"""Read the audio that a run keeps, checking each file against the hash in its trace."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from agent import migrations
from agent.trace import audio, inputs
from agent.trace.events import InputRead
from tools.audio.clip import Clip
from tools.errors import AgentError, InputError
from tools.media import reading


class Differs(AgentError):
    """What is here, or what was rendered now, is not what the trace records."""


class NotKept(AgentError):
    """The run did not keep something that a replay needs, so nothing can be said either way."""


@dataclass(frozen=True)
class Files:
    folder: Path  # the item's folder
    originals: Sequence[Path]
    long: bool = False  # the item had audio so long that a model's reply may not have been stored

    def artifact(self, sha256: str, what: str, interleaved: bool = False) -> Clip:
        if not (path := audio.find(self.folder, sha256)):
            if self.long and not what.startswith("the result"):
                raise NotKept(f"{what} was over 300 s, and the run did not store it. Use --rerun-models")
            raise Differs(f"missing artifact: {audio.name(sha256)}, {what}")
        try:
            clip = audio.read(self.folder, sha256, interleaved)
        except FileNotFoundError as error:
            raise Differs(f"missing artifact: {error}, without which {what} is not whole") from error
        except audio.Unreadable as error:
            raise Differs(f"changed artifact: {path.name}, {what}, cannot be read") from error
        if clip.sha256 != sha256:
            raise Differs(f"changed artifact: {path.name}, {what}")
        return clip

    def input_path(self, name: str) -> Path | None:
        """Return the path of the item's own copy of an input, or else of the original."""
        originals = {f"audio{number}": path for number, path in enumerate(self.originals, 1)}
        path = inputs.kept(self.folder, name) or originals.get(name)
        return path if path and os.path.isfile(path) else None  # noqa: PTH113 (never raises)

    def input(self, read: InputRead, copied: bool, may_differ: bool = False) -> tuple[Clip, reading.Source]:
        """Read an input and check its hash. `copied` says that the run made a copy of it.

        With `may_differ`, the caller checks one that another release may have decoded otherwise.
        """
        if not (path := self.input_path(read.name)):
            if copied:
                raise Differs(f"missing input: the copy of {read.name} is gone, and so is the original")
            names = ", ".join(PureWindowsPath(each).name for each in self.originals)
            raise NotKept(f"the run has no copy of its inputs ({names}), and they moved. Give its manifest as --input")
        try:
            clip, source = reading.load(path, read.track)
        except InputError as error:
            raise Differs(f"changed input: {read.name}, {error}") from error
        if clip.sha256 != read.sha256 and not (may_differ and migrations.may_decode_otherwise(path)):
            raise Differs(f"changed input: {read.name}, {path.name if path.parent == self.folder else path}")
        return clip, source
