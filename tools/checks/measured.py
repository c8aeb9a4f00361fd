"""Several tools share these claims, which need no model."""

from collections.abc import Sequence

import numpy as np

from tools.audio.clip import Clip
from tools.audio.levels import SILENCE_DB, level_db
from tools.audio.measures import active_level_db, envelope_db, likeness, pitch_shift_semitones
from tools.audio.routing import Routing
from tools.audio.spans import Span
from tools.audio.splice import FADE_S
from tools.audio.voicing import pitch_hz
from tools.result import Check, Claim, Comparison

PLAINLY_DB = 3


def lasts(duration_s: float) -> Claim:
    def claim(output: Clip) -> Check:
        evidence = f"it lasts {output.duration_s:.2f} s, and should last {duration_s:.2f} s"
        return Check(name="length", passed=abs(output.duration_s - duration_s) < 0.005, evidence=evidence)

    return claim


def holds(parts: Sequence[tuple[int, Clip]], margin_s: float = FADE_S) -> Claim:
    """Claim that each clip's waveform appears from its start frame on, apart from `margin_s` at either end."""

    def claim(output: Clip) -> Check:
        for start, part in parts:
            part = part.converted(output.rate_hz, output.channels)
            margin = part.to_frames(margin_s)
            core = Span(margin, part.frames - margin)
            if core.frames <= 0:
                continue
            wanted, found = part[core], output[core.shifted(start)].fitted(core.frames)
            if not wanted.equals(found) and likeness(wanted, found) < 0.98:
                return Check(
                    name="order", passed=False, evidence=f"the wrong audio is at {start / output.rate_hz:.2f} s"
                )
        return Check(name="order", passed=True, evidence=f"all {len(parts)} parts are in their places")

    return claim


def in_turn(parts: Sequence[Clip]) -> list[Claim]:
    """Claim that the output is those clips in order, and nothing else."""
    starts = np.cumsum([0, *(part.frames for part in parts)]).tolist()
    return [lasts(starts[-1] / parts[0].rate_hz), holds(list(zip(starts, parts, strict=False)))]


def level_moved(before: Clip, after: Clip, gain_db: float, stated: bool = True) -> Check:
    """Check a change of level. One whose amount was not `stated` need only be plain, and not far too large."""
    if (was_db := level_db(before)) < -90:
        return Check(name="level", passed=None, evidence="the target is silent")
    moved_db = level_db(after) - was_db
    if gain_db < -30:
        passed = moved_db <= max(-29, SILENCE_DB - was_db)
    elif stated:
        passed = abs(moved_db - gain_db) <= 1
    else:
        passed = bool(min(PLAINLY_DB, abs(gain_db) / 2) <= moved_db * np.sign(gain_db) <= abs(gain_db) + PLAINLY_DB)
    evidence = f"the level moved by {moved_db:+.1f} dB of {gain_db:+.1f}"
    return Check(name="level", passed=passed, evidence=evidence, blames="amount")


def silenced(before: Clip, after: Clip) -> Check:
    passed = level_db(after) <= max(level_db(before) - 20, -90)
    return Check(name="muted", passed=passed, evidence=f"the target is at {level_db(after):.0f} dB")


def follows(before: Clip, after: Clip, least: float = 0.85) -> Check:
    """Check that what was loud is still heard in its place, whatever was done to its level, tone and speed."""
    old, new = (envelope_db(clip, 0.05) for clip in (before, after))
    if old.max() < -90:
        return Check(name="still there", passed=None, evidence="the target is silent")
    slip = int(len(old) != len(new))  # Stretching moves a syllable by a little.
    nearby = np.lib.stride_tricks.sliding_window_view(np.pad(new, slip, "edge"), 2 * slip + 1).max(1)
    places = np.flatnonzero(old >= np.percentile(old, 98) - 10) * len(new) // len(old)
    share = float(np.mean(nearby[places] > max(-110.0, float(np.percentile(new, 98)) - 25)))
    return Check(name="still there", passed=share >= least, evidence=f"{share:.0%} of what was loud is in its place")


def keeping_place(comparison: Comparison) -> Comparison:
    """Extend a comparison to fail where the audio did change as it should, but is gone or has moved."""

    def compare(before: Clip, after: Clip) -> Check:
        check, there = comparison(before, after), follows(before, after)
        return there if there.passed is False and check.passed is not False else check

    return compare


def layers_heard(base: Clip, layers: Sequence[tuple[int, Clip]], output: Clip) -> Check:
    """Check that each layer can be heard over the base, from its start frame on."""
    for start, layer in layers:
        span = Span(start, min(start + layer.frames, base.frames))
        new = output[span].fitted(span.frames) - base[span]
        buried_db = max(level_db(base[span]), -60) - level_db(layer)
        if likeness(new, layer.fitted(span.frames)) < 0.15 or buried_db > 30 or level_db(output[span]) <= SILENCE_DB:
            evidence = f"what was added at {start / base.rate_hz:.2f} s cannot be heard"
            return Check(name="added", passed=False, evidence=evidence)
    return Check(name="added", passed=True, evidence="each layer is in its place")


def routed(before: Clip, after: Clip, to: Routing) -> Check:
    """Check the number of channels, and that each has the sound that belongs there."""
    old, new = ([clip.channel(n) for n in range(clip.channels)] for clip in (before, after))
    if len(new) != (1 if to == "mono" else 2) or after.frames != before.frames:
        return Check(name="channels", passed=False, evidence=f"it has {after.channels} channels")
    if to == "mono" or len(old) > 2:  # Each channel is a sum, in which the loudest of its parts must be heard.
        passed = all(max(likeness(each, own) for each in old) > 0.3 for own in new)
    else:
        sources = {"swapped": (1, 0), "left on both": (0, 0), "right on both": (1, 1)}.get(to, (0, len(old) - 1))
        pairs = [(old[number], own) for number, own in zip(sources, new, strict=True)]
        wanted_db = [active_level_db(new[0] if to == "balanced" else source) for source, _ in pairs]
        passed = all(likeness(*pair) > 0.98 for pair in pairs)
        passed &= all(abs(active_level_db(own) - db) <= 1 for own, db in zip(new, wanted_db, strict=True))
    levels = " and ".join(f"{active_level_db(own):.0f}" for own in new)
    evidence = f"the channels are {'' if passed else 'not '}{to}, at {levels} dB"
    return Check(name="channels", passed=passed, evidence=evidence)


def leans(clip: Clip, side: int, centred_db: float = 1) -> Check:
    """Check that the sound lies to the left (-1), in the centre (0) or to the right (1)."""
    stereo = clip.converted(clip.rate_hz, 2)
    left_db, right_db = (level_db(stereo.channel(n)) for n in (0, 1))
    lean_db = right_db - left_db
    passed = lean_db * side > 2 if side else abs(lean_db) < centred_db
    return Check(name="balance", passed=passed, evidence=f"the right is {lean_db:+.0f} dB against the left")


def pitch_moved(before: Clip, after: Clip, semitones: float) -> Check:
    moved = pitch_shift_semitones(before, after)
    if moved is None:  # Where nothing is pitched, the pitch counts as kept.
        return Check(name="pitch", passed=None if semitones else True, evidence="too little is pitched to measure")
    evidence = f"the pitch moved by {moved:+.1f} semitones, and should move by {semitones:+.1f}"
    return Check(name="pitch", passed=abs(moved - semitones) <= 0.4, evidence=evidence)


def in_key(before: Clip, after: Clip) -> Check:
    """Check that a voice has the same notes at the same times, in whichever octave."""
    moves = 12 * np.log2(pitch_hz(after.fitted(before.frames)) / pitch_hz(before))
    if len(moves := moves[np.isfinite(moves)]) < 10:
        return Check(name="in key", passed=None, evidence="too little is voiced to compare the notes")
    off = float(np.median(np.abs((moves + 6) % 12 - 6)))
    return Check(name="in key", passed=off < 0.4, evidence=f"the notes moved by {off:.1f} semitones", blames="seed")


def differs(before: Clip, after: Clip, name: str, least_db: float) -> Check:
    """Check that the change, apart from any change of gain, is at least `least_db` relative to the whole."""
    if level_db(before) < -90:
        return Check(name=name, passed=None, evidence="the target is silent")
    new_db = 10 * np.log10(max(1e-12, 1 - likeness(before, after) ** 2))
    return Check(name=name, passed=bool(new_db >= least_db), evidence=f"the new part is at {new_db:.0f} dB")
