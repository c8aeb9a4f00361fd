"""Turn targets into spans, material and points."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from tools.audio import routing, splice, timemap
from tools.audio.clip import Clip
from tools.audio.spans import Span, complement, describe, hull, intersection, union
from tools.audio.take import Take
from tools.audio.timemap import Anchor
from tools.backends.client import Backends
from tools.errors import ToolError
from tools.locate.finder import Finder
from tools.scene import music, tracked
from tools.scene.edited import EditedScene
from tools.scene.scene import Scene
from tools.scene.target import Place, Portion, Target
from tools.scene.workspace import Workspace

PORTIONS: dict[Portion, tuple[float, float]] = {
    "first half": (0, 1 / 2),
    "second half": (1 / 2, 1),
    "first third": (0, 1 / 3),
    "middle third": (1 / 3, 2 / 3),
    "last third": (2 / 3, 1),
    "first quarter": (0, 1 / 4),
    "last quarter": (3 / 4, 1),
}
MOMENT_S = 0.002
BOUT_S = 0.8
MAX_POINTS = 10_000
TIME_KEYS = {"input", "step", "part", "start_s", "end_s", "for_s", "first_s", "last_s", "portion"}
TIME_KEYS |= {"section", "bars", "beats"}


@dataclass(frozen=True)
class Locator:
    """A locator finds targets in `take`. Each time is read off `clock` once, and kept in `anchors` from then on."""

    workspace: Workspace
    track: str
    take: Take
    clock: Take
    anchors: dict[str, list[Anchor]]
    scope: str = ""  # keeps the anchors of material apart from those of the step's own input
    listen: Callable[[Clip], Scene] = lambda clip: Scene(clip, Backends())
    counting: bool = False
    source: Target | None = None  # the target that is separated where it overlaps something else
    doubts: list[str] = field(default_factory=list)  # grows with each target that could only be guessed

    def spans(self, target: Target | None) -> list[Span]:
        """Return one span for each occurrence of the target, in order. Raise `ToolError` if there is none."""
        if target is None:
            return [self.take.clip.whole]
        if any(member.channel for member in target.members):
            raise ToolError("a channel can only be the whole target of a step, and only in audio that has two")
        return self._heard(target) if target.listens else self._narrowed(target, None)

    def occurrences(self, target: Target) -> list[Span]:
        """Return the target's spans with each run of similar sounds split up, as `nth` counts them."""
        return replace(self, counting=True).spans(target)

    def scenes(self) -> list[Scene]:
        """Return the scenes to search, in order.

        The input's scene, carried through the edits, comes first, since the edits may have disguised what it holds.
        """
        sources = {piece.origin.source for piece in self.take.pieces} & set(self.workspace.originals)
        fresh = tracked.scene_of(self.workspace, self.take, self.listen)
        if tracked.is_remade(self.take) or len(sources) != 1:
            return [fresh]
        if (original := self.workspace.original(name := sources.pop())).clip is self.take.clip:
            return [fresh]
        return [EditedScene(self.listen(original.clip), name, self.take), fresh]

    def _heard(self, target: Target) -> list[Span]:
        """Find and count a target in `clock`, as times are. Only what this round added is searched for in `take`."""
        key = self.scope + ("each " if self.counting else "") + _text(target)
        occurrences = [anchors for name, anchors in self.anchors.items() if name.startswith(f"{key} #")]
        if not occurrences:
            # The start and end mean those of the current audio, and what a step changed is looked up afresh.
            fleeting = any(each.step or each.first_s or each.last_s for each in target.members)
            on_clock = [] if fleeting or self.take is self.clock else [replace(self, take=self.clock)]
            take, found, doubts = _first_found(target, [*on_clock, self])
            if fleeting:
                self._doubt(doubts)
                return found
            # A doubt is kept with the anchors, since a plan that has those does not listen again.
            self.anchors.update({f"{key} ? {doubt}": [] for doubt in doubts})
            occurrences = [timemap.anchors_of(take.pieces, span) for span in found]
            self.anchors.update({f"{key} #{number}": anchors for number, anchors in enumerate(occurrences, 1)})
        self._doubt(name.removeprefix(f"{key} ? ") for name in self.anchors if name.startswith(f"{key} ? "))
        spans = [span for anchors in occurrences for span in timemap.spans_of(self.take.pieces, anchors)]
        if not spans:
            raise ToolError(f"{target.described} is no longer there")
        return _apart(spans)

    def _doubt(self, doubts: Iterable[str]) -> None:
        self.doubts[:] = dict.fromkeys([*self.doubts, *doubts])

    def _narrowed(self, target: Target, scene: Scene | None) -> list[Span]:
        def of(other: Target) -> list[Span]:
            return self._narrowed(other, scene)

        def bouts(other: Target) -> list[Span]:
            """Merge a run of sounds, so that "after the barking" means after the last bark."""
            return union(of(other), self.take.clip.to_frames(BOUT_S)) if other.sound else of(other)

        found = self._timed(target)
        if scene and target.content:
            as_source = bool(self.source and target in (self.source, *(self.source.any_of or [])))
            found = intersection(Finder(scene, self.counting, as_source, self.doubts, guesses=True).find(target), found)
        if target.any_of:
            found = intersection(_apart(span for each in target.any_of for span in of(each)), found)
        if target.after:
            found = intersection(found, [Span(bouts(target.after)[0].end, self.take.clip.frames)])
        if target.before:
            found = intersection(found, [Span(0, bouts(target.before)[-1].start)])
        if target.during:
            found = intersection(found, of(target.during))
        if target.nth:
            found = self._counted(found, target.nth)
        if target.without:
            found = intersection(found, complement(of(target.without), self.take.clip.frames))
        if not found:
            raise ToolError(f"nothing in the {self.take.clip.duration_s:.2f} s of audio matches {target.described}")
        return found

    def material(self, target: Target) -> Take:
        """Return the target's audio, from whichever input or step it names."""
        within = self.within(target)
        spans = within.spans(target.local.model_copy(update={"channel": None}))
        take = routing.side_of(within.take, target.channel) if target.channel else within.take
        return take if spans == [take.clip.whole] else splice.kept(take, spans)

    def within(self, target: Target) -> "Locator":
        track = target.input or self.track
        if target.step:
            take = clock = self._part(target.step, target.part or "changed")
        elif target.part == "original":
            take = clock = self.workspace.original(track)
        elif target.input:
            take = self.workspace.track(track)
            clock = self.workspace.clocks.get(track, take)
        else:
            take, clock = self.take, self.clock
        scope = "".join(f"{name} " for name in (target.input, target.step, target.part) if name)
        return Locator(self.workspace, track, take, clock, self.anchors, scope, self.listen, doubts=self.doubts)

    def points(self, place: Place, spacing_frames: int = 0) -> list[int]:
        """Return the place's frames, in order. A series without `every_s` is spaced by `spacing_frames`."""
        frames = self.take.clip.frames
        if place.before:
            starts = [span.start for span in (self.occurrences if place.before.each else self.spans)(place.before)]
        elif place.after:
            starts = [span.end for span in (self.occurrences if place.after.each else self.spans)(place.after)]
        elif place.at_s:
            starts = [self._moment(place.at_s)]
        else:
            starts = [{"start": 0, "middle": frames // 2, "end": frames}[place.at or "start"]]
        gap = max(1, self.take.clip.to_frames(place.every_s)) if place.every_s else spacing_frames
        times = place.times or (max(1, -(-(frames - starts[0]) // gap)) if place.every_s else 1)
        if times > 1 and times * len(starts) > MAX_POINTS:
            raise ToolError(f"that series has {times * len(starts):,} places; the limit is {MAX_POINTS:,}")
        return sorted(start + n * gap for start in starts for n in range(times))

    def _moment(self, at_s: float) -> int:
        key = f"{self.scope}at {at_s:g} s"
        if key not in self.anchors and 0 <= at_s - self.clock.clip.duration_s + 0.001 < 0.1:
            self.anchors[key] = []  # This means the very end, allowing for how people round it.
        if self.anchors.get(key) == []:
            return self.take.clip.frames
        try:
            return self._timed(Target(start_s=at_s, for_s=MOMENT_S))[0].start
        except ToolError:
            if at_s > self.clock.clip.duration_s:
                raise
            # What followed the point was cut, but what led up to it may still be there.
            return self._timed(Target(start_s=max(0, at_s - MOMENT_S), end_s=at_s))[-1].end

    def _timed(self, target: Target) -> list[Span]:
        named = target.step or (target.input and target.input != self.track)
        if not target.timed and not named:
            return [self.take.clip.whole]
        is_input = target.input in self.workspace.originals and not (target.timed or target.part)
        if is_input and (spans := self._all_through(str(target.input))):
            return spans
        if not named and not target.part and not target.is_musical and (target.first_s, target.last_s) != (None, None):
            # The start and end mean those of the current audio.
            return [_clock_span(target, self.take.clip.whole, self.take.clip.rate_hz)]
        key = self.scope + target.model_dump_json(include=TIME_KEYS, exclude_none=True)
        # What a step changed is asked afresh, since that step may have been revised.
        anchors = self.anchors.get(key) or self._anchored(target)
        if not target.step:
            self.anchors[key] = anchors
        spans = timemap.spans_of(self.take.pieces, anchors)
        if not spans:
            raise ToolError(f"{target.described} is no longer there")
        return self._bridged(spans) if target.timed else spans

    def _all_through(self, track: str) -> list[Span]:
        """Return wherever another track's audio is heard in this one, with every turn of a loop."""
        sources = {piece.origin.source for piece in self.workspace.track(track).pieces}
        return union((piece.span for piece in self.take.pieces if piece.origin.source in sources), bridge=2)

    def _anchored(self, target: Target) -> list[Anchor]:
        if target.step:
            product = self.workspace.product(target.step)
            clock = product.take
            whole = target.part == "result" or (target.timed and not target.part)
            spans = [clock.clip.whole] if whole else list(product.changed)
        else:
            if target.part == "original":
                clock = self.workspace.original(target.input or self.track)
            elif target.input:
                clock = self.workspace.clocks.get(target.input) or self.workspace.track(target.input)
            else:
                clock = self.clock
            spans = [clock.clip.whole]
        if target.is_musical:
            spans = music.spans(self.listen(clock.clip), target)
        elif target.timed and spans:
            spans = [_clock_span(target, hull(spans), clock.clip.rate_hz)]
        return [anchor for span in spans for anchor in timemap.anchors_of(clock.pieces, span)]

    def _bridged(self, spans: list[Span]) -> list[Span]:
        """Join spans across any pause or repeat that was inserted into the middle of a stretch of time."""
        new = [p.span for p in self.take.pieces if p.origin.copy or p.origin.source not in self.workspace.originals]
        gaps = intersection(complement(spans, self.take.clip.frames), [hull(spans)])
        return union([*spans, *(gap for gap in gaps if intersection([gap], new) == [gap])])

    def _counted(self, found: list[Span], nth: list[int]) -> list[Span]:
        if missing := [n for n in nth if abs(n) > len(found)]:
            there = describe(found, self.take.clip.rate_hz) or "none"
            raise ToolError(f"there is no number {missing[0]}; found {len(found)}: {there}")
        return sorted({found[n - (n > 0)] for n in nth})

    def _part(self, step: str, part: str) -> Take:
        product = self.workspace.product(step)
        if part == "result":
            return product.take
        if part == "changed" and product.changed:
            return splice.kept(product.take, product.changed)
        if stem := {"removed": product.removed, "added": product.added}.get(part):
            return stem
        raise ToolError(f"step {step} has no {part} part")


def _first_found(target: Target, locators: Sequence[Locator]) -> tuple[Take, list[Span], list[str]]:
    errors = []
    for locator in locators:
        # A name refers to a part of the input. In a fresh scene of edited audio, it could match another part.
        for scene in locator.scenes()[: 1 if any(each.name for each in target.members) else None]:
            try:
                own = replace(locator, doubts=[])
                return own.take, own._narrowed(target, scene), own.doubts
            except ToolError as error:
                errors.append(error)
    raise errors[0]


def _clock_span(target: Target, within: Span, rate_hz: int) -> Span:
    duration_s = within.frames / rate_hz
    if target.portion:
        start_s, end_s = (share * duration_s for share in PORTIONS[target.portion])
    elif target.first_s is not None:
        start_s, end_s = 0, target.first_s
    elif target.last_s is not None:
        start_s, end_s = max(0, duration_s - target.last_s), duration_s
    else:
        start_s = target.start_s or 0
        end_s = target.end_s or (duration_s if target.for_s is None else start_s + target.for_s)
    span = Span(round(start_s * rate_hz), round(min(end_s, duration_s) * rate_hz))
    if span.frames <= 0:
        raise ToolError(f"there is no audio from {start_s:g} s to {end_s:g} s: it lasts {duration_s:.2f} s")
    return span.shifted(within.start)


def _apart(spans: Iterable[Span]) -> list[Span]:
    """Merge overlapping spans, but leave those that only touch to be counted one by one."""
    return union(spans, bridge=-1)


def _text(target: Target) -> str:
    return target.model_dump_json(exclude_none=True)
