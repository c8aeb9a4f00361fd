"""Define the base class of trace events, and the events that tools emit."""

from collections.abc import Callable
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field


class Event(BaseModel):
    model_config = ConfigDict(frozen=True)


class ModelCall(Event):
    """One request to the planner or a backend. Audio stands in it as a hash."""

    event: Literal["model_call"] = "model_call"
    role: str
    model: str
    seed: int
    request: dict[str, Any]
    reply: Any
    error: str | None = None
    cached: bool = False
    seconds: float
    # A cached reply took this long when the model gave it.
    original_seconds: float | None = Field(default=None, exclude_if=lambda seconds: seconds is None)


class Captioned(Event):
    """`covered_s` is what was listened to, which for long audio is not all of it."""

    event: Literal["captioned"] = "captioned"
    subject: str
    source: Literal["audio LLM", "scene"]
    audio: str
    covered_s: list[tuple[float, float]]
    question: str | None = None
    text: str
    seconds: float


class Chosen(Event):
    """One of several separations or new sounds. `source` and `licence` are those of a library's sound."""

    event: Literal["chosen"] = "chosen"
    wanted: str
    candidates: list[tuple[str, float]]
    index: int
    audio: str
    source: str | None = None
    licence: str | None = None
    seed: int | None = None  # the seed of the step that a new sound was made for


Sink = Callable[[Event], None]
