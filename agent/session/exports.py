"""Write the things that a session can deliver. Each way returns notes on what the file lacks."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from agent import privacy
from agent.render import Rendering
from agent.session import subtitles
from agent.session.inputs import Inputs
from tools.audio.take import Take
from tools.context import Context
from tools.errors import InputError, readable
from tools.media import cut_list, delivery, writing
from tools.media.export_checks import Delivered
from tools.storage import write_text

Kind = Literal["media", "subtitles", "cut list", "plan"]


@dataclass(frozen=True)
class Exports:
    rendering: Rendering
    files: Inputs
    context: Context

    def write(self, kind: Kind, path: Path) -> list[str]:
        ways = {"media": self._media_noted, "subtitles": self.subtitles, "cut list": self.cut_list, "plan": self.plan}
        return ways[kind](path)

    def media(self, path: Path, take: Take | None = None, replaceable: Sequence[Path] = ()) -> Delivered:
        """Write the output, or else `take`, like the input that it begins with.

        Of the files beside it, only the `replaceable` ones may be written over with its other tracks.
        """
        files = self.files
        delivered = delivery.deliver(take or self.rendering.output, path, files.sources, files.protected, replaceable)
        privacy.protect_files(delivered.paths, files.protected)
        if not take and (unused := self._unused_inputs()):
            # Whoever gives several files and gets the first alone most likely wanted the same edit of each.
            is_first_alone = self.rendering.plan.needed() & set(files.sources) == {"audio1"}
            (delivered.faults if is_first_alone else delivered.notes).append(unused)
        return delivered

    def subtitles(self, path: Path) -> list[str]:
        """The output is heard afresh, since an edit may have changed what is said."""
        writing.check_output(path, self.files.protected, subtitles.SUFFIXES)
        notes = subtitles.write(self.context.scene(self.rendering.output.clip), path, self.rendering.output)
        privacy.protect_files([path], self.files.protected)
        return notes

    def cut_list(self, path: Path) -> list[str]:
        files = self.files
        writing.check_output(path, files.protected, cut_list.SUFFIXES)
        originals = dict(zip(files.sources, files.originals, strict=True))
        notes = cut_list.write(self.rendering.output, path, files.sources, originals)
        privacy.protect_files([path], files.protected)
        return notes

    def plan(self, path: Path) -> list[str]:
        if path.suffix.lower() != ".json":
            raise InputError("a plan's name must end in .json")
        write_text(path, self.rendering.saved_plan.model_dump_json(indent=1))
        return []

    def _media_noted(self, path: Path) -> list[str]:
        writing.check_output(path, self.files.protected)
        delivered = self.media(path)
        clipped = [f"{delivered.clipped_samples} samples clipped in {path.name}"] if delivered.clipped_samples else []
        return [*clipped, *delivered.faults, *delivered.notes]

    def _unused_inputs(self) -> str | None:
        needed, files = self.rendering.plan.needed(), self.files
        unused = [path.name for name, path in zip(files.sources, files.originals, strict=True) if name not in needed]
        if not unused:
            return None
        return readable(
            f"nothing of {', '.join(unused)} is in the output. Files that are given together make one result; "
            "to edit each by itself, give a folder as the output"
        )
