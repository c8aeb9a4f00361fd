"""Define the entries of a trace. Those that tools and backends emit are in tools.events."""

from typing import Any, Literal, Self

from agent.plan.steps import Plan, Proposal, Step
from agent.trace.products import ProductRecord
from agent.trace.requirements import Question, Requirement
from tools.audio.spans import Span
from tools.audio.take import Take
from tools.audio.timemap import Piece
from tools.events import Event
from tools.result import Check

Status = Literal["verified", "unverified", "incomplete", "unsupported", "failed", "answered"]
Author = Literal["agent", "person", "saved plan"]  # only the agent's own work may be submitted


class ItemBegan(Event):
    event: Literal["item_began"] = "item_began"
    format: Literal[1, 2, 3, 4] = 1
    id: str
    instructions: list[str]
    paths: list[str]
    seed: int
    author: Author = "agent"
    one_file: bool = False  # whether it was edited for a person's own file, and not for a submission


class InputRead(Event):
    event: Literal["input_read"] = "input_read"
    name: str
    sha256: str
    rate_hz: int
    channels: int
    frames: int
    track: int | None = None  # if the file has several
    notes: list[str] = []  # what was left out or patched


class RoundBegan(Event):
    event: Literal["round_began"] = "round_began"
    round: int
    requirements: list[Requirement]  # the rubric's lines
    meaning: str = ""
    scene: str = ""  # as the planner was shown it
    answer: str | None = None  # the reply to a question, or to a request that is not an audio edit


class RubricCorrected(Event):
    event: Literal["rubric_corrected"] = "rubric_corrected"
    round: int
    requirements: list[Requirement]
    meaning: str
    reason: str


class SecondOpinion(Event):
    """The parts that the reading took a description for, and those that fit it when that is asked apart."""

    event: Literal["second_opinion"] = "second_opinion"
    round: int
    description: str
    named: list[str]
    fitting: list[str]


class Kept(Event):
    """The planner keeps an attempt against a check."""

    event: Literal["kept"] = "kept"
    round: int
    attempt: int
    reason: str


class Rejected(Event):
    """The reply before this was sent back, or a person's step could not run."""

    event: Literal["rejected"] = "rejected"
    reason: str


class Inspected(Event):
    event: Literal["inspected"] = "inspected"
    tool: str
    on: str
    args: dict[str, Any]
    answer: str
    seconds: float


class ToolCall(Event):
    """Audio is named by the hash of its samples. Without `output`, the step could not run and `summary` says why."""

    event: Literal["tool_call"] = "tool_call"
    step: Step
    seed: int
    inputs: list[str]
    summary: str
    checks: list[Check]
    output: str | None = None
    stored: str | None = None
    rate_hz: int | None = None
    footprint: tuple[Span, ...] = ()  # what all steps so far changed, in frames of the output
    time_map: tuple[Piece, ...] = ()
    product: ProductRecord | None = None
    cached: bool = False  # The trace has this call already, with its footprint, time map and product.
    restored: bool = False  # Its audio is that of saved work, and was not rendered now.
    seconds: float = 0

    def with_output(self, take: Take, stored: str | None) -> Self:
        audio = {"output": take.clip.sha256, "stored": stored, "rate_hz": take.clip.rate_hz}
        return self.model_copy(update=audio | {"footprint": take.footprint, "time_map": take.pieces})


class Heard(Event):
    """A drafted question's answer: on the untouched input, which may drop it, and then on each attempt."""

    event: Literal["heard"] = "heard"
    rubric: Question
    audio: str
    passed: bool | None
    evidence: str
    source: Literal["heard", "measured"]
    dropped: bool = False


class Attempted(Event):
    event: Literal["attempted"] = "attempted"
    round: int
    attempt: int
    patch: list[Proposal]
    standings: dict[str, str]
    faults: list[str]
    rank: tuple[float, ...]
    output: str


class PlanGiven(Event):
    """A whole plan that did not come from the planner. It replaces whatever was planned before it."""

    event: Literal["plan_given"] = "plan_given"
    plan: Plan


class RoundEnded(Event):
    event: Literal["round_ended"] = "round_ended"
    round: int
    chosen: int | None  # the number of the chosen attempt
    reason: str


class BudgetEnded(Event):
    event: Literal["budget_ended"] = "budget_ended"
    budget: str
    limit: float


class ItemEnded(Event):
    event: Literal["item_ended"] = "item_ended"
    status: Status
    notes: list[str]
    output: str | None = None
    clipped_samples: int = 0
    traceback: str | None = None
    exported: str | None = None  # the hash of the samples in audio/<id>.wav
