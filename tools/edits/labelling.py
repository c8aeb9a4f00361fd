"""Give the written file chapters and tags. The audio stays as it is."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Annotated

from pydantic import AfterValidator, Field

from tools.audio import timemap
from tools.audio.clip import Clip
from tools.audio.spans import Span
from tools.backends.capabilities import TRANSCRIBER
from tools.edit import Edit
from tools.errors import ToolError, Unavailable
from tools.media.extras import Extras
from tools.media.timeline import Chapter
from tools.registry import tool
from tools.result import Check, Result
from tools.scene import topic_changes
from tools.scene.listing import quoted
from tools.scene.target import Seconds

MOST_PARTS = 255  # ID3 lists no more chapters.
MOST_LISTED = 12


def _one_line(text: str) -> str:
    return " ".join(text.replace("\0", " ").split())


Label = Annotated[str, Field(max_length=300), AfterValidator(_one_line)]
Times = Annotated[list[Seconds], Field(min_length=1, max_length=MOST_PARTS)]
Titles = Annotated[list[Label], Field(min_length=1, max_length=MOST_PARTS)]


@tool({"Start a chapter called Guests at 5 s": {"times_s": [5], "titles": ["Guests"]}}, for_files=True)
def chapters(
    edit: Edit,
    times_s: Annotated[Times | None, Field(description="where each chapter begins")] = None,
    titles: Annotated[Titles | None, Field(description="one for each chapter")] = None,
) -> Result:
    """Make chapters at the given times, or else where the topic changes.

    They take the place of any that the input has.
    """
    if times_s:
        if times_s != sorted(times_s):
            raise ToolError("the times of the chapters must be in order")
        starts = starts_at(edit, times_s)
        # What comes before the first time is a chapter too, for which the titles may have none.
        titles = ["Start", *titles] if titles and len(titles) == len(times_s) < len(starts) else titles
        titles = titles or [f"Chapter {number}" for number in range(1, len(starts) + 1)]
    else:
        if not edit.context.backends.has(TRANSCRIBER):
            raise Unavailable("finding topics needs a transcriber. Give the times instead")
        topics = topic_changes.topics(edit.scene, len(titles) if titles else None)
        if len(topics) < 2:
            raise ToolError("no change of topic was found")
        starts = [topic.start for topic in topics]
        titles = titles or topic_changes.titles(edit.scene, topics)
    if len(titles) != len(starts):
        raise ToolError(f"there are {len(titles)} titles for {len(starts)} chapters")
    edges_s = pairwise(frame / edit.clip.rate_hz for frame in (*starts, edit.clip.frames))
    made = tuple(Chapter(*edges, title) for edges, title in zip(edges_s, titles, strict=True))
    listed = ", ".join(f"{each.start_s:.2f} s {quoted(each.title)}" for each in made[:MOST_LISTED])
    result = replace(unchanged(edit, f"made {len(made)} chapters: {listed}"), extras=Extras(chapters=made))
    return result if times_s else result.doubting("topics", "only a listener can tell whether the topics are right")


@tool({'Set the title to "Pilot"': {"title": "Pilot"}}, for_files=True)
def tag(
    edit: Edit,
    title: Label | None = None,
    artist: Label | None = None,
    album: Label | None = None,
    date: Label | None = None,
    genre: Label | None = None,
    number: Annotated[int | None, Field(ge=1, le=9999, description="of the track or the episode")] = None,
    comment: Label | None = None,
    copyright: Label | None = None,
) -> Result:
    """Set the file's title, artist or other tags.

    An empty text takes a tag out.
    """
    given = {"title": title, "artist": artist, "album": album, "date": date, "genre": genre, "track": number}
    given |= {"comment": comment, "copyright": copyright}
    if not (tags := {name: str(text) for name, text in given.items() if text is not None}):
        raise ToolError("give at least one tag")
    summary = ", ".join(f"{name} {quoted(text)}" if text else f"no {name}" for name, text in tags.items())
    return replace(unchanged(edit, f"tagged: {summary}"), extras=Extras(tags=tags))


def starts_at(edit: Edit, times_s: Sequence[float]) -> list[int]:
    """Return the frames at which the parts begin, the first at 0. A time that was cut out goes to what follows it."""
    clock, starts = edit.locator.clock, {0}
    for time_s in (time_s for time_s in times_s if time_s):
        if (frame := clock.clip.to_frames(time_s)) >= clock.clip.frames:
            raise ToolError(f"{time_s:g} s is not within the audio, which lasts {clock.clip.duration_s:.2f} s")
        anchors = timemap.anchors_of(clock.pieces, Span(frame, clock.clip.frames))
        places = (timemap.spans_of(edit.locator.take.pieces, [each]) for each in anchors)
        if not (first := next(filter(None, places), None)):
            raise ToolError(f"all from {time_s:g} s on was cut out")
        starts.add(first[0].start)
    return sorted(starts)


def unchanged(edit: Edit, summary: str) -> Result:
    def claim(output: Clip) -> Check:
        is_same = output.equals(edit.clip)
        return Check(name="unchanged", passed=is_same, evidence=f"the audio {'is as it was' if is_same else 'changed'}")

    return Result(edit.take, summary, [claim])
