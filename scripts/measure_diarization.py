"""Diarization error on every recording of a folder that has an RTTM file beside it."""

import argparse
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from agent import config
from tools.backends.client import Backends
from tools.backends.workers.launch import launch
from tools.locate.finder import Finder
from tools.media.reading import read
from tools.scene.scene import Scene
from tools.scene.target import Target

HOPS_PER_S = 100


def activity(turns: list[tuple[object, float, float]], duration_s: float) -> NDArray[np.int_]:
    speakers = list(dict.fromkeys(speaker for speaker, _, _ in turns))
    active = np.zeros((len(speakers), round(duration_s * HOPS_PER_S)), int)
    for speaker, start_s, end_s in turns:
        active[speakers.index(speaker), round(start_s * HOPS_PER_S) : round(end_s * HOPS_PER_S)] = 1
    return active


def report(path: Path, backends: Backends) -> str:
    """Of the spans that a `speaker` target gets, with no collar, and with overlapped speech counted."""
    scene = Scene(clip := read(path.with_suffix(".flac")), backends)
    rows = [line.split() for line in path.read_text("utf-8").splitlines() if line.strip()]
    true = activity([(row[7], float(row[3]), float(row[3]) + float(row[4])) for row in rows], clip.duration_s)
    spans = {turn.speaker: Finder(scene).find(Target(speaker=turn.speaker)) for turn in scene.turns}
    found = activity(
        [(n, s.start / clip.rate_hz, s.end / clip.rate_hz) for n in spans for s in spans[n]], clip.duration_s
    )
    shared, surplus = true @ found.T, found.sum(0) - true.sum(0)
    confused = np.minimum(true.sum(0), found.sum(0)).sum() - shared[linear_sum_assignment(-shared)].sum()
    missed, false, wrong = (each / true.sum() for each in (-surplus.clip(max=0).sum(), surplus.clip(0).sum(), confused))
    parts = f"missed {missed:.1%}, false alarm {false:.1%}, confusion {wrong:.1%}"
    return f"{path.stem}: DER {missed + false + wrong:.1%} ({parts}); {len(found)} of {len(true)} speakers"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--config", default="small")
    args = parser.parse_args()
    with ExitStack() as stack:
        logs = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        backends = Backends(launch(config.load(args.config)[0].backends, logs, stack, print)[0])
        for path in sorted(args.folder.glob("*.rttm")):
            print(report(path, backends))


if __name__ == "__main__":
    main()
