"""These tools change speed and pitch independently of each other."""

from typing import Annotated, Literal

from pydantic import Field

from tools.audio import amounts, splice
from tools.audio.clip import Clip
from tools.audio.spans import Span, union
from tools.audio.stretch import stretched
from tools.audio.take import Take
from tools.checks import measured
from tools.edit import STRENGTHS, Edit, Strength
from tools.errors import ToolError
from tools.music import rhythm
from tools.registry import tool
from tools.result import Check, Comparison, Result
from tools.scene import music
from tools.scene.target import Target
from tools.sources.targeting import material

FASTEST = 10


@tool({"Pick up the pace": {"change": "faster"}})
def speed(
    edit: Edit,
    change: Literal["faster", "slower"],
    factor: Annotated[float, Field(gt=0, le=FASTEST)] | None = None,
    percent: Annotated[float, Field(ge=0, le=900)] | None = None,
    to_percent: Annotated[float, Field(gt=0, le=1000)] | None = None,
    from_bpm: amounts.Tempo | None = None,
    to_bpm: amounts.Tempo | None = None,
    strength: Strength | None = None,
    target: Target | None = None,
    around: Literal["shift", "keep"] = "shift",
) -> Result:
    """Make faster or slower (tempo, pace).

    The amount is factor, percent (by), to_percent, to_bpm, or strength. Without from_bpm, the tempo is measured. What
    follows shifts, unless around is keep.
    """
    faster = change == "faster"
    if is_measured := bool(to_bpm and not from_bpm):
        from_bpm = music.tempo_bpm(edit.clip.gathered(union(edit.spans(target))))
    factor = amounts.speed_factor(faster, factor, percent, to_percent, (from_bpm, to_bpm))
    if factor is None:
        factor = edit.defaults.speed_factor ** (STRENGTHS[strength] * (1 if faster else -1))
    result = _at_speed(edit, union(edit.spans(target)), max(factor, 0) ** edit.scale, around)
    if is_measured and not 2 / 3 <= factor <= 1.5:
        return result.doubting("tempo", f"it was taken to be at {from_bpm:.0f} BPM, which may be half or double")
    return result


@tool({"Retime audio2 so it lasts as long as audio1": {"like": {"input": "audio1"}, "on": "audio2"}})
def fit_duration(
    edit: Edit,
    length_s: Annotated[float, Field(gt=0, le=86400)] | None = None,
    like: Target | None = None,
    target: Target | None = None,
) -> Result:
    """Change the speed to reach a given duration, or to match another clip's length.

    like is the clip whose length is copied; on is the clip that changes.
    """
    if not (length_s := material(edit, like).clip.duration_s if like else length_s):
        raise ToolError("fit_duration needs length_s or like")
    spans = union(edit.spans(target))
    return _at_speed(edit, spans, sum(span.frames for span in spans) / edit.clip.rate_hz / length_s, "shift")


def _at_speed(edit: Edit, spans: list[Span], factor: float, around: str) -> Result:
    if not 1 / FASTEST <= factor <= FASTEST:
        raise ToolError(f"a speed of {factor:.3g}x is outside {1 / FASTEST:g}x to {FASTEST}x")
    lengths = {span: max(1, round(span.frames / factor)) for span in spans}
    shifted_frames = edit.clip.frames + sum(frames - span.frames for span, frames in lengths.items())
    edit.allow(shifted_frames)
    clips = Clip.spooled(stretched(edit.clip[span], frames) for span, frames in lengths.items())
    new = {span: edit.take[span].becoming(clip) for span, clip in zip(lengths, clips, strict=True)}
    if all(span.frames == frames for span, frames in lengths.items()):
        take, places = edit.take, spans
    elif around == "shift":
        take, places = splice.replaced(edit.take, list(new.items()))
    else:
        take, places = _in_place(edit, new)

    def same_pitch(output: Clip) -> Check:
        return _moved_by(0)(edit.clip.gathered(spans), output.gathered(places))

    frames = shifted_frames if around == "shift" else max(edit.clip.frames, places[-1].end)
    summary = f"speed {factor:.3g}x: {edit.where(spans)}"
    return Result(take, summary, [measured.lasts(frames / edit.clip.rate_hz), same_pitch], places)


def _moved_by(semitones: float) -> Comparison:
    return measured.keeping_place(lambda before, after: measured.pitch_moved(before, after, semitones))


def _in_place(edit: Edit, new: dict[Span, Take]) -> tuple[Take, list[Span]]:
    """Start each retimed part where it started before.

    Ambience fills the gap after a shorter part, and a longer part overlaps what follows.
    """
    places = [Span(span.start, span.start + take.clip.frames) for span, take in new.items()]
    beds = [(span, edit.made(edit.ambience(span, span.frames), n + 1)) for n, span in enumerate(new)]
    emptied, _ = splice.replaced(edit.lengthened(places[-1].end), beds)
    return splice.overlaid(emptied, [(span.start, splice.tapered(take)) for span, take in new.items()]), places


@tool({"Transpose it down 5 semitones": {"change": "lower", "semitones": 5}})
def pitch(
    edit: Edit,
    change: Literal["higher", "lower"],
    semitones: Annotated[float, Field(ge=-36, le=36)] | None = None,
    octaves: Annotated[float, Field(ge=0, le=3)] | None = None,
    interval: amounts.Interval | None = None,
    from_key: amounts.Note | None = None,
    to_key: amounts.Note | None = None,
    strength: Strength | None = None,
    formants: Literal["kept", "moved"] = "kept",
    target: Target | None = None,
) -> Result:
    """Make the pitch or key higher or lower (semitones, octaves).

    Moving the formants also changes how large the source sounds. With to_key alone, the key is measured, and the
    music takes the shorter way there.
    """
    is_plain = True
    if to_key and not from_key:
        heard = edit.mix.gathered(union(edit.spans(target)))
        moved, is_plain = music.semitones_to(heard, to_key), rhythm.has_plain_key(heard)
        if not moved:
            raise ToolError(f"it is already in {to_key}")
        change, semitones, octaves, interval, to_key = "higher" if moved > 0 else "lower", moved, None, None, None
    stated = amounts.shift_semitones(change == "higher", semitones, octaves, interval, (from_key, to_key))
    size = edit.amount(stated, edit.defaults.pitch_semitones, strength)
    size = min(36, size if stated is not None else max(1, round(size)))  # whole semitones keep music in tune
    shift = size if change == "higher" else -size
    result = edit.process(
        edit.spans(target),
        lambda clip: stretched(clip, clip.frames, shift, formants == "kept"),
        _moved_by(shift),
        f"pitch {shift:+g} semitones",
    )
    return result if is_plain else result.doubting("key", "a key on another note fits the music almost as well")
