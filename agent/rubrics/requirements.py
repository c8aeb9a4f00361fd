"""What an instruction requires. The list is fixed before editing, and every attempt is held to it."""

from typing import Literal

from pydantic import BaseModel


class Requirement(BaseModel):
    id: str
    text: str
    kind: Literal["instruction following", "consistency"] = "instruction following"
    tool: str = ""  # the one that is expected to meet it


NOTHING_ELSE = Requirement(
    id="rest", text="Nothing else changes, and no clipping or click is added.", kind="consistency"
)
