"""Work on the channels of a clip."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from tools.audio.clip import Clip
from tools.audio.levels import db_to_gain
from tools.audio.measures import active_level_db, speakers
from tools.audio.take import Take
from tools.errors import ToolError

Channel = Literal["left", "right"]
CHANNELS: tuple[Channel, ...] = ("left", "right")
Routing = Literal["mono", "stereo", "swapped", "left on both", "right on both", "balanced"]


def channel_of(clip: Clip, channel: Channel) -> Clip:
    if clip.channels < 2:
        raise ToolError(f"the audio is mono, so it has no {channel} channel")
    return clip.channel(CHANNELS.index(channel))


def side_of(take: Take, channel: Channel) -> Take:
    return replace(take, clip=channel_of(take.clip, channel))


def routed(clip: Clip, to: Routing, layout: Sequence[str] = ()) -> Clip:
    if to == "stereo" and clip.channels > 2:
        shares = np.array([_shares(name) for name in speakers(clip.channels, layout)], np.float32)
        return clip.remade(lambda span: shares.T @ clip[span].samples, channels=2)
    if to in ("mono", "stereo"):
        return clip.converted(clip.rate_hz, 1 if to == "mono" else 2)
    if clip.channels != 2:
        raise ToolError(f"that needs a left and a right channel alone, and the audio has {clip.channels}")
    if to != "balanced":
        rows = {"swapped": [1, 0], "left on both": [0, 0], "right on both": [1, 1]}[to]
        return clip.remade(lambda span: clip[span].samples[rows])
    left_db, right_db = (active_level_db(channel_of(clip, channel)) for channel in CHANNELS)
    if min(left_db, right_db) < -80:
        raise ToolError("one channel is silent; put the other on both instead")
    gain = db_to_gain((right_db - left_db) / 2)
    return clip.remade(lambda span: clip[span].samples * np.array([[gain], [1 / gain]], np.float32))


def _shares(speaker: str) -> tuple[float, float]:
    """Return how much of a loudspeaker goes to the left and to the right, by ITU-R BS.775."""
    gain = {"FL": 1, "FR": 1, "LFE": 0}.get(speaker, 0.707)
    return gain * (not speaker.endswith("R")), gain * (not speaker.endswith("L"))
