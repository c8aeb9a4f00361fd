"""Write the things that a session can deliver. Each way returns notes on what the file lacks."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from agent import privacy
from agent.render import Rendering
from agent.session import subtitles
from agent.session.inputs import Inputs
from agent.session.transcript import Transcript
from tools.audio.take import Take
from tools.context import Context
from tools.errors import InputError, readable
from tools.media import cut_list, delivery, several_files, writing
from tools.media.export_checks import Delivered
from tools.media.extras import Extras
from tools.storage import write_text

Kind = Literal["media", "subtitles", "cut list", "plan"]
_CUTS = ("cut", "trim", "remove_silence", "pause")


@dataclass(frozen=True)
class Exports:
    rendering: Rendering
    files: Inputs
    context: Context
    transcript: Transcript = field(default_factory=Transcript)

    def write(self, kind: Kind, path: Path) -> list[str]:
        ways = {"media": self._media_noted, "subtitles": self.subtitles, "cut list": self.cut_list, "plan": self.plan}
        return ways[kind](path)

    def media(self, path: Path, take: Take | None = None, replaceable: Sequence[Path] = ()) -> Delivered:
        """Write the output, or else `take`, like the input that it begins with.

        Of the files beside it, only the `replaceable` ones may be written over with its other tracks or its parts.
        """
        files, extras = self.files, Extras() if take else self.rendering.extras
        given = take or self.rendering.output, path, files.sources, files.protected, replaceable, extras
        delivered = several_files.deliver(*given) if extras.files else delivery.deliver(*given)
        if extras.files:
            (delivered.faults if extras.files_only else delivered.notes).extend(self._effects_not_in_files())
        privacy.protect_files(delivered.paths, files.protected)
        if not take and (unused := self._unused_inputs()):
            # Whoever gives several files and gets the first alone most likely wanted the same edit of each.
            is_first_alone = self.rendering.plan.needed() & set(files.sources) == {"audio1"}
            (delivered.faults if is_first_alone else delivered.notes).append(unused)
        return delivered

    def subtitles(self, path: Path) -> list[str]:
        writing.check_output(path, self.files.protected, subtitles.SUFFIXES)
        notes = subtitles.write(self.transcript, self.rendering, self.context, path)
        privacy.protect_files([path], self.files.protected)
        return notes

    def cut_list(self, path: Path) -> list[str]:
        files = self.files
        writing.check_output(path, files.protected, cut_list.SUFFIXES)
        originals = dict(zip(files.sources, files.originals, strict=True))
        take, made = self.rendering.output, self.rendering.extras.chapters
        chapters = delivery.carried_chapters(files.sources, take) if made is None else made
        notes = cut_list.write(take, path, files.sources, originals, files.clips, chapters)
        privacy.protect_files([path], files.protected)
        return notes

    def plan(self, path: Path) -> list[str]:
        if path.suffix.lower() != ".json":
            raise InputError("a plan's name must end in .json")
        write_text(path, self.rendering.saved_plan.model_dump_json(indent=1))
        return []

    def checked_media(self, path: Path) -> Delivered:
        writing.check_output(path, self.files.protected)
        return self.media(path)

    def _media_noted(self, path: Path) -> list[str]:
        delivered = self.checked_media(path)
        parts = readable(", ".join(each.name for each in delivered.paths))
        return [*delivered.remarks, *([] if path in delivered.paths else [f"the result is split, and is in {parts}"])]

    def _effects_not_in_files(self) -> list[str]:
        """Stems and tracks follow the later cuts, but they are not mixed again after a later effect."""
        made = [(run.step, run.product) for run in self.rendering.runs if run.product]
        last = max(number for number, (_, own) in enumerate(made) if own.extras and own.extras.files)
        if not any(file.clip for file in self.rendering.extras.files):
            return []
        later = dict.fromkeys(step.tool for step, own in made[last + 1 :] if not (own.extras or step.tool in _CUTS))
        return [f"the stems or tracks follow only the timing of what came later: {', '.join(later)}"] if later else []

    def _unused_inputs(self) -> str | None:
        needed, files = self.rendering.plan.needed(), self.files
        unused = [path.name for name, path in zip(files.sources, files.originals, strict=True) if name not in needed]
        if not unused:
            return None
        return readable(
            f"nothing of {', '.join(unused)} is in the output. Files that are given together make one result; "
            "to edit each by itself, give a folder as the output"
        )
