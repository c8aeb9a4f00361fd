"""Aim a tool at one channel, and leave the others as they are."""

from collections.abc import Callable
from dataclasses import replace

from tools.audio.clip import Clip
from tools.audio.routing import CHANNELS, Channel, channel_of, side_of
from tools.audio.take import Take
from tools.edit import Edit
from tools.errors import ToolError
from tools.result import Claim, Result


def run(edit: Edit, channel: Channel, apply: Callable[[Edit], Result]) -> Result:
    locator = edit.locator
    result = apply(Edit(edit.step_id, replace(locator, take=side_of(locator.take, channel)), edit.context, edit.scale))
    if (result.take.clip.channels, result.take.clip.frames) != (1, edit.clip.frames):
        raise ToolError("that cannot act on one channel, since the channels would no longer line up")
    number = CHANNELS.index(channel)
    clip = Clip.stacked([result.take.clip if n == number else edit.clip.channel(n) for n in range(edit.clip.channels)])

    def there(claim: Claim) -> Claim:
        return lambda output: claim(channel_of(output, channel))

    take = Take(clip, edit.take.pieces, result.take.footprint)
    claims = [there(claim) for claim in (*result.claims, *result.listening)]
    summary = f"{result.summary}, on the {channel} channel"
    # To silence a channel throughout is to change the mix, and not to hide something that was said.
    hidden = [(span, words) for span, words in result.hidden if span != edit.clip.whole]
    kept = Result(take, summary, claims, result.changed, hidden=hidden, allowed_peak=result.allowed_peak)
    return replace(kept, speaks_over_hidden=True)  # The other channels go on.
