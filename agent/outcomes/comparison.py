"""Compare the audio before and after a round, at the places where its outcomes point."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from agent.outcomes.fates import Fate
from agent.outcomes.kind import Aimed, Outcome, listed, seen, worst
from agent.outcomes.located import Located, Resolver, spans_in
from agent.render import Rendering
from agent.step import StepRun
from tools.audio.routing import CHANNELS, Channel, side_of
from tools.audio.spans import Span, complement, intersection, union
from tools.audio.take import Take
from tools.checks.harm import HARMS
from tools.context import Context
from tools.errors import ToolError
from tools.result import Check

SAME_LENGTH_S = 0.15
GONE_DB = -60


class Scale(NamedTuple):
    least: float  # the smallest change that counts as one, where no amount is stated
    tolerance: float

    def judged(self, fate: Fate, moved: float, wanted: float | None, sign: int) -> Check:
        passed = moved * sign >= self.least if wanted is None else abs(moved - wanted) <= self.tolerance
        falls_short = 0.1 * self.least < moved * sign < abs(wanted or self.least)
        return seen(passed, f"it is {fate.described()}", "amount" if falls_short else "plan")


@dataclass(frozen=True)
class Comparison:
    outcomes: Sequence[Outcome]
    round: int
    before: Rendering
    after: Rendering
    context: Context
    channel: Channel | None = None  # if it compares one channel alone
    later: Sequence[Outcome] = ()  # those of the round's later stages

    @cached_property
    def audio(self) -> Resolver:
        """Return what the output is compared with. Where steps are withdrawn, that is the audio without them."""
        tracks = Resolver.of(self.before, self.context).tracks
        if any(outcome.withdrawn for outcome in self.outcomes):
            on = self.runs[0].step.on if self.runs else self.after.plan.output
            tracks = {on: self.after.workspace.clocks.get(on, self.before.output) if self.runs else self.after.output}
        return Resolver(self.before, {name: self._side(take) for name, take in tracks.items()}, self.context)

    @property
    def tracks(self) -> dict[str, Take]:
        return self.audio.tracks

    @cached_property
    def output(self) -> Take:
        return self._side(self.after.output)

    @property
    def runs(self) -> list[StepRun]:
        """Return the steps that this round, or this stage of it, added and that ran."""
        earlier = {run.step.id for run in self.before.runs if run.step.round == self.round}
        ran = (run for run in self.after.runs if run.step.round == self.round and not run.error)
        return [run for run in ran if run.step.id not in earlier]

    def sides(self) -> list["Comparison"]:
        """Return a comparison for each channel if an outcome names one and there are two, or else this one."""
        named = any(target.channel for outcome in self.outcomes for target in outcome.targets)
        if not named or all(take.clip.channels < 2 for take in self.tracks.values()):
            return [self]
        return [
            replace(self, outcomes=[own for each in self.outcomes for own in _on_side(each, side)], channel=side)
            for side in CHANNELS
        ]

    def located(self, outcome: Outcome) -> list[Located]:
        """Raise `ToolError` if one of its targets is not found."""
        return [each for target in outcome.targets for each in self.audio.locate(target)]

    def found(self, outcome: Outcome) -> list[Located]:
        with suppress(ToolError):
            return self.located(outcome)
        return []

    def fate(self, track: str, spans: Sequence[Span]) -> Fate:
        return Fate(self.tracks[track], spans, self.output)

    def fates(self, outcome: Outcome) -> list[Fate]:
        """Return a fate for each occurrence of the outcome's targets, without what other outcomes take away."""
        kept = [(each.track, self.staying(each.track, [span])) for each in self.located(outcome) for span in each.spans]
        fates = [self.fate(track, spans) for track, spans in kept if spans]
        # An outcome about the whole audio does not mean an input that is only material.
        return [fate for fate in fates if fate.pairs] or fates

    def each(self, outcome: Outcome, judge: Callable[[Fate], Check]) -> Check:
        return worst([judge(fate) for fate in self.fates(outcome)] or [seen(False, "it is taken away as well")])

    def changed(self, outcome: Outcome) -> Check:
        """Measure only that the targets changed, and are still heard."""

        def judge(fate: Fate) -> Check:
            if fate.is_untouched and fate.described() == "unchanged":
                return seen(False, "it is unchanged")
            if fate.pairs and fate.gain_db < GONE_DB and not fate.is_silent:
                return seen(False, "it is gone")
            return seen(None, "it did change, but only a listener can tell whether it is right")

        return self.each(outcome, judge)

    def claimed(self, outcome: Outcome) -> Check:
        """Measure an outcome by the claims of its usual tool, which has measured the same thing on its own output."""
        if (changed := self.changed(outcome)).passed is False:
            return changed
        checks = []
        for tool, args, _ in outcome.route(self.audio):
            wanted = {key: value for key, value in args.items() if key != "target"}
            runs = [run for run in self.runs if run.step.tool == tool and wanted.items() <= run.step.args.items()]
            if runs:
                checks += [check for check in runs[0].checks if check.name not in ("changed", *HARMS)]
            elif any(run.step.tool == tool and _contradicts(run.step.args, wanted) for run in self.runs):
                return seen(False, "it was changed in another way")
        return worst(checks or [changed])

    def staying(self, track: str, spans: Sequence[Span]) -> list[Span]:
        return intersection(spans, complement(self.going[track], self.tracks[track].clip.frames))

    @cached_property
    def going(self) -> dict[str, list[Span]]:
        """Return the spans of each track in which the outcomes let all sound go."""
        going: dict[str, list[Span]] = {track: [] for track in self.tracks}
        alone = [each for outcome in self.outcomes if outcome.presence == "alone" for each in self.found(outcome)]
        for track in self.bases if alone else ():
            going[track] += complement(spans_in(track, alone), self.tracks[track].clip.frames)
        for outcome in self.outcomes:
            for each in self.found(outcome) if outcome.presence in ("goes", "covered") else ():
                going[each.track] += [] if each.overlaps else each.spans
        return {track: union(spans) for track, spans in going.items()}

    @property
    def bases(self) -> list[str]:
        """Return the tracks that are edited, as against those that only serve as material."""
        materials = {each.input for outcome in (*self.outcomes, *self.later) for each in outcome.materials}
        return [track for track in self.tracks if track not in materials] or list(self.tracks)

    @cached_property
    def new_spans(self) -> list[Span]:
        """Return where the output holds audio that this round brought in."""
        old = {piece.origin.source for take in self.tracks.values() for piece in take.pieces}
        return union(piece.span for piece in self.output.pieces if piece.origin.source not in old)

    def _side(self, take: Take) -> Take:
        return side_of(take, self.channel) if self.channel and take.clip.channels > 1 else take


def _contradicts(used: Mapping[str, object], wanted: Mapping[str, object]) -> bool:
    """Return whether a step made another choice than the outcome's. Its amounts are its own."""
    return any(isinstance(own, str) and key != "strength" and used.get(key, own) != own for key, own in wanted.items())


def _on_side(outcome: Outcome, channel: Channel) -> list[Outcome]:
    if not isinstance(outcome, Aimed):
        return [outcome]
    own = [each.model_copy(update={"channel": None}) for each in outcome.targets if each.channel in (channel, None)]
    return [outcome.model_copy(update={"target": listed(own)})] if own else []
