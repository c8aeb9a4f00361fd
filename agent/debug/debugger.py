"""Run a session from stop to stop, and let a person take over. The console prints for it and reads the commands."""

import traceback
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from agent import loop
from agent.budget import UNLIMITED, Meter
from agent.debug import views
from agent.debug.stops import Stop, anchored
from agent.judging.assessment import Assessment, without_rubric
from agent.plan.steps import Plan
from agent.render import Rendering, StepDone
from agent.session.history import History
from agent.session.session import Session
from agent.trace import reader
from agent.trace.events import Attempted, PlanGiven, Rejected, RoundBegan, RoundEnded, ToolCall
from tools.errors import InputError
from tools.events import Event, ModelCall


class Debugger:
    """Commands set `going`, and `proceed` then runs the session until it has to stop again."""

    def __init__(self, session: Session, folder: Path, show: Callable[..., None]) -> None:
        self.session, self._renderer = session, session.renderer
        self.folder, self._show = folder, show
        self._budgets = self._renderer.meter.budgets
        self._event_count = len(reader.read(folder))
        self._held: list[Event] | None = None  # events that wait until a person's plan is known to run
        backends = self._renderer.context.backends
        self._write = backends.emit
        self.context = replace(self._renderer.context, backends=replace(backends, emit=self._observe))
        self._renderer.context, self._renderer.keeps_every_result = self.context, True
        self.going: Literal["step", "continue"] | None = None
        self.ending: Literal["done", "quit", "interrupted", "crashed"] | None = None
        self.history = History[Stop]()
        self._stages: Generator[loop.Stage, None, Assessment] | None = None  # the stages of the round under way
        self._open: Stop | None = None  # that round's latest stop
        self._next: Stop | None = None  # where a round is about to begin
        self._traced: Rendering | None = session.outcome.rendering  # what the trace says that the audio is

    @property
    def at(self) -> Stop:
        return self.history.current

    @property
    def idle(self) -> bool:
        return not self._open

    def begin(self, instructions: tuple[str, ...], plan: Plan | None) -> None:
        first = Stop("nothing is edited yet", self.session.outcome)
        details = views.inputs(first.rendering) + [f"instruction: {text}" for text in instructions]
        self._stop(first.title, details, first, waiting=() if plan else instructions)
        if plan:
            plan, told = plan.for_inputs(self.at.rendering.saved_plan.made_for).as_rounds()
            self.give(plan, "the saved plan", told=told)

    def proceed(self) -> None:
        try:
            while self.going:
                self._take_one_stage()
        except (Exception, KeyboardInterrupt) as error:
            self.going = self._next = None
            if isinstance(error, KeyboardInterrupt):
                self._close("it was interrupted")
                self._show("", "Interrupted.")
            else:
                self._close(f"{type(error).__name__}: {error}")
                self._show(*traceback.format_exc().splitlines())

    def end(self) -> None:
        """Leave the session with the audio of the current stop."""
        self._close("the session ended")
        self._return_to(self.at)
        self.session.outcome = self.at.final

    def go(self, pace: Literal["step", "continue"]) -> None:
        """Move forward, only showing again any stops that were passed before."""
        start = self.at
        while self.at is not self._open and (later := self.history.forward) is not None:
            self.history.position = later
            if pace == "step":
                self._show(*views.stop(self.at))
                return
        if self.at is not self._open:
            if self.at.complete:
                self._show(*views.stop(self.at) if self.at is not start else ["Nothing is left to run."])
                return
            self._next = self.at.origin if self.at.midway else self.at
        self.going = pace

    def plan_anew(self, origin: Stop) -> None:
        """Plan a new round from `origin`, giving it the item's whole budget."""
        meter = self._renderer.meter
        spent = meter.final()
        more = {name: getattr(self._budgets, name) + getattr(spent, name) for name in ("seconds", "tool_calls")}
        meter.budgets = self._budgets.model_copy(update=more)
        self._next, self.going = origin, "step"

    def give(self, plan: Plan, title: str, must_run: str | None = None, told: tuple[str, ...] = ()) -> None:
        """Render a person's plan. If step `must_run` fails, nothing changes, not even a round under way."""
        events = self._held = []
        try:
            with self._unmetered():
                rendering = self._renderer.render(plan)
            calls = [event for event in events if isinstance(event, ToolCall) and event.step.id == must_run]
            if failed := next((call for call in calls if not call.output), None):
                events.append(Rejected(reason=f"{views.step(failed.step)}, given by a person: {failed.summary}"))
                raise InputError(f"{failed.step.tool} cannot run, so nothing was changed: {failed.summary}")
        except BaseException:
            self._record(*(event for event in events if not isinstance(event, ToolCall)))
            raise
        finally:
            self._held = None
        self._close("a person took over")
        self._record(PlanGiven(plan=plan), *events)
        self._traced = rendering
        changes = _rendered(plan, plan, rendering)
        details = views.plan(changes["plan"], rendering)
        for call in calls:
            details += [f"checks of {must_run}:", *views.checks(call.checks)]
        self._stop(title, details, **changes, told=self.at.told + told, midway=False)

    def inspect(self, name: str, track: str, arguments: dict[str, Any], afresh: bool = False) -> str:
        with self._unmetered():
            return self._renderer.inspect(self.at.rendering.workspace, name, track, arguments, afresh)

    def _take_one_stage(self) -> None:
        if self._next:
            self._begin_round(self._next)
        elif not self._stages:
            self._next = self.at if self.going == "continue" and self.at.waiting else None
            self.going = self.going if self._next else None
        else:
            try:
                self._reach(next(self._stages))
            except StopIteration as stop:
                self._end_round(stop.value)

    def _begin_round(self, origin: Stop) -> None:
        self._close("a person took over")
        self._next, told = None, (*origin.told, origin.waiting[0])
        self._return_to(origin)
        self._show(f"Round {len(told)}: {told[-1]}")
        self._open = replace(origin, told=told, waiting=origin.waiting[1:], midway=True, origin=origin)
        self._stages = self.session.round(origin.rendering, told)

    def _reach(self, stage: loop.Stage) -> None:
        assert self._open and self._open.origin
        origin, plan = self._open.origin, self._open.plan
        match stage:
            case loop.Expected():
                self._pause("the requirements", views.rubric(stage.event))
            case loop.Proposed():
                before = {"outcome": origin.outcome, "rendered": origin.rendered}
                details = views.plan(stage.plan, origin.rendering)
                self._pause("a plan is proposed", details, **before, plan=stage.plan, midway=True)
            case StepDone(call=call) if not call.cached:
                count = [step.id for step in plan.steps].index(call.step.id) + 1
                part = plan.model_copy(update={"steps": plan.steps[:count], "output": call.step.writes})
                title = f"{call.step.id} {'ran' if call.output else 'could not run'}"
                self._pause(title, views.call(call), **_rendered(plan, part, stage.rendering))
            case loop.Judged(event=event):
                changes = _rendered(stage.plan, stage.plan, stage.rendering)
                own = changes["outcome"]
                faults = [fault for fault in event.faults if not fault.endswith(tuple(own.doubts))]
                own.shortfalls = [*origin.outcome.shortfalls, *own.shortfalls, *faults]
                self._pause(f"attempt {event.attempt} was judged", views.attempt(event), **changes, midway=False)

    def _end_round(self, own: Assessment) -> None:
        assert self._open and self._open.origin
        origin, told = self._open.origin, self._open.told
        outcome = origin.outcome.followed_by(own, len(told))
        self._open = self._stages = None
        self._traced = outcome.rendering
        judged = (stop for stop in self.history.states if stop.origin is origin and stop.rendering is outcome.rendering)
        chosen = origin if outcome.rendering is origin.rendering else next(judged)
        details = [*views.plan(chosen.plan, outcome.rendering), *views.doubts(outcome)]
        details += [f"next instruction: {text}" for text in origin.waiting[1:2]]
        ended = replace(chosen, outcome=outcome, told=told, waiting=origin.waiting[1:], midway=False, origin=origin)
        self._stop(f"round {len(told)} ended: {outcome.status}", details, ended)

    def _observe(self, event: Event) -> None:
        if self._held is not None:
            self._held.append(event)
            return
        self._record(event)
        has_own_stop = isinstance(event, RoundBegan | Attempted)
        if not has_own_stop and (self.going or isinstance(event, ModelCall)):  # A command prints its own answer.
            self._show(*views.progress(self._event_count, event))

    def _pause(self, title: str, details: list[str], **changes: Any) -> None:
        self._open = self._stop(title, details, self._open, **changes)
        if self.going == "step":
            self.going = None

    def _stop(self, title: str, details: list[str], like: Stop | None = None, **changes: Any) -> Stop:
        changes |= {"number": len(self.history.states), "events": self._event_count}
        self.history.add(replace(like or self.at, title=title, details=tuple(details), **changes))
        self._show(*views.stop(self.at))
        return self.at

    def _close(self, reason: str) -> None:
        """Give up the round that is under way, if there is one."""
        if self._open:
            self._record(RoundEnded(round=len(self._open.told), chosen=None, reason=reason))
            self._open = self._stages = self._traced = None

    def _return_to(self, stop: Stop) -> None:
        """Record a return to an earlier stop in the trace, as a plan that a person gave."""
        if stop.rendering is not self._traced:
            self._record(PlanGiven(plan=stop.rendered))
            with self._unmetered():
                self._renderer.render(stop.rendered)
            self._traced = stop.rendering

    def _record(self, *events: Event) -> None:
        for event in events:
            self._write(event)
            self._event_count += 1

    @contextmanager
    def _unmetered(self) -> Iterator[None]:
        meter, self._renderer.meter = self._renderer.meter, Meter(UNLIMITED)
        try:
            yield
        finally:
            self._renderer.meter = meter


def _rendered(whole: Plan, part: Plan, rendering: Rendering) -> dict[str, Any]:
    """Return the fields of a stop at which `part` of the `whole` plan has been rendered."""
    return {"outcome": without_rubric(rendering), "rendered": part, "plan": anchored(whole, rendering)}
