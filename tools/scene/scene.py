"""A scene describes a clip as a listener would: what the models detect, and the parts and sounds that have names."""

from functools import cached_property

from tools.audio.clip import Clip
from tools.audio.spans import Span, touching, union
from tools.backends.capabilities import EVENT_DETECTOR
from tools.backends.client import Backends
from tools.scene import layers, names, sounds
from tools.scene.detections import SEPARATED_WHOLE_S, Detections
from tools.scene.entries import Part
from tools.scene.layers import OverlaidSound
from tools.scene.parts import Parts
from tools.scene.sound_parts import BRIEF_S
from tools.text import descriptions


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
            self._sounds[description] = (
                self._listed(description) or self._searched(description) or self.standing_out(description)
            )
        found = self._sounds[description]
        if guess and self.layers and not self._is_plain(found, description):
            found = _spans(names.hidden(self.parts, description)) or found
        return found or (sounds.guessed(self, description) if guess else [])

    @cached_property
    def layers(self) -> list[Part]:
        """Return the sounds that were found over or under something else, and that can be heard apart from it."""
        return [part for part in self.parts.sounds if part.views] if self._lists_sounds else []

    def ambience(self, description: str) -> list[Span]:
        """Return the stretches of music under which the described ambience goes on."""
        lasts = descriptions.is_bed(description) or descriptions.BED_LABELS.search(description)
        if not (lasts and self._lists_sounds and layers.finds_layers(self)) or descriptions.is_music(description):
            return []
        is_any = descriptions.names_background(description)
        return [layer.span for layer in self._under_music if is_any or layer.likeness(description) >= names.FAINTLY]

    @cached_property
    def _under_music(self) -> list[OverlaidSound]:
        music = [
            part for part in self.parts.sounds if descriptions.MUSICAL.search(part.label) and part.under != "speech"
        ]
        found = (layers.steady(self, span) for span in _spans(music) if span.frames > self.clip.to_frames(BRIEF_S))
        return [layer for layer in found if layer]

    @property
    def _lists_sounds(self) -> bool:
        return self.has(EVENT_DETECTOR) and self.clip.duration_s <= SEPARATED_WHOLE_S

    def _listed(self, description: str) -> list[Span]:
        """Return the spans of the parts that fit the description, if they overlap others, which misleads a search."""
        if not self.layers:
            return self.ambience(description)
        if descriptions.names_background(description):
            beds = {part.under for part in self.layers}
            return _spans([part for part in self.parts.sounds if part.label in beds and not part.views])
        return _spans(names.recognised(self.parts, description)) or self.ambience(description)

    def _searched(self, description: str) -> list[Span]:
        found = union(sounds.located(self, description), self.clip.to_frames(0.25))
        if not (found and self._lists_sounds) or descriptions.is_bed(description):
            return found
        # A detector misses the weaker barks of a run, and smears a sound over the speech around it.
        brief = [span for span in _spans(self.parts.sounds) if span.frames < self.clip.frames * 0.8]
        brief = [span for span in brief if span.frames <= self.clip.to_frames(2 * BRIEF_S)]
        return union([*touching(brief, found), *(span for span in found if not touching([span], brief))])

    def standing_out(self, description: str) -> list[Span]:
        """Listen to each unusual moment by itself, for a sound that passes for speech or for part of the music."""
        if not (self._lists_sounds and layers.finds_layers(self)) or descriptions.is_bed(description):
            return []
        return union(layer.span for layer in self._unusual if layer.likeness(description) >= names.SEARCHED)

    @cached_property
    def _unusual(self) -> list[OverlaidSound]:
        # If one stretch fills the recording, listing its sounds has asked for these separations, which are cached.
        listed = [span for part in self.parts.sounds for span in part.spans]
        filling = (span for span in listed if span.frames >= 0.9 * self.clip.frames)
        return layers.passing(self, next(filling, self.clip.whole))

    def _is_plain(self, spans: list[Span], description: str) -> bool:
        listed = spans and (spans == self._listed(description) or descriptions.names_background(description))
        return bool(listed or (spans and self.excerpt(spans).likeness(description) >= names.RECOGNISED))


def _spans(parts: list[Part]) -> list[Span]:
    return union(span for part in parts for span in part.spans)
