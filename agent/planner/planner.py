"""The planner: first what must be true of the output, then the steps, and then what to do about the result."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Protocol

from agent.config import Guidance
from agent.plan.steps import Proposal
from agent.planner import prompts, replies, schemas
from agent.planner.conversation import Asker, NoValidReply, Parsed, require_known
from agent.planner.observation import Brief
from agent.planner.schemas import Schema
from agent.rubrics.attempts import Attempt
from agent.rubrics.lines import Rubric
from agent.rubrics.questions import Draft, Question
from agent.trace.requirements import requirements
from tools.backends.llm.chat import Prompt
from tools.errors import BackendError, ToolError
from tools.result import Check


@dataclass(frozen=True)
class Correction:
    """The planner's word that the rubric was wrong, and not the edit."""

    rubric: Rubric
    reason: str


class Planner(Protocol):
    @property
    def guidance(self) -> Guidance: ...

    def expect(self, brief: Brief) -> Rubric: ...

    def questions(self, brief: Brief, rubric: Rubric) -> list[Question]:
        """By which a listener can check what cannot be measured."""

    def plan(self, brief: Brief, rubric: Rubric) -> list[Proposal]:
        """This round's whole patch."""

    def revise(self, brief: Brief, last: Attempt, may_correct: bool) -> list[Proposal] | Correction: ...

    def review(self, brief: Brief, attempt: Attempt) -> Check:
        """A second look at an attempt that passed."""


@dataclass(frozen=True)
class LanguagePlanner:
    asker: Asker
    guidance: Guidance

    def expect(self, brief: Brief) -> Rubric:
        asked_for_edit = False

        def parse(reply: Any) -> Rubric:
            """A model whose lines were sent back may answer the objection, as if that were the request."""
            nonlocal asked_for_edit
            asked_for_edit |= isinstance(reply, dict) and bool(reply.get("expect"))
            if not (rubric := replies.rubric(reply, brief)).lines and asked_for_edit:
                raise ToolError('the request is for an edit, so give "expect"')
            return rubric

        return self._ask(
            brief, lambda: prompts.for_rubric(brief), lambda may_inspect: schemas.rubric(brief, may_inspect), parse
        )

    def questions(self, brief: Brief, rubric: Rubric) -> list[Question]:
        ids = [requirement.id for requirement in requirements(rubric)]

        def parse(reply: Any) -> list[Question]:
            drafted = Draft.model_validate(reply).questions
            require_known("line", [question.about for question in drafted], ids)
            return [question for question in drafted if question.right not in question.wrong]

        with suppress(NoValidReply, BackendError):  # The measurements still stand.
            return self.asker.ask(prompts.for_questions(brief, rubric), schemas.questions(ids), parse)
        return []

    def plan(self, brief: Brief, rubric: Rubric) -> list[Proposal]:
        return self._ask(
            brief,
            lambda: prompts.for_plan(brief, rubric if self.guidance.plan_sees_rubric else None),
            lambda may_inspect: schemas.patch(brief, may_inspect),
            lambda reply: replies.patch(reply, brief),
        )

    def revise(self, brief: Brief, last: Attempt, may_correct: bool) -> list[Proposal] | Correction:
        def parse(reply: Any) -> list[Proposal] | Correction:
            if not (may_correct and isinstance(reply, dict) and "expect" in reply):
                return replies.patch(reply, brief)
            rubric = replies.rubric(reply, brief)
            if len(rubric.lines) < len(last.rubric.lines) or not reply.get("reason"):
                raise ToolError("a line may be corrected with a reason, but never dropped")
            return Correction(rubric, str(reply["reason"]))

        return self._thinking._ask(
            brief,
            lambda: prompts.for_revision(brief, last, may_correct),
            lambda may_inspect: schemas.patch(brief, may_inspect, may_correct),
            parse,
            last,
        )

    def review(self, brief: Brief, attempt: Attempt) -> Check:
        try:
            review = self._thinking._ask(
                brief,
                lambda: prompts.for_review(brief, attempt),
                lambda may_inspect: schemas.review(brief, may_inspect),
                replies.Review.model_validate,
                attempt,
            )
        except (NoValidReply, BackendError) as error:
            return Check(name="review", passed=None, evidence=f"The result could not be reviewed: {error}")
        return Check(name="review", passed=review.right, evidence=f"On review: {review.reason}", blames="plan")

    @property
    def _thinking(self) -> "LanguagePlanner":
        return replace(self, asker=replace(self.asker, thinking_tokens=self.guidance.thinking_tokens))

    def _ask(
        self,
        brief: Brief,
        prompt: Callable[[], Prompt],
        schema: Callable[[bool], Schema],
        parse: Callable[[Any], Parsed],
        attempt: Attempt | None = None,
    ) -> Parsed:
        """The model may first inspect the audio, or its attempt. What it learns joins the brief, and so the prompt."""

        def parse_or_inspect(reply: Any) -> list[Parsed]:
            if not (isinstance(reply, dict) and "inspect" in reply):
                return [parse(reply)]
            for name, track, arguments in replies.inspections(reply, brief):
                brief.inspect(name, track, arguments, attempt.rendering if attempt else None)
            return []

        for _ in range(self.guidance.inspections):
            if answers := self.asker.ask(prompt(), schema(True), parse_or_inspect):
                return answers[0]
        return self.asker.ask(prompt(), schema(False), parse)
