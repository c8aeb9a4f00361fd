"""Write audio files. Nothing is normalised, and a write that fails leaves no file."""

import io
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from tools.audio import tags
from tools.audio.clip import Clip
from tools.audio.spans import Span
from tools.errors import InputError
from tools.storage import replacing

SUBMISSION_RATE_HZ = 16000
SUBMISSION_MAX_S = 300
BLOCK_FRAMES = 1 << 16
_IEEE_FLOAT = 3
PCM_BITS = {"PCM_U8": 8, "PCM_S8": 8, "PCM_16": 16, "PCM_24": 24, "PCM_32": 32}
LOSSLESS = {".wav": "WAV", ".flac": "FLAC", ".aif": "AIFF", ".aiff": "AIFF"}
ENCODERS = {".mp3": "libmp3lame", ".m4a": "aac", ".opus": "libopus"}
SUFFIXES = sorted([*LOSSLESS, *ENCODERS, ".ogg"])


def clipped_samples(clip: Clip) -> int:
    return sum(int(np.count_nonzero(np.abs(block.samples) > 1)) for block in clip.blocks()) if clip.peak > 1 else 0


def for_submission(clip: Clip) -> Clip:
    return clip.converted(SUBMISSION_RATE_HZ, 1)


def write_float(clip: Clip, path: Path) -> None:
    """Write intermediate audio exactly, including peaks above full scale."""
    with replacing(path) as draft:
        if clip.channels * clip.frames < 2**29:
            _write_plain_float(clip, draft)
        else:
            _write_sndfile(clip, draft, "RF64", "FLOAT")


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
        _write_sndfile(clip, draft, "WAV", "PCM_16")
    return clipped_samples(clip)


def check_output(path: Path, inputs: Sequence[Path]) -> None:
    if path.exists() and any(each.exists() and path.samefile(each) for each in inputs):
        raise InputError(f"{path} is an input, which is never overwritten. Choose another output")
    if path.suffix.lower() not in SUFFIXES or path.is_dir():
        raise InputError(f"{path}: the output must be a file that ends in one of {', '.join(SUFFIXES)}")


def write_like(clip: Clip, path: Path, original: Path) -> int:
    """Write in the suffix's format, with the quality and tags of `original`, and return the clipped sample count."""
    suffix, (subtype, bit_rate) = path.suffix.lower(), _quality(original)
    with replacing(path) as draft:
        try:
            if suffix in LOSSLESS:
                subtype = _nearest_subtype(LOSSLESS[suffix], subtype)
                _write_sndfile(clip, draft, LOSSLESS[suffix], subtype, tags.common(original))
            elif suffix == ".ogg" and subtype != "OPUS":
                _write_sndfile(clip, draft, "OGG", "VORBIS", level=_vorbis_level(clip, bit_rate))
            else:
                encoder = "alac" if suffix == ".m4a" and subtype.startswith("ALAC") else ENCODERS.get(suffix, "libopus")
                _write_ffmpeg(clip, draft, encoder, bit_rate, subtype)
        except (soundfile.SoundFileError, ValueError) as error:
            layout = f"{clip.channels} channels at {clip.rate_hz} Hz"
            raise InputError(f"{path}: {layout} cannot be written as {suffix} ({error}). Try .wav") from error
        tags.copy(original, draft)
    return 0 if suffix in LOSSLESS and subtype in ("FLOAT", "DOUBLE") else clipped_samples(clip)


def _quality(path: Path) -> tuple[str, int | None]:
    """Return libsndfile's name for the file's sample format, and the bit rate if the file is lossy."""
    info = getattr(tags.opened(path), "info", None)
    try:
        subtype = str(soundfile.info(path).subtype)
    except soundfile.SoundFileError:
        subtype = f"ALAC_{info.bits_per_sample}" if info and getattr(info, "codec", "") == "alac" else "OTHER"
    lossy = subtype in ("MPEG_LAYER_III", "VORBIS", "OPUS", "OTHER")
    return subtype, (getattr(info, "bitrate", None) or None) if lossy else None


def _nearest_subtype(container: str, subtype: str) -> str:
    if subtype in (*PCM_BITS, "FLOAT", "DOUBLE", "ULAW", "ALAW") and soundfile.check_format(container, subtype):
        return subtype
    return "PCM_16" if subtype in ("PCM_U8", "PCM_S8", "ULAW", "ALAW", "ALAC_16") else "PCM_24"


def _vorbis_level(clip: Clip, bit_rate: int | None) -> float:
    """Find the strongest compression whose nominal bit rate reaches `bit_rate`, which Vorbis cannot set directly."""
    for level in np.linspace(1, 0, 11) if bit_rate else ():
        probe = io.BytesIO()
        _write_sndfile(clip.silence(1024), probe, "OGG", "VORBIS", level=float(level))
        probe.seek(0)
        if tags.opened(probe).info.bitrate >= bit_rate:
            return float(level)
    return 0.2


def _quantised(clip: Clip, bits: int) -> Any:
    """Return the samples as left-aligned int32, rounded so that samples read from PCM come back exactly."""
    scale = 2.0 ** (bits - 1)
    return np.clip(np.rint(clip.samples * np.float64(scale)), -scale, scale - 1).astype(np.int32) << (32 - bits)


def _write_sndfile(
    clip: Clip,
    to: Path | io.BytesIO,
    container: str,
    subtype: str,
    texts: dict[str, str] | None = None,
    level: float | None = None,
) -> None:
    with soundfile.SoundFile(
        to, "w", clip.rate_hz, clip.channels, subtype, format=container, compression_level=level
    ) as file:
        for name, text in (texts or {}).items():
            setattr(file, name, text)
        for block in clip.blocks(BLOCK_FRAMES):
            exact = subtype in ("FLOAT", "DOUBLE", "VORBIS")
            file.write((block.samples if exact else _quantised(block, PCM_BITS.get(subtype, 16))).T)


def _write_ffmpeg(clip: Clip, path: Path, encoder: str, bit_rate: int | None, subtype: str) -> None:
    import av

    rates = av.Codec(encoder, "w").audio_rates or [clip.rate_hz]
    clip = clip.converted(min(rates, key=lambda rate: (rate < clip.rate_hz, abs(rate - clip.rate_hz))), clip.channels)
    layout = av.AudioLayout(f"{clip.channels}c").name
    with path.open("wb") as file, av.open(file, "w") as container:
        stream: Any = container.add_stream(encoder, clip.rate_hz, layout=layout)
        if encoder == "alac":
            stream.format = "s16p" if subtype == "ALAC_16" else "s32p"
        else:
            most = 320_000 if encoder == "libmp3lame" else 250_000 * clip.channels
            stream.bit_rate = min(bit_rate or 128_000 * clip.channels, most)
        for number, block in enumerate(clip.blocks(BLOCK_FRAMES)):
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(block.samples, np.float32), "fltp", layout)
            frame.sample_rate, frame.pts = clip.rate_hz, number * BLOCK_FRAMES
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
