"""Draw small PNG spectrograms. One window is read per column, so a long clip costs no more than a short one."""

import io
import os
import zlib
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

from tools.audio.clip import Clip, Samples
from tools.audio.spans import Span
from tools.media import reading

WIDTH, HEIGHT = 640, 96
WINDOW_S = 0.04
TOP_HZ = 8000  # A submission holds nothing higher.
FLOOR_DB, CEILING_DB = -95, -15  # fixed, so that a change of level shows
SHADES = 32
COLOURS = np.array([(8, 8, 24), (62, 22, 105), (160, 45, 110), (240, 115, 55), (252, 240, 170)])
READ_WHOLE_S = 120  # up to here, decoding all of a file is quicker than seeking in it


@dataclass(frozen=True)
class Spectrogram:
    png: bytes
    duration_s: float


def of_clip(clip: Clip) -> Spectrogram:
    size = _window(clip.rate_hz)
    starts = _starts(clip.frames, size)
    if clip.is_large:  # Slicing lets go of the pages that were read.
        windows = np.stack([clip[Span(start, start + size)].samples.copy() for start in starts], 1)
    else:
        samples = clip.fitted(max(size, clip.frames)).samples
        windows = np.lib.stride_tricks.sliding_window_view(samples, size, 1)[:, starts]
    mono = windows[0] if clip.channels == 1 else windows[clip.mixable].mean(0)
    return Spectrogram(_png(_shades(mono, clip.rate_hz)), clip.duration_s)


def of_file(path: Path, track: int | None = None) -> Spectrogram:
    with suppress(soundfile.SoundFileError, ValueError, TypeError), soundfile.SoundFile(os.fsencode(path)) as file:
        duration_s, size = file.frames / file.samplerate, _window(file.samplerate)
        if file.format != "MP3" and READ_WHOLE_S < duration_s <= reading.MAX_DURATION_S:  # an MP3's length is a guess
            starts = _starts(file.frames, size)
            windows = np.zeros((len(starts), size, file.channels), np.float32)
            for window, start in zip(windows, starts, strict=True):
                file.seek(int(start))
                window[:] = file.read(size, "float32", always_2d=True, fill_value=0)
            mono = Clip(windows.reshape(-1, file.channels).T, file.samplerate).mono()
            return Spectrogram(_png(_shades(mono.reshape(-1, size), file.samplerate)), duration_s)
    return of_clip(reading.read(path, track))


def _window(rate_hz: int) -> int:
    return max(4, round(WINDOW_S * rate_hz))


def _starts(frames: int, size: int) -> NDArray[np.int64]:
    """Return where each column's window starts. Windows that overlap by more than half would only add bytes."""
    columns = min(WIDTH, max(1, 2 * frames // size))
    centres = (np.arange(columns) + 0.5) * frames / columns
    return np.asarray(np.clip(centres - size / 2, 0, max(0, frames - size)), np.int64)


def _shades(windows: Samples, rate_hz: int) -> NDArray[np.uint8]:
    """Return the image's shades, in rows on the mel scale with the highest first."""
    size = windows.shape[1]
    taper, bins = np.hanning(size).astype(np.float32), round(TOP_HZ * size / rate_hz)
    # Only with a norm does NumPy keep to single precision, which takes a quarter of the time.
    spectra = np.abs(np.fft.rfft(windows * (taper * (2 / taper.mean())), norm="forward")[:, :bins])
    if bins > spectra.shape[1]:
        spectra = np.pad(spectra, ((0, 0), (0, bins - spectra.shape[1])))
    edges_hz = np.geomspace(700, 700 + TOP_HZ, HEIGHT, endpoint=False) - 700
    bands = np.maximum.reduceat(spectra, np.maximum(0, edges_hz * size / rate_hz).astype(int), 1)
    share = (20 * np.log10(bands + 1e-9) - FLOOR_DB) / (CEILING_DB - FLOOR_DB)
    return np.asarray(np.rint(np.nan_to_num(share).clip(0, 1) * (SHADES - 1)).T[::-1], np.uint8)


@cache
def _palette() -> bytes:
    places = np.linspace(0, len(COLOURS) - 1, SHADES)
    palette = np.stack([np.interp(places, np.arange(len(COLOURS)), channel) for channel in COLOURS.T], 1)
    return palette.astype(np.uint8).tobytes()


def _png(shades: NDArray[np.uint8]) -> bytes:
    from PIL import Image

    image, file = Image.fromarray(np.ascontiguousarray(shades)), io.BytesIO()
    image.putpalette(_palette())
    # Use run-length encoding, since a noisy image has no repeats that are worth searching for.
    image.save(file, "PNG", compress_level=1, compress_type=zlib.Z_RLE)
    return file.getvalue()
