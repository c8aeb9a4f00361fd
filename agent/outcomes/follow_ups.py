"""An earlier edit is withdrawn or amended."""

from typing import ClassVar

from agent.outcomes.comparison import GONE_DB, Comparison
from agent.outcomes.fates import EVERYTHING
from agent.outcomes.kind import ALL, Aimed, Call, Outcome, call, listed, members, seen
from agent.outcomes.located import Resolver
from agent.plan.steps import ADJUST, TARGET_KEYS, UNDO, Step
from tools.audio.levels import level_db
from tools.errors import ToolError
from tools.result import Check
from tools.scene.target import Target


class FollowUp(Aimed):
    """Its target names earlier steps: by their ids, by the part that they changed, or all of them."""

    in_the_mix = True

    @property
    def steps(self) -> list[str]:
        return [str(each.step) for each in members(self.target)]

    @property
    def subject(self) -> str:
        return f"step {' and '.join(self.steps)}"

    def spelled_out(self, audio: Resolver) -> list[Outcome]:
        changes, found = audio.before.plan.changes, []
        for named in members(self.target):
            if not (own := [step.id for step in changes if _is_meant(step, named)]):
                there = ", ".join(step.id for step in changes) or "there is none"
                raise ToolError(f"no earlier step changed {named.described}; name a step: {there}")
            found += own
        return [self.model_copy(update={"target": listed([Target(step=each) for each in dict.fromkeys(found)])})]


def _is_meant(step: Step, named: Target) -> bool:
    aims = [Target.model_validate(step.args[key]) for key in TARGET_KEYS if step.args.get(key)]
    return named == ALL or named.step == step.id or any(named in members(aim) for aim in aims)


class Undo(FollowUp):
    """Earlier steps are taken back, and no others. To change a step's target or amount, undo it and say the new one."""

    name, wording = "undo", "be undone"
    examples = (
        ("Undo that edit", "Undo s1.", {"undo": "s1"}),
        ("Restore the original audio", "Undo every step.", {"undo": "all"}),
    )

    @property
    def targets(self) -> list[Target]:
        return []

    @property
    def withdrawn(self) -> list[str]:
        return self.steps

    def route(self, audio: Resolver) -> list[Call]:
        return call(UNDO, steps=self.steps)

    def measure(self, compared: Comparison) -> Check:
        before, after = ([step.id for step in each.plan.changes] for each in (compared.before, compared.after))
        if left := [step for step in after if step in self.steps]:
            return seen(False, f"step {', '.join(left)} is still there")
        wanted = {step for each in compared.outcomes for step in each.withdrawn}
        wanted |= {each.id for each in compared.before.plan.revisions if each.before.id in wanted}
        if lost := [step for step in before if step not in after and step not in wanted]:
            return seen(False, f"step {', '.join(lost)} was undone too")
        # Where only the latest steps go, the audio must be what it was before them, sample for sample.
        if after == before[: len(after)] and not compared.before.plan.revisions:
            workspace = compared.before.workspace
            earlier = [workspace.products[after[-1]].take] if after else workspace.originals.values()
            if compared.after.output.clip.sha256 not in [take.clip.sha256 for take in earlier]:
                return seen(False, "the audio is not what it was before")
        return seen(True, "it is undone")


class Amendment(FollowUp):
    sign: ClassVar[int]
    frees, adds = EVERYTHING, True

    @property
    def targets(self) -> list[Target]:
        return [ALL]

    def route(self, audio: Resolver) -> list[Call]:
        return [each for step in self.steps for each in call(ADJUST, step=step, effect=self.name)]

    def measure(self, compared: Comparison) -> Check:
        """The step's own claims are made at its new scale, so they measure the new amount."""
        before, after = compared.before, compared.after
        if after.output.clip.sha256 == before.output.clip.sha256:
            return seen(False, "it is unchanged")
        if level_db(after.output.clip) < level_db(before.output.clip) + GONE_DB:
            return seen(False, "everything is gone")
        for named in self.steps:
            step = next((each.before.id for each in before.plan.revisions if each.id == named), named)
            if (after.plan.step(step).scale - before.plan.step(step).scale) * self.sign <= 0:
                return seen(False, "it has as much effect as before")
        return seen(True, f"it has {self.name}")


class Less(Amendment):
    """An earlier step went too far, and has less effect."""

    name, wording, sign = "less", "have less effect", -1
    examples = (
        ("That's too much, back it off", "The step went too far.", {"less": "s1"}),
        ("Now it's too tight", "The step went too far.", {"less": "s1"}),
    )


class More(Amendment):
    """An earlier step did not go far enough, and has more effect."""

    name, wording, sign = "more", "have more effect", 1
    examples = (("Not enough, even further", "The step should do more.", {"more": "s1"}),)
