"""Give freed memory back to the system. Left alone, glibc keeps each worker at the size of its largest call."""

import ctypes
import platform

M_ARENA_MAX = -8

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def share_between_threads() -> None:
    """Make all threads share one heap, since each request's thread would otherwise fill its own."""
    if _glibc:
        _glibc.mallopt(M_ARENA_MAX, 1)


def trim() -> None:
    if _glibc:
        _glibc.malloc_trim(0)
