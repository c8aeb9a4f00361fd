"""Take a long recording piece by piece, and show how far the listening has got."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from tools.audio import progress
from tools.audio.clip import Clip
from tools.audio.progress import LONG_RECORDING_S as LONG_RECORDING_S
from tools.audio.spans import Span

Item = TypeVar("Item")
WHOLE_S, BLOCK_S = 600, 300  # A recording that is longer than the first is sent to a detector in blocks of the second.


def shown(items: Sequence[Item], doing: str, clip: Clip) -> Iterator[Item]:
    with progress.stage(doing.lower(), clip.duration_s):
        yield from progress.counted(items, len(items))


def blocks(clip: Clip) -> list[Span]:
    """Return the parts in which a detector hears the clip. The last takes the remainder, so that none is short."""
    if clip.duration_s <= WHOLE_S:
        return [clip.whole]
    size = clip.to_frames(BLOCK_S)
    starts = range(0, clip.frames - size // 2, size)
    return list(map(Span, starts, [*starts[1:], clip.frames]))
