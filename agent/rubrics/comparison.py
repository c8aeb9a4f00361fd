"""Compare the audio before and after a round, and find where each line of a rubric points in it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from agent.render import Rendering
from agent.rubrics.fates import Fate
from agent.rubrics.lines import ADDING, Line, Rubric
from agent.step import StepRun
from tools.audio.spans import Span, complement, intersection, union
from tools.audio.take import Take
from tools.context import Context
from tools.errors import ToolError
from tools.scene.locator import Locator
from tools.scene.scene import Scene
from tools.scene.target import Place, Target
from tools.sources import overlaps, step_layers


class Region(NamedTuple):
    """A region is where a target lies. `shared_with` names any other sound there, which adds to its level."""

    track: str
    spans: list[Span]
    target: Target
    shared_with: str | None = None


@dataclass(frozen=True)
class Comparison:
    rubric: Rubric
    round: int
    before: Rendering
    after: Rendering
    context: Context

    @property
    def output(self) -> Take:
        return self.after.output

    @property
    def runs(self) -> list[StepRun]:
        """Return the steps that this round added and that ran."""
        return [run for run in self.after.runs if run.step.round == self.round and not run.error]

    @cached_property
    def tracks(self) -> dict[str, Take]:
        """Return what the output is compared with: every input at first, and later the previous result.

        Where steps should be undone, it is that result without them.
        """
        name = self.before.plan.output
        if not self.before.workspace.products:
            return self.before.workspace.originals
        if not any(line.steps for line in self.rubric.lines):
            return {name: self.before.output}
        if not self.runs:
            return {self.after.plan.output: self.output}
        return {self.runs[0].step.on: self.after.workspace.clocks.get(self.runs[0].step.on, self.before.output)}

    def regions(self, line: Line) -> list[Region]:
        """Return the regions of a line's targets. Raise `ToolError` if one is not found."""
        if line.id not in self._regions:
            self._regions[line.id] = [region for target in line.targets for region in self.located(target)]
        return self._regions[line.id]

    def found(self, line: Line) -> list[Region]:
        with suppress(ToolError):
            return self.regions(line)
        return []

    def located(self, target: Target) -> list[Region]:
        regions, errors = [], []
        for track in self.tracks:
            try:
                if target.input in (track, None) or target.input not in self.tracks:
                    spans = self._locator(track, target).spans(target)
                    regions.append(Region(track, spans, target, self._shared_with(track, target, spans)))
            except ToolError as error:
                errors.append(error)
        if not regions:
            raise errors[0]
        return regions

    def points(self, place: Place, tracks: Sequence[str]) -> tuple[str, list[int]]:
        """Return the first of those tracks that has the place, and the place's frames in it."""
        errors = [ToolError(f"there is no audio to put it in {place.described}")]
        for track in tracks:
            try:
                return track, self._locator(track).points(place)
            except ToolError as error:
                errors.append(error)
        raise errors[-1]

    def scene(self, track: str) -> Scene:
        return self._locator(track).scenes()[0]

    def fate(self, track: str, spans: Sequence[Span]) -> Fate:
        return Fate(self.tracks[track], spans, self.output)

    def fates(self, line: Line) -> list[Fate]:
        """Return a fate for each occurrence of the line's targets, without what other lines take away."""
        kept = [
            (region.track, self.staying(region.track, [span])) for region in self.regions(line) for span in region.spans
        ]
        return [self.fate(track, spans) for track, spans in kept if spans]

    def staying(self, track: str, spans: Sequence[Span]) -> list[Span]:
        return intersection(spans, complement(self.going[track], self.tracks[track].clip.frames))

    @cached_property
    def going(self) -> dict[str, list[Span]]:
        """Return the spans of each track in which the rubric lets all sound go."""
        going: dict[str, list[Span]] = {track: [] for track in self.tracks}
        alone = [region for line in self.rubric.lines if line.kind == "isolated" for region in self.found(line)]
        for track, take in self.tracks.items():
            if alone and track not in self.materials:
                going[track] += complement(self.spans_in(track, alone), take.clip.frames)
        for line in self.rubric.lines:
            if line.kind in ("removed", "muted", "replaced", "bleeped"):
                for region in self.found(line):
                    going[region.track] += [] if region.shared_with else region.spans
        return {track: union(spans) for track, spans in going.items()}

    @staticmethod
    def spans_in(track: str, regions: Sequence[Region]) -> list[Span]:
        return union(span for region in regions if region.track == track for span in region.spans)

    @cached_property
    def materials(self) -> set[str]:
        """Return the inputs that only serve the edit of another, as what is added or as a model to match."""
        added = [each for line in self.rubric.lines if line.kind in ADDING for each in line.targets]
        models = [line.like for line in self.rubric.lines if line.like]
        return {each.input for each in [*added, *models] if each.input and len(self.tracks) > 1}

    @property
    def bases(self) -> list[str]:
        return [track for track in self.tracks if track not in self.materials]

    def material(self, target: Target) -> Take:
        return self._locator(next(iter(self.tracks))).material(target)

    @cached_property
    def new_spans(self) -> list[Span]:
        """Return where the output holds audio that this round brought in."""
        old = {piece.origin.source for take in self.tracks.values() for piece in take.pieces}
        return union(piece.span for piece in self.output.pieces if piece.origin.source not in old)

    @cached_property
    def _regions(self) -> dict[str, list[Region]]:
        return {}

    def _locator(self, track: str, source: Target | None = None) -> Locator:
        take, workspace = self.tracks[track], self.before.workspace
        return Locator(workspace, track, take, take, {}, listen=self.context.scene, source=source)

    def _shared_with(self, track: str, target: Target, spans: Sequence[Span]) -> str | None:
        if step_layers.holder(self.before.workspace, target):
            return overlaps.OTHER_SOUND
        if not target.content or target.each == "pause":
            return None
        return overlaps.alongside(self.context.scene(self.tracks[track].clip), target, spans)
