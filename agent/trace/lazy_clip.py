"""A step's stored result is loaded whole when it is first read, and soon let go. Most of a long history never is."""

from collections.abc import Callable, Sequence
from functools import lru_cache

from agent.trace.products import Shape
from tools.audio.clip import Clip, Lazy, Samples
from tools.audio.spans import Span

CLIPS_HELD = 4
Load = Callable[[], Clip]


class LazyClip(Lazy):
    _load: Load
    _shape: Shape

    def __init__(self, load: Load, shape: Shape, sha256: str | None = None) -> None:
        super().__init__(lambda span: _loaded(load)[span].samples, shape.channels, shape.frames, shape.rate_hz)
        vars(self).update(_load=load, _shape=shape, **({"sha256": sha256} if sha256 else {}))

    @property
    def samples(self) -> Samples:
        return _loaded(self._load).samples

    @property
    def parts(self) -> Sequence[Clip]:
        return _loaded(self._load).parts

    @property
    def is_interleaved(self) -> bool:
        return self._shape.interleaved

    @property
    def fills_memory(self) -> bool:
        return _loaded(self._load).fills_memory

    def _slice(self, span: Span) -> Clip:
        return _loaded(self._load)[span]


@lru_cache(CLIPS_HELD)
def _loaded(load: Load) -> Clip:
    return load()


def release() -> None:
    _loaded.cache_clear()
