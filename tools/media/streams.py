"""Copy streams from one container to another."""

import io
from typing import Any

from tools.media import file_info, text_tags
from tools.media.censoring import Censor


def time_s(packet: Any) -> float:
    return float((packet.dts if packet.dts is not None else packet.pts or 0) * packet.time_base)


def codec_of(stream: Any) -> str | None:
    return str(stream.codec_context.codec.canonical_name) if stream.codec_context else None


def copy_of(stream: Any, container: Any) -> Any:
    """Add a stream for that one's packets, or return None if the format cannot hold them."""
    import av

    try:  # A muxer lists codecs that it then refuses, so this tries writing a header.
        with av.open(io.BytesIO(), "w", container.format.name) as trial:
            trial.add_stream_from_template(stream, opaque=True)
            trial.start_encoding()
    except (av.FFmpegError, ValueError):
        return None
    return container.add_stream_from_template(stream, opaque=True)


def describe_like(new: Any, old: Any, censor: Censor) -> None:
    """Give a stream the title, language and flags of the one that it was made from."""
    kept = {key: text for key, text in old.metadata.items() if text_tags.is_lasting(key)}
    new.metadata.update({key: censor.masked(file_info.text_of(text)) for key, text in kept.items()})
    new.disposition = old.disposition.value
