"""Find the places at which a step works, and hold a step to the places that a person chose."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from agent.plan.steps import Step
from agent.render import Rendering
from agent.step import StepRun
from tools.audio import timemap
from tools.audio.spans import Span, complement, union
from tools.audio.take import Take
from tools.audio.timemap import Anchor
from tools.context import Context
from tools.errors import ToolError
from tools.locate.locator import TIME_KEYS, Locator
from tools.registry import all_tools
from tools.scene.target import CONTENT_KEYS, Target

# These tools work out their own cuts. Once a person changes one of the cuts, the step becomes a plain `cut`.
FINDS_ITS_CUTS = ("trim", "remove_silence")


class StepSpan(BaseModel):
    """The anchors say what is meant. The times are those of the audio that the step was given."""

    anchors: list[Anchor]
    start_s: float
    end_s: float
    on: bool = True

    @classmethod
    def of(cls, take: Take, span: Span) -> "StepSpan":
        start_s, end_s = (round(frame / take.clip.rate_hz, 6) for frame in span)
        return cls(anchors=timemap.anchors_of(take.pieces, span), start_s=start_s, end_s=end_s)


def can_choose(step: Step) -> bool:
    """Return whether the step's places can be moved and switched off."""
    tool = all_tools().get(step.tool)
    return bool(tool and (step.tool in FINDS_ITS_CUTS or "target" in tool.arguments.model_fields))


def given_audio(rendering: Rendering) -> dict[str, Take]:
    """Return the audio that each step was given, by the step's id."""
    tracks, given = dict(rendering.workspace.originals), {}
    for run in rendering.runs:
        if run.product:
            given[run.step.id] = tracks[run.step.on]
            tracks[run.step.id] = tracks[run.step.writes] = run.product.take
    return given


def found(run: StepRun, given: Take, rendering: Rendering, context: Context) -> list[StepSpan]:
    assert run.product
    step, made = run.step, run.product.take
    if step.tool in FINDS_ITS_CUTS:
        kept = timemap.spans_of(given.pieces, [piece.origin for piece in made.pieces])
        spans = [span for span in complement(kept, given.clip.frames) if span.frames > 2]  # Less is only rounding.
        return [StepSpan.of(given, span) for span in spans]
    if step.args.get("target"):
        locator = Locator(rendering.workspace, step.on, given, given, dict(step.anchors), listen=context.scene)
        target = Target.model_validate(step.args["target"]).model_copy(update={"channel": None})
        with suppress(ToolError):  # A tool may have found its target in other audio, such as a separated source.
            return [StepSpan.of(given, span) for span in union(locator.spans(target))]
    return [StepSpan.of(made, span) for span in run.product.changed]


def held_to(step: Step, places: Sequence[StepSpan]) -> Step:
    """Return the step as it works at those places alone.

    A target keeps the keys that say what is heard, since they decide whether a source is separated first.
    """
    tool, args = ("cut", {}) if step.tool in FINDS_ITS_CUTS else (step.tool, step.args)
    stretches = [{"start_s": place.start_s, "end_s": place.end_s} for place in places]
    times: dict[str, Any] = stretches[0] if len(stretches) == 1 else {"any_of": stretches}
    anchors = {
        Target.model_validate(stretch).model_dump_json(include=TIME_KEYS, exclude_none=True): place.anchors
        for stretch, place in zip(stretches, places, strict=True)
    }
    old, target = Target.model_validate(args.get("target") or {}), times
    if old.step or old.content or any(each.listens for each in old.any_of or []):
        keys = {*CONTENT_KEYS, "any_of", "input", "step", "part"}
        target = old.model_dump(include=keys, exclude_none=True) | {"during": times}
    if (new := Target.model_validate(target)).listens:
        key = new.model_dump_json(exclude_none=True)
        anchors |= {f"{key} #{number}": place.anchors for number, place in enumerate(places, 1)}
        # The members of a list of sounds are looked up by themselves, and stay where they were found.
        members = tuple(each.model_dump_json(exclude_none=True) for each in new.any_of or [])
        anchors |= {name: own for name, own in step.anchors.items() if name.startswith(members)}
    if old.channel:
        target = target | {"channel": old.channel}
    return step.model_copy(update={"tool": tool, "args": args | {"target": target}, "anchors": anchors})
