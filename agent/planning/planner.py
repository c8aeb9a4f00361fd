"""The planner: first what an instruction requires, then the steps that meet it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Protocol

from pydantic import BaseModel, Field, TypeAdapter

from agent.config import Guidance
from agent.planning import amounts, prompts, schemas
from agent.planning.asking import Asker
from agent.planning.brief import Brief
from agent.planning.narrowing import narrowed
from agent.planning.plan import Proposal
from agent.planning.prompts import compact
from agent.rubrics.attempts import Attempt
from agent.rubrics.requirements import Requirement
from tools.errors import ToolError
from tools.registry import Tool


class Planner(Protocol):
    def requirements(self, brief: Brief) -> list[Requirement]:
        """The edits that this round asks for."""

    def propose(self, brief: Brief, requirements: Sequence[Requirement], last: Attempt | None) -> list[Proposal]:
        """This round's whole patch. `last` is the attempt to repair."""


class Choice(BaseModel):
    tools: list[str] = Field(min_length=1, max_length=schemas.MAX_REQUIREMENTS)


class Patch(BaseModel):
    steps: list[dict[str, Any]] = Field(min_length=1, max_length=schemas.MAX_PROPOSALS)


PARTS = TypeAdapter(dict[str, Annotated[str, Field(min_length=1)]])
ARGUMENTS = TypeAdapter(dict[str, Any])


@dataclass(frozen=True)
class LanguagePlanner:
    asker: Asker
    guidance: Guidance

    def requirements(self, brief: Brief) -> list[Requirement]:
        tools = self._choose(brief)
        texts = self._split(brief, tools) if len(tools) > 1 else [brief.instruction]
        edits = dict.fromkeys(zip(tools, texts, strict=True))
        return [brief.requirement(number, tool, text) for number, (tool, text) in enumerate(edits)]

    def propose(self, brief: Brief, requirements: Sequence[Requirement], last: Attempt | None) -> list[Proposal]:
        if self.guidance.staged:
            return [self._one_step(brief, requirement, last) for requirement in requirements]
        return self._all_steps(brief, requirements, last)

    def _choose(self, brief: Brief) -> list[str]:
        choices = brief.choices
        if self.guidance.narrow and len(brief.inputs) == 1:  # a narrowed schema has only other inputs to combine with
            choices = [name for name in choices if not (name in brief.tools and brief.tools[name].combines)]

        def parse(reply: Any) -> list[str]:
            tools = Choice.model_validate(reply).tools
            _require_known("tool", tools, choices)
            return tools

        return self.asker.ask(prompts.for_choosing(brief, self.guidance.narrow), schemas.choice(choices), parse)

    def _split(self, brief: Brief, tools: list[str]) -> list[str]:
        keys = schemas.numbered(tools)

        def parse(reply: Any) -> list[str]:
            if set(parts := PARTS.validate_python(reply)) != set(keys):
                raise ToolError(f"give one text for each of {', '.join(keys)}")
            return [parts[key] for key in keys]

        return self.asker.ask(prompts.for_splitting(brief, tools), schemas.parts(keys), parse)

    def _all_steps(self, brief: Brief, requirements: Sequence[Requirement], last: Attempt | None) -> list[Proposal]:
        ids, prompt = [requirement.id for requirement in requirements], prompts.for_patch(brief, requirements)
        if last:
            steps = [{"meets": each.meets, "tool": each.tool, **_flat(each)} for each in last.patch]
            evidence = ["That was carried out and measured:", *last.faults(), "Give all the steps again, repaired."]
            prompt = prompt.answered(compact({"steps": steps}), "\n".join(evidence))

        def parse(reply: Any) -> list[Proposal]:
            patch = [_proposal(brief, step) for step in Patch.model_validate(reply).steps]
            _require_known("requirement", [proposal.meets for proposal in patch], ids)
            brief.before.plan.patched(patch, brief.round)
            return patch

        return self.asker.ask(prompt, schemas.patch(brief, ids), parse)

    def _one_step(self, brief: Brief, requirement: Requirement, last: Attempt | None) -> Proposal:
        card = brief.cards[requirement.tool]
        if self.guidance.narrow:
            schema = narrowed(card, brief, requirement.text, amounts.stated(requirement.text))
        else:
            schema, definitions = schemas.arguments(card)
            schema |= {"$defs": definitions}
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


def _require_known(what: str, names: Sequence[str], known: Sequence[str]) -> None:
    if unknown := [name for name in names if name not in known]:
        raise ToolError(f"there is no {what} {unknown[0]}; choose from {', '.join(known)}")


def _flat(proposal: Proposal) -> dict[str, Any]:
    return proposal.args | proposal.model_dump(include={"on", "replaces"}, exclude_none=True)


def _proposal(brief: Brief, step: dict[str, Any]) -> Proposal:
    own = {key: value for key, value in step.items() if key in ("meets", "tool", "on", "replaces")}
    proposal = Proposal.model_validate(own)
    _require_known("tool", [proposal.tool], brief.choices)
    given = {key: value for key, value in step.items() if key not in own and value is not None}
    arguments = brief.cards[proposal.tool].arguments.model_validate(given)
    return proposal.model_copy(
        update={"args": arguments.model_dump(mode="json", exclude_unset=True, exclude_none=True)}
    )
