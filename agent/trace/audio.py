"""Name and read the audio that lies beside a trace, either whole or as a patch to other audio there.

A patch is `<hash>.<base>-<head>-<tail>.wav`. It holds what lies between the base's first `head` and last `tail` frames.
Whole audio is `<hash>.wav`, or `<hash>.flac` if that format holds it exactly.
"""

import io
import os
import re
from collections import deque
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from tools.audio.clip import Clip, Samples
from tools.audio.spans import Span
from tools.media.encoding import write_sndfile

PATCH = re.compile(r"([0-9a-f]{16})\.([0-9a-f]{16})-([0-9]+)-([0-9]+)\.wav")
PACKED = re.compile(r"([0-9a-f]{16})\.flac")
MOST_LEVELS = 2  # of patches on patches. Each adds up to two players to a step in the report.
LEAST_SAVING = 0.25
_MOST_BASES = 4
_BLOCK_FRAMES = 1 << 14
_FLAC_STEPS = np.float32(2**23)
_FLAC_MOST_HZ = 65535  # Above this, libsndfile refuses some rates.


class Stretch(NamedTuple):
    path: Path
    span: Span
    rate_hz: int


class Patcher:
    """A patcher remembers the last clips that were stored, and finds what a new one shares with them."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._bases = deque[tuple[Clip, int]](maxlen=_MOST_BASES)  # each with its level

    def shortest(self, clip: Clip) -> tuple[str, Clip]:
        """Return the name of the file in which to store the clip, and what that must hold."""
        name, held, level = whole_name(clip.sha256), clip, 0
        if clip.is_long:
            return name, held
        for base, below in self._bases:
            head, tail = _in_common(clip, base)
            is_shorter = clip.frames - head - tail < min(held.frames, (1 - LEAST_SAVING) * clip.frames)
            if is_shorter and find(self._folder, base.sha256):  # The budget may have refused to store the base.
                name = f"{clip.sha256[:16]}.{base.sha256[:16]}-{head}-{tail}.wav"
                held, level = clip[Span(head, clip.frames - tail)], below + 1
        if level < MOST_LEVELS:
            self._bases.append((clip, level))
        return name, held


def whole_name(sha256: str) -> str:
    return f"{sha256[:16]}.wav"


def packed_name(sha256: str) -> str:
    return f"{sha256[:16]}.flac"


def packed(clip: Clip) -> bytes | None:
    """Return the clip as FLAC, if that gives back every bit. It does for rounded stems, and seldom for an edit."""
    if clip.is_large or not clip.frames or clip.channels > 2 or clip.rate_hz > _FLAC_MOST_HZ:
        return None
    for block in clip.blocks():
        steps = np.nan_to_num(block.samples * _FLAC_STEPS).clip(-_FLAC_STEPS, _FLAC_STEPS - 1).astype(np.int32)
        if _equal_frames(block.samples, steps.astype(np.float32) / _FLAC_STEPS) < block.frames:
            return None
    write_sndfile(clip, file := io.BytesIO(), "FLAC", "PCM_24")
    return file.getvalue()


def find(folder: Path, sha256: str) -> Path | None:
    for name in (whole_name(sha256), packed_name(sha256)):
        if (folder / name).is_file():
            return folder / name
    return next((path for path in folder.glob(f"{sha256[:16]}.*.wav") if PATCH.fullmatch(path.name)), None)


def stretches(folder: Path, sha256: str, levels: int = MOST_LEVELS) -> list[Stretch]:
    """Return the stretches of files that make up the audio. This raises `OSError` or `SoundFileError` at a bad file."""
    if levels < 0 or not (path := find(folder, sha256)):
        raise FileNotFoundError(whole_name(sha256))
    about = soundfile.info(os.fsencode(path))
    own = Stretch(path, Span(0, about.frames), about.samplerate)
    if not (patch := PATCH.fullmatch(path.name)):
        return [own]
    base = stretches(folder, patch[2], levels - 1)
    frames = sum(each.span.frames for each in base)
    return [*_within(base, 0, int(patch[3])), own, *_within(base, frames - int(patch[4]), frames)]


def read(folder: Path, sha256: str) -> Clip:
    """Read stored audio. This bypasses the input reader, since a model may return no samples at all."""
    found = stretches(folder, sha256)
    parts = [
        soundfile.read(os.fsencode(path), start=span.start, stop=span.end, dtype="float32", always_2d=True)[0]
        for path, span, _ in found
    ]
    return Clip(np.ascontiguousarray(np.concatenate(parts).T), found[0].rate_hz)


def _within(parts: list[Stretch], start: int, end: int) -> list[Stretch]:
    inside = []
    for part in parts:
        first, last = max(0, start), min(part.span.frames, end)
        if first < last:
            inside.append(part._replace(span=Span(part.span.start + first, part.span.start + last)))
        start, end = start - part.span.frames, end - part.span.frames
    return inside


def _in_common(clip: Clip, base: Clip) -> tuple[int, int]:
    """Return how many frames the two clips share at their starts, and how many of the rest at their ends."""
    if (clip.rate_hz, clip.channels) != (base.rate_hz, base.channels):
        return 0, 0
    head = _equal_frames(clip.samples, base.samples)
    return head, _equal_frames(clip.samples[:, head:][:, ::-1], base.samples[:, ::-1])


def _equal_frames(one: Samples, other: Samples) -> int:
    """Count the equal frames at the start. Bits are compared, since 0 and -0 have different hashes."""
    frames: int = min(one.shape[1], other.shape[1])
    for start in range(0, frames, _BLOCK_FRAMES):
        block = slice(start, min(frames, start + _BLOCK_FRAMES))
        if (differs := one[:, block].view(np.uint32) != other[:, block].view(np.uint32)).any():
            return start + int(differs.any(0).argmax())
    return frames
