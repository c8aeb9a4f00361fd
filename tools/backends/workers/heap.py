"""Give freed memory back to the system. Left alone, glibc keeps each worker at the size of its largest call."""

import ctypes

M_ARENA_MAX = -8

_libc = ctypes.CDLL(None)
_IS_GLIBC = hasattr(_libc, "malloc_trim")


def share_between_threads() -> None:
    """Make all threads share one heap, since each request's thread would otherwise fill its own."""
    if _IS_GLIBC:
        _libc.mallopt(M_ARENA_MAX, 1)


def trim() -> None:
    if _IS_GLIBC:
        _libc.malloc_trim(0)
