"""Describe this machine, for the record of a run."""

import os
import platform
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from tools.audio.threads import usable_cores
from tools.backends import cards


@cache
def described() -> str:
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    names = {row[0]: row[1] for row in cards._rows("uuid", "name")}
    gpus = [f"{names.get(uuid)} ({gb:.0f} GiB)" for uuid, gb in cards.cards_gb().items()]
    return f"{usable_cores()} cores of {_processor()}, {memory_gib:.0f} GiB of memory, {', '.join(gpus) or 'no GPU'}"


def _processor() -> str:
    with suppress(OSError):
        if found := re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return found[1]
    return platform.machine()
