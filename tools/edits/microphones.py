"""Bring together what several microphones recorded of the same event."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import add as summed
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from tools.audio import alignment, bands, bleed, measures, splice, timemap
from tools.audio.alignment import Clock
from tools.audio.clip import Clip
from tools.audio.levels import db_to_gain, drawn
from tools.audio.spans import Span, hull, intersection
from tools.audio.take import Take
from tools.checks import measured, microphones
from tools.edit import Edit
from tools.errors import ToolError
from tools.media.extras import Extras, OutputFile
from tools.media.timeline import Chapter, Timeline
from tools.registry import tool
from tools.result import Check, Claim, Result
from tools.scene.target import Target, Text
from tools.scene.tracked import REMADE, layer_of
from tools.scene.workspace import Layer
from tools.sources.targeting import material

MOST_TRACKS, MOST_GAIN_DB = 16, 24
SPARE_DB = 6  # The gate goes this much deeper than asked, since it has to open a little before and after each word.
GATE_S, SHORTEST_TURN_S, HANDOVER_S = 0.02, 0.15, 0.05
ONE, TWO = {"input": "audio1"}, {"input": "audio2"}


class Placed(NamedTuple):
    """A recording at the rate of a timeline, on which it begins at `start`."""

    take: Take
    start: int = 0
    clock: Clock | None = None  # if it was lined up by its sound

    @property
    def span(self) -> Span:
        return self.take.clip.whole.shifted(self.start)


@tool({"Mix the host's and the guest's microphones": {"tracks": [ONE, TWO]}}, combines=True)
def mix_microphones(
    edit: Edit,
    tracks: Annotated[list[Target], Field(min_length=2, max_length=MOST_TRACKS)] | None = None,
    names: Annotated[list[Text] | None, Field(description="Name the speakers, in the order of the tracks")] = None,
    bleed_db: Annotated[float, Field(ge=0, le=60, description="Turn the bleed down this far; 0 leaves it")] = 20,
    line_up: Annotated[bool, Field(description="Line up separate files by their sound")] = True,
    level: Annotated[bool, Field(description="Make the speakers equally loud")] = True,
    keep_tracks: Annotated[bool, Field(description="Write a file for each speaker too")] = False,
) -> Result:
    """Mix a microphone for each speaker: lined up, without bleed, and equally loud.

    Without tracks, the microphones are the audio tracks of the file, or else its channels.
    """
    placed = _files(edit, tracks, line_up) if tracks else _within_the_file(edit)
    names = names or [f"Microphone {number}" for number in range(1, len(placed) + 1)]
    if len({name.casefold() for name in names}) != len(names) or len(names) != len(placed):
        raise ToolError(f"there are {len(placed)} microphones, so give {len(placed)} different names")
    whole = hull(each.span for each in placed)
    placed = [each._replace(start=each.start - whole.start) for each in placed]
    edit.allow(whole.frames, placed[0].take.clip)
    raw = [alignment.shifted(each.take.clip, each.start, whole.frames) for each in placed]

    hop, powers = bands.hop_of(raw[0]), [bands.powers(clip) for clip in raw]
    shared = Span(max(each.start for each in placed) // hop, -(-min(each.span.end for each in placed) // hop))
    if shared.frames <= 0:
        raise ToolError("the microphones were never all recording at once")
    leading = bleed.leaders(bands.in_db(np.array([power.sum(0) for power in powers])), shared)
    voices_db = microphones.voice_levels_db([measures.envelope_db(clip, bands.HOP_S) for clip in raw], leading)
    if not voices_db and not tracks:
        raise ToolError("no track or channel has a speaker of its own, so they are not separate microphones")
    spoken = bleed.speech(powers, leading) if voices_db else [[] for _ in raw]
    wanted_db, depth_db = np.mean([*voices_db.values()] or 0), (bleed_db and bleed_db + SPARE_DB) * edit.scale
    cleaned = []
    for number, clip in enumerate(raw):
        gain_db = np.clip(wanted_db - voices_db.get(number, wanted_db), -MOST_GAIN_DB, MOST_GAIN_DB) * level
        closed = [Span(start * hop, end * hop) for start, end in bleed.only_others(spoken, number, len(leading))]
        cleaned.append(_gated(clip, closed, gain_db, depth_db))

    mix = reduce(summed, cleaned)
    claims: list[Claim] = [partial(microphones.holds_all, mix)]
    for number, (name, each) in enumerate(zip(names, placed, strict=True)):
        own = (name, raw[number], cleaned[number], number, leading, bleed_db * edit.scale)
        claims += [partial(_gate_holds, *own)] if voices_db else []
        claims += [partial(_in_line, name, each, placed[0], cleaned[number], cleaned[0])] if each.clock else []
    claims += [partial(microphones.equally_loud, leading, len(raw))] if level and voices_db else []
    pieces = tuple(piece for each in placed for piece in timemap.shifted(each.take.pieces, each.start))
    files = [OutputFile(name, clip=clip, tags={"artist": name}) for name, clip in zip(names, cleaned, strict=True)]
    turns = _turns([names[n] for n in voices_db], [spoken[n] for n in voices_db], hop / mix.rate_hz)
    layers = {layer_of(name): Layer(0, clip) for name, clip in zip(names, cleaned, strict=True)}
    layers |= {own.input: Layer(0, clip) for own, clip in zip(tracks or [], cleaned, strict=False) if own.input}
    result = Result(
        Take(mix, pieces).touched() if tracks else _remade(edit, mix),
        f"mixed {', '.join(_described(name, each) for name, each in zip(names, placed, strict=True))}",
        claims,
        added=edit.made(cleaned[-1]),
        layers=layers,
        extras=Extras(files=tuple(files) if keep_tracks else (), turns=turns),
    )
    if apart := [
        name for name, each in zip(names[1:], placed[1:], strict=True) if tracks and line_up and not each.clock
    ]:
        reason = f"{apart[0]} shares no sound with {names[0]}, so they were taken to start together"
        result = result.doubting("lined up", reason)
    if not voices_db and (level or bleed_db):
        return result.doubting("voices", "no microphone has a speaker of its own, so the bleed and the levels stay")
    return result


@tool({"Put the lavalier under the camera's picture": {"add": TWO, "on": "audio1"}}, combines=True)
def sync_sound(
    edit: Edit,
    add: Target | None = None,
    offset_s: Annotated[float, Field(ge=-60, le=60, description="Delay the sound, or if negative advance it")] = 0,
) -> Result:
    """Put a separate recording in step under a film, or move the sound against the picture (lip sync).

    add takes the place of the sound of on, and is lined up by it. A positive offset_s makes the sound later.
    """
    if not add and not offset_s:
        raise ToolError("sync_sound needs a recording to add, or offset_s")
    if add and add.input == edit.locator.track:
        raise ToolError("add is the separate recording, and on must be the film")
    take, claims, done = edit.take, list[Claim](), []
    if add:
        take, lavalier = _under(edit, material(edit, add))
        done.append(f"put in {_described(add.described, lavalier)}")
    synced, late = take.clip, take.clip.to_frames(offset_s * edit.scale)
    if abs(late) >= synced.frames:
        raise ToolError(f"the sound lasts only {synced.duration_s:.2f} s")
    if late:
        kept = intersection([synced.whole.shifted(-late)], [synced.whole])
        moved = alignment.shifted(splice.kept(take, kept).clip, max(0, late), synced.frames)
        take = replace(take, clip=moved, pieces=take.pieces + _remade(edit, moved).pieces[1:]).touched()
        claims.append(measured.holds([(max(0, late), synced[kept[0]])]))
        done.append(f"made the sound {abs(late) / synced.rate_hz:.3g} s {'later' if late > 0 else 'earlier'}")
    if add:
        own, camera = lavalier.span, edit.clip.converted(synced.rate_hz, 1)
        claims.append(measured.holds([(own.start + late, lavalier.take.clip)], HANDOVER_S + abs(late) / synced.rate_hz))
        claims.append(lambda _: microphones.in_line(add.described, synced[own], camera[own]))
    return Result(take, ", and ".join(done), [measured.lasts(edit.clip.duration_s), *claims])


def _files(edit: Edit, tracks: Sequence[Target], line_up: bool) -> list[Placed]:
    if len({track.model_dump_json() for track in tracks}) < len(tracks):
        raise ToolError("a microphone is listed twice")
    first, *others = takes = [material(edit, track, beside_input=False) for track in tracks]
    form = max(take.clip.rate_hz for take in takes), max(take.clip.channels for take in takes)
    clocks = [alignment.clock_of(take.clip, first.clip) if line_up else None for take in others]
    return [_placed(take, clock, *form) for take, clock in zip(takes, [None, *clocks], strict=True)]


def _within_the_file(edit: Edit) -> list[Placed]:
    """Return the file's tracks, or else its channels, which share a clock."""
    locator, clip = edit.locator, edit.clip
    source = locator.workspace.originals.get(locator.track)
    timeline = source and Timeline(locator.take, locator.track, source.clip.duration_s)
    others = [timeline.followed_by(each) for each in edit.context.other_tracks(locator.track)] if timeline else []
    clips = [clip, *others] if others else [clip.channel(number) for number in range(clip.channels)]
    if not 2 <= len(clips) <= MOST_TRACKS:
        raise ToolError(f"give 2 to {MOST_TRACKS} microphones, as files, tracks or channels; this has {len(clips)}")
    channels = max(each.channels for each in clips)
    return [Placed(Take(each.converted(clip.rate_hz, channels).fitted(clip.frames), ())) for each in clips]


def _placed(take: Take, clock: Clock | None, rate_hz: int, channels: int) -> Placed:
    offset_s, drift = clock or Clock()
    clip = alignment.without_drift(take.clip, drift, rate_hz).converted(rate_hz, channels)
    return Placed(take.becoming(clip), clip.to_frames(offset_s), clock)


def _under(edit: Edit, recording: Take) -> tuple[Take, Placed]:
    """Return the input with the recording in its place, as far as that reaches, and the part that is used."""
    if not (clock := alignment.clock_of(recording.clip, edit.clip)):
        raise ToolError("the two recordings share no sound by which to line them up")
    form = max(edit.clip.rate_hz, recording.clip.rate_hz), max(edit.clip.channels, recording.clip.channels)
    base, whole = edit.take.converted(*form), _placed(recording, clock, *form)
    (span,) = intersection([whole.span], [base.clip.whole])
    used = whole.take[span.shifted(-whole.start)]
    take = splice.overwritten(base, [(span, used.clip)], HANDOVER_S)
    return replace(take, pieces=take.pieces + timemap.shifted(used.pieces, span.start)), Placed(used, span.start, clock)


def _remade(edit: Edit, clip: Clip) -> Take:
    """Return other sound on the input's timeline, which the picture goes on following."""
    pieces = edit.take.becoming(clip).pieces + Take.of(clip, f"{edit.step_id}{REMADE}").pieces
    return Take(clip, pieces).touched()


def _gated(clip: Clip, closed: Sequence[Span], gain_db: float, depth_db: float) -> Clip:
    high, low, ramp = db_to_gain(gain_db), db_to_gain(gain_db - depth_db), clip.to_frames(GATE_S)
    points = [(-1, high)]
    for start, end in closed:
        points += [(start, high), (start + ramp, low), (end - ramp, low), (end, high)]
    return drawn(clip, points)


def _gate_holds(name: str, raw: Clip, track: Clip, own: int, leading: bleed.Leaders, bleed_db: float, _: Clip) -> Check:
    checks = microphones.gated(name, raw, track, own, leading, bleed_db)
    return next((check for check in checks if not check.passed), checks[-1])


def _in_line(name: str, own: Placed, first: Placed, track: Clip, reference: Clip, _: Clip) -> Check:
    (both,) = intersection([own.span], [first.span])
    return microphones.in_line(name, track[both], reference[both])


def _turns(names: Sequence[str], spoken: Sequence[Sequence[Span]], hop_s: float) -> tuple[Chapter, ...]:
    turns = (
        Chapter(start * hop_s, end * hop_s, name) for name, own in zip(names, spoken, strict=True) for start, end in own
    )
    return tuple(
        sorted((each for each in turns if each.end_s - each.start_s >= SHORTEST_TURN_S), key=lambda each: each.start_s)
    )


def _described(name: str, placed: Placed) -> str:
    if not placed.clock:
        return name
    offset_s, drift = placed.clock
    side = "later" if offset_s > 0 else "earlier"
    return f"{name} (began {abs(offset_s):.4f} s {side}, drift {0 - 1e6 * drift:+.1f} ppm)"
