"""What every entry of a trace has in common."""

from collections.abc import Callable
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict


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


Sink = Callable[[Event], None]
