"""An edit is a program: a plan of steps, which later rounds patch."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, field_validator

from agent.plan import references
from agent.validation import shallow
from tools.audio.timemap import Anchor
from tools.errors import ToolError
from tools.registry import all_tools
from tools.scene.target import Strict

MAX_STEPS = 2000
CANNOT, UNDO, ADJUST = "cannot", "undo", "adjust"
# These arguments say what a step works on. Without them, a step with one of the others brings in new audio.
TARGET_KEYS, ADDING_KEYS = ("target", "keep"), {"sound", "add", "new_words", "instrument", "place"}
PLACE_KEYS = ("place", "to")
ADJUSTMENTS = {"less": 0.55, "more": 1.6}


class Proposal(Strict):
    """One entry of a patch: a new step, or a change to earlier ones."""

    meets: str
    tool: str
    args: Annotated[dict[str, Any], AfterValidator(shallow)] = {}
    on: str | None = None
    replaces: str | None = None
    chosen_by: Literal["route", "planner"] = "planner"  # an outcome's usual route, or the planner's own choice
    # A repair sets these, and they mean the same as the fields of a step.
    scale: float = 1
    redraws: int = 0
    other_backend: bool = False


class Step(Strict):
    id: str
    round: int = 1
    tool: str
    on: str = "audio1"
    args: dict[str, Any] = {}
    scale: Annotated[float, Field(gt=0, le=100)] = 1
    meets: str = ""
    anchors: dict[str, list[Anchor]] = {}
    redraws: Annotated[int, Field(ge=0, le=100)] = 0  # Each redraw takes new candidates from a generative model.
    other_backend: bool = False

    @property
    def writes(self) -> str:
        """Return the track that holds the step's result."""
        tool = all_tools().get(self.tool)
        return self.id if tool and tool.combines else self.on

    @property
    def reads(self) -> set[str]:
        """Return the tracks and steps that this step works on or points at."""
        return {self.on, *references.names_in(self.args)}


class Revision(Strict):
    """A revision is a later round's change to a step. It has an id like a step's, so that it can be undone alone."""

    id: str
    round: int
    before: Step
    change: Proposal


class Plan(Strict):
    format: Literal[1] = 1
    steps: tuple[Step, ...] = ()
    output: str = "audio1"  # the track that is delivered
    ids_used: int = 0  # so that the id of an undone step never comes back
    made_for: dict[str, str] = {}  # the hashes of the inputs that the anchors are valid for
    revisions: tuple[Revision, ...] = Field((), exclude_if=lambda revisions: not revisions)

    @field_validator("steps")
    @classmethod
    def _runnable(cls, steps: tuple[Step, ...]) -> tuple[Step, ...]:
        if len({step.id for step in steps}) < len(steps) or len(steps) > MAX_STEPS:
            raise ValueError(f"a plan has at most {MAX_STEPS} steps, each with an id of its own")
        return steps

    def step(self, step_id: str) -> Step:
        if found := next((step for step in self.steps if step.id == step_id), None):
            return found
        raise ToolError(f'there is no step "{step_id}"; there is {", ".join(s.id for s in self.steps) or "none"}')

    @property
    def changes(self) -> list[Step]:
        """Return all that can be undone: the steps that edit, and after them each revision, written as a step."""
        revised = [
            Step(id=r.id, round=r.round, tool=r.change.tool, on=r.before.on, args=r.change.args) for r in self.revisions
        ]
        return [*(step for step in self.steps if step.tool != CANNOT), *revised]

    def patched(self, patch: Sequence[Proposal], round: int) -> "Plan":
        plan = self
        for proposal in patch:
            plan = plan.model_copy(update={"ids_used": plan.ids_used + 1})._applied(proposal, round)
        if len(plan.steps) > MAX_STEPS:
            raise ToolError(f"a plan has at most {MAX_STEPS} steps")
        return plan

    def without(self, step_id: str) -> "Plan":
        """Return the plan without that step. Whatever worked on its result works on its input instead."""
        gone = self.step(step_id)
        steps = [s.model_copy(update={"on": gone.on}) if s.on == gone.id else s for s in self.steps if s is not gone]
        edits, output = [step for step in steps if step.tool != CANNOT], self.output
        if gone.tool != CANNOT and gone.writes == output:
            output = edits[-1].writes if edits else gone.on
        revisions = tuple(each for each in self.revisions if each.before.id != step_id)
        return self.model_copy(update={"steps": tuple(steps), "output": output, "revisions": revisions})

    def undone(self, step_id: str) -> "Plan":
        """Return the plan without that step. Later steps that point at it keep their place in the audio.

        One that only edits what it added has nothing left to edit, and goes with it.
        """
        gone, plan = self.step(step_id), self.without(step_id)
        own = next((gone.args[key] for key in TARGET_KEYS if gone.args.get(key)), None)
        own = own or (None if ADDING_KEYS & set(gone.args) else {})
        for step_id in [step.id for step in plan.steps if gone.id in step.reads]:
            if not (step := next((each for each in plan.steps if each.id == step_id), None)):
                continue
            try:
                args = references.redirected(step.args, gone.id, own)
            except references.Dangling:
                plan = plan.undone(step.id)
                continue
            new = step.model_copy(update={"args": args, "anchors": gone.anchors | step.anchors})
            plan = plan.model_copy(update={"steps": tuple(new if each is step else each for each in plan.steps)})
        return plan

    def for_inputs(self, hashes: Mapping[str, str]) -> "Plan":
        """On other audio than it was made for, the plan loses its anchors, so that its targets are found anew."""
        if self.made_for == hashes:
            return self
        steps = tuple(step.model_copy(update={"anchors": {}}) for step in self.steps)
        return self.model_copy(update={"steps": steps, "revisions": ()})

    def as_rounds(self) -> tuple["Plan", tuple[str, ...]]:
        """Prepare a saved plan, even a hand-written one, for more rounds, with a stand-in instruction for each."""
        rounds = sorted({step.round for step in self.steps})
        steps = tuple(step.model_copy(update={"round": rounds.index(step.round) + 1}) for step in self.steps)
        used = [int(found[1]) for step in steps if (found := re.fullmatch("s([0-9]{1,9})", step.id))]
        told = tuple(", ".join(step.tool for step in self.steps if step.round == number) for number in rounds)
        return self.model_copy(update={"steps": steps, "ids_used": max([self.ids_used, *used]), "revisions": ()}), told

    def needed(self) -> set[str]:
        """Return the tracks and steps from which the delivered audio is made."""
        unheard = self.unheard()
        heard = (step for step in self.steps if step.tool != CANNOT and step not in unheard)
        return {self.output, *(name for step in heard for name in step.reads)}

    def unheard(self) -> list[Step]:
        """Return the steps that have no effect on the delivered audio."""
        needed, unheard = {self.output}, []
        for step in reversed(self.steps):
            if needed & {step.id, step.writes}:
                needed |= step.reads
            elif step.tool != CANNOT:
                unheard.append(step)
        return unheard

    def _applied(self, proposal: Proposal, round: int) -> "Plan":
        if proposal.tool == UNDO:
            plan = self
            for step_id in dict.fromkeys(proposal.args["steps"]):
                if any(each.id == step_id for each in self.revisions):
                    plan = plan._unrevised(step_id)
                    continue
                self.step(step_id)
                if any(step.id == step_id for step in plan.steps):  # It may have gone with the step that it edits.
                    plan = plan.undone(step_id)
            return plan
        new_id = f"s{self.ids_used}"
        if named := proposal.args["step"] if proposal.tool == ADJUST else proposal.replaces:
            old = self.step(next((each.before.id for each in self.revisions if each.id == named), named))
            return self._revised(Revision(id=new_id, round=round, before=old, change=proposal))
        return self._adding(Step(id=new_id, round=round, on=proposal.on or self.output, **_fields(proposal)))

    def _revised(self, revision: Revision) -> "Plan":
        old, change = revision.before, revision.change
        if change.tool == ADJUST:
            scale = min(100, old.scale * ADJUSTMENTS[change.args["effect"]])
            new = old.model_copy(update={"scale": scale, "meets": change.meets})
        else:  # It stays in its round, so its times mean what the old step's did.
            new = Step(id=old.id, round=old.round, on=change.on or old.on, **_fields(change))
        revisions = (*self.revisions, revision) if revision.round > old.round else self.revisions
        return self._replacing(old, new).model_copy(update={"revisions": revisions})

    def _unrevised(self, revision_id: str) -> "Plan":
        """Put a step back as it was before that revision, and make its later revisions again."""
        if not (gone := next((each for each in self.revisions if each.id == revision_id), None)):
            return self  # It went with its step.
        step_id = gone.before.id
        since = [each for each in self.revisions[self.revisions.index(gone) :] if each.before.id == step_id]
        now = self.step(step_id)
        # The step may since have been pointed away from another that was undone, and an adjustment leaves that alone.
        only_scaled = all(each.change.tool == ADJUST for each in since)
        old = now.model_copy(update={"scale": gone.before.scale}) if only_scaled else gone.before
        kept = tuple(each for each in self.revisions if each not in since)
        plan = self._replacing(now, old).model_copy(update={"revisions": kept})
        for later in since[1:]:
            plan = plan._revised(later.model_copy(update={"before": plan.step(step_id)}))
        return plan

    def _replacing(self, old: Step, new: Step) -> "Plan":
        steps = tuple(new if step is old else step for step in self.steps)
        return self.model_copy(update={"steps": steps, "output": new.writes if old is self.steps[-1] else self.output})

    def _adding(self, new: Step) -> "Plan":
        """Add a step so that it is heard in the result, even if its track was already joined or mixed in.

        An edit of it goes before the join. A further join or mix takes the result as its base.
        """
        if new.tool == CANNOT:
            return self.model_copy(update={"steps": (*self.steps, new)})
        joins = [n for n, step in enumerate(self.steps) if step.writes == step.id and new.on in step.reads]
        if joins and new.on != self.output:
            if new.writes == new.on:
                return self.model_copy(update={"steps": (*self.steps[: joins[0]], new, *self.steps[joins[0] :])})
            new = new.model_copy(update={"on": self.output})
        return self.model_copy(update={"steps": (*self.steps, new), "output": new.writes})


def _fields(proposal: Proposal) -> dict[str, Any]:
    return proposal.model_dump(include={"tool", "args", "meets", "scale", "redraws", "other_backend"})
