"""A part runs backwards, is repeated, or plays somewhere else."""

from collections.abc import Sequence

from agent.outcomes import amounts
from agent.outcomes.amounts import Count, Time
from agent.outcomes.channels import Channels
from agent.outcomes.comparison import SAME_LENGTH_S, Comparison
from agent.outcomes.fates import Fate
from agent.outcomes.kind import ALL, Aimed, Call, Outcome, call, is_input, listed, seen
from agent.outcomes.located import Located, Resolver
from tools.audio.spans import Span, complement
from tools.errors import ToolError
from tools.result import Check
from tools.scene.target import Place, Target

PAUSE_S = 0.7  # A place between two parts may be met anywhere in the pause.


class Reverse(Aimed):
    """It plays backwards."""

    name, wording, frees = "reverse", "run backwards", ("direction",)
    tools = ("reverse",)
    examples = (("Play it back to front", "Reverse all.", {"reverse": "all"}),)

    def route(self, audio: Resolver) -> list[Call]:
        return self.call("reverse")

    def measure(self, compared: Comparison) -> Check:
        return compared.each(self, lambda fate: seen(fate.backwards_share > 0.95, f"it is {fate.described()}"))


class Repeat(Aimed):
    """It plays again: twice in all by default, or looped until a length. The copies follow it, unless at says where."""

    name, wording, frees, in_the_mix = "repeat", "be repeated", ("copies",), True
    tools = ("repeat",)
    examples = (
        ("Loop it three times", "Repeat all, 3 times.", {"repeat": "all", "times": ["three times", 3, "times"]}),
        (
            "Copy the bang to the start as well",
            "A copy of the bang goes at the start.",
            {"repeat": {"sound": "bang"}, "at": "start"},
        ),
    )
    times: Count | None = None
    until: Time | None = None
    at: Place | None = None

    @property
    def plays(self) -> int | None:
        if not self.times or not self.times.number:
            return None
        return max(2, round(self.times.number) + (self.times.unit == "more times"))

    @property
    def detail(self) -> str:
        return f", to play {self.plays} times" if self.plays else ""

    def route(self, audio: Resolver) -> list[Call]:
        return self.call("repeat", times=self.plays, until_s=amounts.seconds(self.until), place=self.at)

    def measure(self, compared: Comparison) -> Check:
        def judge(fate: Fate) -> Check:
            right = abs(fate.plays - self.plays) < 0.15 if self.plays else fate.plays > 1.02
            lasts_s = compared.output.clip.duration_s
            if right and self.until and self.target == ALL and abs(lasts_s - self.until.seconds()) > SAME_LENGTH_S:
                return seen(False, f"it lasts {lasts_s:.1f} s", "amount")
            return seen(right, f"it plays {fate.plays:.2g} times")

        return compared.each(self, judge)


class Move(Aimed):
    """It plays at another place."""

    name, wording, frees, in_the_mix = "move", "be moved {to}", ("order",), True
    tools, needs_part = ("move",), True
    examples = (
        (
            "Put the closing chime ahead of the talk",
            "The chime moves before the speech.",
            {"move": {"sound": "chime"}, "to": {"before": "speech"}},
        ),
    )
    to: Place

    def spelled_out(self, audio: Resolver) -> list[Outcome]:
        """To move one input beside another is to join them."""
        own, other = self.target, self.to.before or self.to.after
        if not is_input(own) or len(audio.tracks) < 2 or self.to.at_s:
            return [self]
        if (other and not is_input(other)) or self.to.at == "middle":
            return [self]
        order = [Target(input=name) for name in audio.inputs if name != own.input]
        index = order.index(other) + bool(self.to.after) if other in order else len(order) * (self.to.at == "end")
        return [Join(target=listed([*order[:index], own, *order[index:]]))]

    def route(self, audio: Resolver) -> list[Call]:
        return self.call("move", to=self.to)

    def measure(self, compared: Comparison) -> Check:
        part = compared.located(self)[0]
        track, (point, *_) = compared.audio.points(self.to, [part.track, *compared.tracks])
        rest = complement(part.spans if track == part.track else [], compared.tracks[track].clip.frames)
        earlier = compared.fate(track, [Span(span.start, min(span.end, point)) for span in rest if span.start < point])
        later = compared.fate(track, [Span(max(span.start, point), span.end) for span in rest if span.end > point])
        if not (places := compared.fate(part.track, part.spans).places):
            return seen(False, "it is not in the result")
        start, rate_hz = places[0].start, compared.output.clip.rate_hz
        too_late = sum(min(span.end, start) - span.start for span in later.places if span.start < start)
        too_early = sum(span.end - max(span.start, start) for span in earlier.places if span.end > start)
        return seen((too_late + too_early) / rate_hz < PAUSE_S, f"it is at {start / rate_hz:.1f} s")


class Swap(Aimed):
    """Two parts, given as a list, change places in time."""

    name, wording, frees, in_the_mix = "swap", "change places", ("order",), True
    tools = ("swap",)
    examples = (
        (
            "Exchange the words 'up' and 'down'",
            "Two words change places.",
            {"swap": [{"words": "up"}, {"words": "down"}]},
        ),
    )

    def spelled_out(self, audio: Resolver) -> list[Outcome]:
        parts = self.targets
        if {each.channel for each in parts} == {"left", "right"}:
            return [Channels(to="swapped")]
        if len(parts) > 2:
            raise ToolError("swap takes two parts; join puts more of them in an order")
        if len(parts) == 1:  # One name may stand for both, as "speech" does.
            return [Swap(target=listed([self.target.model_copy(update={"nth": [n]}) for n in (1, 2)]))]
        if all(map(is_input, parts)):
            return [Join(target=listed(sorted(parts, key=lambda each: str(each.input), reverse=True)))]
        return [self]

    def route(self, audio: Resolver) -> list[Call]:
        return call("swap", self.targets[0].input, one=self.targets[0], other=self.targets[1])

    def measure(self, compared: Comparison) -> Check:
        firsts = [part._replace(spans=part.spans[:1]) for part in compared.located(self)]
        return _in_order(sorted(firsts, key=lambda part: (part.track, part.spans), reverse=True), compared)


class Join(Aimed):
    """The inputs or parts of a list play one after another, in the list's order."""

    name, wording, frees, in_the_mix, adds = "join", "play in that order", ("order", "copies"), True, True
    tools, for_inputs = ("concatenate",), True
    examples = (
        ("Prepend the second file to the first", "audio2 plays, then audio1.", {"join": ["audio2", "audio1"]}),
        (
            "Append clip 2 to clip 1 with a natural transition",
            "audio1 plays, then audio2.",
            {"join": ["audio1", "audio2"], "smooth": True},
        ),
    )
    smooth: bool | None = None
    crossfade: Time | None = None
    gap: Time | None = None

    def spelled_out(self, audio: Resolver) -> list[Outcome]:
        if self.target == ALL and len(audio.inputs) > 1:
            return [self.model_copy(update={"target": listed([Target(input=name) for name in audio.inputs])})]
        if len(self.targets) < 2:
            raise ToolError("join takes a list of two or more parts")
        return [self]

    def route(self, audio: Resolver) -> list[Call]:
        crossfade_s, gap_s = amounts.seconds(self.crossfade), amounts.seconds(self.gap)
        return call("concatenate", parts=self.targets, smooth=self.smooth, crossfade_s=crossfade_s, gap_s=gap_s)

    def measure(self, compared: Comparison) -> Check:
        return _in_order(compared.located(self), compared, amounts.seconds(self.crossfade) or 0)


def _in_order(parts: Sequence[Located], compared: Comparison, overlap_s: float = 0) -> Check:
    """Check that the parts play in order. One listed again is a copy, so each is sought after the one before."""
    reached, most = 0, compared.output.clip.to_frames(1 + overlap_s)
    for part in parts:
        places = compared.fate(part.track, compared.staying(part.track, part.spans)).everywhere
        if not places:
            return seen(False, f"{part.target.described} is not in the result")
        length = sum(span.frames for span in places) // parts.count(part)
        slack = min(most, length // 2)
        if not (later := [span for span in places if span.end > reached + slack]):
            return seen(False, f"{part.target.described} comes too early")
        if later[0].start < reached - slack and parts.count(part) == 1:
            return seen(False, f"{part.target.described} starts too early")
        reached = min(later[-1].end, max(reached, later[0].start) + length)
    return seen(True, "they play in that order")
