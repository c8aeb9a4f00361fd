"""The planner reads a request into outcomes, and then says what to do about a result that fails."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Protocol

from agent.config import Guidance
from agent.judging.attempts import Attempt
from agent.judging.questions import DraftedQuestions
from agent.outcomes.reading import Reading
from agent.plan.steps import Proposal
from agent.planner import examples, grammar, prompts, replies, second_opinion
from agent.planner.conversation import Conversation, NoValidReply, Parsed, require_known
from agent.planner.grammar import Schema
from agent.planner.observation import Observation
from agent.planner.targets import Converter
from agent.trace.requirements import Question
from tools.backends.llm.chat import Prompt
from tools.errors import BackendError, ToolError
from tools.result import Check


@dataclass(frozen=True)
class Correction:
    """With a correction, the planner says that the reading was wrong, and not the edit."""

    reading: Reading
    reason: str


@dataclass(frozen=True)
class Keep:
    """The planner says that the check is wrong, and not the edit."""

    reason: str


Revision = Sequence[Proposal] | Correction | Keep


class Planner(Protocol):
    @property
    def guidance(self) -> Guidance: ...

    def read(self, observation: Observation) -> Reading: ...

    def questions(self, observation: Observation, reading: Reading) -> list[Question]:
        """Draft questions by which a listener can check what cannot be measured."""

    def revise(self, observation: Observation, last: Attempt, may_correct: bool) -> Revision:
        """Return a whole new patch, which is empty if there is nothing to try, or else say why none is needed."""

    def review(self, observation: Observation, attempt: Attempt) -> Check:
        """Take a second look at an attempt that passed."""


@dataclass(frozen=True)
class LanguagePlanner:
    conversation: Conversation
    guidance: Guidance

    def read(self, observation: Observation) -> Reading:
        tries: list[Any] = []

        def parse(reply: Any) -> tuple[Reading, Converter]:
            """Refuse a reply that answers our objection as if that were the request."""
            is_last = reply in tries or len(tries) >= self.conversation.retries
            tries.append(reply)
            if is_last and replies.forgets(reply):  # The outcomes that it was made to add are only padding.
                reply = next(each for each in tries if replies.forgets(each))
            reading = replies.reading(reply, converter := Converter(observation), lenient=is_last)
            if not reading.outcomes and any(isinstance(each, dict) and each.get("outcomes") for each in tries):
                raise ToolError('the request is for an edit, so give "outcomes"')
            return reading, converter

        openings = [] if self.guidance.full_manual else examples.openings(observation)
        reading, converter = self._ask(
            observation,
            lambda: prompts.for_reading(observation),
            lambda may_inspect: grammar.reading(observation, may_inspect, openings),
            parse,
        )
        return second_opinion.weighed(reading, converter, self.conversation) if reading.outcomes else reading

    def questions(self, observation: Observation, reading: Reading) -> list[Question]:
        ids = [requirement.id for requirement in reading.requirements]

        def parse(reply: Any) -> list[Question]:
            drafted = DraftedQuestions.model_validate(reply).questions
            require_known("outcome", [question.about for question in drafted], ids)
            return [question for question in drafted if question.right not in question.wrong]

        with suppress(NoValidReply, BackendError):  # The measurements still stand.
            return self.conversation.ask(prompts.for_questions(observation, reading), grammar.questions(ids), parse)
        return []

    def revise(self, observation: Observation, last: Attempt, may_correct: bool) -> Revision:
        """A planner that is not shown the tools can only read again, and only what could not be carried out.

        Told that something is not there, it would take another thing for it.
        """
        may_correct &= self.guidance.review or last.slipped
        if not (self.guidance.full_manual or may_correct):
            return []
        ids = [outcome.id for outcome in last.reading.outcomes]

        def parse(reply: Any) -> Revision:
            if isinstance(reply, dict) and reply.get("keep"):
                return Keep(str(reply["keep"])[:300])
            if not (may_correct and isinstance(reply, dict) and "outcomes" in reply):
                return replies.patch(reply, observation, ids)
            reading = replies.reading(reply, Converter(observation))
            if len(reading.outcomes) < len(ids) or not reply.get("reason"):
                raise ToolError("an outcome may be corrected with a reason, but never dropped")
            return (
                []
                if reading.outcomes == last.reading.outcomes and reading.patch == tuple(last.patch)
                else Correction(reading, str(reply["reason"]))
            )

        return self._thinking._ask(
            observation,
            lambda: prompts.for_revision(observation, last, may_correct),
            lambda may_inspect: grammar.revision(observation, may_inspect, may_correct),
            parse,
            last,
        )

    def review(self, observation: Observation, attempt: Attempt) -> Check:
        try:
            review = self._thinking._ask(
                observation,
                lambda: prompts.for_review(observation, attempt),
                lambda may_inspect: grammar.review(observation, may_inspect),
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
        for _ in range(self.guidance.inspections if observation.may_inspect else 0):
            if answers := self.conversation.ask(prompt(), schema(True), parse_or_inspect, request):
                return answers[0]
        return self.conversation.ask(prompt(), schema(False), parse, request)
