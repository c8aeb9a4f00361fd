"""Find intermediate audio by name, and play it."""

import math
import re
import shutil
import subprocess
import tempfile
import textwrap
from pathlib import Path

import numpy as np

from agent.render import Rendering
from tools.audio.clip import Clip
from tools.audio.spans import Span
from tools.audio.take import Take
from tools.errors import InputError
from tools.media import reading, writing

PLAYERS = {"ffplay": ["-nodisp", "-autoexit", "-loglevel", "error"], "afplay": [], "paplay": [], "aplay": ["-q"]}
RANGE = re.compile(r"(\d+(?:\.\d*)?)-(\d+(?:\.\d*)?)")


def named(rendering: Rendering) -> dict[str, Take]:
    originals = rendering.workspace.originals
    takes = {"output": rendering.output, "input": originals["audio1"], **originals}
    for name, product in rendering.workspace.products.items():
        parts = {name: product.take, f"{name}.removed": product.removed, f"{name}.added": product.added}
        takes |= {name: take for name, take in parts.items() if take}
    return takes


def pick(rendering: Rendering, folder: Path, words: list[str]) -> tuple[str, Take]:
    """Return the audio that [AUDIO] [START-END] names. A hash names a model's output, which is kept in `folder`."""
    name, take, range_s = _found(rendering, folder, words)
    return name, _heard(name, take, range_s)


def beside_input(rendering: Rendering, folder: Path, words: list[str]) -> tuple[dict[str, Take], float]:
    """Return the named audio after the inputs that it was made from, and their common start time.

    What a step removed is put where it had been.
    """
    (name, take, range_s), originals = _found(rendering, folder, words), rendering.workspace.originals
    used = [each for each in originals if any(piece.origin.source == each for piece in take.pieces)] or ["audio1"]
    if name.endswith(".removed") and len(used) == 1:
        take = _in_place(take, used[0], originals[used[0]].clip.duration_s)
    inputs = {each: _within(originals[each], range_s) for each in used}
    inputs = {each: part for each, part in inputs.items() if part.clip.frames}
    return inputs | {name: _heard(name, take, range_s)}, range_s[0]


def play(clip: Clip) -> None:
    if not (player := next(filter(shutil.which, PLAYERS), None)):
        raise InputError(f"there is no player: install one of {', '.join(PLAYERS)}, or use save")
    with tempfile.TemporaryDirectory() as folder:
        writing.write_float(clip, path := Path(folder, "audio.wav"))
        command = [player, *PLAYERS[player], str(path)]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    # ffplay exits with 0 even when it fails.
    if done.returncode or re.search("Could not initialize|Failed to open file", done.stderr):
        reason = "; ".join(done.stderr.strip().splitlines()[-2:])
        raise InputError(f"{player} could not play it, so use save: {textwrap.shorten(reason, 200)}")


def _found(rendering: Rendering, folder: Path, words: list[str]) -> tuple[str, Take, tuple[float, float]]:
    span = RANGE.fullmatch(words[-1]) if words else None
    name, takes = " ".join(words[:-1] if span else words) or "output", named(rendering)
    if re.fullmatch("[0-9a-f]{6,64}", name) and (kept := sorted(folder.glob(f"{name[:16]}*.wav"))):
        takes[name] = Take.of(reading.read(kept[0]), name)
    if name not in takes:
        raise InputError(f'there is no audio "{name}" at this stop; there is {", ".join(takes)}')
    return name, takes[name], (float(span[1]), float(span[2])) if span else (0, math.inf)


def _within(take: Take, range_s: tuple[float, float]) -> Take:
    start, end = (take.clip.to_frames(min(each, take.clip.duration_s)) for each in range_s)
    return take[Span(start, max(start, end))]


def _heard(name: str, take: Take, range_s: tuple[float, float]) -> Take:
    if not (part := _within(take, range_s)).clip.frames:
        raise InputError(f"there is nothing of {name} there: it lasts {take.clip.duration_s:.2f} s")
    return part


def _in_place(take: Take, source: str, duration_s: float) -> Take:
    clip = take.clip
    samples = np.zeros((clip.channels, clip.to_frames(duration_s)), np.float32)
    for piece in (piece for piece in take.pieces if piece.origin.source == source):
        place = samples[:, clip.to_frames(piece.origin.start_s) :][:, : piece.span.frames]
        place[:] = clip[piece.span].fitted(place.shape[1]).samples
    return Take.of(clip.holding(samples), source)
