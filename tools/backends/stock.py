"""Define the capabilities that supply ready-made material: recorded sounds, instruments and further voices."""

from typing import Protocol, TypedDict

from tools.audio.clip import Clip

SOUND_FINDER, NOTE_PLAYER = "sound_finder", "note_player"
SECOND_SPEAKER = "second_speaker"  # This is a `Speaker` for the languages that the first one lacks.
# A note has a start and a length in seconds, a MIDI key, and a strength from 0 to 1.
Note = tuple[float, float, int, float]


class Credited(TypedDict):
    clip: Clip
    name: str
    source: str
    licence: str


class SoundFinder(Protocol):
    def names(self) -> list[list[str]]:
        """Return, for each sound, the phrases that describe it. This downloads nothing."""

    def find(self, name: str) -> Credited:
        """Return the sound whose first phrase is `name`, downloading it if needed."""


class NotePlayer(Protocol):
    def play(self, program: int, notes: list[Note]) -> Credited:
        """Play the notes on a General MIDI instrument, counted from 0, until the last has died away."""
