"""Measure one line of a rubric on an attempt's output."""

from collections.abc import Callable, Sequence
from math import log2
from typing import NamedTuple

import numpy as np

from agent.rubrics import additions, channels, finish, overlaps, theme
from agent.rubrics.comparison import Comparison, Region
from agent.rubrics.fates import Fate
from agent.rubrics.findings import Finding, worst
from agent.rubrics.lines import EVERYTHING, Line
from tools.audio.spans import Span, complement
from tools.errors import ToolError
from tools.music import rhythm
from tools.scene import music

EDGE_S = 0.12  # This much of a removed part may be left at its seams.
SAME_LENGTH_S = 0.15
PAUSE_S = 0.7  # a place between two parts may be met anywhere in the pause


class Scale(NamedTuple):
    least: float  # the smallest change that counts as one, where no amount is stated
    tolerance: float


LEVEL_DB, SPEED_DOUBLINGS, PITCH_SEMITONES = Scale(3.5, 1), Scale(0.05, 0.025), Scale(0.6, 0.4)


def measure(line: Line, compared: Comparison) -> Finding:
    try:
        if line.kind == "added":
            return additions.added(line, compared)
        if line.kind in ("intro", "outro"):
            return theme.framed(line, compared)
        if line.kind == "removed" and [target.each for target in line.targets] == ["pause"]:
            return finish.shortened(line, compared)
        if line.kind != "normalised" and overlaps.hides(line, compared) and not _is_cut_out(line, compared):
            return overlaps.separated(line, compared)
        finding = MEASURES[line.kind](line, compared)
        return _with_sections(line, compared, finding) if finding.passed else finding
    except ToolError as error:
        # A time or a place that does not exist is the planner's slip, and no sign that a part is absent.
        absent = any(target.listens for target in line.targets) and not compared.found(line)
        return Finding(False, str(error).rstrip("."), found=not absent)


def _is_cut_out(line: Line, compared: Comparison) -> bool:
    """Return whether a passage went together with its time, so that the noise behind it needed no separating."""
    passages = line.kind == "removed" and all(target.about or line.close_gap for target in line.targets)
    return passages and all(compared.fate(r.track, r.spans).kept_s <= SAME_LENGTH_S for r in compared.regions(line))


def _with_sections(line: Line, compared: Comparison, finding: Finding) -> Finding:
    for region in compared.found(line):
        if section := region.target.section:
            form = music.form_of(compared.context.scene(compared.tracks[region.track].clip))
            if section != "chorus" or not form.is_plain:
                return Finding(None, f"only a listener can tell whether the right part was taken for the {section}")
    return finding


def _each(line: Line, compared: Comparison, judge: Callable[[Fate], Finding]) -> Finding:
    fates = compared.fates(line)
    # A line about the whole audio does not mean an input that is only material.
    fates = [fate for fate in fates if fate.pairs] or fates
    return worst([judge(fate) for fate in fates] or [Finding(False, "another line takes it away")])


def _towards(fate: Fate, moved: float, wanted: float | None, sign: int, scale: Scale) -> Finding:
    said = f"it is {fate.described(EVERYTHING)}"
    if wanted is None:
        return Finding(moved * sign >= scale.least, said, float(np.clip(moved * sign / scale.least, 0, 1)))
    progress = max(0, 1 - abs(moved - wanted) / max(abs(wanted), scale.least))
    return Finding(abs(moved - wanted) <= scale.tolerance, said, progress)


def _gone(line: Line, compared: Comparison) -> Finding:
    def judge(region: Region) -> Finding:
        fate = compared.fate(region.track, region.spans)
        if region.target.each == "silence":
            return Finding(fate.kept_s < 0.8 * fate.old_s, f"{fate.kept_s:.1f} s of {fate.old_s:.1f} s are left")
        if fate.left_s > EDGE_S * len(region.spans) or (fate.left_s and fate.lost_share < 0.3):
            nearly = fate.change("presence") == "gone"
            seen = f"{fate.left_s:.1f} s of it is still heard" if nearly else f"it is {fate.described(EVERYTHING)}"
            return Finding(False, seen, fate.lost_share)
        closes = _closes_gap(line, region, compared)
        if closes and fate.kept_s > SAME_LENGTH_S:
            return Finding(False, "it is silent, and its time is not cut out", 0.8)
        if closes is False and fate.kept_s < fate.old_s - SAME_LENGTH_S:
            return Finding(False, "its time is cut out, and should stay", 0.8)
        return Finding(True, "it is gone")

    return worst(list(map(judge, compared.regions(line))))


def _closes_gap(line: Line, region: Region, compared: Comparison) -> bool | None:
    """Return whether the gap must be closed (True) or kept (False), or None if either will do."""
    if line.kind != "removed":
        return False if line.kind == "muted" else None
    if line.close_gap is not None:
        return line.close_gap
    if region.target.timed and not region.target.listens:
        return True
    return False if region.target.sound and compared.context.defaults.keep_timeline else None


def _alone(line: Line, compared: Comparison) -> Finding:
    """Measure that only the targets are left. That they are unchanged is measured with the rest that must stay."""
    regions, findings = compared.regions(line), [Finding(True, "nothing else is left")]
    everything = [
        region for each in compared.rubric.lines if each.kind == "isolated" for region in compared.found(each)
    ]
    timed = all(region.target.timed and not region.target.listens for region in regions)
    for track, take in compared.tracks.items():
        rest = complement(compared.spans_in(track, everything), take.clip.frames)
        if not rest or track in compared.materials:
            continue
        fate = compared.fate(track, rest)
        if fate.left_s > EDGE_S * len(rest) and compared.context.scene(take.clip).sounds_in(rest):
            findings.append(Finding(False, f"{fate.left_s:.1f} s of the rest is still heard", fate.lost_share))
        elif timed and fate.kept_s > SAME_LENGTH_S:
            findings.append(Finding(False, "the rest is silent, and its time is not cut out", 0.8))
    if (
        any(not compared.fate(region.track, region.spans).left_s for region in regions)
        and len(compared.rubric.lines) == 1
    ):
        findings.append(Finding(False, "it is gone itself"))
    if len(findings) == 1 and not any(compared.going.values()):
        return Finding(None, "there was nothing else to take away")
    return worst(findings)


def _level(line: Line, compared: Comparison) -> Finding:
    sign = 1 if line.kind == "louder" else -1

    def judge(fate: Fate) -> Finding:
        finding = _towards(fate, fate.gain_db, line.gain_db, sign, LEVEL_DB)
        if fate.gain_db < -60 and (line.gain_db or 0) > -60:
            return Finding(False, "it is gone")
        if finding.passed and np.mean(fate.gains_db * sign > 0.3) < 0.7:
            return Finding(False, "only some of it is", 0.5)
        return finding

    return _each(line, compared, judge)


def _speed(line: Line, compared: Comparison) -> Finding:
    wanted = None if line.speed_factor is None else log2(max(line.speed_factor, 0.001))
    sign = 1 if line.kind == "faster" else -1
    if line.to_bpm and not line.from_bpm:
        region = compared.regions(line)[0]
        wanted = log2(line.to_bpm / music.tempo_bpm(compared.tracks[region.track].clip.gathered(region.spans)))
    finding = _each(line, compared, lambda fate: _towards(fate, log2(fate.speed), wanted, sign, SPEED_DOUBLINGS))
    if finding.passed and sign > 0 and line.factor and line.factor < 1:  # An increase was taken for the new speed.
        return Finding(None, "that is slower, so the request may have been misread")
    return finding


def _stretched(line: Line, compared: Comparison) -> Finding:
    wanted_s = line.length_s
    if line.like:
        wanted_s = compared.material(line.like).clip.duration_s
    if not wanted_s:
        return Finding(None, "no length is given")
    lasts_s = sum(fate.new_s for fate in compared.fates(line))
    return Finding(abs(lasts_s - wanted_s) <= SAME_LENGTH_S, f"it lasts {lasts_s:.2f} s, against {wanted_s:.2f} s")


def _pitch(line: Line, compared: Comparison) -> Finding:
    def judge(fate: Fate) -> Finding:
        if fate.shift_semitones is None:
            return Finding(None, "too little of it is pitched to measure")
        sign = 1 if line.kind == "higher" else -1
        if line.to_key and not line.from_key:
            old = fate.before.clip.gathered(fate.spans)
            off = (fate.shift_semitones - music.semitones_to(old, line.to_key) + 6) % 12 - 6
            seen = f"it was in {rhythm.key(old)}, and moved by {fate.shift_semitones:+.1f} semitones"
            if abs(off) <= PITCH_SEMITONES.tolerance and not rhythm.has_plain_key(old):
                return Finding(None, f"{seen}, but another key fits it almost as well")
            return Finding(abs(off) <= PITCH_SEMITONES.tolerance, seen)
        return _towards(fate, fate.shift_semitones, line.shift_semitones, sign, PITCH_SEMITONES)

    return _each(line, compared, judge)


def _reversed(line: Line, compared: Comparison) -> Finding:
    return _each(line, compared, lambda f: Finding(f.backwards_share > 0.95, f"it is {f.described(EVERYTHING)}"))


def _fades(line: Line, compared: Comparison) -> Finding:
    def judge(fate: Fate) -> Finding:
        """Check that the gain starts low at the faded end, and rises inwards."""
        gains_db = fate.gains_db[:: 1 if line.kind == "faded in" else -1]
        if not fate.pairs or len(gains_db) < 2:
            return Finding(None, "too little sounds there to measure")
        full_db = float(gains_db.max())
        faded = int(np.argmax(gains_db > full_db - 0.5))
        if gains_db[0] > full_db - 4 or (faded > 3 and gains_db[faded // 2] < gains_db[0] + 3):
            return Finding(False, "it does not fade there")
        faded_s = fate.reach_s(faded, from_end=line.kind == "faded out")
        right = not line.length_s or abs(faded_s - line.length_s) <= 0.25 + 0.15 * line.length_s
        return Finding(right, f"it fades over {faded_s:.1f} s", 0.7)

    return _each(line, compared, judge)


def _repeated(line: Line, compared: Comparison) -> Finding:
    def judge(fate: Fate) -> Finding:
        right = abs(fate.plays - line.times) < 0.15 if line.times else fate.plays > 1.2
        return Finding(right, f"it plays {fate.plays:.2g} times", 0.5 if fate.plays > 1.2 else 0)

    return _each(line, compared, judge)


def _in_order(regions: Sequence[Region], compared: Comparison) -> Finding:
    """Check that the regions play in order. One listed again is a copy, so each is sought after the one before."""
    reached, slack = 0, compared.output.clip.to_frames(1)
    for region in regions:
        places = compared.fate(region.track, compared.staying(region.track, region.spans)).everywhere
        if not places:
            return Finding(False, f"{region.target.described} is not in the result")
        length = sum(span.frames for span in places) // regions.count(region)
        if not (later := [span for span in places if span.end > reached + min(slack, length // 2)]):
            return Finding(False, f"{region.target.described} comes too early", 0.3)
        if later[0].start < reached - min(slack, length // 2) and regions.count(region) == 1:
            return Finding(False, f"{region.target.described} starts too early", 0.3)
        reached = min(later[-1].end, max(reached, later[0].start) + length)
    return Finding(True, "they play in that order")


def _order(line: Line, compared: Comparison) -> Finding:
    return _in_order(compared.regions(line), compared)


def _swapped(line: Line, compared: Comparison) -> Finding:
    regions = compared.regions(line)
    if len(regions) == 1:  # One name may stand for both, as "speaker" does.
        regions = [regions[0]._replace(spans=[span]) for span in regions[0].spans]
    if len(regions) != 2:
        return Finding(None, "it does not name two parts")
    firsts = [region._replace(spans=region.spans[:1]) for region in regions]
    return _in_order(sorted(firsts, key=lambda region: (region.track, region.spans), reverse=True), compared)


def _moved(line: Line, compared: Comparison) -> Finding:
    assert line.place
    region = compared.regions(line)[0]
    track, (point, *_) = compared.points(line.place, [region.track, *compared.tracks])
    frames = compared.tracks[track].clip.frames
    rest = complement(region.spans if track == region.track else [], frames)
    earlier = [Span(span.start, min(span.end, point)) for span in rest if span.start < point]
    later = [Span(max(span.start, point), span.end) for span in rest if span.end > point]
    fates = [compared.fate(track, earlier), compared.fate(region.track, region.spans), compared.fate(track, later)]
    if not fates[1].places:
        return Finding(False, "it is not in the result")
    start, rate_hz = fates[1].places[0].start, compared.output.clip.rate_hz
    too_late = sum(span.frames for span in fates[2].places if span.start < start)
    too_early = sum(span.frames for span in fates[0].places if span.start > start)
    return Finding((too_late + too_early) / rate_hz < PAUSE_S, f"it is at {start / rate_hz:.1f} s")


def _replaced(line: Line, compared: Comparison) -> Finding:
    gone = _gone(line, compared)
    return additions.replacement(line, compared) if gone.passed else gone


def _changed(line: Line, compared: Comparison) -> Finding:
    def judge(fate: Fate) -> Finding:
        if fate.described(EVERYTHING) == "unchanged" and fate.is_untouched:
            return Finding(False, "it is unchanged")
        return Finding(None, "it did change, but only a listener can tell whether it is right")

    return _each(line, compared, judge)


def _undone(line: Line, compared: Comparison) -> Finding:
    before, after = ({step.id for step in each.plan.changes} for each in (compared.before, compared.after))
    if left := sorted(after & set(line.steps)):
        return Finding(False, f"step {', '.join(left)} is still there")
    wanted = {step for each in compared.rubric.lines for step in each.steps}
    wanted |= {each.id for each in compared.before.plan.revisions if each.before.id in wanted}
    if lost := sorted(before - after - wanted):
        return Finding(False, f"step {', '.join(lost)} was undone too", 0.5)
    return Finding(True, "it is undone")


MEASURES: dict[str, Callable[[Line, Comparison], Finding]] = {
    "removed": _gone,
    "muted": _gone,
    "isolated": _alone,
    "louder": _level,
    "quieter": _level,
    "faster": _speed,
    "slower": _speed,
    "stretched": _stretched,
    "higher": _pitch,
    "lower": _pitch,
    "reversed": _reversed,
    "faded in": _fades,
    "faded out": _fades,
    "repeated": _repeated,
    "moved": _moved,
    "swapped": _swapped,
    "in this order": _order,
    "replaced": _replaced,
    "bleeped": _replaced,
    "changed": _changed,
    "normalised": finish.normalised,
    "levelled": finish.levelled,
    "cleaned": finish.cleaned,
    "routed": channels.routed,
    "undone": _undone,
}
