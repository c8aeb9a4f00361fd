"""The planner may call these inspections before it commits to a plan. None of them changes the audio."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from tools.audio.clip import Clip
from tools.audio.spans import describe
from tools.backends.capabilities import DIARIZER, TRANSCRIBER, VOICE_DETECTOR
from tools.captions import Captioner
from tools.context import Context
from tools.locate.locator import Locator
from tools.registry import ToolSpec
from tools.scene import listing, outline
from tools.scene.scene import Scene
from tools.scene.target import Target, Text

SEARCH_WORDS = 120
CAPTIONER = "captioner"

Function = TypeVar("Function", bound=Callable[..., str])


@dataclass(frozen=True)
class InspectedAudio:
    locator: Locator
    context: Context

    @property
    def clip(self) -> Clip:
        return self.locator.take.clip

    def scene(self, target: Target | None = None) -> Scene:
        """Return the scene of the whole audio as a target would see it, or of `target` alone."""
        return self.context.scene(self.locator.material(target).clip) if target else self.locator.scenes()[0]


@dataclass(frozen=True)
class Inspection(ToolSpec):
    function: Callable[..., str]
    needs: tuple[str, ...]

    def __call__(self, audio: InspectedAudio, arguments: Mapping[str, Any]) -> str:
        return self.function(audio, **dict(self.arguments.model_validate(arguments)))


INSPECTIONS: dict[str, Inspection] = {}


def inspection(*needs: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        name = function.__name__
        INSPECTIONS[name] = Inspection(name, function.__doc__ or "", function, {}, function, needs)
        return function

    return register


def inspections(capabilities: Collection[str], with_captions: bool = True) -> dict[str, Inspection]:
    """Without an audio LLM, a caption only repeats the other inspections. A planner would take it for new evidence."""
    at_hand = {*capabilities, *([CAPTIONER] if with_captions else [])}
    return {name: each for name, each in INSPECTIONS.items() if at_hand.issuperset(each.needs)}


@inspection(VOICE_DETECTOR, TRANSCRIBER)
def transcribe(audio: InspectedAudio, target: Target | None = None) -> str:
    """The numbered sentences, with their times and languages."""
    return listing.transcript(audio.scene(), audio.locator.spans(target))


@inspection(VOICE_DETECTOR, TRANSCRIBER)
def search(audio: InspectedAudio, topic: Text) -> str:
    """The sentences that are nearest to a topic."""
    return "\n".join(outline.lines(audio.scene(), topic, SEARCH_WORDS))


@inspection(VOICE_DETECTOR, DIARIZER)
def speakers(audio: InspectedAudio) -> str:
    """The numbered speakers, with their voices and turns."""
    return listing.speakers(audio.scene())


@inspection()
def sounds(audio: InspectedAudio) -> str:
    """The plainest sounds, with their times."""
    return listing.sounds(audio.scene())


@inspection()
def find(audio: InspectedAudio, target: Target) -> str:
    """Where a target is, one occurrence at a time."""
    spans = audio.locator.occurrences(target)
    return f"{len(spans)} found: {describe(spans, audio.clip.rate_hz, 40)}"


@inspection()
def beats(audio: InspectedAudio, target: Target | None = None) -> str:
    """Tempo, key and beat times."""
    return listing.music(audio.scene(target))


@inspection()
def measure(audio: InspectedAudio, target: Target | None = None) -> str:
    """Length, loudness, peak and silences."""
    return listing.levels(audio.scene(target))


@inspection(CAPTIONER)
def caption(audio: InspectedAudio, target: Target | None = None) -> str:
    """A description of what is heard."""
    return Captioner(audio.context).describe(audio.clip, audio.locator.track, audio.locator.spans(target))


@inspection(CAPTIONER)
def ask(audio: InspectedAudio, question: Text, target: Target | None = None) -> str:
    """A listener's answer to a question, such as how a speaker feels."""
    return Captioner(audio.context).ask(audio.clip, audio.locator.track, question, audio.locator.spans(target))
