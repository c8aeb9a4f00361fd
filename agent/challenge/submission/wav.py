"""Check the challenge's audio format byte by byte, since an audio library forgives what the upload server does not."""

import struct

RATE_HZ = 16000
MAX_S = 300
MAX_SAMPLE_BYTES = MAX_S * RATE_HZ * 2
MAX_BYTES = MAX_SAMPLE_BYTES + (1 << 16)
TOO_LONG = f"longer than {MAX_S} s, or too much metadata"
# The fields are encoding, channels, rate, bytes per second, bytes per frame and bits.
FORMAT = struct.pack("<HHIIHH", 1, 1, RATE_HZ, RATE_HZ * 2, 2, 16)


def faults(file: bytes) -> list[str]:
    if file[:4] != b"RIFF" or file[8:12] != b"WAVE":
        return ["not a RIFF WAV file"]
    if len(file) > MAX_BYTES:
        return [TOO_LONG]
    chunks, at = list[tuple[bytes, bytes]](), 12
    while at + 8 <= len(file):
        name, size = struct.unpack_from("<4sI", file, at)
        if name in (b"fmt ", b"data"):
            chunks.append((name, file[at + 8 : at + 8 + size]))
        at += 8 + size + size % 2
    broken = {
        "the RIFF size is not the file's": int.from_bytes(file[4:8], "little") != len(file) - 8,
        "the WAV chunks do not end where the file does": at != len(file),
    }
    if [name for name, _ in chunks] == [b"fmt ", b"data"]:
        (_, form), (_, samples) = chunks
        broken["not 16 kHz, mono, 16-bit PCM"] = form not in (FORMAT, FORMAT + bytes(2))
        broken["no samples, or half a sample"] = not samples or len(samples) % 2 == 1
        broken[TOO_LONG] = len(samples) > MAX_SAMPLE_BYTES
    else:
        broken["not one format chunk followed by one data chunk"] = True
    return [fault for fault, found in broken.items() if found]
