"""Route the channels."""

from tools.audio import routing
from tools.audio.clip import Clip
from tools.audio.routing import Routing
from tools.checks import measured
from tools.edit import Edit
from tools.registry import tool
from tools.result import Check, Result


@tool({"I need it on two channels": {"to": "stereo"}})
def channels(edit: Edit, to: Routing) -> Result:
    """Mix, swap, copy or balance the channels."""
    new = routing.routed(edit.clip, to, edit.context.layout)

    def claim(output: Clip) -> Check:
        if edit.context.mono_export and to in ("stereo", "swapped"):
            return Check(name="channels", passed=None, evidence="the submission is mono, so that cannot be heard")
        return measured.routed(edit.clip, output, to)

    return Result(edit.take.becoming(new), f"channels: {to}", [claim])
