"""Backends that show what a worker does."""

import os
import random
import sys
import time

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
