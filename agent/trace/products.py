"""Record what a step made besides its audio, so that later work can go on from it without running the step again."""

from pydantic import BaseModel

from tools.audio.spans import Span
from tools.audio.timemap import Anchor


class ProductRecord(BaseModel):
    changed: tuple[Span, ...]
    erased: tuple[Anchor, ...]
