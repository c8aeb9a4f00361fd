"""Measure the lines about the finish of a recording: its faults, its pauses, its voices and its loudness.

These lines let the level and the waveform of everything change, so each also measures that nothing was lost.
"""

from collections.abc import Sequence

from agent.rubrics.comparison import Comparison
from agent.rubrics.findings import Finding, worst
from agent.rubrics.lines import KINDS, Line
from tools.audio import hum, loudness, measures
from tools.audio.clip import Clip
from tools.audio.filters import band_passed
from tools.audio.levels import level_db
from tools.audio.spans import Span, complement, intersection, shared_frames, union
from tools.checks import finish
from tools.result import Check
from tools.scene import faults, pauses
from tools.scene.scene import Scene

LONG_PAUSE_S, SEAMS_S = 1, 0.15
BLOCK_S, STILL_ALIKE = 1, 0.4


def cleaned(line: Line, compared: Comparison) -> Finding:
    assert line.fault
    track, scene = _base(compared)
    if not finish.is_there(scene, line.fault):
        return Finding(line.implied, "there is none", found=line.implied)
    if line.fault in faults.SPOKEN:
        return worst([_cut_cleanly(line, compared), intact(compared)])
    if not compared.fate(track, [scene.clip.whole]).pairs:
        return Finding(False, "the recording is not in the result")
    if _retimed(compared):
        return Finding(None, "it cannot be measured through a change of speed or pitch")
    follow, output = _follower(track, compared), compared.output.clip
    gain_db = finish.speech_gain_db(scene, follow)
    if line.fault == "hum" and (found := hum.find(scene.clip)):
        # The hum is followed in the uncut recording, where its phase does not jump.
        wave, heard = _follower(track, compared, hum.waveform(scene.clip, found))([scene.clip.whole])
        finding = _finding(finish.hum_fell(found, wave, heard, gain_db))
    else:
        finding = _finding(finish.cleaned(scene, line.fault, follow, output, gain_db))
    relevels = any("level" in KINDS[each.kind].frees and each.kind != "cleaned" for each in _staying(compared))
    if finding.passed and not relevels and pauses.speech_of(scene) and abs(gain_db) > 1:
        return Finding(False, f"the speech moved by {gain_db:+.1f} dB with it", 0.5)
    return worst([finding, intact(compared)])


def levelled(line: Line, compared: Comparison) -> Finding:
    track, scene = _base(compared)
    if line.implied and len(pauses.voices(scene)) < 2:
        return Finding(True, "there is one voice")
    return worst([*map(_finding, finish.levelled(scene, _follower(track, compared))), intact(compared)])


def normalised(line: Line, compared: Comparison) -> Finding:
    lufs, peak_db = loudness.wanted(line.standard, line.lufs, line.peak_db)
    if line.like:
        lufs = measures.loudness(compared.material(line.like).clip).value
    elif lufs is None and peak_db is None:
        lufs = compared.context.defaults.loudness_lufs
    output = compared.output.clip
    if any(target.timed or target.listens for target in line.targets):
        if not (places := union(span for fate in compared.fates(line) for span in fate.places)):
            return Finding(False, "it is not in the result")
        output = output.gathered(places)
    return _finding(finish.as_loud(output, lufs, peak_db))


def shortened(line: Line, compared: Comparison) -> Finding:
    """Measure that the pauses are shorter. A request may spare the short ones, but never a longer one than it cuts."""
    track, scene = _base(compared)
    clip = scene.clip
    long = pauses.pauses(scene, LONG_PAUSE_S)
    if line.targets[0].timed or line.targets[0].after or line.targets[0].before:
        long = intersection(long, compared.spans_in(track, compared.regions(line)))
    fates = [compared.fate(track, [span]) for span in long or ([] if line.implied else pauses.pauses(scene, 0.4))]
    if not fates:
        return Finding(line.implied, "there are none", found=line.implied)
    cut = [fate for fate in fates if fate.kept_s < 0.8 * fate.old_s]
    inner = [fate for fate in cut if fate.spans[0].start > 0 and fate.spans[0].end < clip.frames]
    spared_s = LONG_PAUSE_S if line.implied or not inner else max(LONG_PAUSE_S, min(fate.old_s for fate in inner))
    longest_s = max(fate.new_s for fate in fates)
    passed = bool(cut) and longest_s <= spared_s
    return worst([Finding(passed, f"the longest lasts {longest_s:.1f} s", 0.5 * bool(cut)), intact(compared)])


def intact(compared: Comparison) -> Finding:
    """Measure that every second of sound that no line takes away is still there, however quiet it was."""
    track, scene = _base(compared)
    clip, lines = scene.clip, compared.rubric.lines
    freed = [span for line in lines if line.fault for span in faults.spans(scene, line.fault)]
    freed += [
        span for line in lines if line not in _staying(compared) for r in compared.found(line) for span in r.spans
    ]
    staying = compared.staying(track, complement(freed, clip.frames))
    fate = compared.fate(track, staying)
    if staying and fate.old_s - fate.kept_s > SEAMS_S:
        return Finding(False, f"{fate.old_s - fate.kept_s:.1f} s that should stay was cut out", 0.5)
    if any(line.kind in ("changed", "faded in", "faded out", "reversed") for line in lines) or _retimed(compared):
        return Finding(True, "nothing was cut out")
    follow, block = _follower(track, compared), clip.to_frames(BLOCK_S)
    heard = intersection(union([*pauses.speech_of(scene), *pauses.over_bed(clip)]), staying)
    speech = pauses.speech_of(scene)
    for span in (Span(at, min(at + block, end)) for start, end in heard for at in range(start, end, block)):
        if span.frames < block // 4 or not (shared_frames([span], speech) or scene.sounds_in([span])):
            continue
        old, new = (band_passed(each, 300, 3400, 2) for each in follow([span]))
        if level_db(old) > -70 and measures.likeness(old, new) < STILL_ALIKE:
            return Finding(False, f"what was heard at {span.start / clip.rate_hz:.1f} s is lost", 0.5)
    return Finding(True, "nothing was lost")


def _cut_cleanly(line: Line, compared: Comparison) -> Finding:
    assert line.fault
    track, scene = _base(compared)
    found, skipped = faults.spans(scene, line.fault), 0
    for span in found:
        fate, at_s = compared.fate(track, [span]), span.start / scene.clip.rate_hz
        if not faults.cuts_cleanly(scene, span):
            skipped += 1
        elif fate.left_s:
            return Finding(False, f"the one at {at_s:.1f} s is still heard", fate.lost_share)
    if skipped:
        return Finding(None, f"{skipped} of {len(found)} run into other words, and cannot be cut cleanly")
    return Finding(True, f"all {len(found)} are gone")


def _staying(compared: Comparison) -> list[Line]:
    return [line for line in compared.rubric.lines if line.kind not in ("removed", "muted", "replaced", "bleeped")]


def _retimed(compared: Comparison) -> bool:
    return any(line.kind in ("faster", "slower", "stretched", "higher", "lower") for line in compared.rubric.lines)


def _base(compared: Comparison) -> tuple[str, Scene]:
    track = (compared.bases or list(compared.tracks))[0]
    return track, compared.scene(track)


def _follower(track: str, compared: Comparison, stand_in: Clip | None = None) -> finish.Follow:
    """Follow spans of a track into the output, leaving out what was cut."""
    old, new = stand_in or compared.tracks[track].clip, compared.output.clip

    def follow(spans: Sequence[Span]) -> tuple[Clip, Clip]:
        if not (pairs := compared.fate(track, spans).pairs):
            return old.silence(0), old.silence(0)
        after = new.gathered([pair.new for pair in pairs]).converted(old.rate_hz, old.channels)
        before = old.gathered([pair.old for pair in pairs])
        return before, after if _retimed(compared) else after.fitted(before.frames)

    return follow


def _finding(check: Check) -> Finding:
    return Finding(check.passed, check.evidence)
