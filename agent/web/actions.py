"""Define what the page may ask for."""

from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter

from agent.session.exports import Kind
from tools.scene.target import Seconds, Strict


class Selection(Strict):
    """`audio` is the hash of what it was made on, the input or the output, since an edit may move the times."""

    audio: str
    start_s: Seconds
    end_s: Seconds


class Tell(Strict):
    do: Literal["tell"]
    text: str
    selection: Selection | None = None


class Apply(Strict):
    do: Literal["apply"]
    tool: Literal["cut", "mute", "bleep", "replace_words"]
    selection: Selection
    args: dict[Literal["new_words"], Any] = {}


class Switch(Strict):
    do: Literal["switch"]
    step: str
    place: int | None = None
    on: bool


class Move(Strict):
    do: Literal["move"]
    step: str
    place: int
    selection: Selection


class Amount(Strict):
    do: Literal["amount"]
    step: str
    name: str
    value: float


class Export(Strict):
    do: Literal["export"]
    kind: Kind
    suffix: Annotated[str, Field(pattern=r"^\.[a-z0-9]{1,10}$")]


class Choose(Strict):
    do: Literal["choose"]
    rival: int


class Plain(Strict):
    do: Literal["undo", "redo", "listen", "close", "keep_attempt"]


class OnSaved(Strict):
    do: Literal["reopen", "delete"]
    work: str


Action = Tell | Choose | Apply | Switch | Move | Amount | Export | Plain | OnSaved
ANY: TypeAdapter[Action] = TypeAdapter(Annotated[Action, Field(discriminator="do")])
