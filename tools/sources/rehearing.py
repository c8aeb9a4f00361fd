"""Listen again to everything that a step changed, a block at a time, so that any length takes the same memory."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from tools.audio.clip import Clip
from tools.audio.spans import Span, complement, describe, hull, intersection, union
from tools.backends.capabilities import EVENT_DETECTOR
from tools.context import Context
from tools.scene.edges import Edges
from tools.scene.progress import shown
from tools.scene.scene import Scene

BLOCK_S = 90
AROUND_S = 8  # In audio that is longer than a block, this much is heard on each side of a change.
# These are a detector's labels for what a voice detector takes for speech.
NOT_TALK = re.compile(r"laugh|giggle|chuckle|snicker|\bsing|choir|chant|humming|\bcry|scream")
Finding = tuple[bool | None, str]  # whether a claim holds, if that can be told, and the evidence


class Block(NamedTuple):
    """A block is some stretches of a clip, which are heard one after another."""

    spans: list[Span]

    def scene(self, context: Context, clip: Clip) -> Scene:
        """The scene of a mere excerpt is not kept, since it would displace that of the whole."""
        if self.spans == [clip.whole]:
            return context.scene(clip)
        return Scene(clip.gathered(self.spans) if self.spans else clip.silence(1), context.backends)

    def within(self, spans: Sequence[Span]) -> list[Span]:
        """Map spans of the clip to the block."""
        found, start = [], 0
        for part in self.spans:
            found += [span.shifted(start - part.start) for span in intersection(spans, [part])]
            start += part.frames
        return found


def blocks(clip: Clip, changed: Sequence[Span]) -> list[Block]:
    """Cover the changes and their surroundings with blocks."""
    if clip.duration_s <= BLOCK_S:
        return [Block([clip.whole])]
    longest, found = clip.to_frames(BLOCK_S), list[Block]()
    unchanged = complement(changed, clip.frames)
    for stretch in union(span.widened(clip.to_frames(AROUND_S), clip.frames) for span in changed or [clip.whole]):
        for part in _divided(clip, stretch, unchanged):
            if found and sum(span.frames for span in found[-1].spans) + part.frames <= longest:
                found[-1].spans.append(part)
            else:
                found.append(Block([part]))
    return found


def _divided(clip: Clip, stretch: Span, unchanged: Sequence[Span]) -> Iterator[Span]:
    """Divide the stretch at quiet moments, between the changes where that can be done. No part is very short."""
    (start, end), longest = stretch, clip.to_frames(BLOCK_S)
    while end - start > longest:
        room = Span(start + longest // 2, min(start + longest, end - longest // 3))
        room = max(intersection(unchanged, [room]), key=lambda gap: gap.frames, default=room)
        cut = room.start + Edges(clip[room]).quietest(clip[room].whole)
        yield Span(start, cut)
        start = cut
    yield Span(start, end)


def throughout(clip: Clip, changed: Sequence[Span], listen: Callable[[Block], Finding]) -> Finding:
    """A claim holds if it does in every block, and fails at the first in which it fails."""
    if len(every := blocks(clip, changed)) == 1:
        return listen(every[0])
    findings = []
    for block in shown(every, "Listening again", clip):
        passed, evidence = listen(block)
        findings.append((passed, f"at {describe([hull(block.spans)], clip.rate_hz)}, {evidence}"))
        if passed is False:
            break
    passed, evidence = least_sure(findings)
    return passed, f"{evidence}, and it holds in the {len(every) - 1} other parts too" if passed else evidence


def least_sure(findings: Iterable[Finding]) -> Finding:
    return min(findings, key=lambda finding: (False, None, True).index(finding[0]))


def talk(scene: Scene) -> list[Span]:
    """Return the speech, without what the event detector hears as laughing, singing or crying."""
    tags = scene.tags if scene.speech and scene.has(EVENT_DETECTOR) else []
    others = [tag.span for tag in tags if NOT_TALK.search(tag.label)]
    return intersection(scene.speech, complement(others, scene.clip.frames))
