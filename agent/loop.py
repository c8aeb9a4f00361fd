"""This is the whole control flow for one instruction: read, edit, compare, revise."""

from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from agent.budget import OverBudget
from agent.judging import repairs
from agent.judging.assessment import Assessment, not_carried_out, with_left_out
from agent.judging.attempts import REST, Attempt, judge
from agent.judging.heard import HeardQuestions
from agent.outcomes.comparison import Comparison
from agent.outcomes.reading import Reading
from agent.plan.steps import CANNOT, Plan, Proposal
from agent.planner.observation import Observation
from agent.planner.planner import Correction, Keep, Planner
from agent.render import Renderer, Rendering, StepDone
from agent.trace.events import Attempted, BudgetEnded, Kept, RoundBegan, RoundEnded, RubricCorrected
from tools.errors import AgentError, BackendError
from tools.inspections import inspections
from tools.registry import offered


@dataclass(frozen=True)
class Expected:
    reading: Reading
    event: RoundBegan


@dataclass(frozen=True)
class Proposed:
    plan: Plan


@dataclass(frozen=True)
class Judged:
    plan: Plan  # as it was proposed
    rendering: Rendering
    event: Attempted


Stage = Expected | Proposed | StepDone | Judged


def one_round(
    before: Rendering,
    instructions: Sequence[str],
    planner: Planner,
    renderer: Renderer,
    for_person: bool = False,
    reading: Reading | None = None,
) -> Generator[Stage, None, Assessment]:
    """Carry out the last of the instructions, on what the others left.

    It yields after each stage, so the caller decides whether to report, to wait or to give up. A manifest gets the best
    attempt. A person gets only the parts that were not measured to be wrong, and may choose the `reading`.
    """
    return Round(observe(before, instructions, planner, renderer), planner, renderer).run(for_person, reading)


def observe(before: Rendering, instructions: Sequence[str], planner: Planner, renderer: Renderer) -> Observation:
    context, capabilities = renderer.context, renderer.context.backends.capabilities
    heard = [f"caption of {name}: {text}" for name, text in renderer.captions.items()]
    tools, looks = offered(capabilities), inspections(capabilities, bool(context.backends.captioner))
    return Observation(tuple(instructions), before, tools, context, planner.guidance, looks, renderer.inspect, heard)


class Round:
    def __init__(self, observation: Observation, planner: Planner, renderer: Renderer) -> None:
        self._observation, self._planner, self._renderer = observation, planner, renderer
        self._emit, self._meter, self._number = renderer.context.backends.emit, renderer.meter, observation.round
        self._attempts: list[Attempt] = []
        self._questions: HeardQuestions | None = None
        self._reading: Reading | None = None
        self._corrected = False
        self._given_up: set[str] = set()  # the outcomes for which the latest revision had no step

    def run(self, for_person: bool, chosen: Reading | None) -> Generator[Stage, None, Assessment]:
        ending: AgentError | str
        try:
            ending = yield from self._attempt_until_right(chosen)
        except AgentError as error:
            if isinstance(error, OverBudget):
                self._emit(BudgetEnded(budget=error.budget, limit=error.limit))
            ending = error
        best = self._best
        if best and for_person and best.stray:
            with suppress(AgentError):
                best = yield from self._attempt([each for each in best.patch if each not in best.stray], best.reading)
        delivered = best
        if best and (mistaken := best.rejected_guesses & self._given_up):
            # One thing was taken for another, which not even a manifest is given.
            delivered = yield from self._without(best, {*mistaken, *(best.wrong if for_person else ())}, for_person)
        elif best and for_person and best.wrong:
            delivered = None if best.is_rejected else (yield from self._without(best, set(best.wrong), for_person))
        number = next((number for number, each in enumerate(self._attempts, 1) if each is delivered), None)
        self._emit(RoundEnded(round=self._number, chosen=number, reason=str(ending)))
        whole = self._assessed(best, ending)
        return whole if delivered is best else with_left_out(whole, self._assessed(delivered, "a part was left out"))

    @property
    def _best(self) -> Attempt | None:
        """The earlier attempt wins a tie."""
        return max(self._attempts, key=lambda attempt: attempt.rank, default=None)

    def _attempt_until_right(self, chosen: Reading | None) -> Generator[Stage, None, str]:
        reading = yield from self._read(chosen)
        if not reading.outcomes:
            return "no edit was asked for"
        yield from self._attempt(reading.patch, reading)
        while (best := self._best) and best.faults():
            if len(self._attempts) >= self._meter.budgets.attempts:
                raise OverBudget("attempts", self._meter.budgets.attempts)
            last = next(each for each in reversed(self._attempts) if each.faults())
            revision = repairs.dictated(last, self._attempts) or self._planner.revise(
                self._observation, last, may_correct=not (self._corrected or chosen)
            )
            if isinstance(revision, Keep):
                self._keep(last, revision.reason)
                return "the planner kept an attempt against a check"
            if isinstance(revision, Correction):
                reading = self._correct(revision)
                if not (best := self._best) or not best.faults():
                    break
                revision = list(reading.patch)
            self._given_up = _without_steps(reading, revision)
            if not revision or any(_same(revision, attempt.patch) for attempt in self._attempts):
                return "the planner had nothing new to try"
            yield from self._attempt(revision, reading)
        return "no check failed"

    def _read(self, chosen: Reading | None) -> Generator[Stage, None, Reading]:
        observation = self._observation
        self._reading = reading = replace(chosen, doubts=(), rivals=()) if chosen else self._planner.read(observation)
        told = {"meaning": reading.meaning, "answer": reading.answer or reading.refusal, "scene": observation.scene}
        began = RoundBegan(round=self._number, requirements=reading.requirements, **told)
        self._emit(began)
        yield Expected(reading, began)
        self._questions = self._listeners(reading)
        return reading

    def _listeners(self, reading: Reading) -> HeardQuestions | None:
        """Have the planner draft listening questions, if there is an audio LLM to answer them."""
        observation, inputs = self._observation, self._renderer.inputs
        if not (reading.outcomes and observation.context.backends.judge and self._planner.guidance.heard_rubrics):
            return None
        base = inputs.get(observation.before.plan.output) or inputs["audio1"]
        undoes, so_far = any(each.withdrawn for each in reading.outcomes), observation.before.output.clip
        return HeardQuestions(observation.context, list(inputs.values()), base).screened(
            self._planner.questions(observation, reading), undoes, so_far if self._number > 1 else None
        )

    def _attempt(
        self, patch: Sequence[Proposal], reading: Reading, heard: bool = True
    ) -> Generator[Stage, None, Attempt]:
        plan = self._observation.before.plan.patched(patch, self._number)
        yield Proposed(plan)
        rendering = yield from self._renderer.steps(plan)
        attempt = self._compare(patch, reading, rendering)
        attempt = self._with_opinions(attempt) if heard else attempt
        self._attempts.append(attempt)
        self._meter.totals.attempts += 1
        attempted = Attempted(
            round=self._number,
            attempt=len(self._attempts),
            patch=list(patch),
            standings={verdict.requirement.id: verdict.standing for verdict in attempt.verdicts},
            faults=attempt.faults(),
            rank=attempt.rank,
            output=rendering.output.clip.sha256,
        )
        self._emit(attempted)
        yield Judged(plan, rendering, attempted)
        return attempt

    def _compare(self, patch: Sequence[Proposal], reading: Reading, rendering: Rendering) -> Attempt:
        observation = self._observation
        compared = Comparison(reading.outcomes, self._number, observation.before, rendering, observation.context)
        return judge(patch, reading, compared, observation.parts(compared.tracks))

    def _with_opinions(self, attempt: Attempt) -> Attempt:
        """Ask the listener and the reviewer. An opinion is about the audio, so the same audio gets the same ones."""
        output = attempt.rendering.output
        for other in self._attempts:
            if other.opinions and other.reading is attempt.reading and other.rendering.output.clip.equals(output.clip):
                return replace(attempt, opinions=other.opinions)
        if self._questions:
            # A part that was declined is known not to be done, so nobody need listen for it.
            declined = [each.requirement.id for each in attempt.verdicts if each.standing == "declined"]
            asked = [each for each in self._questions.questions if each.about not in declined]
            attempt = replace(attempt, opinions=replace(self._questions, questions=asked).opinions(output))
        if self._planner.guidance.review and attempt.acted and not attempt.faults():
            review = self._planner.review(self._observation, attempt)
            attempt = replace(attempt, opinions=[*attempt.opinions, (REST, review)])
        return attempt

    def _keep(self, attempt: Attempt, reason: str) -> None:
        index = next(index for index, each in enumerate(self._attempts) if each is attempt)
        self._attempts[index] = replace(attempt, kept=reason)
        self._emit(Kept(round=self._number, attempt=index + 1, reason=reason))

    def _correct(self, correction: Correction) -> Reading:
        """Take up a new reading. It carries a doubt, since a rubric that is written after the result proves nothing."""
        doubt = f"The request was read anew after the first attempt: {correction.reason}"
        self._reading = reading = replace(correction.reading, doubts=(*correction.reading.doubts, doubt))
        told = {"meaning": reading.meaning, "reason": correction.reason}
        self._emit(RubricCorrected(round=self._number, requirements=reading.requirements, **told))
        self._corrected, self._questions = True, self._listeners(reading)
        for index, each in enumerate(self._attempts):
            self._attempts[index] = self._with_opinions(self._compare(each.patch, reading, each.rendering))
        return reading

    def _without(self, best: Attempt, wrong: set[str], for_person: bool) -> Generator[Stage, None, Attempt | None]:
        """Leave out the outcomes that went wrong. Where something else was harmed, look for the one that did it."""
        outcomes = list(best.reading.outcomes)
        sound = [each for each in outcomes if each.id not in wrong]
        for kept in [sound, *([each for each in sound if each is not suspect] for suspect in sound)]:
            patch = [step for step in best.patch if any(step.meets == each.id for each in kept)]
            if patch and kept != outcomes:
                with suppress(AgentError):
                    attempt = yield from self._attempt(patch, replace(best.reading, outcomes=tuple(kept)), heard=False)
                    if not (for_person and attempt.wrong):
                        return attempt
        return None

    def _assessed(self, attempt: Attempt | None, ending: AgentError | str) -> Assessment:
        assessment = Assessment(self._observation.before, cut_short=isinstance(ending, BackendError))
        if reading := self._reading:
            assessment.readings, assessment.rivals = [reading], list(reading.rivals)
            assessment.refusals = [reading.refusal] if reading.refusal else []
        if attempt:
            assessment.rendering, assessment.verdicts = attempt.rendering, attempt.verdicts
            assessment.shortfalls = [*attempt.shortfalls, *attempt.reading.doubts]
            assessment.cut_short |= attempt.rendering.lacking
        elif isinstance(ending, AgentError):
            assessment.verdicts = [not_carried_out(self._number, str(ending))]
            assessment.shortfalls = [assessment.verdicts[0].checks[0].evidence]
        return assessment


def _without_steps(reading: Reading, patch: Sequence[Proposal]) -> set[str]:
    """A step that names no outcome may serve any of them."""
    ids, served = {each.id for each in reading.outcomes}, {step.meets for step in patch if step.tool != CANNOT}
    return ids - served if served <= ids else set()


def _same(patch: Sequence[Proposal], other: Sequence[Proposal]) -> bool:
    ignored = {"meets", "chosen_by"}
    return [each.model_dump(exclude=ignored) for each in patch] == [each.model_dump(exclude=ignored) for each in other]
