"""Read audio files."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from tools.audio.clip import Clip, Samples
from tools.errors import InputError

MAX_CHANNELS = 8
MAX_DURATION_S = 2 * 3600
MAX_RATE_HZ = 768_000
MAX_SAMPLES = 8 * 48_000 * 3600  # This counts all channels together, and comes to 5.5 GB.
_MAX_PEAK = 2**31  # some programs write floats on the scale of integers
_BLOCK_FRAMES = 1 << 16
_CHUNK_SAMPLES = 1 << 24  # so large that freeing one returns it to the system
_MOST_BAD_PACKETS = 8


def read(path: Path) -> Clip:
    """Read the file's first audio stream, at its own rate and channel count."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        clip = _read_sndfile(path)
    except soundfile.SoundFileError:
        clip = _read_ffmpeg(path)
    if not clip.frames:
        raise InputError(f"{path} holds no audio")
    if not math.isfinite(clip.peak):
        raise InputError(f"{path} holds samples that are not numbers (NaN or infinity)")
    if clip.peak > _MAX_PEAK:
        raise InputError(f"{path} is damaged: it holds samples {clip.peak:.0e} times over full scale")
    return clip


def _check_size(path: Path, channels: int, rate_hz: int, duration_s: float) -> None:
    if channels > MAX_CHANNELS:
        raise InputError(f"{path} has {channels} channels; the limit is {MAX_CHANNELS}")
    if not 0 < rate_hz <= MAX_RATE_HZ:
        raise InputError(f"{path} has a sample rate of {rate_hz} Hz; the limit is {MAX_RATE_HZ} Hz")
    if duration_s > MAX_DURATION_S:
        raise InputError(f"{path} is longer than the limit of {MAX_DURATION_S // 60} minutes")
    if duration_s * rate_hz * channels > MAX_SAMPLES:
        limit = f"{MAX_SAMPLES // (60 * rate_hz * channels)} minutes for {channels} channels at {rate_hz} Hz"
        raise InputError(f"{path} is longer than the limit of {limit}")


def _read_sndfile(path: Path) -> Clip:
    with soundfile.SoundFile(path) as file:
        # libsndfile guesses the length of an MP3 that has no header for it, and stops reading there.
        if file.format == "MP3" or file.frames >= 2**62:
            return _read_ffmpeg(path)
        _check_size(path, file.channels, file.samplerate, file.frames / file.samplerate)
        samples, filled = np.empty((file.channels, file.frames), np.float32), 0
        while len(block := file.read(min(_BLOCK_FRAMES, file.frames - filled), "float32", always_2d=True)):
            for channel, column in zip(samples, block.T, strict=True):
                channel[filled : filled + len(block)] = column
            filled += len(block)
        return Clip(samples[:, :filled], file.samplerate)


def _read_ffmpeg(path: Path) -> Clip:
    import av

    try:
        # Allow no protocols, so that a playlist cannot pull in other files or addresses.
        with path.open("rb") as file, av.open(file, "r", options={"protocol_whitelist": "none"}) as container:
            if not container.streams.audio:
                raise InputError(f"{path} has no audio stream")
            codec = container.streams.audio[0].codec_context
            if codec is None or not codec.channels:
                raise InputError(f"{path} cannot be read as audio: its sound is damaged, or of an unknown kind")
            channels, rate_hz = codec.channels, codec.sample_rate
            _check_size(path, channels, rate_hz, (container.duration or 0) / av.time_base)
            return Clip(_collected(_decoded(path, container), channels), rate_hz)
    except (av.FFmpegError, OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as audio: {getattr(error, 'strerror', None) or error}") from error


def _decoded(path: Path, container: Any) -> Iterator[Samples]:
    """Yield blocks at one rate and layout, even if these change midway, as in files joined byte for byte."""
    import av

    codec = container.streams.audio[0].codec_context
    layout, channels, rate_hz, count = codec.layout.name, codec.channels, codec.sample_rate, 0
    for _, frames in groupby(_frames(container), lambda f: (f.format.name, f.layout.name, f.sample_rate)):
        resampler = av.AudioResampler("fltp", layout, rate_hz)
        for block in (block for frame in chain(frames, [None]) for block in resampler.resample(frame)):
            count += block.samples
            _check_size(path, channels, rate_hz, count / rate_hz)
            yield np.asarray(block.to_ndarray(), np.float32)


def _frames(container: Any) -> Iterator[Any]:
    """Yield decoded frames, skipping a few bad packets, such as a tag in mid-file or the end of a broken download."""
    import av

    bad = 0
    for packet in container.demux(container.streams.audio[0]):
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            if (bad := bad + 1) > _MOST_BAD_PACKETS:
                raise


def _collected(blocks: Iterable[Samples], channels: int) -> Samples:
    """Join blocks of unknown total length, freeing each chunk as it is copied so the audio is never held twice."""
    chunks, pending, size = deque[Samples](), list[Samples](), 0
    for block in blocks:
        pending.append(block)
        if (size := size + block.size) >= _CHUNK_SAMPLES:
            chunks.append(np.concatenate(pending, 1))
            pending, size = [], 0
    chunks += pending
    samples, filled = np.empty((channels, sum(chunk.shape[1] for chunk in chunks)), np.float32), 0
    while chunks:
        chunk = chunks.popleft()
        samples[:, filled : filled + chunk.shape[1]] = chunk
        filled += chunk.shape[1]
    return samples
