"""The channels are mixed, swapped, copied or balanced."""

from agent.outcomes.comparison import Comparison
from agent.outcomes.kind import ALL, Call, Outcome, call
from agent.outcomes.located import Resolver
from tools.audio.routing import Routing
from tools.checks import measured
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
        if len(compared.outcomes) > 1:  # The others change what the channels hold.
            return compared.claimed(self)
        return measured.routed(compared.tracks[compared.bases[0]].clip, compared.output.clip, self.to)
