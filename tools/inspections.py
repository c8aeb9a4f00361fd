"""What the planner may ask about the audio before it commits to a plan. Nothing here changes it."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from tools.audio.clip import Clip
from tools.audio.spans import describe
from tools.backends.capabilities import DIARIZER, EVENT_DETECTOR, TRANSCRIBER, VOICE_DETECTOR
from tools.captions import Captioner
from tools.context import Context
from tools.registry import Card, arguments_of
from tools.scene import listing, outline
from tools.scene.locator import Locator
from tools.scene.scene import Scene
from tools.scene.target import Target, Text

SEARCH_WORDS = 120

Function = TypeVar("Function", bound=Callable[..., str])


@dataclass(frozen=True)
class Look:
    locator: Locator
    context: Context

    @property
    def clip(self) -> Clip:
        return self.locator.take.clip

    def scene(self, target: Target | None = None) -> Scene:
        """Of the whole audio as a target would see it, or of one part alone."""
        return self.context.scene(self.locator.material(target).clip) if target else self.locator.scenes()[0]


@dataclass(frozen=True)
class Inspection(Card):
    function: Callable[..., str]
    needs: tuple[str, ...]

    def __call__(self, look: Look, arguments: Mapping[str, Any]) -> str:
        return self.function(look, **dict(self.arguments.model_validate(arguments)))


INSPECTIONS: dict[str, Inspection] = {}


def inspection(*needs: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        name = function.__name__
        INSPECTIONS[name] = Inspection(name, function.__doc__ or "", arguments_of(function), {}, function, needs)
        return function

    return register


def inspections(capabilities: Collection[str]) -> dict[str, Inspection]:
    return {name: each for name, each in INSPECTIONS.items() if all(need in capabilities for need in each.needs)}


@inspection(VOICE_DETECTOR, TRANSCRIBER)
def transcribe(look: Look, target: Target | None = None) -> str:
    """The numbered sentences, with their times and languages."""
    return listing.transcript(look.scene(), look.locator.spans(target))


@inspection(VOICE_DETECTOR, TRANSCRIBER)
def search(look: Look, topic: Text) -> str:
    """The sentences that are nearest to a topic."""
    return "\n".join(outline.lines(look.scene(), topic, SEARCH_WORDS))


@inspection(VOICE_DETECTOR, DIARIZER)
def speakers(look: Look) -> str:
    """The numbered speakers, with their voices and turns."""
    return listing.speakers(look.scene())


@inspection(EVENT_DETECTOR)
def sounds(look: Look) -> str:
    """The plainest sounds, with their times."""
    return listing.sounds(look.scene())


@inspection()
def find(look: Look, target: Target) -> str:
    """Where a target is, one occurrence at a time."""
    spans = look.locator.occurrences(target)
    return f"{len(spans)} found: {describe(spans, look.clip.rate_hz, 40)}"


@inspection()
def beats(look: Look, target: Target | None = None) -> str:
    """Tempo, key and beat times."""
    return listing.music(look.scene(target))


@inspection()
def measure(look: Look, target: Target | None = None) -> str:
    """Length, loudness, peak and silences."""
    return listing.levels(look.scene(target))


@inspection()
def caption(look: Look, target: Target | None = None) -> str:
    """A description of what is heard."""
    return Captioner(look.context).describe(look.clip, look.locator.track, look.locator.spans(target))


@inspection()
def ask(look: Look, question: Text, target: Target | None = None) -> str:
    """A listener's answer to a question, such as how a speaker feels."""
    return Captioner(look.context).ask(look.clip, look.locator.track, question, look.locator.spans(target))
