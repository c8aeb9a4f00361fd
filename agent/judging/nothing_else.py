"""Measure what every reading implies: whatever no outcome mentions stays as it was."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from agent.outcomes import overlaps
from agent.outcomes.comparison import Comparison
from agent.outcomes.fates import EVERYTHING, Aspect
from agent.outcomes.kind import seen
from tools.audio.spans import Span, complement, intersection
from tools.result import Check

Parts = dict[str, dict[str, list[Span]]]  # for each track, where the parts are that the planner was shown
NEW_S = 0.2  # Less new audio than this is a seam.


def measure(compared: Comparison, parts: Parts) -> Check:
    outcomes = compared.outcomes
    faults = [fault for track in compared.bases for fault in _changes(track, parts.get(track, {}), compared)]
    faults += [fault for outcome in outcomes for fault in overlaps.losses(outcome, compared)]
    new_s = sum(span.frames for span in compared.new_spans) / compared.output.clip.rate_hz
    may_add = any(each.adds or any(part.overlaps for part in compared.found(each)) for each in outcomes)
    if new_s > NEW_S and not may_add:
        faults.append(f"{new_s:.1f} s of new audio was put in")
    unheard = [step for step in compared.after.plan.unheard() if step.round == compared.round]
    faults += [f"{step.tool} on {step.on} is not part of the audio that is delivered" for step in unheard]
    return seen(not faults, "; ".join(dict.fromkeys(faults)) or "nothing else changed")


def _changes(track: str, parts: dict[str, list[Span]], compared: Comparison) -> Iterator[str]:
    clip = compared.tracks[track].clip
    if len(compared.tracks) > 1 and not compared.fate(track, [clip.whole]).pairs:
        # An input that the request neither names nor needs may have been overlooked.
        if track not in compared.after.plan.needed() and compared.staying(track, [clip.whole]):
            yield f"{track} is not in the result"
        return
    unnamed = complement((span for spans in parts.values() for span in spans), clip.frames)
    named = {f"the {name}": spans for name, spans in parts.items()}
    named["the rest" if parts else "the audio"] = compared.context.scene(clip).sounds_in(unnamed)
    starts = []
    for name, spans in named.items():
        for own, free in _by_freedom(track, compared.staying(track, spans), compared):
            fate = compared.fate(track, own)
            if (change := fate.described([each for each in EVERYTHING if each not in free])) != "unchanged":
                yield f"{name} is {change}"
            if "order" not in free and "direction" not in free:
                starts += [(pair.old.start, pair.new.start) for pair in fate.pairs if not pair.copy]
    if any(one[1] > other[1] and one[0] < other[0] for one, other in pairwise(sorted(starts))):
        yield "the parts are in another order"


def _by_freedom(track: str, spans: Sequence[Span], compared: Comparison) -> list[tuple[list[Span], set[Aspect]]]:
    """Group the spans by the aspects that the outcomes allow to change in them."""
    frames, groups = compared.tracks[track].clip.frames, [(list(spans), set[Aspect]())]
    for outcome in compared.outcomes:
        for part in (part for part in compared.found(outcome) if part.track == track):
            frees = set(outcome.freed)
            if part.overlaps and not outcome.in_the_mix:  # What stays there is listened for instead.
                frees |= {"presence", "level", "pitch", "waveform"}
            outside = complement(part.spans, frames)
            split = [(intersection(own, part.spans), free | frees) for own, free in groups]
            groups = [*split, *((intersection(own, outside), free) for own, free in groups)]
            groups = [(own, free) for own, free in groups if own]
    shortest = compared.tracks[track].clip.to_frames(0.15)
    return [(own, free) for own, free in groups if sum(span.frames for span in own) > shortest]
