"""Audio files in."""

from pathlib import Path

import numpy as np
import soundfile

from tools.audio.clip import Clip
from tools.errors import InputError

MAX_CHANNELS = 8
MAX_DURATION_S = 2 * 3600


def read(path: Path) -> Clip:
    """The file's first audio stream, at its own rate and channels."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        clip = _read_sndfile(path)
    except soundfile.SoundFileError:
        clip = _read_ffmpeg(path)
    if not clip.frames:
        raise InputError(f"{path} holds no audio")
    if not np.isfinite(clip.samples).all():
        raise InputError(f"{path} holds samples that are not numbers (NaN or infinity)")
    return clip


def _check_size(path: Path, channels: int, duration_s: float) -> None:
    if channels > MAX_CHANNELS:
        raise InputError(f"{path} has {channels} channels; the limit is {MAX_CHANNELS}")
    if duration_s > MAX_DURATION_S:
        raise InputError(f"{path} is longer than the limit of {MAX_DURATION_S // 60} minutes")


def _read_sndfile(path: Path) -> Clip:
    with soundfile.SoundFile(path) as file:
        # libsndfile guesses the length of an MP3 that has no header for it, and stops reading there.
        if file.format == "MP3" or file.frames >= 2**62:
            return _read_ffmpeg(path)
        _check_size(path, file.channels, file.frames / file.samplerate)
        return Clip(np.ascontiguousarray(file.read(dtype="float32", always_2d=True).T), file.samplerate)


def _read_ffmpeg(path: Path) -> Clip:
    import av

    try:
        # No protocols, so that a playlist cannot pull in other files or addresses.
        with path.open("rb") as file, av.open(file, "r", options={"protocol_whitelist": "none"}) as container:
            if not container.streams.audio:
                raise InputError(f"{path} has no audio stream")
            stream = container.streams.audio[0]
            channels, rate_hz = stream.codec_context.channels, stream.codec_context.sample_rate
            _check_size(path, channels, (container.duration or 0) / av.time_base)
            resampler = av.AudioResampler("fltp", stream.codec_context.layout, rate_hz)
            blocks, frames = [np.zeros((channels, 0), np.float32)], 0
            for frame in container.decode(stream):
                blocks += [block.to_ndarray().astype(np.float32, copy=False) for block in resampler.resample(frame)]
                frames += frame.samples
                _check_size(path, channels, frames / rate_hz)
    except (av.FFmpegError, OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as audio: {getattr(error, 'strerror', None) or error}") from error
    return Clip(np.concatenate(blocks, 1), rate_hz)
