"""A musician gets something to practise with: a loop with a count-in and a click, or a mix of stems."""

from agent.outcomes.amounts import Count, Loudness, Pace
from agent.outcomes.kind import ALL, Call, call, members
from agent.outcomes.located import Resolver
from agent.outcomes.whole_jobs import WholeJob
from tools.errors import ToolError
from tools.scene.target import Target

USUAL_BEATS, USUAL_START_PERCENT = 4, 70


class Practice(WholeJob):
    """Only this passage is kept, to play along with: counted in, with a click, or looped at a rising speed."""

    name, wording = "practice", "become a practice track"
    tools = ("practice",)
    stage = "last"
    examples = (
        (
            "Give me a count-in and a click track to play along to",
            "A count-in and a click.",
            {"practice": "all", "count_in": True, "click": True},
        ),
        (
            "Loop the solo from 2:00 to 2:20 at 75% speed, faster each time",
            "A practice loop at a rising speed.",
            {
                "practice": {"from": ["2:00", 120, "s"], "to": ["2:20", 140, "s"]},
                "speed": ["75%", 75, "%"],
                "rising": True,
            },
        ),
        (
            "Loop 30 s to 45 s five times for practice, starting at 60% and working up to 100%",
            "A practice loop at a rising speed.",
            {
                "practice": {"from": ["30 s", 30, "s"], "to": ["45 s", 45, "s"]},
                "times": ["five times", 5, "times"],
                "speed": ["60%", 60, "%"],
                "up_to": ["100%", 100, "%"],
            },
        ),
    )
    passage: Target
    count_in: bool | None = None
    click: bool | None = None
    times: Count | None = None
    speed: Pace | None = None
    rising: bool | None = None
    up_to: Pace | None = None

    @property
    def subject(self) -> str:
        return self.passage.described

    def route(self, audio: Resolver) -> list[Call]:
        times = round(self.times.number or 1) + (self.times.unit == "more times") if self.times else None
        last = _percent(self.up_to) or (100 if self.rising else None)
        speeds = {"speed_percent": _percent(self.speed) or (USUAL_START_PERCENT if last else None), "to_percent": last}
        target, count_in = None if self.passage == ALL else self.passage, USUAL_BEATS if self.count_in else None
        return call("practice", None, target=target, count_in=count_in, click=self.click, times=times, **speeds)


class MixStems(WholeJob):
    """Inputs that are the stems of one piece are mixed, some of them to a side, or louder or quieter by an amount."""

    name, wording = "mix_stems", "be mixed, each at its position and level"
    tools = ("mix_stems",)
    stage = "first"
    examples = (
        (
            "Balance these stems: audio1 panned left, audio2 panned right and 3 dB down",
            "Mix the stems, audio1 left, audio2 right and 3 dB quieter.",
            {"mix_stems": "all", "left": "audio1", "right": "audio2", "quieter": "audio2", "by": ["3 dB", 3, "dB"]},
        ),
    )
    stems: Target
    left: Target | None = None
    right: Target | None = None
    louder: Target | None = None
    quieter: Target | None = None
    by: Loudness | None = None

    @property
    def subject(self) -> str:
        return "the stems"

    def route(self, audio: Resolver) -> list[Call]:
        names = audio.inputs if self.stems == ALL else _inputs(self.stems)
        left, right, louder, quieter = map(_inputs, (self.left, self.right, self.louder, self.quieter))
        names = list(dict.fromkeys([*names, *left, *right, *louder, *quieter]))
        by_db = abs(self.by.number or 0) if self.by else audio.context.defaults.volume_db
        pan = [(name in right) - (name in left) for name in names]
        db = [by_db * ((name in louder) - (name in quieter)) for name in names]
        return call("mix_stems", tracks=[Target(input=name) for name in names], pan=pan, db=db)


def _inputs(target: Target | None) -> list[str]:
    if not all(names := [each.input or "" for each in members(target)] if target else []):
        raise ToolError("each stem must be an input; for a part of one recording, use pan, louder or quieter")
    return names


def _percent(pace: Pace | None) -> float | None:
    if pace and (pace.number is None or pace.unit == "BPM"):
        raise ToolError("give the speed as a percentage or a factor")
    return (pace.number or 0) * (100 if pace.unit == "x" else 1) if pace else None
