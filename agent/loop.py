"""The whole control flow for one item: expect, plan, compare, revise."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from agent.budget import OverBudget
from agent.plan.steps import CANNOT, Plan, Proposal
from agent.planner.observation import Observation
from agent.planner.planner import Correction, Planner
from agent.render import Renderer, Rendering
from agent.rubrics import repairs
from agent.rubrics.attempts import Attempt, Verdict, judge
from agent.rubrics.comparison import Comparison
from agent.rubrics.heard import HeardQuestions
from agent.rubrics.lines import Rubric
from agent.trace.events import Attempted, RoundBegan, RoundEnded, RubricCorrected, Status
from agent.trace.requirements import NOTHING_ELSE, requirements
from tools.errors import AgentError, BackendError
from tools.inspections import inspections
from tools.registry import offered


@dataclass
class Outcome:
    rendering: Rendering
    verdicts: list[Verdict] = field(default_factory=list)
    shortfalls: list[str] = field(default_factory=list)  # what went wrong outside the steps that are delivered
    cut_short: bool = False  # by a model that could not be reached or had, so another try may do better
    rubrics: list[Rubric] = field(default_factory=list)  # of each round that got one
    by_round: dict[int, list[str]] = field(default_factory=dict)  # the shortfalls that go when that round is undone

    @property
    def doubts(self) -> list[str]:
        """The steps are judged as they finally ran, so a failure that a later round undid is gone."""
        checks = [check for run in self.rendering.runs if not run.error for check in run.checks]
        return list(dict.fromkeys([*self.shortfalls, *(check.evidence for check in checks if not check.passed)]))

    @property
    def declined(self) -> list[str]:
        reasons = [f"cannot: {step.args.get('reason')}" for step in self.rendering.plan.steps if step.tool == CANNOT]
        return reasons + [rubric.refusal for rubric in self.rubrics if rubric.refusal]

    @property
    def asks_no_edit(self) -> bool:
        return bool(self.rubrics) and not any(rubric.lines for rubric in self.rubrics)

    @property
    def status(self) -> Status:
        if self.doubts:
            edits = [verdict for verdict in self.verdicts if verdict.requirement.kind == "instruction following"]
            return "unverified" if any(verdict.carried_out for verdict in edits) else "failed"
        if self.declined:
            return "unsupported"
        return "answered" if self.asks_no_edit else "verified"


def edit(instructions: Sequence[str], planner: Planner, renderer: Renderer) -> Outcome:
    """Each round patches the plan that the one before it left."""
    outcome = Outcome(renderer.render(Plan()))
    for number in range(1, len(instructions) + 1):
        outcome = advance(outcome, instructions[:number], planner, renderer)
    return outcome


def advance(outcome: Outcome, instructions: Sequence[str], planner: Planner, renderer: Renderer) -> Outcome:
    """One round, for the last of the instructions. `outcome` is what the others left."""
    round = Round(observe(outcome.rendering, instructions, planner, renderer), planner, renderer)
    ending = round.run()
    best, rubrics = round.best, [*outcome.rubrics, *([round.rubric] if round.rubric else [])]
    cut_short = outcome.cut_short or isinstance(ending, BackendError) or bool(best and best.rendering.lacking)
    if best is None:
        failures = (
            [f"round {len(instructions)} was not carried out: {ending}"] if isinstance(ending, AgentError) else []
        )
        return replace(outcome, shortfalls=[*outcome.shortfalls, *failures], cut_short=cut_short, rubrics=rubrics)
    undone = _rounds_in(outcome.rendering.plan) - _rounds_in(best.rendering.plan)
    settled = {text for number in undone for text in outcome.by_round.get(number, [])}
    own = [*best.shortfalls, *round.doubts]
    shortfalls = [*(text for text in outcome.shortfalls if text not in settled), *own]
    by_round = outcome.by_round | {len(instructions): own}
    return Outcome(best.rendering, [*outcome.verdicts, *best.verdicts], shortfalls, cut_short, rubrics, by_round)


def _rounds_in(plan: Plan) -> set[int]:
    return {step.round for step in plan.steps}


def observe(before: Rendering, instructions: Sequence[str], planner: Planner, renderer: Renderer) -> Observation:
    context, workers = renderer.context, renderer.context.backends.workers
    heard = [f"caption of {name}: {text}" for name, text in renderer.captions.items()]
    tools, looks = offered(workers), inspections(workers)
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
        """The earlier wins a tie."""
        return max(self._attempts, key=lambda attempt: attempt.rank, default=None)

    @property
    def doubts(self) -> list[str]:
        """A rubric that was rewritten after the result was known proves nothing about it."""
        if self._correction:
            return [f"The request was read anew after the first attempt: {self._correction.reason}"]
        # A plan that ran and broke the rubric is a rival reading, and only a review could settle which is right.
        first, best = self._attempts[0], self.best
        if best and best is not first and first.disagrees and not self._planner.guidance.review:
            return [f"The request was read in two ways. This one was followed: {best.rubric.meaning}"]
        return []

    def run(self) -> AgentError | str:
        """It returns why there were no more attempts."""
        ending: AgentError | str
        try:
            ending = self._attempt_until_right()
        except AgentError as error:
            if isinstance(error, OverBudget):
                self._emit(error.event)
            ending = error
        chosen = next((number for number, each in enumerate(self._attempts, 1) if each is self.best), None)
        self._emit(RoundEnded(round=self._observation.round, chosen=chosen, reason=str(ending)))
        return ending

    def _attempt_until_right(self) -> str:
        rubric = self._expect()
        if not rubric.lines:
            return "no edit was asked for"
        self._attempt(self._planner.plan(self._observation, rubric))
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
                self._attempt(revision)
        return "no check failed"

    def _expect(self) -> Rubric:
        observation = self._observation
        self.rubric = rubric = self._planner.expect(observation)
        lines = requirements(rubric) if rubric.lines else []
        told = {"meaning": rubric.meaning, "answer": rubric.answer or rubric.refusal, "scene": observation.scene}
        self._emit(RoundBegan(round=observation.round, requirements=lines, **told))
        self._questions = self._listeners(rubric)
        return rubric

    def _listeners(self, rubric: Rubric) -> HeardQuestions | None:
        """With the questions that the planner drafts, wherever there is an audio LLM to answer them."""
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

    def _attempt(self, patch: Sequence[Proposal]) -> None:
        rendering = self._renderer.render(self._observation.before.plan.patched(patch, self._observation.round))
        attempt = self._compare(patch, rendering)
        if self._planner.guidance.review and attempt.acted and not attempt.faults():
            opinion = NOTHING_ELSE.id, self._planner.review(self._observation, attempt)
            attempt = replace(attempt, opinions=[*attempt.opinions, opinion])
        self._attempts.append(attempt)
        self._meter.totals.attempts += 1
        self._emit(_record(self._observation.round, len(self._attempts), attempt))

    def _compare(self, patch: Sequence[Proposal], rendering: Rendering) -> Attempt:
        assert self.rubric
        compared = Comparison(
            self.rubric, self._observation.round, self._observation.before, rendering, self._observation.context
        )
        attempt = judge(patch, compared, self._observation.parts(compared.tracks))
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
