"""Say which loudspeaker each channel is for. Clips hold their channels in the order of WAV files."""

from collections.abc import Iterable, Sequence

import numpy as np

from tools.audio.clip import Clip, Samples
from tools.audio.spans import Span

Layout = tuple[str, ...]
# A speaker's place in this list is its bit in a WAV file's channel mask.
ORDER = (
    *("FL", "FR", "FC", "LFE", "BL", "BR", "FLC", "FRC", "BC", "SL", "SR"),
    *("TC", "TFL", "TFC", "TFR", "TBL", "TBC", "TBR"),
)
# Vorbis and Opus have one layout for each number of channels, in this order.
OGG: dict[int, Layout] = {
    1: ("FC",),
    2: ("FL", "FR"),
    3: ("FL", "FC", "FR"),
    4: ("FL", "FR", "BL", "BR"),
    5: ("FL", "FC", "FR", "BL", "BR"),
    6: ("FL", "FC", "FR", "BL", "BR", "LFE"),
    7: ("FL", "FC", "FR", "SL", "SR", "BC", "LFE"),
    8: ("FL", "FC", "FR", "SL", "SR", "BL", "BR", "LFE"),
}
_OTHER_SURROUND = {"SL": "BL", "SR": "BR", "BL": "SL", "BR": "SR"}


def in_order(layout: Iterable[str]) -> Layout:
    return tuple(sorted(layout, key=ORDER.index))


def usual(channels: int) -> Layout:
    """Return the layout that is assumed where a file names none. The many channels of a recorder feed no speakers."""
    return in_order(OGG[channels]) if channels in OGG else ("none",) * channels


def are_known(names: Sequence[str]) -> bool:
    return len(set(names) & set(ORDER)) == len(names)


def mask(layout: Layout) -> int:
    return sum(1 << ORDER.index(name) for name in layout) if are_known(layout) else 0


def seated(layout: Layout, offered: Iterable[Layout]) -> tuple[Layout, list[int]] | None:
    """Return the first offered layout that has all these speakers, and each one's place in it.

    A single pair of surround speakers is the same pair, whether a format calls it side or back.
    """
    for each in offered:
        names = [name if name in each else _OTHER_SURROUND.get(name, name) for name in layout]
        if len(set(names) & set(each)) == len(layout):
            return each, [each.index(name) for name in names]
    return None


def rearranged(clip: Clip, channels: int, places: Sequence[int]) -> Clip:
    """Move each channel to its place, and leave the other places silent."""
    if list(places) == list(range(channels)):
        return clip

    def block(span: Span) -> Samples:
        samples = np.zeros((channels, span.frames), np.float32)
        samples[list(places)] = clip[span].samples
        return samples

    return clip.remade(block, channels=channels)
