"""Measure the line that every rubric has: whatever no other line mentions stays as it was."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from agent.rubrics import overlaps
from agent.rubrics.comparison import Comparison
from agent.rubrics.findings import Finding
from agent.rubrics.lines import EVERYTHING, KINDS, Aspect
from tools.audio.spans import Span, complement, intersection

Parts = dict[str, dict[str, list[Span]]]  # for each track, where the parts are that the planner was shown
NEW_S = 0.2  # less new audio than this is a seam


def measure(compared: Comparison, parts: Parts) -> Finding:
    lines, faults = compared.rubric.lines, list[str]()
    for track in compared.bases:
        faults += _changes(track, parts.get(track, {}), compared)
    for line in lines:
        hidden = [region for region in compared.found(line) if overlaps.is_hidden(line, region, compared)]
        faults += overlaps.losses(line, hidden, compared)
    new_s = sum(span.frames for span in compared.new_spans) / compared.output.clip.rate_hz
    if new_s > NEW_S and not any(KINDS[line.kind].adds or overlaps.was_separated(line, compared) for line in lines):
        faults.append(f"{new_s:.1f} s of new audio was put in")
    unheard = [step for step in compared.after.plan.unheard() if step.round == compared.round]
    faults += [f"{step.tool} on {step.on} is not part of the audio that is delivered" for step in unheard]
    if faults:
        return Finding(False, "; ".join(dict.fromkeys(faults)))
    # An effect on audio that should be stretched or shifted anyway does not show in the measurements.
    if len(compared.runs) > sum(max(1, len(line.targets)) for line in lines):
        return Finding(None, "more steps were taken than the request seemed to need")
    return Finding(True, "nothing else changed")


def _changes(track: str, parts: dict[str, list[Span]], compared: Comparison) -> Iterator[str]:
    clip = compared.tracks[track].clip
    if (
        len(compared.tracks) > 1
        and compared.staying(track, [clip.whole])
        and not compared.fate(track, [clip.whole]).pairs
    ):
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
    """Group the spans by the aspects that the lines allow to change in them."""
    frames, groups = compared.tracks[track].clip.frames, [(list(spans), set[Aspect]())]
    for line in compared.rubric.lines:
        for region in (region for region in compared.found(line) if region.track == track):
            frees = set(KINDS[line.kind].frees)
            if region.shared_with and line.kind != "moved":  # What stays there is listened for instead.
                frees |= {"presence", "level", "pitch", "waveform"}
            outside = complement(region.spans, frames)
            split = [(intersection(own, region.spans), free | frees) for own, free in groups]
            groups = [*split, *((intersection(own, outside), free) for own, free in groups)]
            groups = [(own, free) for own, free in groups if own]
    shortest = compared.tracks[track].clip.to_frames(0.15)
    return [(own, free) for own, free in groups if sum(span.frames for span in own) > shortest]
