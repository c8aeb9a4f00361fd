"""Name and read the audio that lies beside a trace.

Whole audio is `<hash>.wav`, or `<hash>.flac` if that format holds it exactly. Audio that shares most of its samples
with other audio there is `<hash>.json`, a list of stretches of files, and `<hash>.new.wav` has the new samples.
"""

import io
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import numpy as np
import soundfile
from pydantic import BaseModel, Field, NonNegativeInt

from agent.migrations import AUDIO_PATCH
from tools.audio import scratch
from tools.audio.clip import Clip, Lazy, Samples
from tools.audio.spans import Span
from tools.media.encoding import write_sndfile

NAME = re.compile(r"([0-9a-f]{16})(\.[0-9a-z-]+)?\.(wav|flac|json)")
NEW = ".new"
_MOST_PATCHES = 2
_FLAC_STEPS = np.float32(2**23)
_FLAC_MOST_HZ = 65535  # Above this, libsndfile refuses some rates.
Unreadable = (OSError, ValueError, soundfile.SoundFileError)


class Stretch(NamedTuple):
    path: Path
    span: Span


class Listing(BaseModel):
    """Each stretch is a file's name, with its first frame and the frame after its last."""

    format: Literal[1] = 1
    stretches: list[tuple[Annotated[str, Field(pattern=f"^{NAME.pattern}$")], NonNegativeInt, NonNegativeInt]] = Field(
        min_length=1
    )


class Streamed(Lazy):
    """This is stored audio, of which each slice is read from the disk when it is needed."""

    def __init__(self, parts: list[Stretch]) -> None:
        about = soundfile.info(os.fsencode(parts[0].path))

        def samples(span: Span) -> Samples:
            blocks = (block for each in within(parts, span) for block in _blocks(each))
            return scratch.joined(blocks, about.channels, span.frames)

        super().__init__(samples, about.channels, sum(each.span.frames for each in parts), about.samplerate)


def name(sha256: str, suffix: str = ".wav") -> str:
    return sha256[:16] + suffix


def packed(clip: Clip) -> bytes | None:
    """Return the clip as FLAC, if that gives back every bit. It does for rounded stems, and seldom for an edit."""
    if clip.is_large or not clip.frames or clip.channels > 2 or clip.rate_hz > _FLAC_MOST_HZ:
        return None
    for block in clip.blocks():
        steps = np.nan_to_num(block.samples * _FLAC_STEPS).clip(-_FLAC_STEPS, _FLAC_STEPS - 1).astype(np.int32)
        if not same_bits(block.samples, steps.astype(np.float32) / _FLAC_STEPS):
            return None
    write_sndfile(clip, file := io.BytesIO(), "FLAC", "PCM_24")
    return file.getvalue()


def same_bits(one: Samples, other: Samples) -> bool:
    """Compare bits and not values, since 0 and -0 have different hashes."""
    is_same_memory = (one.ctypes.data, one.strides, one.shape) == (other.ctypes.data, other.strides, other.shape)
    return is_same_memory or np.array_equal(one.view(np.uint32), other.view(np.uint32))


def find(folder: Path, sha256: str) -> Path | None:
    for suffix in (".wav", ".flac", ".json"):
        if (path := folder / name(sha256, suffix)).is_file():
            return path
    return next((path for path in folder.glob(name(sha256, ".*-*.wav")) if AUDIO_PATCH.fullmatch(path.name)), None)


def stretches(folder: Path, sha256: str, patches: int = _MOST_PATCHES) -> list[Stretch]:
    """Return the stretches of files that make up the audio. A bad file raises one of `Unreadable`."""
    if patches < 0 or not (path := find(folder, sha256)):
        raise FileNotFoundError(name(sha256))
    if path.suffix == ".json":
        listing = Listing.model_validate_json(path.read_bytes())
        if lost := [file for file in {file for file, *_ in listing.stretches} if not (folder / file).is_file()]:
            raise FileNotFoundError(lost[0])
        return [Stretch(folder / file, Span(start, end)) for file, start, end in listing.stretches]
    own = Stretch(path, Span(0, soundfile.info(os.fsencode(path)).frames))
    if not (patch := AUDIO_PATCH.fullmatch(path.name)):
        return [own]
    base = stretches(folder, patch["base"], patches - 1)
    frames = sum(each.span.frames for each in base)
    return [*within(base, Span(0, int(patch["head"]))), own, *within(base, Span(frames - int(patch["tail"]), frames))]


def read(folder: Path, sha256: str, interleaved: bool = False) -> Clip:
    """Read stored audio. This bypasses the input reader, since a model may return no samples at all."""
    stored = Streamed(stretches(folder, sha256))
    return stored.holding(scratch.joined(stored.views(), stored.channels, stored.frames, interleaved))


def within(parts: list[Stretch], span: Span) -> list[Stretch]:
    """Return the stretches that make up a span of the audio."""
    inside, (start, end) = [], span
    for part in parts:
        first, last = max(0, start), min(part.span.frames, end)
        if first < last:
            inside.append(Stretch(part.path, Span(first, last).shifted(part.span.start)))
        start, end = start - part.span.frames, end - part.span.frames
    return inside


def _blocks(stretch: Stretch) -> Iterator[Samples]:
    path, (start, end) = os.fsencode(stretch.path), stretch.span
    for block in soundfile.blocks(path, scratch.BLOCK_FRAMES, start=start, stop=end, dtype="float32", always_2d=True):
        yield block.T
