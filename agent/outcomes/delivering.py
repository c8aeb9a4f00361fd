"""The result is delivered as several files, or with chapters or tags. Its audio stays as it is."""

from collections.abc import Sequence
from functools import reduce
from operator import sub
from typing import Literal

from agent.outcomes.amounts import Time
from agent.outcomes.comparison import Comparison
from agent.outcomes.kind import Call, Outcome, call, seen, worst
from agent.outcomes.located import Resolver
from tools.audio import measures, timemap
from tools.audio.clip import Clip
from tools.audio.gaps import UNDER_DB
from tools.audio.levels import level_db
from tools.audio.spans import Span, complement, intersection
from tools.edits.splitting import GAP_S, GUESSES, SplitAt
from tools.media.extras import OutputFile
from tools.result import Check
from tools.scene.listing import quoted
from tools.scene.target import Text

NEAR_S = 0.05
SUMS_DB = 60


class Delivering(Outcome):
    in_prompt, for_files = False, True


class Split(Delivering):
    """The result is written as several files. To keep just one part or stem, use keep_only."""

    name, wording, tools = "split", "be split into files by its {at}", ("split",)
    examples = (
        ("Split the album into separate songs", "One file for each song.", {"split": "songs"}),
        ("Export a separate file wherever there is a silence", "Several files.", {"split": "silences"}),
        ("Save each chapter as its own file", "One file for each chapter.", {"split": "chapters"}),
        ("Split it into one file per speaker", "One file for each speaker.", {"split": "speakers"}),
        ("Export all stems as files", "One file for each stem.", {"split": "stems"}),
        ("Split into two files at 0:45", "Two files.", {"split": "times", "times": [["0:45", 45, "s"]]}),
    )
    at: SplitAt
    times: list[Time] | None = None
    titles: list[Text] | None = None

    def route(self, audio: Resolver) -> list[Call]:
        return call("split", at=self.at, times_s=_seconds(self.times) or None, titles=self.titles)

    def measure(self, compared: Comparison) -> Check:
        files, clip = compared.after.extras.files, compared.after.output.clip
        if len(files) < 2:
            return seen(False, "it is one file")
        if self.titles and [file.tags.get("title") for file in files] != self.titles:
            return seen(False, "the files have other titles")
        if (self.at == "stems") != all(file.clip for file in files):
            return seen(False, "it is split in another way")
        if self.at == "stems":
            left = reduce(sub, (file.clip for file in files if file.clip), clip)
            if level_db(left) > level_db(clip) - SUMS_DB:
                return seen(False, "the stems do not add up to the mix")
            return seen(None, GUESSES["stems"])
        left_out = complement((span for file in files for span in file.spans), clip.frames)
        if not _is_quiet(clip, left_out):
            return seen(False, "some sound is in none of the files")
        return self._placed(files, compared)

    def _placed(self, files: Sequence[OutputFile], compared: Comparison) -> Check:
        clip = compared.after.output.clip
        starts_s = [file.spans[0].start / clip.rate_hz for file in files]
        if self.at == "speakers":
            turns = compared.context.scene(clip).turns
            heard = [{turn.speaker for turn in turns if _is_mostly_in(turn.span, file.spans)} for file in files]
            return seen(None, GUESSES["speakers"]) if all(heard) else seen(False, "nobody speaks in one of the files")
        if self.at == "times":
            return _begin_at(starts_s, _seconds(self.times), compared)
        if self.at == "chapters":
            made = compared.after.extras.chapters
            chapters = compared.context.chapters(compared.after.output) if made is None else made
            inside_s = [each.start_s for each in chapters if GAP_S < each.start_s < clip.duration_s - NEAR_S]
            return _agree([each for each in starts_s if each > GAP_S], inside_s)
        reach = clip.to_frames(NEAR_S / 2)
        if not _is_quiet(clip, [Span(*[file.spans[0].start] * 2).widened(reach, clip.frames) for file in files[1:]]):
            return seen(False, "a file begins in the middle of a sound")
        if self.at == "songs":
            return seen(True if self.titles else None, f"there are {len(files)}" if self.titles else GUESSES["songs"])
        return worst([_without_silence(clip, file) for file in files])


class Chapters(Delivering):
    """The file gets chapters, at the stated times or where the topic changes."""

    name, wording, tools = "chapters", "have chapters by its {at}", ("chapters",)
    examples = (
        ("Add chapter marks where the topic changes", "Chapters by topic.", {"chapters": "topics"}),
        (
            "Make chapters: Welcome at 0:00, Mailbag at 2:30",
            "Two chapters with titles.",
            {"chapters": "times", "times": [["0:00", 0, "s"], ["2:30", 150, "s"]], "titles": ["Welcome", "Mailbag"]},
        ),
    )
    at: Literal["topics", "times"]
    times: list[Time] | None = None
    titles: list[Text] | None = None

    def route(self, audio: Resolver) -> list[Call]:
        return call("chapters", times_s=_seconds(self.times) or None, titles=self.titles)

    def measure(self, compared: Comparison) -> Check:
        if not (made := compared.after.extras.chapters):
            return seen(False, "no chapter was made")
        if self.titles and [each.title for each in made][-len(self.titles) :] != self.titles:
            return seen(False, "the chapters have other titles")
        if self.times:
            return _begin_at([each.start_s for each in made], _seconds(self.times), compared)
        return seen(None if len(made) > 1 else False, "only a listener can tell whether the topics are right")


class Tag(Delivering):
    """One of the file's tags is set to the text."""

    name, wording, tools = "tag", 'have the {field} "{to}"', ("tag",)
    examples = (
        ("Set the title tag to Night Shift", "A new title.", {"tag": "title", "to": "Night Shift"}),
        ("Put Ada Reed as the artist in the metadata", "A new artist tag.", {"tag": "artist", "to": "Ada Reed"}),
    )
    field: Literal["title", "artist", "album", "date", "genre", "comment", "copyright"]
    to: Text

    def route(self, audio: Resolver) -> list[Call]:
        return call("tag", **{self.field: self.to})

    def measure(self, compared: Comparison) -> Check:
        now = compared.after.extras.tags.get(self.field)
        return seen(now == " ".join(self.to.split()), f"it is {quoted(now)}" if now else "it was not set")


def _seconds(times: Sequence[Time] | None) -> list[float]:
    return [time.seconds() for time in times or ()]


def _begin_at(starts_s: Sequence[float], stated_s: Sequence[float], compared: Comparison) -> Check:
    """The stated times are those of the audio as the round found it, so they are compared where they came from."""
    output, clock = compared.after.output, compared.after.workspace.clocks.get(compared.after.plan.output)
    wanted_s = []
    for time_s in sorted({each for each in stated_s if each}):
        rest = clock and timemap.anchors_of(clock.pieces, Span(clock.clip.to_frames(time_s), clock.clip.frames))
        places = timemap.spans_of(output.pieces, rest or ())
        wanted_s.append(places[0].start / output.clip.rate_hz if places else time_s)
    return _agree(starts_s[1:], wanted_s)


def _agree(starts_s: Sequence[float], wanted_s: Sequence[float]) -> Check:
    is_right = len(starts_s) == len(wanted_s) and all(
        abs(one - other) <= NEAR_S for one, other in zip(starts_s, wanted_s, strict=True)
    )
    return seen(is_right, f"the parts begin at {', '.join(f'{each:.2f}' for each in (0, *starts_s))} s")


def _is_quiet(clip: Clip, spans: Sequence[Span]) -> bool:
    most_db = measures.active_level_db(clip) - UNDER_DB + 3
    return all(measures.envelope_db(clip[span], NEAR_S).max() < most_db for span in spans)


def _is_mostly_in(span: Span, spans: Sequence[Span]) -> bool:
    return 2 * sum(part.frames for part in intersection([span], spans)) > span.frames


def _without_silence(clip: Clip, file: OutputFile) -> Check:
    own = clip.gathered(file.spans)
    inside = [gap for gap in measures.silences(own, 2 * GAP_S) if gap.start and gap.end < own.frames]
    return seen(not inside, f"file {file.name} holds {'a' if inside else 'no'} long silence")
