"""Put the drafted questions to the captioner as the judge would: blind to the instruction, shuffled, by majority."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

from agent.judging import multiple_choice
from agent.judging.questions import measured
from agent.trace.events import Heard
from agent.trace.requirements import NOTHING_ELSE, Question
from tools.audio import timemap
from tools.audio.clip import Clip
from tools.audio.spans import Span, describe, union
from tools.audio.take import Take
from tools.backends.llm.chat import Prompt, said
from tools.captions import SYSTEM, audio_part
from tools.context import Context
from tools.errors import BackendError
from tools.result import Check
from tools.scene.listing import quoted
from tools.storage import derive_seed

ATTEMPTS = 5
MAJORITY = multiple_choice.VOTES // 2 + 1
MOST_INPUTS = 3  # With the output, this is as many clips as our servers take in a request.
MOST_WINDOWS = 24  # Where more than these have changed, the listener can fail an edit but not pass it.
NO_CHOICE = "None of the above"
ASK = 'Answer from what you hear alone, as JSON: {"reason": one sentence, "choice": a letter}.'


class _Answer(NamedTuple):
    passed: bool | None
    evidence: str
    source: Literal["heard", "measured"] = "heard"


class _Moment(NamedTuple):
    """This is when a change begins, in the input and in the output."""

    input_s: float
    output_s: float


_START = _Moment(0, 0)
_UNFAIR = _Answer(False, "The input fails it too, where the changes are")


@dataclass(frozen=True)
class HeardQuestions:
    """`base` is the input that is edited, which is what doing nothing would deliver."""

    context: Context
    inputs: Sequence[Clip]
    base: Clip
    questions: Sequence[Question] = ()
    # A listener that hangs would cost a timeout for each question, so after one failure a pass asks no more.
    _outage: list[BackendError] = field(default_factory=list)

    def screened(self, drafted: Sequence[Question], may_cancel: bool, so_far: Clip | None = None) -> Self:
        """Drop the questions that prove nothing, as their answers on the untouched input show.

        That input should fail each question about following the instruction, unless the rounds cancel out, and pass all
        others. They cancel out if this round undoes one (`may_cancel`), or if what earlier rounds made (`so_far`)
        fails.
        """
        self._outage.clear()
        kept = []
        for question in drafted:
            consistency = question.about == NOTHING_ELSE.id
            clip = (self._compared(question) if consistency or question.measure else None) or self.base
            answer = self._answer(question, clip)
            if answer.passed and so_far and not may_cancel and so_far.sha256 != clip.sha256:
                self._record(question, clip, answer)
                answer = self._answer(question, clip := so_far)
            keeps = answer.passed is not False if consistency else not answer.passed or may_cancel
            self._record(question, clip, answer, dropped=not keeps)
            if keeps:
                kept.append(question)
        return replace(self, questions=kept)

    def opinions(self, output: Take) -> list[tuple[str, Check]]:
        """Ask the questions about the output, and return each check with the id of the line that it is about."""
        self._outage.clear()
        found, windows = [], self._changed_windows(output)
        for question in self.questions:
            answers = self._answers(question, output, windows[:MOST_WINDOWS])
            fair = [answer for answer in answers if answer]
            answer = _overall(question, fair, len(windows) > MOST_WINDOWS) if fair else _UNFAIR
            self._record(question, output.clip, answer, dropped=not fair)
            text = (
                f"Asked {quoted(question.question)}, the answer should be {quoted(question.right)}. {answer.evidence}"
            )
            check = Check(name=answer.source, passed=answer.passed, evidence=text, blames="plan")
            if fair:
                found.append((question.about, check))
        return found

    def _changed_windows(self, output: Take) -> list[_Moment]:
        """Return the moments whose windows hold all that changed. Audio that the listener can take whole has one."""
        clip, moments, reached = output.clip, [], 0
        for span in union(output.footprint) or [Span(0, 1)]:
            while (start := max(span.start, reached)) < min(span.end, clip.frames):
                origins = timemap.anchors_of(output.pieces, Span(start, start + 1))
                moments.append(_Moment(origins[0].start_s if origins else 0, start / clip.rate_hz))
                reached = max(start + 1, self._window(clip, start / clip.rate_hz).end)
        return moments or [_START]

    def _answers(self, question: Question, output: Take, moments: Sequence[_Moment]) -> list[_Answer | None]:
        """Ask about each window. The answer is None where the question is about audio outside it."""
        answers = list[_Answer | None]()
        for moment in moments:
            answer = self._answer(question, output.clip, moment)
            answers.append(None if answer.passed is False and self._lies_elsewhere(question, moment) else answer)
            if answer.source == "measured":  # That took in the whole of the audio.
                break
        return answers

    def _compared(self, question: Question) -> Clip | None:
        """Return the input that the question is about, or None if there are several."""
        inputs = self._inputs(question)
        return next(iter(inputs.values())) if len(inputs) == 1 else None

    def _inputs(self, question: Question) -> dict[str, Clip]:
        numbers = [n for n in question.inputs if 0 < n <= len(self.inputs)] or range(1, len(self.inputs) + 1)
        return {f"input{n}": self.inputs[n - 1] for n in numbers[:MOST_INPUTS]}

    def _lies_elsewhere(self, question: Question, moment: _Moment) -> bool:
        """Return whether a consistency question is about audio outside the window heard, so the input fails it too."""
        clip = self._compared(question) or self.base
        if question.about != NOTHING_ELSE.id or not self._window(clip, moment.input_s).start:
            return False
        return self._answer(question, clip, _Moment(moment.input_s, moment.input_s)).passed is False

    def _answer(self, question: Question, output: Clip, moment: _Moment = _START) -> _Answer:
        if settled := measured(question, self._compared(question), output, self.context):
            return _Answer(settled[0], f"Measured: {settled[1]}", "measured")
        votes = list[tuple[str, str]]()
        try:
            if not self._outage:
                votes = self._votes(question, self._parts({**self._inputs(question), "output": output}, moment))
        except BackendError as error:
            self._outage.append(error)
        if self._outage:
            return _Answer(None, f"The listener could not be asked: {self._outage[0]}")
        if (passed := _majority(question, votes)) is None:
            return _Answer(None, f"The listener gave no majority: {len(votes)} of {ATTEMPTS} answers were valid")
        rights = sum(choice == question.right for choice, _ in votes)
        choice, reason = next(vote for vote in votes if (vote[0] == question.right) == passed)
        heard = f"Heard (data): {quoted(choice)}, since {quoted(reason[:200])}"
        return _Answer(passed, f"It got {rights} of {len(votes)} votes. {heard}")

    def _window(self, clip: Clip, changed_s: float) -> Span:
        """Return the part of the clip to send. If it is too long for the listener, that is around a change."""
        window_s = self.context.backends.window_s
        start = clip.to_frames(max(0, min(changed_s - window_s / 4, clip.duration_s - window_s)))
        return Span(start, min(clip.frames, start + clip.to_frames(window_s)))

    def _parts(self, clips: Mapping[str, Clip], moment: _Moment) -> list[Mapping[str, Any]]:
        parts = list[Mapping[str, Any]]()
        for name, clip in clips.items():
            span = self._window(clip, moment.output_s if name == "output" else moment.input_s)
            excerpt = f" (only {describe([span], clip.rate_hz)})" if span != clip.whole else ""
            parts += [{"type": "text", "text": f"<audio {name}>{excerpt}: "}, audio_part(clip[span])]
        return parts

    def _votes(self, question: Question, audio: Sequence[Mapping[str, Any]]) -> list[tuple[str, str]]:
        backends, votes = self.context.backends, list[tuple[str, str]]()
        assert backends.captioner
        # The last choice keeps its place. Were that the only wrong one, the right one would always come first.
        wrong = [*(each for each in dict.fromkeys(question.wrong) if each != NO_CHOICE), NO_CHOICE]
        for attempt in range(ATTEMPTS):
            seed = derive_seed(self.context.seed, question.question, attempt)
            choices = multiple_choice.lettered(question.right, wrong, str(seed))
            text = "\n".join([question.question, *(f"{letter}. {choice}" for letter, choice in choices.items()), ASK])
            asked = {"role": "user", "content": [*audio, {"type": "text", "text": said("user", text)["content"]}]}
            reply = backends.captioner.ask(
                Prompt([said("system", SYSTEM)], [asked]),
                _reply_schema(list(choices)),
                seed=seed,
                max_tokens=300,
                temperature=multiple_choice.TEMPERATURE,
                emit=backends.emit,
            )
            letter, reason = multiple_choice.parsed(reply.text)
            votes += [(choices[letter], reason)] if letter in choices else []
            if _majority(question, votes) is not None:  # a third vote could change nothing
                break
        return votes

    def _record(self, question: Question, clip: Clip, answer: _Answer, dropped: bool = False) -> None:
        self.context.backends.emit(Heard(rubric=question, audio=clip.sha256, dropped=dropped, **answer._asdict()))


def _overall(question: Question, answers: Sequence[_Answer], is_partial: bool) -> _Answer:
    """Join the answers about several windows. One of them may hold only a change that another outcome asked for."""
    worst = min(answers, key=lambda answer: (False, None, True).index(answer.passed))
    rights = sum(bool(answer.passed) for answer in answers)
    if worst.passed is False and rights and question.about != NOTHING_ELSE.id:
        return _Answer(None, f"It holds in only {rights} of the {len(answers)} parts that changed. {worst.evidence}")
    if worst.passed and is_partial and worst.source == "heard":
        return _Answer(None, f"Only the first {MOST_WINDOWS} parts that changed were heard. {worst.evidence}")
    return worst


def _majority(question: Question, votes: Sequence[tuple[str, str]]) -> bool | None:
    rights = sum(choice == question.right for choice, _ in votes)
    return True if rights >= MAJORITY else False if len(votes) - rights >= MAJORITY else None


def _reply_schema(letters: list[str]) -> dict[str, Any]:
    properties = {"reason": {"type": "string"}, "choice": {"enum": letters}}
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
