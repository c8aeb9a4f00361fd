"""Measure the lines about channels."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from agent.rubrics.comparison import Comparison
from agent.rubrics.findings import Finding
from agent.rubrics.lines import Line
from agent.step import StepRun
from tools.audio import routing
from tools.audio.levels import level_db
from tools.audio.measures import active_level_db, likeness
from tools.audio.routing import CHANNELS, Channel, channel_of, side_of
from tools.audio.take import Take


@dataclass(frozen=True)
class Side(Comparison):
    """This compares one channel alone, under the lines that concern it."""

    channel: Channel = "left"
    spare_steps: int = 0  # how many steps the lines about the other channel account for

    @cached_property
    def output(self) -> Take:
        return self._side(self.after.output)

    @cached_property
    def tracks(self) -> dict[str, Take]:
        whole = Comparison(self.rubric, self.round, self.before, self.after, self.context)
        return {name: self._side(take) for name, take in whole.tracks.items()}

    @property
    def runs(self) -> list[StepRun]:
        return super().runs[self.spare_steps :]

    def _side(self, take: Take) -> Take:
        return side_of(take, self.channel) if take.clip.channels > 1 else take


def sides(compared: Comparison) -> list[Comparison]:
    """Return a comparison for each channel if a line names one and there are two, or else the comparison itself."""
    lines = compared.rubric.lines
    named = any(target.channel for line in lines for target in line.targets)
    if not named or all(take.clip.channels < 2 for take in compared.tracks.values()):
        return [compared]
    found: list[Comparison] = []
    for channel in CHANNELS:
        own, spare = [], 0
        for line in lines:
            targets = [
                each.model_copy(update={"channel": None}) for each in line.targets if each.channel in (channel, None)
            ]
            spare += len(line.targets) - len(targets)
            if targets or not line.targets:
                own.append(line.model_copy(update={"targets": tuple(targets)}))
        rubric = replace(compared.rubric, lines=tuple(own))
        found.append(Side(rubric, compared.round, compared.before, compared.after, compared.context, channel, spare))
    return found


def routed(line: Line, compared: Comparison) -> Finding:
    assert line.to
    track, output = compared.bases[0], compared.output.clip
    wanted = routing.routed(compared.tracks[track].clip, line.to)
    if output.channels != wanted.channels:
        return Finding(False, f"it has {output.channels} channels")
    fate = compared.fate(track, [wanted.whole])
    if not fate.pairs or abs(fate.speed - 1) > 0.001 or output.rate_hz != wanted.rate_hz:
        return Finding(None, "its channels cannot be compared with those that it had")
    old = wanted.gathered([pair.old for pair in fate.pairs])
    new = output.gathered([pair.new for pair in fate.pairs]).fitted(old.frames)
    alone = len(compared.rubric.lines) == 1
    rows = [
        (old.holding(one[None]), new.holding(other[None])) for one, other in zip(old.samples, new.samples, strict=True)
    ]
    if any(likeness(one, other) < (0.999 if alone else 0.9) for one, other in rows):
        return Finding(False, "a channel holds something else")
    moves_db = [level_db(other) - level_db(one) for one, other in rows]
    if line.to == "balanced":
        gap_db = float(np.ptp([active_level_db(channel_of(output, channel)) for channel in CHANNELS]))
        return Finding(gap_db <= 1, f"the channels are {gap_db:.1f} dB apart")
    if np.ptp(moves_db) > 1 or (alone and abs(moves_db[0]) > 1):
        return Finding(False, "a channel is at another level", 0.5)
    return Finding(True, "the channels are as asked")
