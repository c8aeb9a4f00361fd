"""Backends that show what a worker does."""

import os
import random
import sys
import time
from unittest.mock import Mock

from tools.backends.worker import Backend


class Gain(Backend):
    languages = ("en",)
    packages = ("numpy",)

    def __init__(self, *folders, factor=1):
        self.factor, self.busy = factor, False

    def apply(self, clip):
        return {"clips": [clip.holding(clip.samples * self.factor)], "pid": os.getpid()}

    def draw(self, label):
        overlapped, self.busy = self.busy, True
        time.sleep(0.05)
        self.busy = False
        return [random.random(), overlapped]

    def where(self):
        return sys.prefix

    def misbehave(self, how):
        {"raise": lambda: 1 / 0, "crash": os.abort, "hang": lambda: time.sleep(600)}[how]()


class Uninstalled(Backend):
    packages = ("a_package_that_is_not_there",)


class BrokenImport(Backend):
    def __init__(self):
        raise ImportError("cannot import name 'list_audio_backends' from 'torchaudio'")


class Indifferent(Backend):
    def similarities(self, text, others):
        return [0.5] * len(others)


class Heavy(Backend):
    """Two of these cannot be loaded at once."""

    def __init__(self, place, load_s=0):
        time.sleep(load_s)
        os.mkdir(place)  # noqa: PTH102
        self.place, self.count = place, 0

    def __del__(self):
        os.rmdir(self.place)  # noqa: PTH106

    def calls(self):
        self.count += 1
        return self.count


class OnACard(Backend):
    """This puts a stand-in for torch in its worker, which reports the memory that a call says it used."""

    def __init__(self, name):
        sys.modules["torch"] = Mock()

    def use(self, gb):
        sys.modules["torch"].cuda.max_memory_allocated.return_value = gb * 2**30
