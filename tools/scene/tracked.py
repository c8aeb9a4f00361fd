"""Describe a mix of microphones, whose speakers are known from their tracks and have names."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

from tools.audio.clip import Clip
from tools.audio.spans import Span, intersection
from tools.audio.take import Take
from tools.audio.voicing import median_pitch_hz, voice_height
from tools.backends.capabilities import DIARIZER
from tools.media.timeline import Chapter
from tools.scene.detections import PITCH_S
from tools.scene.edited import EditedScene
from tools.scene.entries import Heard, Turn
from tools.scene.scene import Scene
from tools.scene.workspace import Workspace

# A source that ends so is other sound on an input's timeline, which the input's own scene does not describe.
REMADE = "#remade"


def scene_of(workspace: Workspace, take: Take, listen: Callable[[Clip], Scene]) -> Scene:
    """Return the take as it is heard afresh, with the speakers that its steps know."""
    known = (each for each in reversed(workspace.products.values()) if each.extras and each.extras.turns)
    sources = {piece.origin.source for piece in take.pieces}
    for product in (each for each in known if {piece.origin.source for piece in each.take.pieces} <= sources):
        assert product.extras
        if turns := replace(product.extras, files=()).followed(product.take, take).turns:
            return TrackedScene(listen(take.clip), turns)
    return listen(take.clip)


def layer_of(speaker: str) -> str:
    return f"speaker {speaker}"


def is_remade(take: Take) -> bool:
    return any(piece.origin.source.endswith(REMADE) for piece in take.pieces)


class TrackedScene(EditedScene):
    def __init__(self, heard: Scene, turns: Sequence[Chapter]) -> None:
        super().__init__(heard, "mix", Take.of(heard.clip, "mix"))
        self._spoken: dict[str, list[Span]] = {}
        for turn in turns:
            span = Span(self.clip.to_frames(turn.start_s), self.clip.to_frames(turn.end_s))
            self._spoken.setdefault(turn.title, []).extend(intersection([span], [self.clip.whole]))

    @property
    def speaker_names(self) -> dict[int, str]:
        return dict(enumerate(self._spoken, 1))

    def speaker(self, name: str | None, number: object = None) -> str | None:
        """Return the name of the speaker who has that name, in any case, or that number."""
        wanted = (name or "").casefold()
        return next((own for n, own in self.speaker_names.items() if n == number or own.casefold() == wanted), None)

    def has(self, capability: str) -> bool:
        return capability == DIARIZER or super().has(capability)

    @cached_property
    def turns(self) -> list[Turn]:
        turns = []
        for number, own in enumerate(self._spoken.values(), 1):
            voice = self.clip.gathered(own)[Span(0, self.clip.to_frames(PITCH_S))]
            traits = median_pitch_hz(voice), voice_height(voice)
            turns += [Turn(span, number, *traits) for span in own]
        return sorted(turns)

    def named(self, name: str) -> Heard:
        if not (speaker := self.speaker(name)):
            return super().named(name)
        others = [span for each, spans in self._spoken.items() if each != speaker for span in spans]
        return Heard(self.passages(self._spoken[speaker], others))
