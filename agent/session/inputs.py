"""Read the files that a session edits."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from agent.trace import inputs as kept_inputs
from agent.trace.events import InputRead
from agent.trace.writer import Trace
from tools.audio import threads
from tools.audio.clip import Clip
from tools.context import Context
from tools.errors import InputError, readable
from tools.media import delivery, reading
from tools.media.reading import Source


@dataclass(frozen=True)
class Inputs:
    """The inputs are named audio1, audio2 and so on. Their `sources` are the trace's copies, if there is a trace."""

    paths: Sequence[Path] = ()
    track: int | None = None
    clips: dict[str, Clip] = field(default_factory=dict)
    sources: dict[str, Source] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # what was left out or patched, each with its file's name
    originals: Sequence[Path] = ()  # the user's own files, of which `paths` may be a run's copies

    @property
    def protected(self) -> list[Path]:
        """Return the files that no output may replace."""
        return [*self.paths, *self.originals]

    def only(self, names: Collection[str]) -> "Inputs":
        numbers = [number for number, name in enumerate(self.sources) if name in names]
        return replace(
            self,
            paths=[self.paths[number] for number in numbers],
            clips={name: clip for name, clip in self.clips.items() if name in names},
            sources={name: source for name, source in self.sources.items() if name in names},
            originals=[self.originals[number] for number in numbers],
        )

    def joined(self, later: "Inputs") -> "Inputs":
        paths, originals = [*self.paths, *later.paths], [*self.originals, *later.originals]
        clips, sources = self.clips | later.clips, self.sources | later.sources
        return replace(self, paths=paths, clips=clips, sources=sources, originals=originals)

    def informing(self, context: Context) -> Context:
        """Return the context with what the tools must know of the files, besides their samples."""
        if not self.sources:
            return context
        layout, chapters = self.sources["audio1"].layout, partial(delivery.carried_chapters, self.sources)
        return replace(context, layout=layout, other_tracks=self._other_tracks, chapters=chapters)

    def _other_tracks(self, name: str) -> Iterator[Clip]:
        source = self.sources[name]
        for number in (number for number in range(1, source.tracks + 1) if number != source.track):
            with suppress(InputError):  # It cannot be delivered either.
                yield reading.load(source.path, number)[0]


def read_inputs(
    paths: Sequence[Path],
    trace: Trace | None,
    track: int | None = None,
    originals: Sequence[Path] = (),
    first_number: int = 1,
) -> Inputs:
    """Read the files, taking `track` from each that has several. A trace gets its own copy of each file."""
    if track is not None and (type(track) is not int or track < 1):
        raise InputError("a track is a whole number, counted from 1")
    loaded = [reading.load(path, track) for path in paths]
    if track and all(source.tracks < track for _, source in loaded):
        raise InputError(f"{paths[0]} has no audio track {track}; it has only one")
    inputs = Inputs(
        [path.absolute() for path in paths], track, originals=originals or [path.absolute() for path in paths]
    )
    for number, (clip, source) in enumerate(loaded, 1):
        name, notes = f"audio{first_number + number - 1}", list(source.notes)
        inputs.notes.extend(f"{readable(inputs.originals[number - 1].name)}: {note}" for note in notes)
        if trace:
            keep = partial(kept_inputs.keep, trace.folder, name, source.path)
            copy = threads.alongside(partial(getattr, clip, "sha256"), keep) if clip.is_long else keep()
            source = replace(source, path=copy)
            shape = {"rate_hz": clip.rate_hz, "channels": clip.channels, "frames": clip.frames}
            chosen = source.track if source.tracks > 1 else None
            trace.emit(InputRead(name=name, sha256=clip.sha256, track=chosen, notes=notes, **shape))
        inputs.clips[name], inputs.sources[name] = clip, source
    return inputs
