"""Give the page audio to play and to draw, straight from memory, so that an hour of it need not be written first."""

import re
import struct
from collections.abc import Iterator

import numpy as np
from starlette.responses import Response, StreamingResponse

from tools.audio.clip import Clip
from tools.audio.spans import Span

MOST_PEAKS = 1 << 20
LEAST_FRAMES_PER_PEAK = 8
BLOCK_FRAMES = 1 << 16
SAMPLE_BYTES = 2


def peaks(clip: Clip) -> bytes:
    """Return a byte for each stretch: the square root of its peak, which keeps detail in quiet audio."""
    hop = max(LEAST_FRAMES_PER_PEAK, -(-clip.frames // MOST_PEAKS))
    found = [
        np.maximum.reduceat(np.abs(block.samples), np.arange(0, block.frames, hop), axis=1).max(0)
        for block in clip.blocks(hop * 512)
    ]
    return bytes(np.rint(255 * np.sqrt(np.concatenate(found).clip(0, 1))).astype(np.uint8))


def as_wav(clip: Clip, byte_range: str | None) -> Response:
    """Answer as if the clip were a 16-bit WAV file. A player seeks by asking for a range of its bytes."""
    header = _header(clip)
    size = len(header) + clip.frames * clip.channels * SAMPLE_BYTES
    start, end, headers = 0, size, {"Accept-Ranges": "bytes"}
    if asked := re.fullmatch(r"bytes=([0-9]{1,18})-([0-9]{0,18})", byte_range or ""):
        start, end = int(asked[1]), min(size, int(asked[2] or size) + 1)
        if start >= end:
            return Response(status_code=416, headers={"Content-Range": f"bytes */{size}"})
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
    headers["Content-Length"] = str(end - start)
    return StreamingResponse(_bytes(clip, header, start, end), 206 if asked else 200, headers, "audio/wav")


def _header(clip: Clip) -> bytes:
    stride = clip.channels * SAMPLE_BYTES
    size, layout = clip.frames * stride, (1, clip.channels, clip.rate_hz, clip.rate_hz * stride, stride, 16)
    return struct.pack("<4sI8sIHHIIHH4sI", b"RIFF", 36 + size, b"WAVEfmt ", 16, *layout, b"data", size)


def _bytes(clip: Clip, header: bytes, start: int, end: int) -> Iterator[bytes]:
    yield header[start:end]
    at, end = max(0, start - len(header)), end - len(header)
    while at < end:
        frame, skipped = divmod(at, clip.channels * SAMPLE_BYTES)
        samples = clip[Span(frame, frame + BLOCK_FRAMES)].samples.T
        block = np.rint(samples * 32768).clip(-32768, 32767).astype("<i2").tobytes()[skipped : skipped + end - at]
        at += len(block)
        yield block
