"""A rubric's lines as a trace and a result hold them."""

from typing import Literal

from pydantic import BaseModel

from agent.rubrics.lines import Rubric


class Requirement(BaseModel):
    id: str
    text: str
    kind: Literal["instruction following", "consistency"] = "instruction following"
    tool: str = ""  # of the step, where a saved plan stands in for a rubric


NOTHING_ELSE = Requirement(id="rest", text="Everything else should stay as it was", kind="consistency")


def requirements(rubric: Rubric) -> list[Requirement]:
    return [*(Requirement(id=line.id, text=line.text) for line in rubric.lines), NOTHING_ELSE]
