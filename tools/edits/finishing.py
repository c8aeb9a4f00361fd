"""Finish a spoken recording: mend its faults, level its voices, or do all that publishing needs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Annotated

import numpy as np
from pydantic import Field

from tools.audio import bed, blemishes, hum, loudness, measures, mending, splice
from tools.audio.clip import Clip, Lazy, Samples
from tools.audio.levels import amplified, db_to_gain, drawn
from tools.audio.spans import Span, complement, intersection, touching
from tools.audio.take import Take
from tools.backends.capabilities import VOICE_DETECTOR
from tools.checks import finish, measured
from tools.edit import Edit
from tools.edits.cutting import long_pauses
from tools.edits.dynamics import promised
from tools.errors import ToolError
from tools.registry import tool
from tools.result import Check, Claim, Result
from tools.scene import faults, pauses
from tools.scene.faults import Fault
from tools.scene.scene import Scene

HISS_DB, BREATH_DB, SIBILANT_DB = 18, 18, 8
MOST_GAIN_DB = 24
NATURAL_DB = 3  # A phrase may differ by this much from its speaker's level, as part of how they talk.
LONG_PAUSE_S = 0.8


@tool({"There's a buzz from the power supply": {"fault": "hum"}}, needs=(VOICE_DETECTOR,))
def clean(edit: Edit, fault: Fault) -> Result:
    """Take one fault out of speech.

    Retakes include false starts. A filler or retake that cannot be cut cleanly is left.
    """
    scene = edit.scene
    if not finish.is_there(scene, fault):
        raise ToolError(f"no {fault} found. For other noise use denoise, and for a named sound remove")
    if fault in faults.SPOKEN:
        return _without_words(edit, scene, fault)
    take = _mended(edit, edit.take, scene, fault)

    def fell(output: Clip) -> Check:
        return finish.cleaned(scene, fault, finish.in_place(edit.clip, output), output)

    def speech_holds(output: Clip) -> Check:
        moved_db = finish.speech_gain_db(scene, finish.in_place(edit.clip, output))
        return Check(name="speech level", passed=abs(moved_db) <= 1, evidence=f"speech moved by {moved_db:+.1f} dB")

    def speech_stays(output: Clip) -> Check:
        return measured.follows(edit.clip.gathered(scene.speech), output.gathered(scene.speech))

    claims = [fell, *([speech_holds, speech_stays] if pauses.speech_of(scene) else [])]
    return Result(take, f"took out the {fault}: {edit.where(take.footprint)}", claims)


@tool({"The guest is much fainter than the host": {}}, needs=(VOICE_DETECTOR,))
def level_voices(edit: Edit) -> Result:
    """Make all speakers equally loud."""
    scene = edit.scene
    if len(pauses.voices(scene)) < 2:
        raise ToolError("there are no two voices or phrases to level")
    take = splice.overwritten(edit.take, [(edit.clip.whole, _levelled(edit.clip, scene))])
    return Result(take, "levelled the voices", [*_level_claims(scene, edit.clip), partial(measured.follows, edit.clip)])


@tool({"Master this episode for release": {}}, needs=(VOICE_DETECTOR,))
def polish(
    edit: Edit,
    standard: loudness.Standard = "podcast",
    lufs: Annotated[float, Field(ge=-70, le=0)] | None = None,
) -> Result:
    """Make speech ready to publish: hum, hiss, long pauses, levels and loudness at once."""
    scene, take, done, claims = edit.scene, edit.take, [], list[Claim]()
    if not scene.speech:
        raise ToolError("nobody speaks; for music use normalise")
    steady: tuple[Fault, ...] = ("dc offset", "hum", "hiss")
    for fault in steady:
        if finish.is_there(scene, fault):
            take = _mended(edit, take, scene, fault)
            done.append(f"took out the {fault}")
            claims.append(_settled(finish.cleaned(scene, fault, finish.in_place(edit.clip, take.clip), take.clip)))
    if len(pauses.voices(scene)) > 1:
        take = splice.overwritten(take, [(take.clip.whole, _levelled(take.clip, scene))])
        done.append("levelled the voices")
        claims += map(_settled, finish.levelled(scene, finish.in_place(edit.clip, take.clip)))
    if gone := long_pauses(edit, LONG_PAUSE_S):
        take = splice.kept(take, complement(gone, edit.clip.frames))
        done.append("shortened a pause" if len(gone) == 1 else f"shortened {len(gone)} pauses")
    promise = promised(edit, standard, lufs, None)
    claims.append(partial(measured.follows, edit.clip.gathered(complement(gone, edit.clip.frames))))
    take = replace(take, clip=loudness.brought_to(take.clip, promise)).touched()
    claims.append(lambda output: finish.keeps(output, promise))
    level, unit = promise.measured(take.clip)
    return Result(take, ", ".join([*done, f"brought it to {level:.1f} {unit}"]), claims, promise=promise)


def _settled(check: Check) -> Claim:
    """Wrap a check that was made between two stages, since the later ones change the levels that it compares."""
    return lambda _: check


def _level_claims(scene: Scene, before: Clip) -> list[Claim]:
    def claim(output: Clip) -> Check:
        checks = finish.levelled(scene, finish.in_place(before, output))
        return next((check for check in checks if not check.passed), checks[0])

    return [claim]


def _mended(edit: Edit, take: Take, scene: Scene, fault: Fault) -> Take:
    clip = take.clip

    def lowered(part: Clip, unwanted: Clip, db: float) -> Clip:
        return part - unwanted.scaled(1 - db_to_gain(-db * edit.scale))

    match fault:
        case "dc offset":
            new = measures.centred(clip)
        case "hum":
            found = hum.find(scene.clip)
            assert found
            # The hum's phase jumps at every earlier cut, so each piece is followed by itself.
            edges = sorted({0, clip.frames, *(edge for piece in edit.locator.take.pieces for edge in piece.span)})
            waves = Clip.spooled(hum.waveform(clip[Span(*each)], found) for each in pairwise(edges))
            new = clip - splice.join([Take.of(wave, str(number)) for number, wave in enumerate(waves)]).clip
        case "hiss":
            new = lowered(clip, clip - bed.foreground(clip), HISS_DB)
        case "clicks":
            return splice.overwritten(take, [(s, mending.bridged(clip, s)) for s in faults.spans(scene, fault)], 0)
        case "sibilance":
            spans = faults.spans(scene, fault)
            return splice.overwritten(
                take, ((s, lowered(clip[s], blemishes.highs(clip[s]), SIBILANT_DB)) for s in spans)
            )
        case _:
            # The room tone is made up again, or each breath would leave a hole in it.
            softer = ((span, amplified(clip[span], -BREATH_DB * edit.scale)) for span in faults.spans(scene, fault))
            filled = ((span, own + edit.ambience(span, span.frames)) for span, own in softer)
            return splice.overwritten(take, filled)
    return splice.overwritten(take, [(clip.whole, new)])


def _without_words(edit: Edit, scene: Scene, fault: Fault) -> Result:
    found = faults.spans(scene, fault)
    spoken_over = set() if edit.defaults.keep_timeline else set(touching(found, edit.busy_elsewhere))
    gone = [span for span in found if faults.cuts_cleanly(scene, span) and span not in spoken_over]
    left = [span for span in found if span not in gone]
    skipped = f"left {edit.where(left)}, which cannot be cut cleanly"
    if not gone:
        raise ToolError(skipped)
    if edit.defaults.keep_timeline:
        take = splice.overwritten(edit.take, [(span, edit.ambience(span, span.frames)) for span in gone])
        claims = [measured.holds([(span.start, edit.clip[span]) for span in complement(gone, edit.clip.frames)])]
    else:
        kept = complement(gone, edit.clip.frames)
        take, claims = splice.kept(edit.take, kept), measured.in_turn([edit.clip[span] for span in kept])
    result = Result(take, f"took out {fault}: {edit.where(gone)}", claims, erased=gone)
    result = replace(result, removed=splice.isolated(edit.take, gone))
    return result.doubting("all cut", skipped) if left else result


def _levelled(clip: Clip, scene: Scene) -> Clip:
    """Give each phrase a gain that acts only on what rises above the bed, so that the bed stays as it is."""
    groups, voice = pauses.voices(scene), bed.foreground(clip)
    gains_db = {span: 0.0 for own in groups for span in own}
    usual = [measures.active_level_db(clip.gathered(own)) for own in groups]
    wanted_db = float(np.mean(usual))
    for own, usual_db in zip(groups, usual, strict=True):
        for span in own:
            if span.frames >= clip.to_frames(pauses.PHRASE_S):
                off_db = measures.active_level_db(clip[span]) - usual_db
                gains_db[span] = float(np.clip(off_db, -NATURAL_DB, NATURAL_DB) - off_db)
    # A phrase's soft edges take its gain too, and the gain moves on in the pause after them.
    reach, spans = clip.to_frames(0.08), sorted(gains_db)
    borders = [0, *((one.end + other.start) // 2 for one, other in pairwise(spans)), clip.frames]
    rooms = [Span(start + 1, max(start + 2, end - 1)) for start, end in pairwise(borders)]
    ramps = [min(clip.to_frames(0.01), room.frames // 4) for room in rooms]
    held = [
        intersection([span.widened(reach, clip.frames)], [Span(room.start + ramp, room.end - ramp)])[0]
        for span, room, ramp in zip(spans, rooms, ramps, strict=True)
    ]
    for _ in range(3):
        for own in groups:
            lifts = [db_to_gain(gains_db[span]) - 1 for span in own]
            missing_db = wanted_db - measures.active_level_db(_lifted(clip, voice, own, lifts))
            gains_db |= {s: float(np.clip(gains_db[s] + missing_db, -MOST_GAIN_DB, MOST_GAIN_DB)) for s in own}
    gains = np.repeat([db_to_gain(gains_db[span]) - 1 for span in spans], 2)
    return clip + drawn(voice, list(zip(np.ravel(held), gains, strict=True)))


def _lifted(clip: Clip, voice: Clip, spans: Sequence[Span], lifts: Sequence[float]) -> Clip:
    """Join the spans, each with that much more of the voice. They are worked out as they are read."""

    def lifted(span: Span, lift: float) -> Clip:
        def read(part: Span) -> Samples:
            return clip[part].samples + lift * voice[part].samples

        return Lazy(read, clip.channels, span.frames, clip.rate_hz, span.start)

    return Clip.joined(list(map(lifted, spans, lifts)))
