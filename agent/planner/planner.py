"""The planner says first what must be true of the output, then the steps, and then what to do about the result."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Protocol

from agent.config import Guidance
from agent.plan.steps import Proposal
from agent.planner import prompts, replies, schemas
from agent.planner.conversation import Conversation, NoValidReply, Parsed, require_known
from agent.planner.observation import Observation
from agent.planner.schemas import Schema
from agent.rubrics.attempts import Attempt
from agent.rubrics.lines import Rubric, requirements
from agent.rubrics.questions import DraftedQuestions
from agent.trace.requirements import Question
from tools.backends.llm.chat import Prompt
from tools.errors import BackendError, ToolError
from tools.result import Check


@dataclass(frozen=True)
class Correction:
    """With a correction, the planner says that the rubric was wrong, and not the edit."""

    rubric: Rubric
    reason: str


class Planner(Protocol):
    @property
    def guidance(self) -> Guidance: ...

    def expect(self, observation: Observation) -> Rubric: ...

    def questions(self, observation: Observation, rubric: Rubric) -> list[Question]:
        """Draft questions by which a listener can check what cannot be measured."""

    def plan(self, observation: Observation, rubric: Rubric) -> list[Proposal]:
        """Return the whole patch for this round."""

    def revise(self, observation: Observation, last: Attempt, may_correct: bool) -> list[Proposal] | Correction: ...

    def review(self, observation: Observation, attempt: Attempt) -> Check:
        """Take a second look at an attempt that passed."""


@dataclass(frozen=True)
class LanguagePlanner:
    conversation: Conversation
    guidance: Guidance

    def expect(self, observation: Observation) -> Rubric:
        asked_for_edit = False

        def parse(reply: Any) -> Rubric:
            """Parse a rubric, refusing a reply that answers our objection as if that were the request."""
            nonlocal asked_for_edit
            asked_for_edit |= isinstance(reply, dict) and bool(reply.get("expect"))
            if not (rubric := replies.rubric(reply, observation)).lines and asked_for_edit:
                raise ToolError('the request is for an edit, so give "expect"')
            return rubric

        return self._ask(
            observation,
            lambda: prompts.for_rubric(observation),
            lambda may_inspect: schemas.rubric(observation, may_inspect),
            parse,
        )

    def questions(self, observation: Observation, rubric: Rubric) -> list[Question]:
        ids = [requirement.id for requirement in requirements(rubric)]

        def parse(reply: Any) -> list[Question]:
            drafted = DraftedQuestions.model_validate(reply).questions
            require_known("line", [question.about for question in drafted], ids)
            return [question for question in drafted if question.right not in question.wrong]

        with suppress(NoValidReply, BackendError):  # The measurements still stand.
            return self.conversation.ask(prompts.for_questions(observation, rubric), schemas.questions(ids), parse)
        return []

    def plan(self, observation: Observation, rubric: Rubric) -> list[Proposal]:
        return self._ask(
            observation,
            lambda: prompts.for_plan(observation, rubric if self.guidance.plan_sees_rubric else None),
            lambda may_inspect: schemas.patch(observation, may_inspect),
            lambda reply: replies.patch(reply, observation),
        )

    def revise(self, observation: Observation, last: Attempt, may_correct: bool) -> list[Proposal] | Correction:
        def parse(reply: Any) -> list[Proposal] | Correction:
            if not (may_correct and isinstance(reply, dict) and "expect" in reply):
                return replies.patch(reply, observation)
            rubric = replies.rubric(reply, observation)
            if len(rubric.lines) < len(last.rubric.lines) or not reply.get("reason"):
                raise ToolError("a line may be corrected with a reason, but never dropped")
            return Correction(rubric, str(reply["reason"]))

        return self._thinking._ask(
            observation,
            lambda: prompts.for_revision(observation, last, may_correct),
            lambda may_inspect: schemas.patch(observation, may_inspect, may_correct),
            parse,
            last,
        )

    def review(self, observation: Observation, attempt: Attempt) -> Check:
        try:
            review = self._thinking._ask(
                observation,
                lambda: prompts.for_review(observation, attempt),
                lambda may_inspect: schemas.review(observation, may_inspect),
                replies.Review.model_validate,
                attempt,
            )
        except (NoValidReply, BackendError) as error:
            return Check(name="review", passed=None, evidence=f"The result could not be reviewed: {error}")
        return Check(name="review", passed=review.right, evidence=f"On review: {review.reason}", blames="plan")

    @property
    def _thinking(self) -> "LanguagePlanner":
        return replace(self, conversation=replace(self.conversation, thinking_tokens=self.guidance.thinking_tokens))

    def _ask(
        self,
        observation: Observation,
        prompt: Callable[[], Prompt],
        schema: Callable[[bool], Schema],
        parse: Callable[[Any], Parsed],
        attempt: Attempt | None = None,
    ) -> Parsed:
        """The model may first inspect the audio, or its attempt. What it learns is added to its next prompt."""

        def parse_or_inspect(reply: Any) -> list[Parsed]:
            if not (isinstance(reply, dict) and "inspect" in reply):
                return [parse(reply)]
            for name, track, arguments in replies.inspections(reply, observation):
                observation.inspect(name, track, arguments, attempt.rendering if attempt else None)
            return []

        request = prompts.request_line(observation)
        for _ in range(self.guidance.inspections):
            if answers := self.conversation.ask(prompt(), schema(True), parse_or_inspect, request):
                return answers[0]
        return self.conversation.ask(prompt(), schema(False), parse, request)
