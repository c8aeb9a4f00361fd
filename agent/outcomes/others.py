"""What no other kind says: a change by the planner's own steps, a part to leave alone, or one that cannot be done."""

from agent.outcomes.comparison import GONE_DB, Comparison
from agent.outcomes.fates import EVERYTHING
from agent.outcomes.kind import Aimed, Call, Outcome, call, seen
from agent.outcomes.located import Resolver
from agent.plan.steps import CANNOT
from tools.audio.levels import level_db
from tools.result import Check
from tools.scene.target import Text


class Other(Aimed):
    """It is changed in a way that no other kind says, by steps of your own."""

    name, wording, frees, adds = "other", "be changed ({how})", EVERYTHING, True
    examples = (
        (
            "A slapback delay of 90 ms",
            "A short echo.",
            {"other": "all", "how": "slapback", "steps": [{"tool": "echo", "delay_s": 0.09}]},
        ),
    )
    how: Text

    def route(self, audio: Resolver) -> list[Call]:
        return call(CANNOT, reason=f"no tool was chosen for this: {self.how}")

    def measure(self, compared: Comparison) -> Check:
        if level_db(compared.output.clip) < level_db(compared.before.output.clip) + GONE_DB:
            return seen(False, "everything is gone")
        fates = compared.fates(self)
        if all(fate.is_untouched and fate.described() == "unchanged" for fate in fates) and not compared.new_spans:
            return seen(False, "it is unchanged")
        return seen(None, "it did change, but only a listener can tell whether it is right")


class KeepUnchanged(Aimed):
    """It stays as it is. That holds for whatever has no outcome, so this need never be said."""

    name, wording = "keep_unchanged", "stay as it is"
    examples = (("Leave the speech as it is", "The speech stays.", {"keep_unchanged": "speech"}),)


class Cannot(Outcome):
    """No kind and no tool does this part of the request. Say briefly what is missing."""

    name, wording = "cannot", "be done"
    examples = (("Turn the talk into an opera", "Speech becomes song.", {"cannot": "No tool turns speech into song."}),)
    reason: Text

    @property
    def subject(self) -> str:
        return "the rest of the request"

    def route(self, audio: Resolver) -> list[Call]:
        return call(CANNOT, reason=self.reason)

    def measure(self, compared: Comparison) -> Check:
        return seen(False, self.reason.rstrip("."))
