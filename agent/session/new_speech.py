"""Find the speech that steps have added to the audio, and what each passage stands for in the input."""

from dataclasses import dataclass

from agent.render import Rendering
from tools.audio import timemap
from tools.audio.spans import Span, complement, hull, intersection, overlapping
from tools.audio.take import Take

ROUNDING_FRAMES = 2


@dataclass(frozen=True)
class NewSpeech:
    stands_for: Span  # what it replaced in the input, which is empty where it was inserted
    heard: list[Span]  # where it is in the output, without what was cut or silenced since

    def lies_in(self, span: Span) -> bool:
        """Return whether a selection of the input includes it."""
        middle = (self.stands_for.start + self.stands_for.end) // 2
        return span.start < middle < span.end


def in_output(rendering: Rendering, name: str = "audio1") -> list[NewSpeech]:
    output, original = rendering.output, rendering.workspace.originals[name]
    said = {step.id for step in rendering.plan.steps if "new_words" in step.args}
    made = [piece for piece in output.pieces if piece.origin.source.partition("#")[0] in said]
    audible = complement(timemap.spans_of(output.pieces, output.erased), output.clip.frames) if made else []
    replaced = timemap.spans_of(original.pieces, output.erased) if made else []
    found = []
    for source in dict.fromkeys(piece.origin.source for piece in made):
        own = [piece.span for piece in made if piece.origin.source == source]
        heard = [span for span in intersection(sorted(own), audible) if span.frames > ROUNDING_FRAMES]
        if heard:
            gap = _between_neighbours(hull(own), output, original)
            old = intersection(overlapping(replaced, gap), [gap])
            found.append(NewSpeech(hull(old) if old else Span(gap.start, gap.start), heard))
    return found


def _between_neighbours(span: Span, output: Take, original: Take) -> Span:
    """Return the stretch of the input between what is heard just before a span of the output, and just after it."""
    own = [piece for piece in output.pieces if piece.origin.source == original.pieces[0].origin.source]
    earlier, later = (
        timemap.sliced(tuple(own), side) for side in (Span(0, span.start), Span(span.end, output.clip.frames))
    )
    start_s = max(earlier, key=lambda piece: piece.span.end).origin.end_s if earlier else 0
    end_s = min(later, key=lambda piece: piece.span.start).origin.start_s if later else original.clip.duration_s
    return Span(original.clip.to_frames(start_s), original.clip.to_frames(max(start_s, end_s)))
