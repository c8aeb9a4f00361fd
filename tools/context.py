"""The context is what a tool is given besides its arguments."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, field_validator

from tools.audio.clip import Clip
from tools.audio.spans import Span, union
from tools.audio.take import Take
from tools.backends.client import Backends
from tools.media.sound_library import Library
from tools.media.timeline import Chapter
from tools.scene import pauses
from tools.scene.corrected import CorrectedScene
from tools.scene.scene import Scene
from tools.text.languages import code_of

SCENES_KEPT = 12


class Defaults(BaseModel):
    """What to do where the instruction is silent."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    keep_timeline: bool = True
    volume_db: PositiveFloat = 9
    speed_factor: PositiveFloat = 1.35
    pitch_semitones: PositiveFloat = 4
    tone_db: PositiveFloat = 10
    fade_s: PositiveFloat = 2
    pause_s: PositiveFloat = 1
    background_db: PositiveFloat = 10
    loudness_lufs: float = -16
    candidates: PositiveInt = 3  # how many outputs to ask a generative model for
    language: str | None = Field(None, exclude_if=lambda code: not code)  # of the speech; by default, it is detected

    @field_validator("language")
    @classmethod
    def _as_code(cls, language: str | None) -> str | None:
        if language and not code_of(language):
            raise ValueError(f"{language!r} is no language that is known by name. Give its code, such as en or zh")
        return code_of(language or "")


@dataclass(frozen=True)
class Context:
    defaults: Defaults = field(default_factory=Defaults)
    backends: Backends = field(default_factory=Backends)
    seed: int = 0
    max_output_s: float = 7200
    mono_export: bool = False
    library: Library | None = None
    _scenes: dict[str, Scene] = field(default_factory=dict)
    redraws: int = 0  # how often a repair has asked for other candidates
    other_backend: bool = False  # whether a repair has asked for the alternative backend
    # In a replay, this returns a recorded sound by its description and seed.
    recorded_sounds: Callable[[str, int], Clip] | None = None
    layout: tuple[str, ...] = ()  # the loudspeakers of the input, if its file names them
    # This loads the other audio tracks of an input's file, by the input's name. Every cut goes to them too.
    other_tracks: Callable[[str], Iterable[Clip]] = lambda _: ()
    chapters: Callable[[Take], Sequence[Chapter]] = lambda _: ()  # those of the inputs, as they lie in a take
    transcripts: Mapping[str, str] = field(default_factory=dict)  # corrected by a person, by the hash of their clip
    _busy_s: dict[str, list[tuple[float, float]]] = field(default_factory=dict)

    def draws(self) -> range:
        """Return the numbers of the candidates to ask a generative model for."""
        return range(self.redraws * self.defaults.candidates, (self.redraws + 1) * self.defaults.candidates)

    def scene(self, clip: Clip) -> Scene:
        """Return the clip's scene, cached by its samples so that nothing is analysed twice."""
        known = self._scenes.pop(clip.sha256, None)
        scene = self._scenes[clip.sha256] = known or self._new_scene(clip)
        if len(self._scenes) > SCENES_KEPT:
            del self._scenes[next(iter(self._scenes))]
        return scene

    def transcribed(self, clip: Clip, text: str | None) -> "Context":
        """Return the context in which the clip has those words, in place of the ones that the recogniser hears."""
        return replace(self, transcripts={clip.sha256: text}) if text else self

    def _new_scene(self, clip: Clip) -> Scene:
        text, backends = self.transcripts.get(clip.sha256), replace(self.backends, language=self.defaults.language)
        return CorrectedScene(clip, backends, text) if text else Scene(clip, backends)

    def busy_elsewhere(self, take: Take, originals: Mapping[str, Take]) -> list[Span]:
        """Return where in the take another track of its files is heard. A pause is where all tracks are quiet."""
        found = []
        for piece in (piece for piece in take.pieces if piece.origin.source in originals):
            if (name := piece.origin.source) not in self._busy_s:
                self._busy_s[name] = [
                    (span.start / clip.rate_hz, span.end / clip.rate_hz)
                    for clip in self.other_tracks(name)
                    for span in pauses.busy(Scene(clip, self.backends), originals[name].clip)
                ]
            found += [piece.place(*times_s) for times_s in self._busy_s[name]]
        return union(found)
