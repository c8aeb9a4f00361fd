"""Carry an input's sounds through the edits, and leave out those that a step took away."""

from collections.abc import Sequence

from agent.render import Rendering
from agent.session import places
from agent.session.input_scene import Lane
from tools.audio import timemap
from tools.audio.spans import Span, complement, hull, intersection, shared_frames
from tools.audio.take import Take
from tools.audio.timemap import Anchor
from tools.registry import all_tools

LEAST_ALIKE = 0.3  # A step's place is taken for a sound if they share this much of what they span together.
SLIVER_S = 0.1


def placed(lanes: Sequence[Lane], name: str, rendering: Rendering) -> list[list[Span]]:
    """Return where each of the input's lanes is heard in the output."""
    output = rendering.output
    sounds = [Anchor(name, *span) for lane in lanes for span in lane.spans_s]
    gone, erased_before, spared = set[Anchor](), set[Anchor](), dict[Anchor, set[Anchor]]()
    given = places.given_audio(rendering)
    for step, product in ((run.step, run.product) for run in rendering.runs if run.product):
        erased, tool = set(product.take.erased) - erased_before, all_tools().get(step.tool)
        erased_before |= erased
        if step.tool == "extract":  # It erases the whole mix, but for what it was aimed at.
            spared |= dict.fromkeys(_meant(sounds, product.changed, product.take), erased)
        elif tool and tool.erases and step.id in product.layers and not erased:  # It took one sound out of a mix.
            gone |= _meant(sounds, product.changed, given[step.id])
    audible = complement(timemap.spans_of(output.pieces, output.erased), output.clip.frames)

    def heard(sound: Anchor) -> list[Span]:
        silent = timemap.spans_of(output.pieces, set(output.erased) - spared[sound]) if sound in spared else None
        left = audible if silent is None else complement(silent, output.clip.frames)
        spans = intersection(timemap.spans_of(output.pieces, [sound]), left) if sound not in gone else []
        # The fades of a removal leave the very edges of a sound.
        least = output.clip.to_frames(min(SLIVER_S, (sound.end_s - sound.start_s) / 3))
        return [span for span in spans if span.frames >= least]

    return [[span for times in lane.spans_s for span in heard(Anchor(name, *times))] for lane in lanes]


def _meant(sounds: Sequence[Anchor], spans: Sequence[Span], take: Take) -> set[Anchor]:
    """Of sounds that overlap, a step was aimed at the one whose edges are most like those of its place."""
    located = {sound: own for sound in sounds if (own := timemap.spans_of(take.pieces, [sound]))}
    meant = set()
    for span in spans:
        alike = {sound: shared_frames([span], own) / hull([span, *own]).frames for sound, own in located.items()}
        if alike and alike[best := max(alike, key=alike.__getitem__)] >= LEAST_ALIKE:
            meant.add(best)
    return meant
