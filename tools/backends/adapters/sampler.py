"""Play General MIDI instruments from a SoundFont: the small one that ships in pretty_midi, or the user's."""

from pathlib import Path

from tools.backends.adapters.common import package_file
from tools.backends.stock import Credited, Note, NotePlayer
from tools.backends.worker import Backend
from tools.music.soundfont import SoundFont

SOURCE, LICENCE = "TimGM6mb by Tim Brechbill and David Bolton, in the Python package pretty_midi", "GPL-2.0"


class Sampler(Backend, NotePlayer):
    packages = ("pretty_midi",)

    def __init__(self, file: str | None = None, source: str = "", licence: str = "") -> None:
        """`source` and `licence` are those of `file`, for the record."""
        self._path = Path(file or package_file("pretty_midi", "TimGM6mb.sf2")).expanduser()
        self._source, self._licence = (source or self._path.name, licence) if file else (SOURCE, LICENCE)
        self._font = SoundFont(self._path)

    def play(self, program: int, notes: list[Note]) -> Credited:
        clip, name = self._font.played(program, notes), f"{self._path.stem}, instrument {program}"
        return {"clip": clip, "name": name, "source": self._source, "licence": self._licence}
