"""What a tool is given besides its arguments."""

from dataclasses import dataclass, field

from pydantic import BaseModel, ConfigDict, PositiveFloat

from tools.backends.client import Backends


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


@dataclass(frozen=True)
class Context:
    defaults: Defaults = field(default_factory=Defaults)
    backends: Backends = field(default_factory=Backends)
    seed: int = 0
    max_output_s: float = 7200
    mono_export: bool = False
