"""Work on the channels of a clip."""

from dataclasses import replace
from typing import Literal

import numpy as np

from tools.audio.clip import Clip
from tools.audio.levels import db_to_gain
from tools.audio.measures import active_level_db
from tools.audio.take import Take
from tools.errors import ToolError

Channel = Literal["left", "right"]
CHANNELS: tuple[Channel, ...] = ("left", "right")
Routing = Literal["mono", "stereo", "swapped", "left on both", "right on both", "balanced"]


def channel_of(clip: Clip, channel: Channel) -> Clip:
    if clip.channels < 2:
        raise ToolError(f"the audio is mono, so it has no {channel} channel")
    return clip.holding(clip.samples[CHANNELS.index(channel)][None])


def side_of(take: Take, channel: Channel) -> Take:
    return replace(take, clip=channel_of(take.clip, channel))


def routed(clip: Clip, to: Routing) -> Clip:
    if to in ("mono", "stereo"):
        return clip.converted(clip.rate_hz, 1 if to == "mono" else 2)
    if clip.channels != 2:
        raise ToolError(f"that needs a left and a right channel alone, and the audio has {clip.channels}")
    if to != "balanced":
        return clip.holding(clip.samples[{"swapped": [1, 0], "left on both": [0, 0], "right on both": [1, 1]}[to]])
    left_db, right_db = (active_level_db(channel_of(clip, channel)) for channel in CHANNELS)
    if min(left_db, right_db) < -80:
        raise ToolError("one channel is silent; put the other on both instead")
    gain = db_to_gain((right_db - left_db) / 2)
    return clip.holding(clip.samples * np.array([[gain], [1 / gain]], np.float32))
