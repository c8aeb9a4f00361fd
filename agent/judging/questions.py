"""Settle by measurement, where possible, the questions that the planner writes before editing."""

from typing import Annotated

from pydantic import Field

from agent.trace.requirements import Question
from tools.audio.clip import Clip
from tools.audio.levels import level_db
from tools.audio.measures import pitch_shift_semitones
from tools.backends.capabilities import TRANSCRIBER, VOICE_DETECTOR
from tools.context import Context
from tools.errors import BackendError, ToolError, Unavailable
from tools.locate.finder import Finder
from tools.scene.target import Strict

MAX_QUESTIONS = 8
# Each unit has the words for a change, the least that counts as one, and the most that still counts as the same. In
# between, either holds: an instruction may ask for 1 dB, and an edit of something else may move the level by that.
SCALES = {
    "dB": (("quieter", "as loud", "louder"), 0.3, 2.0),
    "s": (("shorter", "as long", "longer"), 0.02, 0.15),
    "semitones": (("lower", "as high", "higher"), 0.3, 0.5),
}


class DraftedQuestions(Strict):
    questions: Annotated[list[Question], Field(max_length=MAX_QUESTIONS)]


def measured(question: Question, before: Clip | None, after: Clip, context: Context) -> tuple[bool, str] | None:
    """Answer a question by measurement, or return None if it cannot be. The output is compared with `before`."""
    if question.measure in ("said", "not said"):
        if not question.words or not context.backends.has(TRANSCRIBER, VOICE_DETECTOR):
            return None
        try:
            count = len(Finder(context.scene(after)).phrase(question.words))
        except (BackendError, Unavailable):
            return None
        except ToolError:
            count = 0
        return bool(count) == (question.measure == "said"), f"it is said {count} times"
    for unit, (signs, least, most) in SCALES.items():
        if before and question.measure in signs and (change := _change(unit, before, after)) is not None:
            holds = change < -least, abs(change) <= most, change > least
            return holds[signs.index(question.measure)], f"it moved by {change:+.1f} {unit}"
    return None


def _change(unit: str, before: Clip, after: Clip) -> float | None:
    if unit == "semitones":
        return pitch_shift_semitones(before, after)
    return level_db(after) - level_db(before) if unit == "dB" else after.duration_s - before.duration_s
