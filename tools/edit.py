"""`Edit` is a tool's view of its step, and the one path by which an effect reaches a target."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Literal

from tools.audio import splice, timemap
from tools.audio.ambience import ambience
from tools.audio.clip import Clip
from tools.audio.spans import Span, complement, describe, intersection, overlapping, union
from tools.audio.splice import Effect
from tools.audio.take import Hidden, Take
from tools.context import Context
from tools.errors import ToolError
from tools.locate.locator import Locator
from tools.media.reading import MAX_SAMPLES
from tools.result import Check, Comparison, Result
from tools.scene.listing import quoted
from tools.scene.scene import Scene
from tools.scene.target import Place, Target
from tools.scene.workspace import Layer, Product
from tools.text.descriptions import names_silence, names_speech

Strength = Literal["slight", "strong"]
STRENGTHS = {"slight": 0.55, None: 1.0, "strong": 1.6}
INPUT = "@input"
_WIDEBAND_HZ = 16_000


class Edit:
    """Time maps in here point at the step's own inputs; `product` traces them back to the originals."""

    def __init__(self, step_id: str, locator: Locator, context: Context, scale: float = 1) -> None:
        self.step_id, self.locator, self.context, self.scale = step_id, locator, context, scale
        self.defaults = context.defaults
        self.clip = self.mix = locator.take.clip
        self.take = Take.of(self.clip, INPUT)
        self.sources = {INPUT: locator.take}
        self._inputs: dict[str, str] = {}  # for a source that was taken from another input, the name of that input

    def on_stem(self, stem: Clip) -> "Edit":
        """Return the same step with one separated source as its audio. Targets are still found in the mix."""
        other = copy(self)
        other.clip, other.take = stem, Take.of(stem, INPUT)
        return other

    @property
    def scene(self) -> Scene:
        """Return the scene of the step's input, carried over from the original so that nothing is heard twice."""
        return self.locator.scenes()[0]

    @property
    def separated(self) -> bool:
        return self.clip is not self.mix

    def spans(self, target: Target | None) -> list[Span]:
        spans = self.locator.spans(target)
        if target and _is_pauses(target):
            spans = intersection(spans, complement(self.busy_elsewhere, self.clip.frames))
            if not spans:
                raise ToolError("another track of the file is heard in each of those pauses")
        return spans

    def kept_spans(self, target: Target | None) -> list[Span]:
        """Return the spans to keep when the rest is cut away. All speech includes that on the file's other tracks."""
        return union([*self.spans(target), *(self.busy_elsewhere if _is_all_speech(target) else ())])

    @property
    def busy_elsewhere(self) -> list[Span]:
        return self.context.busy_elsewhere(self.locator.take, self.locator.workspace.originals)

    def points(self, place: Place, spacing_frames: int = 0) -> list[int]:
        return self.locator.points(place, spacing_frames)

    def drawing_on(self, target: Target, found: Take, beside_input: bool) -> Take:
        """Make the audio that was found for a target a source of this step. What is held twice is marked as a copy."""
        name = f"@{len(self.sources)}"
        take = Take.of(found.clip, name)
        held = [source for key, source in self.sources.items() if beside_input or key != INPUT]
        twice = any(timemap.spans_of(source.pieces, (piece.origin for piece in found.pieces)) for source in held)
        whole = self.locator.workspace.product(target.step).take if target.step else self.locator.within(target).take
        if target.part != "removed":
            found = replace(found, erased=whole.erased, hidden=whole.hidden, allowed_peak=whole.allowed_peak)
        self.sources[name] = found
        if target.input in self.locator.workspace.originals and target.input != self.locator.track:
            self._inputs[name] = target.input
        return take.copied(f"{self.step_id}{name}") if twice else take

    def layers(self, placed: Sequence[tuple[int, Take]], together: Layer) -> dict[str, Layer]:
        """Return what was laid over the audio as this step's layer, and as a layer for each input that it holds."""
        by_input: dict[str | None, list[tuple[int, Take]]] = {}
        for start, take in placed:
            by_input.setdefault(self._inputs.get(take.pieces[0].origin.source), []).append((start, take))

        def alone(own: list[tuple[int, Take]]) -> Layer:
            if len(own) == 1:
                return Layer(own[0][0], own[0][1].clip)
            silence = self.made(together.clip.silence(together.start + together.clip.frames))
            return Layer(0, splice.overlaid(silence, own).clip)

        inputs = {name: alone(own) if len(by_input) > 1 else together for name, own in by_input.items() if name}
        return {self.step_id: together} | inputs

    def widen_for(self, *added: Clip) -> None:
        """Give telephone audio the rate and channels of what is added to it, which would otherwise be as dull."""
        rate_hz, old = max(clip.rate_hz for clip in added), self.locator.take
        if self.defaults.keep_timeline or not self.clip.rate_hz < _WIDEBAND_HZ <= rate_hz:
            return
        channels = max(clip.channels for clip in (self.clip, *added))
        self.allow(self.clip.duration_s * rate_hz, self.clip.silence(1).converted(rate_hz, channels))
        new = old.converted(rate_hz, channels)
        self.sources[INPUT] = replace(old, clip=new.clip, pieces=new.pieces, footprint=new.footprint, unlimited=None)
        self.locator = replace(self.locator, take=self.sources[INPUT])
        self.clip = self.mix = new.clip
        self.take = Take.of(self.clip, INPUT)

    def made(self, clip: Clip, number: int = 0) -> Take:
        """Wrap audio that this step creates as a take."""
        return Take.of(clip, f"{self.step_id}#{number}").touched()

    def ambience(self, near: Span, frames: int) -> Clip:
        # A separated source leaves the room tone in the rest of the mix, and the whole audio has none around it.
        if self.separated or near == self.clip.whole:
            return self.clip.silence(frames)
        return ambience(self.clip, near, frames, self.context.seed + near.start)

    def amount(self, stated: float | None, default: float, strength: Strength | None) -> float:
        """Return the stated amount, or else the default at that strength, scaled by any later adjustment."""
        return self.scale * (default * STRENGTHS[strength] if stated is None else stated)

    def where(self, spans: Sequence[Span]) -> str:
        return "the whole audio" if list(spans) == [self.clip.whole] else describe(spans, self.clip.rate_hz)

    def named(self, target: Target, spans: Sequence[Span]) -> str:
        """Describe what a target names, and where it was found."""
        if target.name or target.any_of:
            return f"{target.described}: {self.where(spans)}"
        keys = target.content.model_dump(exclude_none=True) if target.content else {}
        names = [
            quoted(value) if key in ("words", "sound") else value if key == "each" else f"{key} {value}"
            for key, value in keys.items()
        ]
        return f"{', '.join(names) or 'a part'}: {self.where(spans)}"

    def allow(self, frames: float, like: Clip | None = None) -> None:
        """Refuse an output past the limits before any memory is spent on it. `like` has its rate and channels."""
        like = like or self.clip
        duration_s = frames / like.rate_hz
        limit_s = max(self.context.max_output_s, self.clip.duration_s)
        if duration_s > limit_s:
            raise ToolError(f"the result would last {duration_s:.0f} s; the limit is {self.context.max_output_s:.0f} s")
        if frames * like.channels > MAX_SAMPLES:
            raise ToolError(
                f"the result would hold {frames * like.channels:,.0f} samples; the limit is {MAX_SAMPLES:,}"
            )

    def lengthened(self, frames: int) -> Take:
        """Return the input, padded with silence to `frames`."""
        if frames <= self.clip.frames:
            return self.take
        self.allow(frames)
        return splice.join([self.take, self.made(self.clip.silence(frames - self.clip.frames))])

    def process(
        self,
        spans: Sequence[Span],
        effect: Effect,
        comparison: Comparison,
        summary: str,
        tail_s: float = 0,
        fade_s: float = splice.FADE_S,
        lag_s: float = 0,
    ) -> Result:
        """Apply an effect that keeps the length. A tail may ring past the end only if the timeline is free.

        The comparison is given the spans without their fades, and `lag_s` of what follows each.
        """
        spans = union(spans)
        if tail_s:
            end = 0 if self.defaults.keep_timeline else spans[-1].end + self.clip.to_frames(tail_s)
            take = splice.rung(self.lengthened(end), spans, effect, tail_s)
        else:
            changes = ((span, effect(self.clip[span])) for span in spans)
            take = splice.overwritten(self.take, changes, fade_s)
        fade = self.clip.to_frames(fade_s)
        cores = [Span(s.start + fade, s.end - fade) if s.frames > 4 * fade else s for s in spans]
        cores = union(Span(s.start, min(s.end + self.clip.to_frames(lag_s), self.clip.frames)) for s in cores)

        def claim(output: Clip) -> Check:
            return comparison(self.clip.gathered(cores), output.gathered(cores))

        return Result(take, f"{summary}: {self.where(spans)}", [claim], spans)

    def product(self, result: Result) -> Product:
        changed = result.take.footprint if result.changed is None else tuple(result.changed)
        removed, added = (stem and self._traced(stem) for stem in (result.removed, result.added))
        erased = [anchor for source in self.sources.values() for anchor in source.erased]
        erased += [anchor for span in result.erased for anchor in timemap.anchors_of(self.locator.take.pieces, span)]
        hidden = [each for source in self.sources.values() for each in source.hidden]
        for span, words in result.hidden:
            pieces = timemap.sliced(self.locator.take.pieces, span)
            hidden += [Hidden(piece.origin, words, not result.speaks_over_hidden) for piece in pieces]
        take = replace(
            self._traced(result.take),
            erased=tuple(dict.fromkeys(erased)),
            hidden=tuple(dict.fromkeys(hidden)),
            promise=result.promise or self.locator.take.promise,
            allowed_peak=max(result.allowed_peak, *(source.allowed_peak for source in self.sources.values())),
        )
        return Product(take, changed, removed, added, result.layers)

    def _traced(self, take: Take) -> Take:
        inner = {name: (source.pieces, source.clip.rate_hz) for name, source in self.sources.items()}
        touched = {name: union(source.footprint) for name, source in self.sources.items()}
        earlier = []
        for piece in take.pieces:
            if source := self.sources.get(piece.origin.source):
                clip, origin = source.clip, piece.origin
                used = Span(clip.to_frames(origin.start_s) - 1, clip.to_frames(origin.end_s) + 1)
                spans = overlapping(touched[origin.source], used)
                earlier += [piece.place(span.start / clip.rate_hz, span.end / clip.rate_hz) for span in spans]
        footprint = intersection(union([*take.footprint, *earlier]), [take.clip.whole])
        return replace(take, pieces=timemap.composed(take.pieces, inner), footprint=tuple(footprint))


def _is_pauses(target: Target) -> bool:
    if target.any_of and not target.content:
        return all(map(_is_pauses, target.any_of))
    is_between = _is_all_speech(target.without) and not target.content
    return is_between or target.each in ("pause", "silence") or names_silence(target.sound or "")


def _is_all_speech(target: Target | None) -> bool:
    keys = target.model_dump(exclude_none=True) if target else {}
    return keys == {"each": "speech"} or (keys.keys() == {"sound"} and names_speech(keys["sound"]))
