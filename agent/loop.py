"""This is the whole control flow for one item: expect, plan, compare, revise."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace

from agent.budget import OverBudget
from agent.plan.steps import Plan, Proposal
from agent.planner.observation import Observation
from agent.planner.planner import Correction, Planner
from agent.render import Renderer, Rendering, StepDone
from agent.rubrics import repairs
from agent.rubrics.attempts import Attempt, judge
from agent.rubrics.comparison import Comparison
from agent.rubrics.heard import HeardQuestions
from agent.rubrics.lines import Rubric, requirements
from agent.rubrics.outcome import Outcome
from agent.trace.events import Attempted, BudgetEnded, RoundBegan, RoundEnded, RubricCorrected
from agent.trace.requirements import NOTHING_ELSE
from tools.errors import AgentError, BackendError
from tools.inspections import inspections
from tools.registry import offered


@dataclass(frozen=True)
class Expected:
    rubric: Rubric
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
    before: Rendering, instructions: Sequence[str], planner: Planner, renderer: Renderer
) -> Generator[Stage, None, Outcome]:
    """Carry out the last of the instructions, on what the others left.

    It yields after each stage, so the caller decides whether to report, to wait or to give up.
    """
    round = Round(observe(before, instructions, planner, renderer), planner, renderer)
    ending = yield from round.run()
    outcome = Outcome(before, cut_short=isinstance(ending, BackendError))
    if round.rubric:
        outcome.rubrics.append(round.rubric)
        if round.rubric.refusal:
            outcome.refusals.append(round.rubric.refusal)
    if best := round.best:
        outcome.rendering, outcome.verdicts = best.rendering, best.verdicts
        outcome.shortfalls = [*best.shortfalls, *round.doubts]
        outcome.cut_short |= best.rendering.lacking
    elif isinstance(ending, AgentError):
        outcome.shortfalls = [f"round {len(instructions)} was not carried out: {ending}"]
    return outcome


def observe(before: Rendering, instructions: Sequence[str], planner: Planner, renderer: Renderer) -> Observation:
    context, capabilities = renderer.context, renderer.context.backends.capabilities
    heard = [f"caption of {name}: {text}" for name, text in renderer.captions.items()]
    tools, looks = offered(capabilities), inspections(capabilities)
    return Observation(tuple(instructions), before, tools, context, planner.guidance, looks, renderer.inspect, heard)


class Round:
    def __init__(self, observation: Observation, planner: Planner, renderer: Renderer) -> None:
        self._observation, self._planner, self._renderer = observation, planner, renderer
        self._emit, self._meter = renderer.context.backends.emit, renderer.meter
        self._attempts: list[Attempt] = []
        self._questions: HeardQuestions | None = None
        self._correction: Correction | None = None
        self.rubric: Rubric | None = None

    @property
    def best(self) -> Attempt | None:
        """Return the best attempt so far. The earlier one wins a tie."""
        return max(self._attempts, key=lambda attempt: attempt.rank, default=None)

    @property
    def doubts(self) -> list[str]:
        """Return doubts about how the request was read, since a rubric rewritten after the result proves nothing."""
        if self._correction:
            return [f"The request was read anew after the first attempt: {self._correction.reason}"]
        # A plan that ran and broke the rubric is a rival reading, and only a review could settle which is right.
        first, best = self._attempts[0], self.best
        if best and best is not first and first.rivals(best) and not self._planner.guidance.review:
            return [f"The request was read in two ways. This one was followed: {best.rubric.meaning}"]
        return []

    def run(self) -> Generator[Stage, None, AgentError | str]:
        """Yield the round's stages, and return why there were no more attempts."""
        ending: AgentError | str
        try:
            ending = yield from self._attempt_until_right()
        except AgentError as error:
            if isinstance(error, OverBudget):
                self._emit(BudgetEnded(budget=error.budget, limit=error.limit))
            ending = error
        chosen = next((number for number, each in enumerate(self._attempts, 1) if each is self.best), None)
        self._emit(RoundEnded(round=self._observation.round, chosen=chosen, reason=str(ending)))
        return ending

    def _attempt_until_right(self) -> Generator[Stage, None, str]:
        rubric = yield from self._expect()
        if not rubric.lines:
            return "no edit was asked for"
        yield from self._attempt(self._planner.plan(self._observation, rubric))
        while self.best and self.best.faults():
            if len(self._attempts) >= self._meter.budgets.attempts:
                raise OverBudget("attempts", self._meter.budgets.attempts)
            last = next(each for each in reversed(self._attempts) if each.faults())
            may_correct = self._planner.guidance.review and not self._correction
            if last.finds_nothing and not may_correct:
                return "what the request names is not there"
            revision = repairs.dictated(last, self._attempts) or self._planner.revise(
                self._observation, last, may_correct
            )
            if isinstance(revision, Correction):
                self._correct(revision)
            elif any(revision == attempt.patch for attempt in self._attempts):
                return "the planner had nothing new to try"
            else:
                yield from self._attempt(revision)
        return "no check failed"

    def _expect(self) -> Generator[Stage, None, Rubric]:
        observation = self._observation
        self.rubric = rubric = self._planner.expect(observation)
        lines = requirements(rubric) if rubric.lines else []
        told = {"meaning": rubric.meaning, "answer": rubric.answer or rubric.refusal, "scene": observation.scene}
        began = RoundBegan(round=observation.round, requirements=lines, **told)
        self._emit(began)
        yield Expected(rubric, began)
        self._questions = self._listeners(rubric)
        return rubric

    def _listeners(self, rubric: Rubric) -> HeardQuestions | None:
        """Have the planner draft listening questions, if there is an audio LLM to answer them."""
        observation, inputs = self._observation, self._renderer.inputs
        if not (rubric.lines and observation.context.backends.captioner and self._planner.guidance.heard_rubrics):
            return None
        questions = HeardQuestions(
            observation.context, list(inputs.values()), inputs.get(observation.before.plan.output) or inputs["audio1"]
        )
        undoes, so_far = any(line.steps for line in rubric.lines), observation.before.output.clip
        return questions.screened(
            self._planner.questions(observation, rubric), undoes, so_far if observation.round > 1 else None
        )

    def _attempt(self, patch: Sequence[Proposal]) -> Generator[Stage, None, None]:
        plan = self._observation.before.plan.patched(patch, self._observation.round)
        yield Proposed(plan)
        rendering = yield from self._renderer.steps(plan)
        attempt = self._compare(patch, rendering)
        if self._planner.guidance.review and attempt.acted and not attempt.faults():
            opinion = NOTHING_ELSE.id, self._planner.review(self._observation, attempt)
            attempt = replace(attempt, opinions=[*attempt.opinions, opinion])
        self._attempts.append(attempt)
        self._meter.totals.attempts += 1
        attempted = _record(self._observation.round, len(self._attempts), attempt)
        self._emit(attempted)
        yield Judged(plan, rendering, attempted)

    def _compare(self, patch: Sequence[Proposal], rendering: Rendering) -> Attempt:
        assert self.rubric
        compared = Comparison(
            self.rubric, self._observation.round, self._observation.before, rendering, self._observation.context
        )
        parts = self._observation.parts(compared.tracks)
        attempt = judge(patch, compared, parts)
        if not self._questions:
            return attempt
        # A part that was declined is known not to be done, so nobody need listen for it.
        declined = [each.requirement.id for each in attempt.verdicts if each.standing == "declined"]
        questions = replace(
            self._questions, questions=[each for each in self._questions.questions if each.about not in declined]
        )
        return replace(attempt, opinions=questions.opinions(rendering.output))

    def _correct(self, correction: Correction) -> None:
        self._correction, self.rubric = correction, correction.rubric
        told = {"meaning": self.rubric.meaning, "reason": correction.reason}
        self._emit(RubricCorrected(round=self._observation.round, requirements=requirements(self.rubric), **told))
        self._questions = self._listeners(self.rubric)
        self._attempts = [self._compare(each.patch, each.rendering) for each in self._attempts]


def _record(round: int, number: int, attempt: Attempt) -> Attempted:
    return Attempted(
        round=round,
        attempt=number,
        patch=list(attempt.patch),
        standings={verdict.requirement.id: verdict.standing for verdict in attempt.verdicts},
        faults=attempt.faults(),
        rank=attempt.rank,
        output=attempt.rendering.output.clip.sha256,
    )
