"""A take is a clip that records where its audio came from and which parts of it were changed."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tools.audio import timemap
from tools.audio.clip import Clip, Samples
from tools.audio.loudness import Promise
from tools.audio.spans import Span, intersection
from tools.audio.timemap import Anchor, Piece, TimeMap


class Hidden(NamedTuple):
    """Speech that was hidden on purpose, which nothing written may give away. `words` are those that a step quoted."""

    anchor: Anchor
    words: str = ""
    is_silent: bool = True  # It is false where new speech took its place, or other speech goes on.


@dataclass(frozen=True)
class Take:
    """Outside `footprint`, each sample is a bit-identical copy of the one that `pieces` points at."""

    clip: Clip
    pieces: TimeMap
    footprint: tuple[Span, ...] = ()
    erased: tuple[Anchor, ...] = ()  # These still have a place in `pieces`, but were silenced or covered.
    hidden: tuple[Hidden, ...] = ()
    promise: Promise = field(default_factory=Promise)
    allowed_peak: float = 0  # Peaks up to this were put there on purpose, and are not limited.
    unlimited: "Take | None" = None  # what this take was before it was made fit for delivery, if that differs

    @classmethod
    def of(cls, clip: Clip, source: str) -> "Take":
        return cls(clip, (Piece(Anchor(source, 0, clip.duration_s), clip.whole),) if clip.frames else ())

    def __getitem__(self, span: Span) -> "Take":
        footprint = tuple(part.shifted(-span.start) for part in intersection(self.footprint, [span]))
        return Take(self.clip[span], timemap.sliced(self.pieces, span), footprint)

    @property
    def with_headroom(self) -> "Take":
        """Return the take from which a later step goes on."""
        return self.unlimited or self

    def settled(self) -> "Take":
        """Return the take as finished audio, which is delivered as it is however high it peaks."""
        return replace(self, allowed_peak=self.clip.peak, unlimited=None)

    def touched(self) -> "Take":
        return replace(self, footprint=(self.clip.whole,))

    def holding(self, samples: Samples) -> "Take":
        return self.becoming(self.clip.holding(samples))

    def converted(self, rate_hz: int, channels: int) -> "Take":
        clip = self.clip.converted(rate_hz, channels)
        return self if clip is self.clip else self.becoming(clip)

    def backwards(self) -> "Take":
        return Take(self.clip.backwards(), timemap.mirrored(self.pieces, self.clip.frames)).touched()

    def copied(self, label: str) -> "Take":
        return Take(self.clip, timemap.copied(self.pieces, f"/{label}")).touched()

    def becoming(self, clip: Clip) -> "Take":
        """Return the take with new audio, stretching its time map evenly if the length differs."""
        return Take(clip, timemap.scaled(self.pieces, clip.frames / max(1, self.clip.frames))).touched()
