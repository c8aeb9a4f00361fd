"""Prepare the players and spectrograms of an item's inputs and output."""

import base64
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from urllib.parse import quote

import soundfile

from agent.report import marks, spectrogram
from agent.report.history import TracedItem
from agent.report.spectrogram import Spectrogram
from agent.runs.folder import RunFolder
from agent.runs.manifest import Item
from agent.trace import audio, inputs
from tools.audio.clip import Clip
from tools.audio.spans import Span, intersection, union
from tools.errors import InputError

LEAST_PLAYED_S = 0.03  # A shorter stretch is the fade at a seam, and is over before a browser has started it.


@dataclass(frozen=True)
class Waveform:
    name: str
    path: Path
    picture: Spectrogram | None
    marks_ms: dict[marks.Kind, list[Span]]

    @property
    def png_base64(self) -> str:
        return base64.b64encode(self.picture.png).decode() if self.picture else ""


@dataclass(frozen=True)
class Player:
    """It plays one file, or else `stretches`: each is an address, a start in that file, and its start and end here."""

    addresses: list[str] = field(default_factory=list)
    stretches: list[tuple[str, float, float, float]] = field(default_factory=list)


def step_player(folder: RunFolder, own: Path, sha256: str) -> Player:
    try:
        found = audio.stretches(own, sha256)
        first = soundfile.info(os.fsencode(found[0].path))
    except audio.Unreadable:
        return Player(addresses(folder, own / audio.name(sha256)))
    if [each.span for each in found] == [Span(0, first.frames)]:
        return Player(addresses(folder, found[0].path))

    def in_s(frames: int) -> float:
        return round(frames / int(first.samplerate), 3)

    stretches = [
        (link(folder, path), in_s(span.start), in_s(end - span.frames), in_s(end))
        for (path, span), end in zip(found, accumulate(each.span.frames for each in found), strict=True)
    ]
    return Player(stretches=[each for each in stretches if each[3] - each[2] >= LEAST_PLAYED_S] or stretches)


def link(folder: RunFolder, path: Path) -> str:
    return quote(os.fsencode(os.path.relpath(path, folder.root).replace(os.sep, "/")))


def addresses(folder: RunFolder, path: Path) -> list[str]:
    """Return a file's URLs. One outside the folder gets two, as it may or may not move with the folder."""
    relative = link(folder, path)
    return [path.absolute().as_uri(), relative] if relative.startswith("../") else [relative]


def tracks(folder: RunFolder, item: Item, history: TracedItem, clips: Mapping[str, Clip]) -> list[Waveform]:
    """Return the inputs, and then the output."""
    paths = {f"audio{number}": path for number, path in enumerate(item.paths, 1)}
    copies = {name: inputs.kept(folder.item(item.id), name) for name in (*paths, *history.inputs)}
    paths |= {name: copy for name, copy in copies.items() if copy}
    paths["output"] = folder.audio(item.id)
    found = []
    for name, path in paths.items():
        picture = _picture(name, path, history, clips)
        found.append(Waveform(name, path, picture, _marks_ms(picture, marks.of(history, name)) if picture else {}))
    return found


def _picture(name: str, path: Path, history: TracedItem, clips: Mapping[str, Clip]) -> Spectrogram | None:
    if name in clips:
        return spectrogram.of_clip(clips[name])
    # An input that the item never got through may be what killed its process.
    if (read := history.inputs.get(name)) or name == "output":
        with suppress(InputError, OSError):
            picture = spectrogram.of_file(path, read.track if read else None)
            if not read or abs(picture.duration_s - read.frames / read.rate_hz) < 0.05:
                return picture
    return None


def _marks_ms(picture: Spectrogram, found: Mapping[marks.Kind, Sequence[Span]]) -> dict[marks.Kind, list[Span]]:
    """Fit the marks to the picture, merging those of a kind that are less than a pixel apart."""
    whole = Span(0, max(1, round(picture.duration_s * 1000)))
    pixel_ms = whole.end // spectrogram.WIDTH
    return {kind: union(intersection(spans, [whole]), pixel_ms) for kind, spans in found.items() if spans}
