"""A recording is finished: its faults are mended, its pauses shortened, its voices levelled.

These outcomes let the level and the waveform of everything change, so each also measures that nothing was lost.
"""

from collections.abc import Sequence
from typing import Literal

from agent.outcomes import amounts
from agent.outcomes.amounts import Loudness, Time
from agent.outcomes.comparison import Comparison
from agent.outcomes.kind import ALL, Aimed, Call, Outcome, call, seen, worst
from agent.outcomes.levels import Normalise
from agent.outcomes.located import Resolver, spans_in
from tools.audio import hum, loudness, measures
from tools.audio.clip import Clip
from tools.audio.filters import band_passed
from tools.audio.levels import level_db
from tools.audio.spans import Span, complement, intersection, shared_frames, union
from tools.checks import finish
from tools.result import Check
from tools.scene import faults, pauses
from tools.scene.faults import Fault
from tools.scene.scene import Scene
from tools.scene.target import Target

LONG_PAUSE_S, SEAMS_S, ROUNDING_S = 1, 0.15, 0.02
BLOCK_S, STILL_ALIKE = 1, 0.4
STEADY_FAULTS: tuple[Fault, ...] = ("dc offset", "hum", "hiss")


class Finishing(Outcome):
    frees = ("level", "waveform", "presence")
    in_the_mix = True

    @property
    def targets(self) -> list[Target]:
        return [ALL]


class Clean(Finishing):
    """One fault of a recording is gone. Retakes include false starts."""

    name, wording = "clean", "be gone"
    tools = ("clean",)
    examples = (
        ("Remove the 50 Hz mains buzz", "Clean the hum.", {"clean": "hum"}),
        ("Get rid of the tape hiss", "No hiss.", {"clean": "hiss"}),
        ("Her S sounds are harsh, de-ess it", "No sibilance.", {"clean": "sibilance"}),
        ("Remove my breaths and gasps between lines", "No breaths.", {"clean": "breaths"}),
        ("Lose the places where I start a sentence over", "No retakes.", {"clean": "retakes"}),
    )
    fault: Fault

    @property
    def subject(self) -> str:
        return f"the {self.fault}"

    def route(self, audio: Resolver) -> list[Call]:
        return call("clean", fault=self.fault)

    def measure(self, compared: Comparison) -> Check:
        if not finish.is_there(_base(compared)[1], self.fault):
            return seen(False, "there is none", "target")
        own = _cut_cleanly(self.fault, compared) if self.fault in faults.SPOKEN else _fell(self.fault, compared)
        return worst([own, _intact(compared)])


class TightenPauses(Aimed):
    """Its silences and pauses are cut short (jump cuts): everywhere, or only at the ends, but never in protect.

    A margin stays beside each sound, and what is under the threshold counts as silence.
    """

    name, wording, frees, in_the_mix = "tighten_pauses", "have shorter pauses", ("presence",), True
    tools = ("remove_silence",)
    examples = (
        ("Remove the silent stretches and dead air", "Tighten the pauses.", {"tighten_pauses": "all"}),
        (
            "Strip the leading and trailing silence",
            "No silence at the ends.",
            {"tighten_pauses": "all", "where": "ends"},
        ),
        (
            "Jump cuts, with a margin of 0.2 s and a threshold of -35 dB",
            "Tighten the pauses.",
            {"tighten_pauses": "all", "margin": ["0.2 s", 0.2, "s"], "threshold": ["-35 dB", -35, "dB"]},
        ),
        (
            "Leave 0.1 s of padding at each pause",
            "Tighten the pauses.",
            {"tighten_pauses": "all", "margin": ["0.1 s", 0.1, "s"]},
        ),
        (
            "Shorten the pauses to 700 ms at most, but protect the opening 20 s",
            "Tighten the pauses, except at the start.",
            {"tighten_pauses": "all", "longest": ["700 ms", 700, "ms"], "protect": {"first": ["20 s", 20, "s"]}},
        ),
    )
    where: Literal["everywhere", "ends"] | None = None
    longer_than: Time | None = None
    longest: Time | None = None
    margin: Time | None = None
    threshold: Loudness | None = None
    protect: Target | None = None

    @property
    def threshold_db(self) -> float | None:
        return -abs(self.threshold.number) if self.threshold and self.threshold.number else None

    def spelled_out(self, audio: Resolver) -> list[Outcome]:
        is_everywhere = self.target in (Target(each="pause"), Target(each="speech"))
        return [self.model_copy(update={"target": ALL}) if is_everywhere else self]

    def route(self, audio: Resolver) -> list[Call]:
        times = {f"{key}_s": amounts.seconds(getattr(self, key)) for key in ("longer_than", "longest", "margin")}
        arguments = {"where": self.where, "threshold_db": self.threshold_db, "protect": self.protect, **times}
        return self.call("remove_silence", "target", **arguments)

    def measure(self, compared: Comparison) -> Check:
        (track, scene), margin_s = _base(compared), amounts.seconds(self.margin) or 0
        least_s, longest_s = amounts.seconds(self.longer_than), amounts.seconds(self.longest)
        clip, quiet = scene.clip, pauses.pauses(scene, 0.05, self.threshold_db)
        quiet = pauses.as_heard(clip, quiet) if longest_s else quiet
        protected = spans_in(track, compared.audio.locate(self.protect)) if self.protect else []

        def lasting(seconds: float) -> list[Span]:
            return [gap for gap in quiet if gap.frames >= clip.to_frames(max(seconds, 2 * margin_s + SEAMS_S))]

        gaps = lasting(least_s or longest_s or LONG_PAUSE_S) or lasting(least_s or longest_s or 0.4)
        if self.where == "ends":
            gaps = [gap for gap in lasting(least_s or 0.4) if not gap.start or gap.end == clip.frames]
        within = intersection(spans_in(track, compared.located(self)), complement(protected, clip.frames))
        if not (gaps := intersection(intersection(gaps, within), _free(compared))):
            return seen(False, "there are none", "target")
        margins = [span.widened(clip.to_frames(margin_s), clip.frames) for span in complement(quiet, clip.frames)]
        left_s = longest_s or (2 * margin_s + SEAMS_S if self.margin else least_s)
        spared = [*protected, *(margins if margin_s else ())]
        return worst([_shortened(gaps, compared, left_s), _uncut(spared, compared), _intact(compared)])


class LevelVoices(Finishing):
    """All speakers are equally loud."""

    name, wording = "level_voices", "have equally loud voices"
    tools = ("level_voices",)
    examples = (("Even out host and guest so their levels match", "Equal voices.", {"level_voices": "all"}),)
    where: Literal["all"]

    def route(self, audio: Resolver) -> list[Call]:
        return call("level_voices")

    def measure(self, compared: Comparison) -> Check:
        track, scene = _base(compared)
        return worst([*finish.levelled(scene, _follower(track, compared)), _intact(compared)])


class Polish(Finishing):
    """Speech is ready to publish: hum, hiss, long pauses, levels and loudness at once. It is never a style."""

    name, wording = "polish", "be ready to publish"
    tools = ("polish",)
    examples = (("Master this episode for release", "Ready to publish.", {"polish": "podcast"}),)
    standard: loudness.Standard
    to: Loudness | None = None

    @property
    def lufs(self) -> float | None:
        return -abs(self.to.number) if self.to and self.to.number else None

    def route(self, audio: Resolver) -> list[Call]:
        return call("polish", standard=self.standard, lufs=self.lufs)

    def measure(self, compared: Comparison) -> Check:
        track, scene = _base(compared)
        checks = [_intact(compared), *(_fell(each, compared) for each in STEADY_FAULTS if finish.is_there(scene, each))]
        if gaps := intersection(pauses.pauses(scene, LONG_PAUSE_S), _free(compared)):
            checks.append(_shortened(gaps, compared, None))
        if len(pauses.voices(scene)) > 1:
            checks += finish.levelled(scene, _follower(track, compared))
        if not any(isinstance(each, Normalise) for each in compared.outcomes):
            promise = loudness.promised(self.standard, self.lufs, None, compared.context.layout)
            checks.insert(0, finish.keeps(compared.output.clip, promise))
        return worst(checks)


def _fell(fault: Fault, compared: Comparison) -> Check:
    track, scene = _base(compared)
    if not compared.fate(track, [scene.clip.whole]).pairs:
        return seen(False, "the recording is not in the result")
    if _retimed(compared):
        return seen(None, "it cannot be measured through a change of speed or pitch")
    follow, output = _follower(track, compared), compared.output.clip
    gain_db = finish.speech_gain_db(scene, follow)
    if fault == "hum" and (found := hum.find(scene.clip)):
        # The hum is followed in the uncut recording, where its phase does not jump.
        wave, heard = _follower(track, compared, hum.waveform(scene.clip, found))([scene.clip.whole])
        check = finish.hum_fell(found, wave, heard, gain_db)
    else:
        check = finish.cleaned(scene, fault, follow, output, gain_db)
    relevels = any("level" in each.frees and not isinstance(each, Clean) for each in _staying(compared))
    if check.passed and not relevels and pauses.speech_of(scene) and abs(gain_db) > 1:
        return seen(False, f"the speech moved by {gain_db:+.1f} dB with it")
    return check


def _free(compared: Comparison) -> list[Span]:
    """Return where no other track of the file is heard, since only there can a pause be cut."""
    take = compared.tracks[compared.bases[0]]
    return complement(compared.context.busy_elsewhere(take, compared.before.workspace.originals), take.clip.frames)


def _shortened(gaps: Sequence[Span], compared: Comparison, spared_s: float | None) -> Check:
    fates = [compared.fate(_base(compared)[0], [span]) for span in gaps]
    is_cut = any(fate.kept_s < max(0.8 * fate.old_s, fate.old_s - SEAMS_S) for fate in fates)
    longest_s = max(fate.new_s for fate in fates)
    passed = is_cut and longest_s <= (spared_s or LONG_PAUSE_S) + 0.001
    return seen(passed, f"the longest pause lasts {longest_s:.1f} s", "amount" if is_cut else "plan")


def _uncut(spans: Sequence[Span], compared: Comparison) -> Check:
    """Measure that the margins and the protected stretches are whole, unless another outcome takes them away."""
    track, scene = _base(compared)
    spoken_faults = [each.fault for each in compared.outcomes if isinstance(each, Clean)]
    mended = [span for fault in spoken_faults for span in faults.spans(scene, fault)]
    fate = compared.fate(track, compared.staying(track, intersection(spans, complement(mended, scene.clip.frames))))
    lost_s = fate.old_s - fate.kept_s
    if lost_s > ROUNDING_S:
        return seen(False, f"{lost_s:.2f} s of the margins or of what is protected was cut out")
    return seen(True, "what had to stay is whole")


def _intact(compared: Comparison) -> Check:
    """Measure that every second of sound that no outcome takes away is still there, however quiet it was."""
    track, scene = _base(compared)
    clip, outcomes = scene.clip, compared.outcomes
    freed = [span for each in outcomes if isinstance(each, Clean) for span in faults.spans(scene, each.fault)]
    freed += spans_in(track, [p for each in outcomes if each not in _staying(compared) for p in compared.found(each)])
    for each in outcomes:
        if isinstance(each, TightenPauses | Polish):
            freed += pauses.pauses(scene, 0.05, each.threshold_db if isinstance(each, TightenPauses) else None)
    staying = compared.staying(track, complement(freed, clip.frames))
    fate = compared.fate(track, staying)
    if staying and fate.old_s - fate.kept_s > SEAMS_S:
        return seen(False, f"{fate.old_s - fate.kept_s:.1f} s that should stay was cut out")
    others = [each for each in _staying(compared) if not isinstance(each, Finishing | TightenPauses)]
    if any({"presence", "waveform", "direction"} & set(each.frees) for each in others):
        return seen(True, "nothing was cut out")
    follow, block, speech = _follower(track, compared), clip.to_frames(BLOCK_S), pauses.speech_of(scene)
    heard = intersection(union([*speech, *pauses.over_bed(clip)]), staying)
    for span in (Span(at, min(at + block, end)) for start, end in heard for at in range(start, end, block)):
        if span.frames < block // 4 or not (shared_frames([span], speech) or scene.sounds_in([span])):
            continue
        old, new = (band_passed(each, 300, 3400, 2) for each in follow([span]))
        if level_db(old) > -70 and measures.likeness(old, new) < STILL_ALIKE:
            return seen(False, f"what was heard at {span.start / clip.rate_hz:.1f} s is lost")
    return seen(True, "nothing was lost")


def _cut_cleanly(fault: Fault, compared: Comparison) -> Check:
    track, scene = _base(compared)
    found, skipped = faults.spans(scene, fault), 0
    for span in found:
        if not faults.cuts_cleanly(scene, span):
            skipped += 1
        elif compared.fate(track, [span]).left_s:
            return seen(False, f"the one at {span.start / scene.clip.rate_hz:.1f} s is still heard")
    if skipped:
        return seen(None, f"{skipped} of {len(found)} run into other words, and cannot be cut cleanly")
    return seen(True, f"all {len(found)} are gone")


def _staying(compared: Comparison) -> list[Outcome]:
    return [each for each in compared.outcomes if each.presence in ("stays", "alone")]


def _retimed(compared: Comparison) -> bool:
    return any({"speed", "pitch"} & set(each.frees) for each in _staying(compared))


def _base(compared: Comparison) -> tuple[str, Scene]:
    return compared.bases[0], compared.audio.scene(compared.bases[0])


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
