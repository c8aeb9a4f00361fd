"""The planner: first what an instruction requires, then the steps that meet it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from pydantic import BaseModel, Field, TypeAdapter

from agent.config import Guidance
from agent.planning import prompts, schemas
from agent.planning.asking import Asker, require_known
from agent.planning.brief import Brief
from agent.planning.choosing import Chooser
from agent.planning.directives import with_ids
from agent.planning.narrowing import narrowed
from agent.planning.plan import CANNOT, Proposal
from agent.planning.prompts import compact
from agent.rubrics.attempts import Attempt
from agent.rubrics.requirements import Requirement
from tools.registry import Tool


class Planner(Protocol):
    def requirements(self, brief: Brief) -> list[Requirement]:
        """The edits that this round asks for."""

    def propose(self, brief: Brief, requirements: Sequence[Requirement], last: Attempt | None) -> list[Proposal]:
        """This round's whole patch. `last` is the attempt to repair."""


class Patch(BaseModel):
    steps: list[dict[str, Any]] = Field(min_length=1, max_length=schemas.MAX_PROPOSALS)


ARGUMENTS = TypeAdapter(dict[str, Any])


@dataclass(frozen=True)
class LanguagePlanner:
    asker: Asker
    guidance: Guidance

    def requirements(self, brief: Brief) -> list[Requirement]:
        asks = Chooser(self.asker, brief, self.guidance.narrow).asks()
        return [brief.requirement(number, *ask) for number, ask in enumerate(asks)]

    def propose(self, brief: Brief, requirements: Sequence[Requirement], last: Attempt | None) -> list[Proposal]:
        if self.guidance.staged:
            return [self._one_step(brief, requirement, last) for requirement in requirements]
        return self._all_steps(brief, requirements, last)

    def _all_steps(self, brief: Brief, requirements: Sequence[Requirement], last: Attempt | None) -> list[Proposal]:
        ids, prompt = [requirement.id for requirement in requirements], prompts.for_patch(brief, requirements)
        if last:
            steps = [{"meets": each.meets, "tool": each.tool, **_flat(each)} for each in last.patch]
            evidence = ["That was carried out and measured:", *last.faults(), "Give all the steps again, repaired."]
            prompt = prompt.answered(compact({"steps": steps}), "\n".join(evidence))

        def parse(reply: Any) -> list[Proposal]:
            patch = [_proposal(brief, step) for step in Patch.model_validate(reply).steps]
            require_known("requirement", [proposal.meets for proposal in patch], ids)
            brief.before.plan.patched(patch, brief.round)
            return patch

        return self.asker.ask(prompt, schemas.patch(brief, ids), parse)

    def _one_step(self, brief: Brief, requirement: Requirement, last: Attempt | None) -> Proposal:
        card = brief.cards[requirement.tool]
        if not self.guidance.narrow:
            schema, definitions = schemas.arguments(card)
            schema |= {"$defs": definitions}
        elif not (schema := narrowed(card, brief, requirement.text) or {}):
            reason = f"{card.name} needs a time or an amount, which the request does not give."
            return Proposal(meets=requirement.id, tool=CANNOT, args={"reason": reason})
        if isinstance(card, Tool) and len(brief.inputs) > 1 and "parts" not in schema["properties"]:
            schema["properties"]["on"] = schemas.one_of(brief.inputs)
            schema["required"] += ["on"] * (brief.round == 1 and "on" in next(iter(card.examples.values())))
        prompt = prompts.for_arguments(brief, card, requirement.text, self.guidance.narrow)
        if last and (earlier := next((each for each in last.patch if each.meets == requirement.id), None)):
            if not (faults := last.faults(requirement.id)):
                return earlier
            prompt = prompt.answered(compact(_flat(earlier)), f"Wrong: {'; '.join(faults)}.\n{requirement.text}")

        def parse(reply: Any) -> Proposal:
            step = ARGUMENTS.validate_python(reply) | {"meets": requirement.id, "tool": requirement.tool}
            brief.before.plan.patched([proposal := _proposal(brief, step)], brief.round)
            return proposal

        return self.asker.ask(prompt, schema, parse) if schema["properties"] else parse({})


def _flat(proposal: Proposal) -> dict[str, Any]:
    return proposal.args | proposal.model_dump(include={"on", "replaces"}, exclude_none=True)


def _proposal(brief: Brief, step: dict[str, Any]) -> Proposal:
    own = {key: value for key, value in step.items() if key in ("meets", "tool", "on", "replaces")}
    proposal = Proposal.model_validate(own)
    require_known("tool", [proposal.tool], brief.choices)
    given = {key: value for key, value in step.items() if key not in own and value is not None}
    valid = brief.cards[proposal.tool].arguments.model_validate(given)
    arguments = valid.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    return proposal.model_copy(update={"args": with_ids(proposal.tool, arguments, brief.before.plan.steps)})
