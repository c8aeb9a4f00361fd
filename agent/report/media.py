"""Players, and the spectrograms of an item's inputs and output."""

import base64
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from agent.report import spectrogram
from agent.report.history import History
from agent.report.markup import Html, joined, tag
from agent.report.spectrogram import Picture
from agent.runs.folder import RunFolder
from agent.runs.manifest import Item
from agent.trace import inputs
from tools.audio.clip import Clip
from tools.audio.spans import Span, union
from tools.errors import InputError


def link(folder: RunFolder, path: Path) -> str:
    return quote(os.path.relpath(path, folder.root).replace(os.sep, "/"), errors="replace")


def player(folder: RunFolder, path: Path) -> Html:
    """A file outside the folder gets two addresses: it may stay behind when the folder moves, or move along."""
    addresses = [link(folder, path)]
    if addresses[0].startswith("../"):
        addresses.insert(0, path.absolute().as_uri())
    return tag("audio", *(tag("source", src=address) for address in addresses), controls="", preload="metadata")


def tracks(folder: RunFolder, item: Item, history: History, clips: Mapping[str, Clip]) -> Html:
    """All on one time axis."""
    paths = {f"audio{number}": path for number, path in enumerate(item.paths, 1)}
    copies = {name: inputs.kept(folder.item(item.id), name) for name in (*paths, *history.inputs)}
    paths |= {name: copy for name, copy in copies.items() if copy}
    paths["output"] = folder.audio(item.id)
    pictures = {name: _picture(name, path, history, clips) for name, path in paths.items()}
    longest_s = max((picture.duration_s for picture in pictures.values() if picture), default=1)
    figures = []
    for name, path in paths.items():
        picture, title = pictures[name], "After: output" if name == "output" else f"Before: {name}"
        length = picture and tag("span.quiet", f" {picture.duration_s:.1f} s")
        caption = tag("figcaption", tag("span", tag("b", title), length), player(folder, path))
        if picture:
            figures.append(tag("figure", caption, _drawn(picture, history.edited_s(name), longest_s), data_track=name))
        else:
            figures.append(tag("figure", caption, tag("p.quiet", "No picture: it is missing, unreadable or changed.")))
    axis = tag("div.axis", *(tag("span", f"{longest_s * n / 4:.1f} s") for n in range(5)))
    return joined(*figures, axis if any(pictures.values()) else None)


def _picture(name: str, path: Path, history: History, clips: Mapping[str, Clip]) -> Picture | None:
    if name in clips:
        return spectrogram.of_clip(clips[name])
    # An input that the item never got through may be what killed its process.
    if (read := history.inputs.get(name)) or name == "output":
        with suppress(InputError, OSError):
            picture = spectrogram.of_file(path)
            if not read or abs(picture.duration_s - read.frames / read.rate_hz) < 0.05:
                return picture
    return None


def _drawn(picture: Picture, edited_s: Sequence[tuple[float, float]], longest_s: float) -> Html:
    total_ms = max(1, round(picture.duration_s * 1000))
    spans_ms = (Span(int(start * 1000), min(total_ms, int(end * 1000 + 0.999))) for start, end in edited_s)
    marks = [
        tag(
            "span.mark",
            style=f"left:{span.start / total_ms:.2%};width:{span.frames / total_ms:.2%}",
            title=f"edited: {span.start / 1000:.2f}-{span.end / 1000:.2f} s",
        )
        for span in union(spans_ms, bridge=total_ms // spectrogram.WIDTH)
    ]
    image = tag("img", src=f"data:image/png;base64,{base64.b64encode(picture.png).decode()}", alt="spectrogram")
    width = f"width:{picture.duration_s / longest_s:.2%}"
    return tag("div.picture", image, *marks, style=width, data_seconds=f"{picture.duration_s:.3f}")
