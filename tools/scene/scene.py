"""A scene describes a clip as a listener would: what the models detect, and the parts and sounds that have names."""

from functools import cached_property

from tools.audio.clip import Clip
from tools.audio.spans import Span, union
from tools.backends.client import Backends
from tools.scene import names, sounds
from tools.scene.detections import Detections
from tools.scene.parts import Parts


class Scene(Detections):
    def __init__(self, clip: Clip, backends: Backends) -> None:
        super().__init__(clip, backends)
        self._sounds: dict[str, list[Span]] = {}

    @cached_property
    def parts(self) -> Parts:
        return Parts(self)

    def named(self, name: str) -> list[Span]:
        """Return where the parts with that name are heard."""
        return sorted(span for part in names.parts_named(self.parts, name) for span in part.spans)

    def sound(self, description: str, guess: bool = False) -> list[Span]:
        """Return where a sound is heard, with tight edges, searching again with the speech removed if that hides it.

        With `guess`, what lies behind the speech is taken for it if the detector can name nothing better.
        """
        if description not in self._sounds:
            self._sounds[description] = union(sounds.located(self, description), self.clip.to_frames(0.25))
        return self._sounds[description] or (sounds.guessed(self, description) if guess else [])
