"""Track what an item has spent against its budgets."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from pydantic import BaseModel

from agent.config import Budgets
from tools.errors import AgentError
from tools.events import Event, ModelCall

UNLIMITED = Budgets(tool_calls=2**62, seconds=1e9, storage_mb=1e18)  # for what a person does by hand

FIXED_UP_TO_S = 300  # No item of the challenge is longer.
SECONDS_PER_S = 3  # for stereo at 48 kHz or less; separating on a CPU is the slowest ordinary job
STORED_COPIES = 4


class Totals(BaseModel):
    seconds: float = 0
    model_seconds: float = 0
    saved_seconds: float = 0  # what the replies that came from the cache had first taken
    attempts: int = 0
    tool_calls: int = 0
    model_calls: int = 0
    cached_model_calls: int = 0
    prompt_tokens: int = 0
    output_tokens: int = 0
    storage_bytes: int = 0

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(**{name: value + getattr(other, name) for name, value in self})


class LastCall(BaseModel):
    model: str
    error: str | None = None


class OverBudget(AgentError):
    def __init__(self, budget: str, limit: float) -> None:
        super().__init__(f"the budget of {limit:g} {budget.replace('_', ' ')} ran out")
        self.budget, self.limit = budget, limit


@dataclass
class Meter:
    budgets: Budgets = field(default_factory=Budgets)
    totals: Totals = field(default_factory=Totals)
    started: float = field(default_factory=time.monotonic)
    models: dict[str, LastCall] = field(default_factory=dict)  # by role
    on_more_time: Callable[[float], object] | None = None  # tells whoever would kill the item

    def grow_for(self, frames: int, channels: int, rate_hz: int) -> None:
        """Add time and storage for a long input. A budget that was stated stays as it is."""
        if frames <= FIXED_UP_TO_S * rate_hz:
            return
        more = {
            "seconds": round(SECONDS_PER_S * max(frames / rate_hz, frames * channels / 96_000)),
            "storage_mb": round(STORED_COPIES * 4 * frames * channels / 1e6),
        }
        stated = self.budgets.model_fields_set
        more = {name: amount for name, amount in more.items() if name not in stated}
        grown = {name: getattr(self.budgets, name) + amount for name, amount in more.items()}
        self.budgets = Budgets.model_construct(stated, **(dict(self.budgets) | grown))
        if self.on_more_time and "seconds" in more:
            self.on_more_time(more["seconds"])

    def seconds_left(self) -> float:
        if (left := self.budgets.seconds - (time.monotonic() - self.started)) <= 0:
            raise OverBudget("seconds", self.budgets.seconds)
        return left

    def spend_tool_call(self) -> None:
        self.seconds_left()
        if self.totals.tool_calls >= self.budgets.tool_calls:
            raise OverBudget("tool_calls", self.budgets.tool_calls)
        self.totals.tool_calls += 1

    def spend_storage(self, size_bytes: int) -> None:
        if self.totals.storage_bytes + size_bytes > self.budgets.storage_mb * 1e6:
            raise OverBudget("storage_mb", self.budgets.storage_mb)
        self.totals.storage_bytes += size_bytes

    def observe(self, event: Event) -> None:
        if isinstance(event, ModelCall):
            if not (event.cached and event.role in self.models):  # A cache hit says nothing about the server.
                self.models[event.role] = LastCall(model=event.model, error=event.error)
            self.totals.model_calls += 1
            self.totals.cached_model_calls += event.cached
            self.totals.model_seconds += event.seconds
            self.totals.saved_seconds += event.original_seconds or 0
            if isinstance(event.reply, dict) and not event.cached:
                self.totals.prompt_tokens += event.reply.get("prompt_tokens", 0)
                self.totals.output_tokens += event.reply.get("output_tokens", 0)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """The time spent inside does not count against the budget."""
        paused_at = time.monotonic()
        try:
            yield
        finally:
            self.started += time.monotonic() - paused_at

    def final(self) -> Totals:
        return self.totals.model_copy(update={"seconds": time.monotonic() - self.started})
