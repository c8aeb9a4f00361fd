"""Define what a tool returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from pydantic import BaseModel

from tools.audio.clip import Clip
from tools.audio.loudness import Promise
from tools.audio.spans import Span
from tools.audio.take import Take
from tools.media.extras import Extras
from tools.scene.workspace import Layer

Cause = Literal["target", "amount", "backend", "seed", "plan"]
Alternative = Literal["seed", "backend"]


class Check(BaseModel):
    """`passed` is None when the check could not be run. `blames` is what a repair should change if it failed."""

    name: str
    passed: bool | None
    evidence: str
    blames: Cause | None = None


# A claim is something that must hold after a step. It is given the output, and measures that afresh.
Claim = Callable[[Clip], Check]
# A comparison takes a target's audio before and after, and checks that the effect took place.
Comparison = Callable[[Clip, Clip], Check]


@dataclass(frozen=True)
class Result:
    """`take` carries the audio, its footprint and its time map."""

    take: Take
    summary: str
    claims: Sequence[Claim]
    changed: Sequence[Span] | None = None  # what later steps may point at, where that is not the footprint
    removed: Take | None = None
    added: Take | None = None
    erased: Sequence[Span] = ()  # spans of the input whose sound is no longer in the result
    # These claims are about the whole output, even where the others are about one stem of it.
    listening: Sequence[Claim] = ()
    drops_rest: bool = False  # whether the rest of the mix is dropped, instead of put back with the stem
    alternatives: frozenset[Alternative] = frozenset()  # what a repair could change to get another result
    layers: Mapping[str, Layer] = field(default_factory=dict)  # by the id of the step that added or separated it
    hidden: Sequence[tuple[Span, str]] = ()  # spans of the input whose speech was hidden, with any words that named it
    speaks_over_hidden: bool = False
    promise: Promise | None = None  # takes the place of any earlier one
    allowed_peak: float = 0
    extras: Extras | None = None  # the files, chapters and tags that it makes

    def offering(self, *alternatives: Alternative) -> "Result":
        return replace(self, alternatives=self.alternatives | set(alternatives))

    def doubting(self, name: str, reason: str) -> "Result":
        """Add a claim that stays undecided, for an edit that rests on a guess."""
        return self.also([lambda _: Check(name=name, passed=None, evidence=reason)])

    def also(self, claims: Sequence[Claim]) -> "Result":
        return replace(self, claims=[*self.claims, *claims])
