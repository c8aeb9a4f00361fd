"""Make what a musician practises with: a loop with a count-in and a click, or a mix of stems."""

from collections.abc import Sequence
from functools import partial, reduce
from itertools import accumulate
from operator import add
from typing import Annotated

import numpy as np
from pydantic import Field

from tools.audio import amounts, measures, splice
from tools.audio.clip import Clip, Samples
from tools.audio.levels import amplified, db_to_gain, matched
from tools.audio.spans import Span, hull, intersection
from tools.audio.stretch import stretched, stretched_in_sections
from tools.audio.take import Take
from tools.checks import measured
from tools.checks import practice as checks
from tools.checks.microphones import holds_all
from tools.edit import Edit
from tools.errors import ToolError
from tools.music import rhythm
from tools.registry import tool
from tools.result import Claim, Result
from tools.scene.target import Target
from tools.scene.workspace import Layer
from tools.sources.targeting import material

Percent = Annotated[float, Field(ge=25, le=200)]
STEP_PERCENT, STEADY_BEATS = 10, 13
AROUND_S, EARLY_S = 10, 0.04  # The beat is tracked around the passage too, and may come this much before its start.
CLICK_S, CLICK_HZ, CLICK_DB = 0.04, 1500, 10  # It peaks this far over the level of the music.
FINEST_UP_TO_S = 60


@tool(
    {
        "Count me in, and play it twice at 80% with a click": {
            "count_in": 4,
            "click": True,
            "times": 2,
            "speed_percent": 80,
        }
    },
    by_time=True,
)
def practice(
    edit: Edit,
    target: Target | None = None,
    count_in: Annotated[int, Field(ge=0, le=32, description="Count in this many beats")] = 0,
    click: Annotated[bool, Field(description="Play a click on every beat")] = False,
    speed_percent: Annotated[Percent, Field(description="Begin at this speed")] = 100,
    to_percent: Annotated[Percent | None, Field(description="Reach this speed in the last pass")] = None,
    times: Annotated[int | None, Field(ge=1, le=100, description="Play it this many times")] = None,
    bpm: Annotated[amounts.Tempo | None, Field(description="The music's tempo, if it is counted otherwise")] = None,
) -> Result:
    """Make a practice track of a passage: a count-in, a click in tempo, and a loop at a stated or rising speed.

    Only the target is kept. Without times, the speed rises in steps of about 10%.
    """
    clip, span, last = edit.clip, hull(edit.spans(target)), to_percent or speed_percent
    times = times or 1 + int(np.ceil(abs(last - speed_percent) / STEP_PERCENT))
    if times == 1 and last != speed_percent:
        raise ToolError("the speed changes from one pass to the next, so it needs two passes or more")
    if not (count_in or click or times > 1 or last != 100):
        raise ToolError("practice needs count_in, click, times or a speed")
    speeds = (np.linspace(speed_percent, last, times) / 100) ** edit.scale
    lengths = [max(1, round(span.frames / speed)) for speed in speeds]
    beats, period = _beats(clip, span, bpm) if count_in or click else (np.zeros(0), 0.0)
    counted = [(beats[0] - number * period) / speeds[0] for number in range(count_in, 0, -1)]
    lead = max(0, clip.to_frames(EARLY_S) - round(counted[0])) if counted else 0
    *starts, frames = accumulate(lengths, initial=lead)
    edit.allow(frames)

    stretch = stretched if span.frames <= clip.to_frames(FINEST_UP_TO_S) else stretched_in_sections
    passes = {length: stretch(clip[span], length) for length in set(lengths)}
    takes = [edit.take[span].becoming(passes[length]) for length in lengths]
    takes = [take.copied(f"{edit.step_id}.{number}") if number else take for number, take in enumerate(takes)]
    music = splice.join([edit.made(clip.silence(lead)), splice.tapered(splice.join(takes))])
    places = [Span(start, start + length) for start, length in zip(starts, lengths, strict=True)]
    claims: list[Claim] = [measured.lasts(frames / clip.rate_hz), partial(checks.passes, clip[span], places)]
    moments = [lead + at for at in counted]
    moments += [start + beat / speed for start, speed in zip(starts, speeds, strict=True) for beat in beats if click]
    take = music
    if moments:
        clicks = _clicks(music.clip, moments, measures.active_level_db(clip[span]))
        take = splice.overlaid(music, [(0, edit.made(clicks, 1))])
        claims = [claims[0], lambda output: checks.passes(clip[span], places, output.fitted(frames) - clicks)]
        claims += [partial(checks.clicks, music.clip, clicks), lambda _: checks.on_the_beat(clip[span], beats, period)]
    pace = f"{100 * speeds[0]:.0f}%" + (f" to {100 * speeds[-1]:.0f}%" if to_percent else "")
    tempo = f", counted at {60 * clip.rate_hz / period:.0f} BPM" if period else ""
    return Result(take, f"played {edit.where([span])} {times} time(s) at {pace} speed{tempo}", claims)


@tool(
    {"Mix these stems, the first to the left": {"tracks": [{"input": "audio1"}, {"input": "audio2"}], "pan": [-1, 0]}},
    combines=True,
)
def mix_stems(
    edit: Edit,
    tracks: Annotated[list[Target], Field(min_length=2, max_length=32)],
    pan: Annotated[list[Annotated[float, Field(ge=-1, le=1)]] | None, Field(description="-1 is left, 1 right")] = None,
    db: Annotated[list[Annotated[float, Field(ge=-60, le=30)]] | None, Field(description="Change each level")] = None,
) -> Result:
    """Mix stems that start together to stereo, each at its own position and level.

    pan and db have a value for each of the tracks. A pan runs from -1, which is left, to 1.
    """
    if any(values is not None and len(values) != len(tracks) for values in (pan, db)):
        raise ToolError(f"there are {len(tracks)} stems, so pan and db each take {len(tracks)} values")
    takes = [material(edit, track, beside_input=False) for track in tracks]
    if any(take.clip.channels > 2 for take in takes):
        raise ToolError("only mono and stereo stems can be panned")
    rate_hz = max(take.clip.rate_hz for take in takes)
    takes = [take.converted(rate_hz, 2) for take in takes]
    frames, stems, claims = max(take.clip.frames for take in takes), [], list[Claim]()
    for track, take, position, gain_db in zip(
        tracks, takes, pan or [0] * len(takes), db or [0] * len(takes), strict=True
    ):
        position, gain_db = float(np.clip(position * edit.scale, -1, 1)), gain_db * edit.scale
        stems.append(amplified(_panned(take.clip, position), gain_db).fitted(frames))
        claims.append(partial(checks.placed, track.described, take.clip, stems[-1], position, gain_db))
    mix = reduce(add, stems)
    result = Result(
        Take(mix, tuple(piece for take in takes for piece in take.pieces)).touched(),
        f"mixed {len(stems)} stems",
        [partial(holds_all, mix), *claims],
        added=takes[-1].becoming(stems[-1]),
        layers={track.input: Layer(0, stem) for track, stem in zip(tracks, stems, strict=True) if track.input},
    )
    is_unheard = edit.context.mono_export and any(pan or [])
    return result.doubting("balance", "the submission is mono, so panning cannot be heard") if is_unheard else result


def _beats(clip: Clip, span: Span, bpm: float | None) -> tuple[Samples, float]:
    """Return the beats of the passage, in frames from its start, and the frames between two."""
    from scipy.signal import savgol_filter

    around = span.widened(clip.to_frames(AROUND_S), clip.frames)
    if pulse := rhythm.pulse(clip[around]):
        # A tracker follows every early or late note, and a click should follow only the tempo.
        steady_s = savgol_filter(pulse.beats_s, min(STEADY_BEATS, len(pulse.beats_s)), 1)
        beats, found_bpm = steady_s * clip.rate_hz + around.start - span.start, pulse.tempo_bpm
    elif bpm:
        beats, found_bpm = np.array([float(measures.onset(clip[span]))]), 0
    else:
        raise ToolError("no beat is heard, so the tempo has to be given as bpm")
    bpm, early = bpm or found_bpm, clip.to_frames(EARLY_S)
    if step := next((step for step in (0.5, 1, 2) if abs(found_bpm / step / bpm - 1) < 0.05), None):
        beats, bpm = np.interp(np.arange(0, len(beats) - 0.75, step), np.arange(len(beats)), beats), found_bpm / step
    else:
        beats = np.arange(beats[np.argmax(beats >= -early)], span.frames, 60 * clip.rate_hz / bpm)
    if not len(beats := beats[(beats >= -early) & (beats < span.frames - early)]):
        raise ToolError("no beat falls in that passage")
    return np.maximum(0, beats), 60 * clip.rate_hz / bpm


def _clicks(like: Clip, moments: Sequence[float], music_db: float) -> Clip:
    time_s = np.arange(like.to_frames(CLICK_S)) / like.rate_hz
    wave = (
        np.sin(2 * np.pi * CLICK_HZ * time_s) * (1 - time_s / CLICK_S) ** 3 * min(0.5, db_to_gain(music_db + CLICK_DB))
    )
    spans = [Span(round(at), round(at) + len(wave)) for at in moments]

    def block(span: Span) -> Samples:
        samples = np.zeros((like.channels, span.frames), np.float32)
        for own in (each for each in spans if each.end > span.start and each.start < span.end):
            (part,) = intersection([own], [span])
            samples[:, slice(*part.shifted(-span.start))] += wave[slice(*part.shifted(-own.start))]
        return samples

    return like.remade(block)


def _panned(clip: Clip, position: float) -> Clip:
    """Move the far channel over to the near one, so that nothing of a stereo stem is lost, and keep the level."""
    if not position:
        return clip
    angle = abs(position) * np.pi / 2
    to_left = np.array([[1, np.sin(angle)], [0, np.cos(angle)]], np.float32)
    shares = to_left if position < 0 else to_left[::-1, ::-1]
    return matched(clip.remade(lambda span: shares @ clip[span].samples), clip)
