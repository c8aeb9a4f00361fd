"""Tune the C allocator for processes that edit audio."""

import ctypes
import platform
from functools import cache

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@cache
def reuse_freed_memory() -> None:
    """Stop glibc from returning freed arrays to the kernel.

    Faulting them in again takes a quarter of a short item's time.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # This is the highest threshold that glibc accepts.
        mallopt(_M_TRIM_THRESHOLD, 128 << 20)
