"""The planner: first what an instruction requires, then the steps that meet it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Protocol, get_args

from pydantic import BaseModel, Field, TypeAdapter

from agent.config import Guidance
from agent.planning import amounts, prompts, schemas
from agent.planning.asking import Asker, NoValidReply
from agent.planning.brief import Brief
from agent.planning.directives import with_ids
from agent.planning.narrowing import narrowed
from agent.planning.plan import CANNOT, UNDO, Proposal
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


Wish = Literal["undo", "keep", "new"]
WISHES = get_args(Wish)


class Revisit(BaseModel):
    wish: Wish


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
        edits = list(dict.fromkeys(zip(tools, texts, strict=True)))
        if self.guidance.narrow:
            # One plain clause is one edit, however many tools were chosen for it.
            edits = [
                e for n, e in enumerate(edits) if amounts.clauses(e[1]) > 1 or e[1] not in dict(edits[:n]).values()
            ]
            edits = [edit for tool, text in edits if (edit := self._revisited(brief, tool, text))] or edits
        return [brief.requirement(number, tool, text) for number, (tool, text) in enumerate(edits)]

    def propose(self, brief: Brief, requirements: Sequence[Requirement], last: Attempt | None) -> list[Proposal]:
        if self.guidance.staged:
            return [self._one_step(brief, requirement, last) for requirement in requirements]
        return self._all_steps(brief, requirements, last)

    def _choose(self, brief: Brief) -> list[str]:
        choices = offered_for(brief, self.guidance.narrow)
        most = amounts.clauses(brief.instruction) if self.guidance.narrow else schemas.MAX_REQUIREMENTS

        def parse(reply: Any) -> list[str]:
            tools = Choice.model_validate(reply).tools
            _require_known("tool", tools, choices)
            return tools

        return self.asker.ask(
            prompts.for_choosing(brief, choices, self.guidance.narrow), schemas.choice(choices, most), parse
        )

    def _split(self, brief: Brief, tools: list[str]) -> list[str]:
        keys = schemas.numbered(tools)

        def parse(reply: Any) -> list[str]:
            if set(parts := PARTS.validate_python(reply)) != set(keys):
                raise ToolError(f"give one text for each of {', '.join(keys)}")
            kept = {(amount.value, amount.unit) for text in parts.values() for amount in amounts.stated(text)}
            if lost := [a for a in amounts.stated(brief.instruction) if a.binding and (a.value, a.unit) not in kept]:
                raise ToolError(f"{lost[0]} was left out")
            return [parts[key] for key in keys]

        try:
            return self.asker.ask(prompts.for_splitting(brief, tools), schemas.parts(keys), parse)
        except NoValidReply:
            return [brief.instruction] * len(tools)  # the user's own words lose nothing

    def _revisited(self, brief: Brief, tool: str, text: str) -> tuple[str, str] | None:
        """A small model answers "back to the old speed" with speed, not undo. So a tool chosen again is questioned."""
        earlier = [run for run in brief.before.runs if run.step.tool == tool and not run.error]
        if not earlier:
            return tool, text
        prompt, schema = (
            prompts.for_revisiting(earlier[-1].summary, text),
            schemas.obj({"wish": schemas.one_of(WISHES)}),
        )
        wish = self.asker.ask(prompt, schema, Revisit.model_validate).wish
        return {"undo": (UNDO, f"Undo the {tool} edit"), "keep": None, "new": (tool, text)}[wish]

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


def offered_for(brief: Brief, narrow: bool) -> list[str]:
    return [name for name in brief.choices if not narrow or narrowed(brief.cards[name], brief, brief.instruction)]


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
    valid = brief.cards[proposal.tool].arguments.model_validate(given)
    arguments = valid.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    return proposal.model_copy(update={"args": with_ids(proposal.tool, arguments, brief.before.plan.steps)})
