"""Write audio files. Nothing is normalised, and a write that fails leaves no file."""

import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tools.audio.clip import Clip
from tools.audio.spans import Span
from tools.audio.take import Take
from tools.errors import InputError
from tools.media import containers, delivery, encoding, file_info, film, picture, reading
from tools.media.export_checks import clipped_samples as clipped_samples
from tools.storage import replacing

SUBMISSION_RATE_HZ = 16000
SUBMISSION_MAX_S = 300
_IEEE_FLOAT = 3
_LEAST_AAC_BIT_RATE = 32_000  # Under this, AAC does more harm than the codecs that were made for speech.
SUFFIXES = sorted([*encoding.LOSSLESS, *encoding.MUXERS, *film.MUXERS])


def for_submission(clip: Clip) -> Clip:
    return clip.converted(SUBMISSION_RATE_HZ, 1)


def write_float(clip: Clip, path: Path) -> None:
    """Write intermediate audio exactly, including peaks above full scale."""
    with replacing(path) as draft:
        if clip.channels * clip.frames < 2**29:
            _write_plain_float(clip, draft)
        else:
            encoding.write_sndfile(clip, draft, "RF64", "FLOAT")


def _write_plain_float(clip: Clip, path: Path) -> None:
    """Write a float WAV directly. libsndfile is several times slower, as it looks for peaks and waits for the disk."""
    stride, size = 4 * clip.channels, 4 * clip.channels * clip.frames
    layout = (_IEEE_FLOAT, clip.channels, clip.rate_hz, clip.rate_hz * stride, stride, 32, 0)
    with path.open("wb") as file:
        file.write(struct.pack("<4sI8sIHHIIHHH", b"RIFF", 50 + size, b"WAVEfmt ", 18, *layout))
        file.write(struct.pack("<4sII4sI", b"fact", 4, clip.frames, b"data", size))
        for block in clip.blocks():
            interleaved = np.empty((block.frames, clip.channels), "<f4")
            np.stack(list(block.samples), 1, out=interleaved)
            file.write(interleaved.data)


def write_submission(clip: Clip, path: Path) -> int:
    """Write a 16 kHz mono 16-bit WAV of 300 s at most, and return how many samples were clipped."""
    clip = for_submission(clip[Span(0, clip.to_frames(SUBMISSION_MAX_S))])
    with replacing(path) as draft:
        encoding.write_sndfile(clip, draft, "WAV", "PCM_16")
    return clipped_samples(clip)


def write_like(clip: Clip, path: Path, original: Path) -> int:
    """Write a clip that has the times of `original` like that file, and return how many samples were clipped."""
    return delivery.deliver(Take.of(clip, "audio1"), path, {"audio1": reading.load(original)[1]}).clipped_samples


def suffix_for(path: Path) -> str:
    """Return the input's own suffix if that can be written, and otherwise that of a format like it."""
    suffix = path.suffix.lower()
    if suffix in SUFFIXES and suffix not in film.WITH_PICTURE:
        return suffix
    if picture.is_film(path):
        return ".wav" if len(containers.parts(path)) > 1 else suffix if suffix in SUFFIXES else ".mkv"
    if suffix in SUFFIXES:
        return suffix
    try:
        return ".m4a" if (file_info.read(path).bit_rate or 0) >= _LEAST_AAC_BIT_RATE else ".wav"
    except (OSError, ValueError):  # The file is missing or empty, which reading it will report.
        return ".wav"


def check_output(path: Path, inputs: Sequence[Path], suffixes: Sequence[str] = SUFFIXES) -> None:
    if path.exists() and any(each.exists() and path.samefile(each) for each in inputs):
        raise InputError(f"{path} is an input, which is never overwritten. Choose another output")
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise InputError(f"{path}: the output must be a file that ends in one of {', '.join(suffixes)}")
