"""A part is gone, silent, covered, or all that is left."""

from contextlib import suppress
from typing import ClassVar

from agent.outcomes import additions
from agent.outcomes.channels import Channels
from agent.outcomes.comparison import SAME_LENGTH_S, Comparison
from agent.outcomes.fates import EVERYTHING
from agent.outcomes.finish import TightenPauses
from agent.outcomes.follow_ups import Undo
from agent.outcomes.kind import ALL, Aimed, Call, Outcome, Presence, call, is_time, seen, worst
from agent.outcomes.located import Located, Resolver, spans_in
from tools.audio.levels import level_db
from tools.audio.spans import complement, union
from tools.errors import ToolError
from tools.result import Cause, Check
from tools.scene.target import Target, Text

EDGE_S = 0.12  # This much of a removed part may be left at its seams.


class Going(Aimed):
    frees = EVERYTHING
    presence: ClassVar[Presence] = "goes"

    @property
    def level_sign(self) -> int:
        return -1 if self.presence == "goes" else 0

    def closes_gap(self, part: Located, compared: Comparison) -> bool | None:
        """Return whether the gap must be closed (True) or kept (False), or None if either will do."""
        return None

    def measure(self, compared: Comparison) -> Check:
        return worst([self._gone(part, compared) for part in compared.located(self)])

    def aimed(self, tool: str, **arguments: object) -> list[Call]:
        """Call a tool that needs its target even where that is everything."""
        return [each._replace(args={"target": {}} | each.args) for each in self.call(tool, "target", **arguments)]

    def _gone(self, part: Located, compared: Comparison) -> Check:
        fate = compared.fate(part.track, part.spans)
        if fate.left_s > EDGE_S * len(part.spans) or (fate.left_s and fate.lost_share < 0.3):
            if fate.lost_share > 0.3:
                return seen(False, f"{fate.left_s:.1f} s of it is still heard", "amount")
            return seen(False, f"it is {fate.described()}")
        closes = self.closes_gap(part, compared)
        if closes and fate.kept_s > SAME_LENGTH_S:
            return seen(False, "it is silent, and its time is not cut out", "amount")
        if closes is False and fate.kept_s < fate.old_s - SAME_LENGTH_S:
            return seen(False, "its time is cut out, and should stay", "amount")
        return seen(True, "it is gone")


class Remove(Going):
    """It is gone. A stretch of time is cut out; for a sound or words, close_gap says whether their time goes too."""

    name, wording, each_alone = "remove", "be gone", True
    tools, needs_part = ("remove", "cut", "mute"), True
    examples = (
        ("Get the coughing out", "Remove the cough.", {"remove": {"sound": "coughing"}}),
        ("Karaoke mix please", "Karaoke: remove the vocals.", {"remove": "vocals"}),
        ("I need a backing track without the singer", "Remove the vocals.", {"remove": "vocals"}),
        ("Take away the backing music under the talk", "Remove the music.", {"remove": {"sound": "music"}}),
        ("No human voices, just what is behind them", "Remove the speech.", {"remove": "speech"}),
        ("Erase the 4th gunshot", "Remove the fourth gunshot.", {"remove": {"sound": "gunshot", "nth": [4]}}),
        ("Drop the word 'basically'", "Remove the word basically.", {"remove": {"words": "basically"}}),
        ("Lose the last word", "Remove the last word.", {"remove": {"each": "word", "nth": [-1]}}),
        ("Cut every um and uh", "Remove each filler.", {"remove": {"each": "filler"}}),
        ("Strip out what is spoken in French", "Remove the French.", {"remove": {"language": "French"}}),
        ("Cut where they discuss taxes", "Remove the passage about taxes.", {"remove": {"about": "taxes"}}),
        ("Trim off the opening 6 s", "Remove the first 6 s.", {"remove": {"first": ["6 s", 6, "s"]}}),
        ("Chop everything after 0:11", "Remove all from 0:11 on.", {"remove": {"from": ["0:11", 11, "s"]}}),
        (
            "From the gong onwards it can all go",
            "Remove all, starting with the gong.",
            {"remove": {"starting_with": {"sound": "gong"}}},
        ),
    )
    close_gap: bool | None = None

    def spelled_out(self, audio: Resolver) -> list[Outcome]:
        target, products = self.target, audio.before.workspace.products
        if target.each in ("pause", "silence"):
            return [TightenPauses(target=target.model_copy(update={"each": None}))]
        if target.channel:
            return [Mute(target=target)]
        if target.without and target == Target(without=target.without) and not target.without.before:
            return [KeepOnly(target=target.without)]
        made = products.get(target.step or "")
        if made and target == Target(step=str(target.step)) and made.added and not made.removed:
            return [Undo(target=target)]
        if self.close_gap and target.sound and _is_throughout(target, audio):
            return Remove(target=target).spelled_out(audio)  # It leaves no gap, and the other sounds stay.
        return super().spelled_out(audio)

    def route(self, audio: Resolver) -> list[Call]:
        is_passage = bool(self.target.about or self.target.each == "sentence" or not self.target.content)
        closes = is_time(self.target) or (is_passage and not audio.context.defaults.keep_timeline)
        if self.close_gap is None and closes:
            return self.aimed("cut")
        if is_time(self.target):
            return self.aimed("cut" if self.close_gap else "mute")
        return self.aimed("remove", close_gap=self.close_gap)

    def closes_gap(self, part: Located, compared: Comparison) -> bool | None:
        if self.close_gap is not None:
            return self.close_gap
        if is_time(part.target):
            return True
        return False if part.stem and compared.context.defaults.keep_timeline else None


def _is_throughout(target: Target, audio: Resolver) -> bool:
    with suppress(ToolError):  # The measure reports a part that is not there.
        return audio.length_s(target) > audio.length_s(ALL) - SAME_LENGTH_S
    return False


class Mute(Going):
    """It is silent, and the length stays."""

    name, wording, each_alone = "mute", "be silent", True
    tools = ("mute", "remove")
    examples = (
        (
            "No sound from 2:10 until 2:15",
            "Mute from 2:10 to 2:15.",
            {"mute": {"from": ["2:10", 130, "s"], "to": ["2:15", 135, "s"]}},
        ),
        (
            "Silence any mention of a colour",
            "Mute the words red and blue.",
            {"mute": [{"words": "red"}, {"words": "blue"}]},
        ),
        ("Blank out the latter half", "Mute the second half.", {"mute": "second half"}),
    )

    def route(self, audio: Resolver) -> list[Call]:
        return self.aimed("remove", close_gap=False) if self.target.content else self.call("mute")

    def closes_gap(self, part: Located, compared: Comparison) -> bool | None:
        return False


class Bleep(Going):
    """A censor's tone covers it."""

    name, wording, presence, adds = "bleep", "be bleeped", "covered", True
    tools = ("bleep",)
    examples = (
        ('Replace each "damn" with a censor beep', "Bleep the word damn.", {"bleep": {"words": "damn"}}),
        ("Every number needs a beep over it", "Bleep each number.", {"bleep": {"each": "number"}}),
    )

    def route(self, audio: Resolver) -> list[Call]:
        return self.aimed("bleep")

    def measure(self, compared: Comparison) -> Check:
        places = union(span for each in compared.located(self) for span in compared.fate(each.track, each.spans).places)
        output = compared.output.clip
        sounds = bool(places) and level_db(output.gathered(places)) > max(level_db(output) - additions.SILENT_DB, -80)
        covered = seen(sounds, "a tone is in its place" if sounds else "nothing is in its place")
        return worst([covered, super().measure(compared)])


class ReplaceSound(Going):
    """A new sound takes the place of a sound, music or word."""

    name, wording, presence, adds = "replace_sound", 'be replaced by "{new}"', "covered", True
    tools = ("replace_sound",)
    examples = (
        (
            "Change all the hoots to sheep bleating",
            "Replace the owl sound with a sheep sound.",
            {"replace_sound": {"sound": "owl hooting"}, "new": "sheep bleating"},
        ),
        (
            "Replace the background music with a slow waltz",
            "Replace the music with a waltz.",
            {"replace_sound": {"sound": "music"}, "new": "slow waltz music"},
        ),
        (
            "Make the drizzle sound heavier and wilder",
            "Replace the rain sound with a heavier one.",
            {"replace_sound": {"sound": "rain"}, "new": "heavy downpour"},
        ),
    )
    new: Text

    def route(self, audio: Resolver) -> list[Call]:
        return self.aimed("replace_sound", new=self.new)

    def measure(self, compared: Comparison) -> Check:
        if not (gone := super().measure(compared)).passed:
            return gone
        return additions.heard(self.new, additions.own_spans(self, compared), compared)


class ReplaceWords(Going):
    """The speaker says other words in their place."""

    name, wording, presence, adds = "replace_words", 'be replaced by "{new}"', "covered", True
    tools = ("replace_words",)
    examples = (
        (
            'Wrong word: change "Monday" into "Friday"',
            "Replace the word Monday with the word Friday.",
            {"replace_words": {"words": "Monday"}, "new": "Friday"},
        ),
        (
            "He should say 'we are closed' instead of his line",
            "Replace his words with new words.",
            {"replace_words": "speech", "new": "we are closed"},
        ),
    )
    new: Text

    def spelled_out(self, audio: Resolver) -> list[Outcome]:
        is_sound = self.target.sound or (self.target.name and not self.target.each)
        return [ReplaceSound(target=self.target, new=self.new) if is_sound else self]

    def route(self, audio: Resolver) -> list[Call]:
        return self.aimed("replace_words", new_words=self.new)

    def measure(self, compared: Comparison) -> Check:
        return additions.said(self.new, compared) if (gone := super().measure(compared)).passed else gone


class KeepOnly(Aimed):
    """It is all that is left: extract, isolate, crop. For a sound or words, as_clip cuts the rest's time away too."""

    name, wording, presence = "keep_only", "be all that is left", "alone"
    tools = ("extract", "trim")
    examples = (
        ("Can you extract that siren?", "Keep only the siren.", {"keep_only": {"sound": "siren"}}),
        ("Give me the a cappella", "Keep only the vocals.", {"keep_only": "vocals"}),
        ("Separate out the instrumental", "Keep only the accompaniment.", {"keep_only": "accompaniment"}),
        ("Pull out the spoken content, clean", "Keep only the speech.", {"keep_only": "speech"}),
        ("Isolate the oboe line", "Keep only the oboe.", {"keep_only": {"sound": "oboe"}}),
        (
            'Just the bit that goes "see you soon"',
            "Keep only the words see you soon.",
            {"keep_only": {"words": "see you soon"}},
        ),
        (
            "Trim it down to its first 7 seconds",
            "Keep only the first 7 s.",
            {"keep_only": {"first": ["7 seconds", 7, "s"]}},
        ),
        (
            "I need six seconds from the middle",
            "Keep only the middle 6 s.",
            {"keep_only": {"middle": ["six seconds", 6, "s"]}},
        ),
    )
    as_clip: bool | None = None

    def spelled_out(self, audio: Resolver) -> list[Outcome]:
        if (side := self.target.channel) and self.target == Target(channel=side):
            return [Channels(to="left on both" if side == "left" else "right on both")]
        return [self]

    def route(self, audio: Resolver) -> list[Call]:
        if is_time(self.target) and self.as_clip is not False:
            return self.call("trim", "keep")
        on = self.call("extract")[0].on
        return call("extract", on, target=self.target, as_clip=self.as_clip)

    def measure(self, compared: Comparison) -> Check:
        """Measure that only the targets are left. That they are unchanged is measured with the rest that must stay."""
        parts, checks = compared.located(self), [seen(True, "nothing else is left")]
        for track in compared.bases:
            clip = compared.tracks[track].clip
            if not (rest := complement(spans_in(track, parts), clip.frames)):
                continue
            fate = compared.fate(track, rest)
            if fate.left_s > EDGE_S * len(rest) and compared.context.scene(clip).sounds_in(rest):
                cause: Cause = "amount" if fate.lost_share > 0.3 else "plan"
                checks.append(seen(False, f"{fate.left_s:.1f} s of the rest is still heard", cause))
            elif is_time(self.target) and self.as_clip is not False and fate.kept_s > SAME_LENGTH_S:
                checks.append(seen(False, "the rest is silent, and its time is not cut out", "amount"))
        if len(compared.outcomes) == 1 and any(not compared.fate(each.track, each.spans).left_s for each in parts):
            checks.append(seen(False, "it is gone itself"))
        if len(checks) == 1 and not any(compared.going.values()):
            return seen(None, "there was nothing else to take away")
        return worst(checks)
