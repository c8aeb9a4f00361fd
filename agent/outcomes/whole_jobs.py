"""A whole job remakes all of the audio with one tool, and is measured by that tool's own claims."""

from agent.outcomes.comparison import Comparison
from agent.outcomes.fates import EVERYTHING
from agent.outcomes.kind import ALL, Outcome, seen, worst
from tools.checks.harm import HARMS
from tools.registry import all_tools
from tools.result import Check
from tools.scene.target import Target


class WholeJob(Outcome):
    frees, adds, in_the_mix, in_prompt = EVERYTHING, True, True, False

    @property
    def targets(self) -> list[Target]:
        return [ALL]

    def measure(self, compared: Comparison) -> Check:
        """The claims count only for a step that was asked for just this, and whose result is what is delivered."""
        ((tool, wanted, _),) = self.route(compared.audio)
        arguments = all_tools()[tool].arguments.model_validate
        if not (run := next((each for each in compared.runs if each.step.tool == tool), None)) or not run.product:
            return seen(False, "that was not done")
        asked, used = arguments(wanted), arguments(run.step.args)
        if other := [key for key, value in asked if value != getattr(used, key)]:
            return seen(False, f"it was done with another {other[0]}")
        checks = [check for check in run.checks if check.name not in ("changed", *HARMS)]
        if not (check := worst(checks)).passed:
            return check
        if run.product.take.clip.equals(compared.output.clip):
            return seen(True, "; ".join(dict.fromkeys(each.evidence for each in checks)))
        if run is compared.runs[-1]:
            return seen(False, "that is not what is delivered")
        return seen(None, "later steps changed it, and it was not measured again")
