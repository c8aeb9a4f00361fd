"""Run the loop from stop to stop, and let a person take over."""

import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from agent import loop
from agent.budget import Meter
from agent.config import Budgets
from agent.debug import views
from agent.debug.stepping import Stepper, Tap
from agent.debug.stops import Stop, adopted, anchored
from agent.debug.terminal import say
from agent.plan import plan_file
from agent.plan.steps import Plan
from agent.planner.planner import Planner
from agent.render import Renderer, Rendering
from agent.trace import writer
from agent.trace.events import Attempted, PlanGiven, Rejected, RoundBegan, RoundEnded, ToolCall
from tools.audio.take import Take
from tools.errors import InputError
from tools.events import Event, ModelCall
from tools.scene.workspace import Workspace

UNLIMITED = Budgets(tool_calls=10**9, seconds=1e9)


class _Abandoned(BaseException):
    """Unwinds a round that was left where it stood. Nothing in the loop catches it."""


class Session:
    """`attend` is called at each stop, from inside the loop, and returns once the session is `going` or has ended."""

    def __init__(
        self,
        renderer: Renderer,
        planner: Callable[[Renderer], Planner],
        folder: Path,
        attend: Callable[["Session"], None],
    ) -> None:
        self.folder, self._attend, self._write = folder, attend, renderer.context.backends.emit
        self._tap, self._events = Tap(self._observe), len(writer.read(folder))
        self._stepper = Stepper.like(renderer, self._tap)
        self._stepper.proposed, self._stepper.ran, self._stepper.finished = self._proposed, self._ran, self._finished
        self._planner, self._budgets = planner(self._stepper), renderer.meter.budgets
        self.context = self._stepper.context
        self.going: Literal["step", "continue"] | None = None
        self.at = Stop("nothing is edited yet", loop.Outcome(self._stepper.at_once(Plan())))
        self.stops: list[Stop] = []
        self.ending: Literal["done", "quit", "interrupted", "crashed"] | None = None
        self._open: Stop | None = None  # the latest stop of the round that is under way
        self._next: Stop | None = None  # where a round is about to begin
        self._traced: Rendering | None = self.at.rendering  # what a reader of the trace would take the audio to be

    def run(self, instructions: tuple[str, ...], plan: Plan | None) -> loop.Outcome:
        try:
            self._begin(instructions, plan)
            while not self.ending:
                try:
                    self._proceed()
                except KeyboardInterrupt:  # one Ctrl-C too many does not end the session
                    self.going = self._next = None
        except (KeyboardInterrupt, SystemExit):
            self.ending = "interrupted"
        self._close("the session ended")
        self._return_to(self.at)
        return self.at.final

    @property
    def idle(self) -> bool:
        return not self._open

    def go(self, pace: Literal["step", "continue"]) -> None:
        """Stops that were passed before are only shown again."""
        start = self.at
        while self.at is not self._open and (later := [stop for stop in self.stops if stop.previous is self.at]):
            self.at = later[-1]
            if pace == "step":
                return say(*views.stop(self.at))
        if self.at is not self._open:
            if self.at.complete:
                return say(*views.stop(self.at) if self.at is not start else ["Nothing is left to run."])
            self._next = self.at.origin if self.at.midway else self.at
        self.going = pace
        return None

    def plan_anew(self, origin: Stop) -> None:
        """A round that a person asks for has the item's whole budget."""
        meter = self._stepper.meter
        spent = meter.final()
        more = {name: getattr(self._budgets, name) + getattr(spent, name) for name in ("seconds", "tool_calls")}
        meter.budgets = self._budgets.model_copy(update=more)
        self._next, self.going = origin, "step"

    def give(self, plan: Plan, title: str, must_run: str | None = None, told: tuple[str, ...] = ()) -> None:
        """Render a person's plan. If the step `must_run` cannot, all stays as it was, a round under way included."""
        events: list[Event] = []
        try:
            with self._tap.holding(Event, events), self._unmetered():
                rendering = self._stepper.at_once(plan)
            calls = [event for event in events if isinstance(event, ToolCall)]
            if failed := next((call for call in calls if call.step.id == must_run and not call.output), None):
                events.append(Rejected(reason=f"{views.step(failed.step)}, given by a person: {failed.summary}"))
                raise InputError(f"{failed.step.tool} cannot run, so nothing was changed: {failed.summary}")
        except BaseException:
            self._record(*(event for event in events if not isinstance(event, ToolCall)))
            raise
        self._close("a person took over")
        self._record(PlanGiven(plan=plan), *events)
        self._traced, shown = rendering, anchored(plan, rendering)
        details = views.plan(shown, rendering)
        for call in (call for call in calls if call.step.id == must_run):
            details += [f"checks of {must_run}:", *views.checks(call.checks)]
        self._stop(title, details, **_after(plan, rendering), plan=shown, told=self.at.told + told, midway=False)

    def inspect(self, name: str, track: str, arguments: dict[str, Any], afresh: bool = False) -> str:
        """The scene that steps go by is carried through edits, so it may still hold a sound that was taken out."""
        rendering = self.at.rendering
        if afresh:
            alone = {track: Take.of(rendering.workspace.track(track).clip, track)}
            rendering = replace(rendering, workspace=Workspace(alone, alone, alone))
        with self._unmetered():
            return self._stepper.inspect(rendering, name, track, arguments)

    def _begin(self, instructions: tuple[str, ...], plan: Plan | None) -> None:
        details = views.inputs(self.at.rendering) + [f"instruction: {text}" for text in instructions]
        self._stop(self.at.title, details, waiting=() if plan else instructions)
        if plan:
            plan, told = adopted(plan, plan_file.of(self.at.rendering).made_for)
            self.give(plan, "the saved plan", told=told)

    def _proceed(self) -> None:
        if self._next:
            origin, self._next = self._next, None
            self._round(origin)
        elif self.going == "continue" and self.at.waiting:
            self._next = self.at
        else:
            self._close("it was interrupted")  # only such a Ctrl-C leaves a round open here
            self._wait()

    def _round(self, origin: Stop) -> None:
        self._close("a person took over")
        told, first = (*origin.told, origin.waiting[0]), len(self.stops)
        try:
            self._return_to(origin)
            say(f"Round {len(told)}: {told[-1]}")
            self._open = replace(origin, told=told, waiting=origin.waiting[1:], midway=True, origin=origin)
            outcome = loop.advance(origin.outcome, told, self._planner, self._stepper)
        except _Abandoned:
            return
        except (Exception, KeyboardInterrupt) as error:
            interrupted = isinstance(error, KeyboardInterrupt)
            self._close("it was interrupted" if interrupted else f"{type(error).__name__}: {error}")
            say(*["", "Interrupted."] if interrupted else traceback.format_exc().splitlines())
            self.going = None
            return
        self._open, self._traced = None, outcome.rendering
        chosen = next((stop for stop in self.stops[first:] if stop.rendering is outcome.rendering), origin)
        details = [*views.plan(chosen.plan, outcome.rendering), *views.doubts(outcome)]
        details += [f"next instruction: {text}" for text in origin.waiting[1:2]]
        ended = replace(chosen, outcome=outcome, told=told, waiting=origin.waiting[1:], midway=False, origin=origin)
        self._stop(f"round {len(told)} ended: {outcome.status}", details, ended)

    def _observe(self, event: Event) -> None:
        self._record(event)
        if isinstance(event, RoundBegan):
            self._pause("the requirements", views.rubric(event))
        elif isinstance(event, Attempted):
            assert self._open and self._open.origin
            own, earlier = self._open.outcome, self._open.origin.outcome
            faults = [fault for fault in event.faults if not fault.endswith(tuple(own.doubts))]
            outcome = replace(own, shortfalls=[*earlier.shortfalls, *own.shortfalls, *faults])
            self._pause(f"attempt {event.attempt} was judged", views.attempt(event), outcome=outcome, midway=False)
        elif self.going or isinstance(event, ModelCall):  # a command prints its own answer
            say(*views.progress(self._events, event))

    def _proposed(self, plan: Plan) -> None:
        assert self._open and self._open.origin
        origin = self._open.origin
        before = {"outcome": origin.outcome, "rendered": origin.rendered}
        self._pause("a plan is proposed", views.plan(plan, origin.rendering), **before, plan=plan, midway=True)

    def _ran(self, part: Plan, rendering: Rendering, call: ToolCall) -> None:
        assert self._open
        if not call.cached:
            title, plan = f"{call.step.id} {'ran' if call.output else 'could not run'}", self._open.plan
            self._pause(title, views.call(call), **_after(part, rendering), plan=anchored(plan, rendering))

    def _finished(self, plan: Plan, rendering: Rendering) -> None:
        assert self._open
        self._open = replace(self._open, **_after(plan, rendering), plan=anchored(plan, rendering))

    def _pause(self, title: str, details: list[str], **changes: Any) -> None:
        self._open = self._stop(title, details, self._open, **changes)
        if self.going != "continue":
            self._wait()
        if self._next or self.ending:
            raise _Abandoned

    def _stop(self, title: str, details: list[str], like: Stop | None = None, **changes: Any) -> Stop:
        changes |= {"previous": self.at if self.stops else None, "number": len(self.stops), "events": self._events}
        self.at = replace(like or self.at, title=title, details=tuple(details), **changes)
        self.stops.append(self.at)
        say(*views.stop(self.at))
        return self.at

    def _wait(self) -> None:
        """Time at the prompt is not the item's."""
        started, self.going = time.monotonic(), None
        try:
            self._attend(self)
        finally:
            self._stepper.meter.started += time.monotonic() - started

    def _close(self, reason: str) -> None:
        if self._open:
            self._record(RoundEnded(round=len(self._open.told), chosen=None, reason=reason))
            self._open = self._traced = None

    def _return_to(self, stop: Stop) -> None:
        """Going back is a person's choice of plan, too."""
        if stop.rendering is not self._traced:
            self._record(PlanGiven(plan=stop.rendered))
            with self._unmetered():
                self._stepper.at_once(stop.rendered)
            self._traced = stop.rendering

    def _record(self, *events: Event) -> None:
        for event in events:
            self._write(event)
            self._events += 1

    @contextmanager
    def _unmetered(self) -> Iterator[None]:
        meter, self._stepper.meter = self._stepper.meter, Meter(UNLIMITED)
        try:
            yield
        finally:
            self._stepper.meter = meter


def _after(plan: Plan, rendering: Rendering) -> dict[str, Any]:
    return {"outcome": plan_file.outcome(rendering), "rendered": plan}
