"""Resolve a target to where it is heard. Routes and measures take that value, and never read a name again."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from agent.render import Rendering
from tools.audio.spans import Span, union
from tools.audio.take import Take
from tools.context import Context
from tools.errors import ToolError
from tools.locate import step_layers
from tools.locate.locator import Locator
from tools.scene import music
from tools.scene.scene import Scene
from tools.scene.target import Place, Target
from tools.sources import overlaps


class Located(NamedTuple):
    target: Target
    track: str
    spans: list[Span]
    stem: str | None = None  # the sound that a separator would be asked for, which is None for speech and times
    overlaps: str | None = None  # what else sounds there, and adds to its level
    doubt: str | None = None  # why it may be the wrong thing, or None if it is certain

    @property
    def is_layer(self) -> bool:
        return bool(self.overlaps and (self.target.step or not self.target.content))


@dataclass(frozen=True)
class Resolver:
    """A resolver finds targets in `tracks`, which are what a round starts from."""

    before: Rendering
    tracks: dict[str, Take]
    context: Context
    _known: dict[str, list[Located]] = field(default_factory=dict)

    @classmethod
    def of(cls, before: Rendering, context: Context) -> "Resolver":
        """A round starts from every input at first, and later from the previous result."""
        is_edited = bool(before.workspace.products)
        return cls(before, {before.plan.output: before.output} if is_edited else before.workspace.originals, context)

    @property
    def inputs(self) -> list[str]:
        return list(self.before.workspace.originals)

    def locate(self, target: Target) -> list[Located]:
        """Return the target in each track that has it. Raise `ToolError` if none does."""
        key = target.model_dump_json(exclude_none=True)
        if key not in self._known:
            found, errors = [], []
            for track in self.tracks:
                try:
                    if target.input in (track, None) or target.input not in self.tracks:
                        found.append(self._located(track, target))
                except ToolError as error:
                    errors.append(error)
            if not found:
                raise errors[0]
            self._known[key] = found
        return self._known[key]

    def length_s(self, target: Target) -> float:
        first = self.locate(target)[0]
        return sum(span.frames for span in first.spans) / self.tracks[first.track].clip.rate_hz

    def points(self, place: Place, tracks: Sequence[str]) -> tuple[str, list[int]]:
        """Return the first of those tracks that has the place, and the place's frames in it."""
        errors = [ToolError(f"there is no audio to put it in {place.described}")]
        for track in tracks:
            try:
                return track, self.locator(track).points(place)
            except ToolError as error:
                errors.append(error)
        raise errors[-1]

    def scene(self, track: str) -> Scene:
        return self.locator(track).scenes()[0]

    def material(self, target: Target) -> Take:
        return self.locator(next(iter(self.tracks))).material(target)

    def locator(self, track: str, source: Target | None = None) -> Locator:
        take = self.tracks[track]
        return Locator(self.before.workspace, track, take, take, {}, listen=self.context.scene, source=source)

    def _located(self, track: str, target: Target) -> Located:
        locator, scene = self.locator(track, target), self.context.scene(self.tracks[track].clip)
        spans, others, doubt = locator.spans(target), None, "; ".join(locator.doubts) or None
        if step_layers.name_of(locator, target):
            others = overlaps.OTHER_SOUND
        elif step_layers.speaker_of(locator, target):
            others = overlaps.ANOTHER_VOICE
        elif target.content and target.each != "pause":
            others = overlaps.alongside(scene, target, spans)
        if target.section and (target.section != "chorus" or not music.form_of(scene).is_plain):
            doubt = f"only a listener can tell whether the right part was taken for the {target.section}"
        return Located(target, track, spans, overlaps.sound_of(target), others, doubt)


def spans_in(track: str, found: Sequence[Located]) -> list[Span]:
    return union(span for each in found if each.track == track for span in each.spans)
