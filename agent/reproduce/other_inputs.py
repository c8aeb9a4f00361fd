"""Check an input that this version decodes otherwise than the run did, and whose hash therefore proves nothing."""

import numpy as np

from agent.trace.files import Files, NotKept
from agent.trace.recording import Recording
from tools.audio.clip import Clip
from tools.audio.spans import Span, complement, intersection, tiles

TOLERANCE = 1e-4  # Two builds of a decoder round differently.
BLOCK_FRAMES = 1 << 16


def checked(name: str, clip: Clip, recorded: Recording, files: Files) -> str:
    """Compare the input with the first stored result that left some of it untouched, and return what that showed."""
    for call, _ in recorded.results().values():
        if not call.output or call.stored != call.output or call.rate_hz != clip.rate_hz:
            continue
        stored = files.artifact(call.output, f"the result of step {call.step.id}")
        untouched = complement(call.footprint, stored.frames)
        pairs = [
            (stored[block], clip[Span(0, block.frames).shifted(clip.to_frames(piece.source_s(block.start)))])
            for piece in call.time_map
            if piece.origin.source == name and stored.channels == clip.channels
            for span in intersection([piece.span], untouched)
            for block in tiles(span, BLOCK_FRAMES)
        ]
        if pairs and all(np.allclose(was.fitted(now.frames).samples, now.samples, 0, TOLERANCE) for was, now in pairs):
            return f"this version decodes {name} otherwise. It agrees with what step {call.step.id} left of it"
        if pairs:
            break
    raise NotKept(f"{name} was changed, or this version decodes it otherwise. The stored results cannot tell which")
