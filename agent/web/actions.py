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


class WholeJob(Strict):
    """The tool checks its own arguments. `upload` is the number of a file that becomes its `add`."""

    do: Literal["job"]
    tool: Literal["polish", "remove_silence", "music_bed", "split", "mix_microphones"]
    args: dict[str, Any] = {}
    upload: int | None = None


class Open(Strict):
    do: Literal["open"]
    uploads: Annotated[list[int], Field(min_length=1, max_length=16)]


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


class Correct(Strict):
    do: Literal["correct"]
    word: tuple[str, Seconds]  # an input, and a moment of it within the word
    text: str


class NameSpeaker(Strict):
    do: Literal["name"]
    speaker: int
    name: str


class Plain(Strict):
    do: Literal["undo", "redo", "listen", "stop_listening", "close", "keep_attempt"]


class OnSaved(Strict):
    do: Literal["reopen", "delete"]
    work: str


Action = (
    Tell | Choose | Apply | WholeJob | Open | Switch | Move | Amount | Export | Correct | NameSpeaker | Plain | OnSaved
)
ANY: TypeAdapter[Action] = TypeAdapter(Annotated[Action, Field(discriminator="do")])
