"""Take a long recording piece by piece, and show a person at a terminal how far the listening has got."""

from collections.abc import Iterable, Sequence
from threading import RLock
from typing import TypeVar

from tools.audio.clip import Clip
from tools.audio.spans import Span

Item = TypeVar("Item")
LONG_RECORDING_S = 120
WHOLE_S, BLOCK_S = 600, 300  # A recording that is longer than the first is sent to a detector in blocks of the second.
QUIET_S = 2  # Work that ends sooner shows no progress.


def shown(items: Sequence[Item], doing: str, clip: Clip) -> Iterable[Item]:
    if clip.duration_s <= LONG_RECORDING_S:
        return items
    from tqdm import tqdm

    tqdm.set_lock(RLock())  # Its own lock is a semaphore, which an item's process would leak when it is ended.
    return tqdm(items, doing, unit="part", delay=QUIET_S, leave=False, disable=None)


def blocks(clip: Clip) -> list[Span]:
    """Return the parts in which a detector hears the clip. The last takes the remainder, so that none is short."""
    if clip.duration_s <= WHOLE_S:
        return [clip.whole]
    size = clip.to_frames(BLOCK_S)
    starts = range(0, clip.frames - size // 2, size)
    return list(map(Span, starts, [*starts[1:], clip.frames]))
