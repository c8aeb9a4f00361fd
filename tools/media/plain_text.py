"""Decode text whose encoding is not stated."""

import json


def decoded(data: bytes) -> str:
    """Read Unicode, or else Windows' Western encoding, in which Excel saves a CSV and recorders label markers."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")
