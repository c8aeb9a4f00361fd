"""Answer a question by measurement. The planner says what to measure, and writes none of the figures."""

import re
from collections.abc import Callable, Sequence

from agent.outcomes.kind import members
from agent.outcomes.located import Located, Resolver
from tools.audio.spans import describe
from tools.errors import ToolError
from tools.scene import listing
from tools.scene.scene import Scene
from tools.scene.target import Target

Measure = Callable[[Resolver, Located], str]


def _when(audio: Resolver, part: Located) -> str:
    spans = audio.locator(part.track).occurrences(part.target)
    count = "once" if len(spans) == 1 else f"{len(spans)} times"
    return f"{count}, at {describe(spans, audio.tracks[part.track].clip.rate_hz, 40)}"


def _how_long(audio: Resolver, part: Located) -> str:
    return f"{sum(span.frames for span in part.spans) / audio.tracks[part.track].clip.rate_hz:.1f} s"


def _alone(audio: Resolver, part: Located) -> Scene:
    return audio.context.scene(audio.tracks[part.track].clip.gathered(part.spans))


MEASURES: dict[str, Measure] = {
    "when": _when,
    "how_long": _how_long,
    "how_loud": lambda audio, part: listing.levels(_alone(audio, part)).partition("; silences")[0],
    "tempo_and_key": lambda audio, part: "; ".join(listing.music(_alone(audio, part)).split("; ")[:2]),
    "transcript": lambda audio, part: listing.transcript(audio.scene(part.track), part.spans),
}


def measured(asked: Sequence[tuple[str, Target]], audio: Resolver) -> str:
    """Return a line for each part that is asked about."""
    lines = []
    for name, target in ((name, each) for name, whole in asked for each in members(whole)):
        try:
            parts = audio.locate(target)
            found = [(f"in {part.track}, " if len(parts) > 1 else "") + MEASURES[name](audio, part) for part in parts]
        except ToolError as error:
            found = [str(error)]
        lines.append(f"{target.described[:1].upper()}{target.described[1:]}: {'; '.join(found).rstrip('.')}.")
    return "\n".join(lines)


def unmeasured(answer: str, shown: str) -> list[str]:
    """Return the figures in an answer that the planner was not shown."""
    known = set(map(float, re.findall(r"\d+(?:\.\d+)?", shown)))
    return [figure for figure in re.findall(r"\d+(?:\.\d+)?", answer) if float(figure) not in known]
