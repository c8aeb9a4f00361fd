"""Record what a step made besides its samples, so that later work can go on from it without running the step again."""

from typing import Self

from pydantic import BaseModel, Field

from tools.audio.clip import Clip
from tools.audio.loudness import Promise
from tools.audio.spans import Span
from tools.audio.take import Hidden, Take
from tools.audio.timemap import Anchor, Piece
from tools.media.extras import Extras
from tools.media.timeline import Chapter
from tools.result import Check
from tools.scene.workspace import Product


class Shape(BaseModel):
    rate_hz: int
    channels: int
    frames: int
    interleaved: bool  # The rounding of later sums depends on the layout in memory.

    @classmethod
    def of(cls, clip: Clip) -> Self:
        return cls(rate_hz=clip.rate_hz, channels=clip.channels, frames=clip.frames, interleaved=clip.is_interleaved)


class StemRecord(BaseModel):
    shape: Shape
    pieces: tuple[Piece, ...]
    footprint: tuple[Span, ...]

    @classmethod
    def of(cls, take: Take) -> Self:
        return cls(shape=Shape.of(take.clip), pieces=take.pieces, footprint=take.footprint)


class FileRecord(BaseModel):
    name: str
    spans: tuple[Span, ...]
    shape: Shape | None  # that of its own sound
    tags: dict[str, str]


class ExtrasRecord(BaseModel):
    files: list[FileRecord]
    files_only: bool
    chapters: tuple[Chapter, ...] | None
    tags: dict[str, str]
    turns: tuple[Chapter, ...]

    @classmethod
    def of(cls, extras: Extras) -> Self:
        files = [
            FileRecord(name=file.name, spans=file.spans, shape=file.clip and Shape.of(file.clip), tags=dict(file.tags))
            for file in extras.files
        ]
        return cls(**vars(extras) | {"files": files})


class ProductRecord(BaseModel):
    """The call that holds this has the result's hash, time map and footprint."""

    shape: Shape
    changed: tuple[Span, ...]
    erased: tuple[Anchor, ...]
    hidden: tuple[Hidden, ...]
    promise: Promise
    allowed_peak: float
    unlimited: tuple[str, Promise] | None  # the hash and the promise of the result before its peaks were limited
    removed: StemRecord | None
    added: StemRecord | None
    layers: dict[str, tuple[int, Shape]]
    checks_with_room: list[Check] | None
    extras: ExtrasRecord | None = Field(None, exclude_if=lambda extras: not extras)

    @classmethod
    def of(cls, product: Product, checks_with_room: list[Check] | None) -> Self:
        take = product.take
        return cls(
            shape=Shape.of(take.with_headroom.clip),
            changed=product.changed,
            erased=take.erased,
            hidden=take.hidden,
            promise=take.promise,
            allowed_peak=take.allowed_peak,
            unlimited=(take.unlimited.clip.sha256, take.unlimited.promise) if take.unlimited else None,
            removed=StemRecord.of(product.removed) if product.removed else None,
            added=StemRecord.of(product.added) if product.added else None,
            layers={name: (layer.start, Shape.of(layer.clip)) for name, layer in product.layers.items()},
            checks_with_room=checks_with_room,
            extras=product.extras and ExtrasRecord.of(product.extras),
        )
