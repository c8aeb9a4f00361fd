"""The channels are mixed, swapped, copied or balanced."""

import numpy as np

from agent.outcomes.comparison import Comparison
from agent.outcomes.kind import ALL, Call, Outcome, call, seen
from agent.outcomes.located import Resolver
from tools.audio import routing
from tools.audio.levels import level_db
from tools.audio.measures import active_level_db, likeness
from tools.audio.routing import CHANNELS, Routing, channel_of
from tools.result import Check
from tools.scene.target import Target


class Channels(Outcome):
    """The channels are rearranged."""

    name, wording, frees = "channels", "have its channels made {to}", ("level", "waveform", "presence")
    tools = ("channels",)
    examples = (
        ("Fold it down to mono", "One channel.", {"channels": "mono"}),
        ("Sound only comes out of the left ear, fix that", "Left goes to both.", {"channels": "left on both"}),
    )
    to: Routing

    @property
    def targets(self) -> list[Target]:
        return [ALL]

    def route(self, audio: Resolver) -> list[Call]:
        return call("channels", to=self.to)

    def measure(self, compared: Comparison) -> Check:
        track, output = compared.bases[0], compared.output.clip
        wanted = routing.routed(compared.tracks[track].clip, self.to)
        if output.channels != wanted.channels:
            return seen(False, f"it has {output.channels} channels")
        fate = compared.fate(track, [wanted.whole])
        if not fate.pairs or abs(fate.speed - 1) > 0.001 or output.rate_hz != wanted.rate_hz:
            return seen(None, "its channels cannot be compared with those that it had")
        old = wanted.gathered([pair.old for pair in fate.pairs])
        new = output.gathered([pair.new for pair in fate.pairs]).fitted(old.frames)
        alone = len(compared.outcomes) == 1
        rows = [(old.holding(a[None]), new.holding(b[None])) for a, b in zip(old.samples, new.samples, strict=True)]
        if any(likeness(one, other) < (0.999 if alone else 0.9) for one, other in rows):
            return seen(False, "a channel holds something else")
        if self.to == "balanced":
            gap_db = float(np.ptp([active_level_db(channel_of(output, channel)) for channel in CHANNELS]))
            return seen(gap_db <= 1, f"the channels are {gap_db:.1f} dB apart")
        moves_db = [level_db(other) - level_db(one) for one, other in rows]
        if np.ptp(moves_db) > 1 or (alone and abs(moves_db[0]) > 1):
            return seen(False, "a channel is at another level")
        return seen(True, "the channels are as asked")
