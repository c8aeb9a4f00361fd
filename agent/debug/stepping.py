"""The loop's renderer and event sink, made to report as they go."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from agent.plan.steps import CANNOT, Plan
from agent.render import Renderer, Rendering
from agent.trace.events import ToolCall
from tools.events import Event, Sink


@dataclass
class Tap:
    """Passes events on, except while those of one kind are held back."""

    sink: Sink
    _held: list[Event] = field(default_factory=list)
    _kind: type[Event] | None = None

    def __call__(self, event: Event) -> None:
        if self._kind and isinstance(event, self._kind):
            self._held.append(event)
        else:
            self.sink(event)

    @contextmanager
    def holding(self, kind: type[Event], into: list[Event]) -> Iterator[None]:
        self._kind, self._held = kind, into
        try:
            yield
        finally:
            self._kind = None


@dataclass
class Stepper(Renderer):
    """Renders ever longer beginnings of a plan, so that there is a rendering to look at after each step.

    Each step still runs once, and the trace gets the same events. No result is forgotten, so going back costs
    nothing and gives the same samples, also from a model that takes no seed.
    """

    proposed: Callable[[Plan], None] = lambda _: None
    ran: Callable[[Plan, Rendering, ToolCall], None] = lambda *_: None  # given the plan up to that step
    finished: Callable[[Plan, Rendering], None] = lambda *_: None

    @classmethod
    def like(cls, renderer: Renderer, tap: Tap) -> "Stepper":
        context = replace(renderer.context, backends=replace(renderer.context.backends, emit=tap))
        return cls(renderer.inputs, context, renderer.meter)

    def render(self, plan: Plan) -> Rendering:
        self.proposed(plan)
        for count, step in enumerate(plan.steps, 1):
            if step.tool != CANNOT:
                part = plan.model_copy(update={"steps": plan.steps[:count], "output": step.writes})
                rendering, calls = self._silently(part)
                call = calls[-1]
                assert isinstance(call, ToolCall)
                self.context.backends.emit(call)
                self.ran(part, rendering, call)
        self.finished(plan, rendering := self._silently(plan)[0])
        return rendering

    def at_once(self, plan: Plan) -> Rendering:
        known = self._done
        try:
            return super().render(plan)
        finally:
            self._done = known | self._done

    def _silently(self, plan: Plan) -> tuple[Rendering, list[Event]]:
        tap, calls = self.context.backends.emit, list[Event]()
        assert isinstance(tap, Tap)
        with tap.holding(ToolCall, calls):
            return self.at_once(plan), calls
