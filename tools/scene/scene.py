"""A scene describes a clip as a listener would: what the models detect, and the parts and sounds that have names."""

from functools import cached_property

from tools.audio.clip import Clip
from tools.audio.spans import Span
from tools.backends.capabilities import EVENT_DETECTOR
from tools.backends.client import Backends
from tools.scene import names
from tools.scene.detections import Detections
from tools.scene.entries import Heard, Part
from tools.scene.parts import Parts
from tools.scene.sounds import SoundSearch


class Scene(Detections):
    def __init__(self, clip: Clip, backends: Backends) -> None:
        super().__init__(clip, backends)
        self._heard: dict[str, Heard] = {}

    @cached_property
    def parts(self) -> Parts:
        return Parts(self)

    def named(self, name: str) -> Heard:
        """Return where the parts that are listed under that name are heard."""
        parts = names.parts_named(self.parts, name)
        # "Speaker 2" is certain even where "woman" is not.
        doubts = (part.doubt for part in parts if part.doubt and part.label in names.plain(name).split())
        return Heard(sorted(span for part in parts for span in part.spans), next(doubts, None))

    def heard(self, description: str, guess: bool = False) -> Heard:
        """Listen for a described sound. With `guess`, the one sound that has no name may be taken for it."""
        if description not in self._heard:
            self._heard[description] = self._search.find(description)
        found = self._heard[description]
        return self._search.guess(description) if guess and not found.spans else found

    def sound(self, description: str) -> list[Span]:
        return self.heard(description).spans

    def is_meant(self, part: Part, description: str) -> bool:
        return self._search.is_meant(part, description)

    @cached_property
    def layers(self) -> list[Part]:
        """Return the sounds that were found over or under something else, and that can be heard apart from it."""
        return [part for part in self.parts.sounds if part.views] if self._lists_sounds else []

    def ambience(self, description: str) -> list[Span]:
        """Return the stretches of music under which the described ambience goes on."""
        return self._search.ambience(description) if self._lists_sounds else []

    @cached_property
    def _search(self) -> SoundSearch:
        return SoundSearch(self.parts)

    @property
    def _lists_sounds(self) -> bool:
        return self.has(EVENT_DETECTOR) and self.is_layered
