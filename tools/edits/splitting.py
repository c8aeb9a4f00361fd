"""Deliver a result as several files."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import pairwise
from operator import sub
from typing import Annotated, Literal

from pydantic import Field

from tools.audio import gaps, stems
from tools.audio.levels import level_db
from tools.audio.spans import Span, complement, describe, union
from tools.backends.capabilities import DIARIZER, STEM_SEPARATOR
from tools.edit import Edit
from tools.edits.labelling import MOST_PARTS, Times, Titles, starts_at, unchanged
from tools.errors import ToolError, Unavailable
from tools.media.extras import Extras, OutputFile
from tools.registry import tool
from tools.result import Result

SplitAt = Literal["silences", "songs", "chapters", "speakers", "stems", "times"]
GAP_S = 1
MARGIN_S = 0.25  # This much of a silence stays at each end of a file.
SHORTEST_SONG_S, SONG_LEAD_S, SONG_GAP_DB = 10, 1, 25
STEMS = ("vocals", "drums", "bass")
EMPTY_STEM_DB = 40
GUESSES = {
    "songs": "the songs were told apart only by the gaps between them",
    "speakers": "who speaks when is a model's estimate",
    "stems": "how much each stem holds of the others cannot be measured",
}


@tool({"Save each song as a file of its own": {"at": "songs"}}, for_files=True)
def split(
    edit: Edit,
    at: SplitAt | None = None,
    times_s: Annotated[Times | None, Field(description="where each new file begins")] = None,
    titles: Annotated[Titles | None, Field(description="one for each file")] = None,
    longer_than_s: Annotated[float, Field(ge=0.2, le=600, description="the shortest gap to split at")] = GAP_S,
) -> Result:
    """Write several files, split at silences, songs, chapters or times, or into speakers or stems."""
    at = at or ("times" if times_s else "silences")
    if (at == "times") != bool(times_s):
        raise ToolError("to split at times, give the times and no other place")
    match at:
        case "stems":
            files = _stems(edit)
        case "speakers":
            files = _speakers(edit)
        case "chapters":
            files = _chapters(edit)
        case "silences":
            files = _numbered(_between_silences(edit, longer_than_s))
        case "songs":
            files = _numbered(_from_each(_song_starts(edit, longer_than_s), edit))
        case "times":
            files = _numbered(_from_each(starts_at(edit, times_s or []), edit))
    if not 2 <= len(files) <= MOST_PARTS:
        raise ToolError(f"a split makes 2 to {MOST_PARTS} files, and splitting at {at} would make {len(files)}")
    if titles and len(titles) != len(files):
        raise ToolError(f"there are {len(titles)} titles for {len(files)} files: {_listed(files, edit)}")
    if titles:
        files = [_titled(file, title) for file, title in zip(files, titles, strict=True)]
    summary = f"split into {len(files)} files: {_listed(files, edit)}"
    result = replace(unchanged(edit, summary), extras=Extras(tuple(files), files_only=True))
    # As many titles as there are gaps for confirm where the songs are.
    return result.doubting(at, GUESSES[at]) if at in GUESSES and not (at == "songs" and titles) else result


def _listed(files: Sequence[OutputFile], edit: Edit) -> str:
    if all(len(file.spans) == 1 and "track" in file.tags for file in files):
        return describe((file.spans[0] for file in files), edit.clip.rate_hz)
    return ", ".join(file.name for file in files)


def _numbered(spans: Sequence[Span]) -> list[OutputFile]:
    """The title of the whole would be wrong for a part, so that tag is taken out."""
    digits = max(2, len(str(len(spans))))
    return [
        OutputFile(f"{number:0{digits}}", (span,), tags={"track": f"{number}/{len(spans)}", "title": ""})
        for number, span in enumerate(spans, 1)
    ]


def _titled(file: OutputFile, title: str) -> OutputFile:
    name = f"{file.name} {title}".strip() if "track" in file.tags else title
    return replace(file, name=name, tags={**file.tags, "title": title})


def _from_each(starts: Sequence[int], edit: Edit) -> list[Span]:
    return [Span(*edges) for edges in pairwise([0, *starts[1:], edit.clip.frames])]


def _between_silences(edit: Edit, longer_than_s: float) -> list[Span]:
    clip, left_out = edit.clip, []
    for gap in gaps.quiet(clip, longer_than_s):
        margin = min(clip.to_frames(MARGIN_S), (gap.frames - 1) // 2)
        left_out.append(Span(gap.start and gap.start + margin, gap.end - margin * (gap.end < clip.frames)))
    return complement(left_out, clip.frames)


def _song_starts(edit: Edit, longer_than_s: float) -> list[int]:
    """No sample is left out. A song begins well before its first note, and the rest of a gap ends the one before."""
    clip, starts = edit.clip, [0]
    shortest = clip.to_frames(min(SHORTEST_SONG_S, clip.duration_s / 10))
    for gap in gaps.quiet(clip, longer_than_s, SONG_GAP_DB):
        start = gap.end - min(clip.to_frames(SONG_LEAD_S), gap.frames // 2)
        if gap.start - starts[-1] >= shortest <= clip.frames - gap.end:
            starts.append(start)
    return starts


def _chapters(edit: Edit) -> list[OutputFile]:
    take, clip = edit.locator.take, edit.clip
    made = edit.locator.workspace.extras(take).chapters
    chapters = edit.context.chapters(take) if made is None else made
    titles = {clip.to_frames(each.start_s): each.title for each in chapters if each.start_s < clip.duration_s - 0.01}
    if not titles:
        raise ToolError("there are no chapters or markers to split at")
    starts = sorted(titles)
    starts = [0, *starts] if starts[0] > clip.to_frames(GAP_S) else starts
    files = _numbered(_from_each(starts, edit))
    return [_titled(file, titles.get(start, "")) for file, start in zip(files, starts, strict=True)]


def _speakers(edit: Edit) -> list[OutputFile]:
    """Each gets their turns, with half of the pause on either side, so that nothing is left out."""
    if not edit.context.backends.has(DIARIZER):
        raise Unavailable("nothing here tells speakers apart")
    turns, own = edit.scene.turns, dict[int, list[Span]]()
    pauses = complement((turn.span for turn in turns), edit.clip.frames)
    starts = {each.end: each.start and (each.start + each.end) // 2 for each in pauses}
    ends = {each.start: (each.start + each.end) // 2 if each.end < edit.clip.frames else each.end for each in pauses}
    for (start, end), speaker, *_ in turns:
        own.setdefault(speaker, []).append(Span(starts.get(start, start), ends.get(end, end)))
    names = {number: f"Speaker {number}" for number in sorted(own)}
    return [OutputFile(name, tuple(union(own[number])), tags={"title": name}) for number, name in names.items()]


def _stems(edit: Edit) -> list[OutputFile]:
    """The last stem is all that the others leave, so together they are the mix."""
    clip, backends = edit.clip, edit.context.backends
    if not backends.has(STEM_SEPARATOR):
        raise Unavailable("nothing here separates the stems of a song")
    found = {}
    for name in (name for name in STEMS if name in backends.modes(STEM_SEPARATOR)):
        parts = backends.separator(STEM_SEPARATOR).separate(clip=clip, what=name, spans=[], candidate=0)
        stem = stems.fitted(clip, parts["target"], parts["rest"])[0]
        if level_db(stem) > level_db(clip) - EMPTY_STEM_DB:
            found[name] = stem
    found["other"] = reduce(sub, found.values(), clip)
    return [OutputFile(name, clip=stem, tags={"title": name}) for name, stem in found.items()]
