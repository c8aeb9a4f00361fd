"""Route the channels, and aim any other tool at one of them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tools.audio import routing
from tools.audio.clip import Clip
from tools.audio.routing import CHANNELS, Routing, channel_of, side_of
from tools.audio.take import Take
from tools.edit import Edit
from tools.errors import ToolError
from tools.registry import Tool, all_tools, tool
from tools.result import Check, Claim, Result
from tools.scene.target import Target
from tools.sources import targeting


@tool({"I need it on two channels": {"to": "stereo"}, "The sides are the wrong way round": {"to": "swapped"}})
def channels(edit: Edit, to: Routing) -> Result:
    """Mix, swap, copy or balance the channels."""
    new = routing.routed(edit.clip, to)

    def claim(output: Clip) -> Check:
        if edit.context.mono_export and to in ("stereo", "swapped"):
            return Check(name="channels", passed=None, evidence="the submission is mono, so that cannot be heard")
        return Check(name="channels", passed=output.equals(new), evidence=f"it has {output.channels} channels")

    return Result(edit.take.holding(new.samples), f"channels: {to}", [claim])


def run(chosen: Tool, edit: Edit, arguments: Mapping[str, Any]) -> Result:
    """Run a tool. If its target names a channel, it is given that channel alone, and the others stay as they are."""
    target = getattr(chosen.arguments.model_validate(arguments), "target", None)
    if not target or not (channel := target.channel):
        return targeting.run(chosen, edit, arguments)
    within = target.model_copy(update={"channel": None})
    if within == Target() and chosen.name == "extract":
        return channels(edit, "left on both" if channel == "left" else "right on both")
    arguments = {**arguments, "target": within.model_dump(exclude_none=True)}
    if within == Target():
        if chosen.name == "remove":
            chosen, arguments = all_tools()["mute"], {}
        elif not chosen.arguments.model_fields["target"].is_required():
            arguments = {**arguments, "target": None}
    locator = edit.locator
    alone = Edit(edit.step_id, replace(locator, take=side_of(locator.take, channel)), edit.context, edit.scale)
    result = targeting.run(chosen, alone, arguments)
    if (result.take.clip.channels, result.take.clip.frames) != (1, edit.clip.frames):
        raise ToolError(f"{chosen.name} cannot act on one channel, since the channels would no longer line up")
    samples = edit.clip.samples.copy()
    samples[CHANNELS.index(channel)] = result.take.clip.samples[0]

    def there(claim: Claim) -> Claim:
        return lambda output: claim(channel_of(output, channel))

    take = Take(edit.clip.holding(samples), edit.take.pieces, result.take.footprint)
    claims = [there(claim) for claim in (*result.claims, *result.listening)]
    return Result(take, f"{result.summary}, on the {channel} channel", claims, result.changed)
