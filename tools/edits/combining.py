"""Make one recording out of several."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field

from tools.audio import measures, splice
from tools.audio.clip import Clip
from tools.audio.levels import amplified, level_db
from tools.audio.loops import crossfaded, looped
from tools.audio.spans import Span, hull, intersection, union
from tools.audio.take import Take
from tools.checks import measured
from tools.checks.music_bed import mixed_at
from tools.edit import Edit
from tools.errors import ToolError
from tools.media.reading import MAX_SAMPLES
from tools.registry import tool
from tools.result import Result
from tools.scene.target import Place, Target
from tools.scene.workspace import Layer
from tools.sources.targeting import material

Material = Annotated[list[Target], Field(min_length=1, max_length=32)]
ONE, TWO = {"input": "audio1"}, {"input": "audio2"}


@tool({"Splice the recordings together end to end": {"parts": [ONE, TWO]}}, combines=True)
def concatenate(
    edit: Edit,
    parts: Annotated[list[Target], Field(min_length=2, max_length=32)],
    smooth: bool = False,
    crossfade_s: Annotated[float, Field(ge=0, le=60)] | None = None,
    gap_s: Annotated[float, Field(ge=0, le=600)] = 0,
) -> Result:
    """Join or append clips one after another.

    List the parts in the order in which they are heard. smooth crossfades them.
    """
    butts = not (gap_s or smooth or crossfade_s)
    takes = _untapered(edit, parts) if butts else [material(edit, part, beside_input=False) for part in parts]
    rate_hz, channels = max(t.clip.rate_hz for t in takes), max(t.clip.channels for t in takes)
    duration_s = sum(take.clip.duration_s for take in takes) + gap_s * (len(takes) - 1)
    edit.allow(duration_s * rate_hz, Clip(np.zeros((channels, 0)), rate_hz))
    takes = [take.converted(rate_hz, channels) for take in takes]
    overlap_s = 0 if gap_s else crossfade_s if crossfade_s is not None else 0.4 * smooth
    # A part in the middle is overlapped from both ends.
    room = min(take.clip.frames // (2 if 0 < n < len(takes) - 1 else 1) for n, take in enumerate(takes))
    if crossfade_s and round(overlap_s * rate_hz) > room:
        raise ToolError(f"the parts have room for a crossfade of {room / rate_hz:.2f} s at most")
    overlap = round(overlap_s * rate_hz) if crossfade_s else min(round(overlap_s * rate_hz), room // 2)
    gap, joined, starts = takes[0].clip.silence(round(gap_s * rate_hz)), takes[0], [0]
    for number, take in enumerate(takes[1:]):
        starts.append(joined.clip.frames + gap.frames - overlap)
        if overlap:
            joined = crossfaded(joined, take, overlap)
        else:
            joined = splice.join([joined, edit.made(gap, number), take], by_waveform=butts)
    order = measured.holds(
        [(at, t.clip) for at, t in zip(starts, takes, strict=True)], overlap / rate_hz + splice.FADE_S
    )
    length = measured.lasts((starts[-1] + takes[-1].clip.frames) / rate_hz)
    summary = "joined " + ", ".join(f"{_name(p)} at {at / rate_hz:.2f} s" for p, at in zip(parts, starts, strict=True))
    return Result(joined, summary, [length, order])


@tool(
    {"Lay the second clip over the first, starting 7 s in": {"add": [TWO], "place": {"at_s": 7}, "on": "audio1"}},
    combines=True,
)
def mix(
    edit: Edit,
    add: Material,
    place: Place = Place(),  # noqa: B008 (frozen)
    background: bool = False,
    db: Annotated[float, Field(ge=-60, le=30)] = 0,
    snr_db: Annotated[float | None, Field(ge=-30, le=60, description="Mix at this signal-to-noise ratio")] = None,
) -> Result:
    """Overlay one clip on top of another, so that they sound together.

    add is what is laid over; on is the base. background makes it quiet and loops it to the end. db changes its level,
    or snr_db sets how far its RMS level lies under the base's, where both play.
    """
    if db and snr_db is not None:
        raise ToolError("give db or snr_db, not both")
    layers: list[tuple[int, Take]] = []
    takes = [material(edit, target) for target in add]
    edit.widen_for(*(take.clip for take in takes))
    for target, take in zip(add, takes, strict=True):
        gain_db = db
        if take.clip.duration_s * edit.clip.rate_hz * edit.clip.channels > MAX_SAMPLES:
            raise ToolError(f"at the rate and channels of the base, {_name(target)} is past the limit of samples")
        take = take.converted(edit.clip.rate_hz, edit.clip.channels)
        points = edit.points(place, take.clip.frames)
        if background:
            if points[0] >= edit.clip.frames:
                raise ToolError("a background cannot start at the end")
            if (base_db := measures.active_level_db(edit.clip)) > -90:
                gain_db += base_db - measures.active_level_db(take.clip) - edit.defaults.background_db
            take, points = looped(take, edit.clip.frames - points[0], edit.step_id), points[:1]
        if len(layers) + len(points) > 1000:
            raise ToolError("that would take more than 1000 copies")
        if set(np.diff(points)) == {take.clip.frames}:  # Copies that follow without a gap are one loop.
            edit.allow(points[-1] + take.clip.frames)
            copies = [take.copied(f"{edit.step_id}.{n}") for n in range(1, len(points))]
            take, points = splice.join([take, *copies], by_waveform=True), points[:1]
        take = splice.tapered(take.becoming(amplified(take.clip, gain_db + 20 * np.log10(edit.scale))))
        layers += [(point, take.copied(f"{edit.step_id}.{n}") if n else take) for n, point in enumerate(points)]
    summary = f"mixed in {', '.join(map(_name, add))}"
    if snr_db is None:
        return laid_over(edit, layers, summary)
    return _at_ratio(edit, layers, snr_db - 20 * np.log10(edit.scale), summary)


def _at_ratio(edit: Edit, layers: Sequence[tuple[int, Take]], snr_db: float, summary: str) -> Result:
    clip = edit.clip
    spans = intersection(union(Span(at, at + layer.clip.frames) for at, layer in layers), [clip.whole])
    noise = splice.overlaid(Take(clip.silence(clip.frames), ()), layers).clip
    if not spans or min(levels := [level_db(each.gathered(spans)) for each in (clip, noise)]) < -90:
        raise ToolError("there is no signal-to-noise ratio, since the two never sound together")
    layers = [(at, layer.becoming(amplified(layer.clip, levels[0] - levels[1] - snr_db))) for at, layer in layers]
    result = laid_over(edit, layers, f"{summary} at a signal-to-noise ratio of {snr_db:.3g} dB")
    claim = partial(mixed_at, clip, spans, snr_db)
    return replace(result, claims=[claim])  # At a high ratio, the noise is meant to be too faint to hear.


@tool(
    {
        "Interrupt the first clip at 4 s with the second, then carry on": {
            "add": [TWO],
            "place": {"at_s": 4},
            "on": "audio1",
        }
    },
    combines=True,
)
def insert(edit: Edit, add: Material, place: Place) -> Result:
    """Insert one clip into another, pushing the rest later.

    add is what goes in; on is the clip that receives it.
    """
    takes = [material(edit, target) for target in add]
    edit.widen_for(*(take.clip for take in takes))
    points = [point for point in edit.points(place) if point <= edit.clip.frames]
    edit.allow(sum(take.clip.duration_s for take in takes) * edit.clip.rate_hz)
    new = splice.join([take.converted(edit.clip.rate_hz, edit.clip.channels) for take in takes])
    edit.allow(frames := edit.clip.frames + len(points) * new.clip.frames)
    changes = [(Span(at, at), new.copied(f"{edit.step_id}.{n}") if n else new) for n, at in enumerate(points)]
    take, places = splice.replaced(edit.take, changes)
    held = [measured.lasts(frames / edit.clip.rate_hz), measured.holds([(span.start, new.clip) for span in places])]
    return Result(take, f"inserted {', '.join(map(_name, add))}: {edit.where(places)}", held, places, added=new)


def _untapered(edit: Edit, parts: Sequence[Target]) -> list[Take]:
    """Return the parts. A stretch of time fades only at the ends of the whole, since it may continue its neighbour."""
    takes = []
    for number, part in enumerate(parts):
        within = edit.locator.within(part)
        if part.content or part.channel or len(spans := within.spans(part.local)) > 1:
            takes.append(material(edit, part, beside_input=False))
            continue
        opens = number == 0 and spans[0].start > 0
        closes = number == len(parts) - 1 and spans[0].end < within.take.clip.frames
        takes.append(edit.drawing_on(part, splice.tapered(within.take[spans[0]], opens, closes), beside_input=False))
    return takes


def laid_over(edit: Edit, layers: Sequence[tuple[int, Take]], summary: str) -> Result:
    spans = [Span(start, start + layer.clip.frames) for start, layer in layers]
    base = edit.lengthened(max(span.end for span in spans))
    take = splice.overlaid(base, layers)
    audible = partial(measured.layers_heard, base.clip, [(start, layer.clip) for start, layer in layers])
    result = Result(take, f"{summary}: {edit.where(spans)}", [audible], union(spans))
    heard = hull(spans)
    layer = Layer(heard.start, take.clip[heard] - base.clip[heard])
    return replace(result, added=layers[0][1], layers=edit.layers(layers, layer))


def _name(target: Target) -> str:
    return target.input or target.step or "a part"
