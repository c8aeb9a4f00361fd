"""Find out how much main memory there is, so that a model that would not fit is passed over."""

import os
from contextlib import suppress
from pathlib import Path

from tools.errors import BackendError

CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))
TOO_LITTLE = "GiB of memory, and this machine has"


def total_gb() -> float:
    """Return the machine's memory in GiB, or its container's limit if that is lower."""
    sizes = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # Where there is no limit, the file says "max".
            sizes.append(int(path.read_text()))
    return min(sizes) / 2**30


def require(least_gb: float, name: str) -> None:
    if (gb := total_gb()) < least_gb:
        raise BackendError(f"{name} needs {least_gb:g} {TOO_LITTLE} {gb:.1f}")
