"""Read a file as it was read for runs and sessions whose inputs have `reader` 1, so that those still replay exactly.

Nothing else uses this, and what it returns must never change: it closes gaps, and leaves Ogg's channels in Ogg's order.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from tools.audio import scratch
from tools.audio.clip import Clip, Samples
from tools.errors import InputError
from tools.media import channel_layouts, containers
from tools.media.picture import is_film
from tools.media.reading import MAX_SAMPLES, Source, collected

_BLOCK_FRAMES = 1 << 16


def load(path: Path) -> tuple[Clip, Source]:
    clip = read(path)
    with path.open("rb") as file:
        layout = channel_layouts.OGG.get(clip.channels, ()) if file.read(4) == b"OggS" else ()
    return clip, Source(path, clip.duration_s, layout=layout, has_picture=is_film(path))


def read(path: Path) -> Clip:
    import av

    try:
        with suppress(soundfile.SoundFileError), soundfile.SoundFile(os.fsencode(path)) as file:
            if file.format != "MP3" and file.frames * file.channels <= MAX_SAMPLES:
                return Clip(collected(_sndfile_blocks(file), file.channels), file.samplerate)
        with containers.opened(path, containers.ByteRange(0, path.stat().st_size)) as container:
            codec = container.streams.audio[0].codec_context
            channels, rate_hz = codec.channels, codec.sample_rate
            return Clip(collected(_ffmpeg_blocks(container), channels), rate_hz)
    except scratch.ScratchError:
        raise
    except (av.FFmpegError, OSError, ValueError, TypeError, IndexError, AttributeError) as error:
        raise InputError(f"{path} cannot be read as audio: {getattr(error, 'strerror', None) or error}") from error


def _sndfile_blocks(file: Any) -> Iterator[Samples]:
    left = file.frames
    while len(block := file.read(min(_BLOCK_FRAMES, left), "float32", always_2d=True)):
        left -= len(block)
        yield block.T


def _ffmpeg_blocks(container: Any) -> Iterator[Samples]:
    import av

    codec = container.streams.audio[0].codec_context
    layout, rate_hz = codec.layout.name, codec.sample_rate
    for _, frames in groupby(_frames(container), lambda f: (f.format.name, f.layout.name, f.sample_rate)):
        resampler = av.AudioResampler("fltp", layout, rate_hz)
        for block in (block for frame in chain(frames, [None]) for block in resampler.resample(frame)):
            yield np.asarray(block.to_ndarray(), np.float32)


def _frames(container: Any) -> Iterator[Any]:
    import av

    for packet in container.demux(container.streams.audio[0]):
        with suppress(av.InvalidDataError):
            yield from packet.decode()
