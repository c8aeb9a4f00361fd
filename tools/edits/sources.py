"""Take out, keep or cover what is heard: words, speakers and sounds."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from tools.audio import measures, splice
from tools.audio.clip import Clip, Samples
from tools.audio.levels import db_to_gain, level_db
from tools.audio.spans import Span, complement, union
from tools.backends.capabilities import VOICE_DETECTOR
from tools.checks import measured
from tools.checks.listening import WORDY, ListeningChecks
from tools.edit import Edit
from tools.errors import ToolError
from tools.registry import tool
from tools.result import Check, Claim, Result
from tools.scene.target import Target
from tools.sources.overlaps import has_words, hiding

BLEEP_HZ = 1000
EDGE_S = 0.01


@tool({"Get rid of the coughing": {"target": {"sound": "coughing"}}}, needs=(VOICE_DETECTOR,), erases=True)
def remove(edit: Edit, target: Target, close_gap: bool | None = None) -> Result:
    """Remove or silence a named sound, word, speaker or language.

    The ambience around it fills its place. close_gap shortens the audio instead.
    """
    spans = union(edit.spans(target))
    if close_gap is None:
        close_gap = (
            not edit.defaults.keep_timeline and not edit.separated and bool(target.words or target.each in WORDY)
        )
    rest = complement(spans, edit.clip.frames)
    if close_gap:
        if not rest:
            raise ToolError("that would leave no audio at all")
        take, held = splice.kept(edit.take, rest), measured.in_turn([edit.clip[span] for span in rest])
    else:
        take = splice.overwritten(edit.take, ((span, edit.ambience(span, span.frames)) for span in spans), EDGE_S)
        # A stem is always emptied, which says nothing about how much of the source the separator left behind.
        held = [] if edit.separated else [_replaced(edit.clip, spans)]
    listening = ListeningChecks(edit, target, spans, take).gone()
    summary = f"removed {edit.named(target, spans)}"
    return Result(
        take,
        summary,
        held,
        None if close_gap else spans,
        splice.isolated(edit.take, spans),
        erased=spans,
        listening=listening,
        hidden=hiding(target, spans),
    )


@tool({"Isolate the siren": {"target": {"sound": "siren"}}}, needs=(VOICE_DETECTOR,))
def extract(edit: Edit, target: Target, as_clip: bool | None = None) -> Result:
    """Keep only a named sound, phrase, speaker or language, and drop the rest.

    The rest becomes silence. as_clip cuts it away instead.
    """
    as_clip = not edit.defaults.keep_timeline if as_clip is None else as_clip
    spans = edit.kept_spans(target) if as_clip and not edit.separated else union(edit.spans(target))
    rest = complement(spans, edit.clip.frames)
    if as_clip:
        take, changed = splice.kept(edit.take, spans), None
        held = measured.in_turn([edit.clip[span] for span in spans])
    else:
        take = splice.overwritten(edit.take, ((gap, edit.clip.silence(gap.frames)) for gap in rest), EDGE_S)
        changed, held = spans, [measured.holds([(span.start, edit.clip[span]) for span in spans])]
        held += [] if edit.separated else [_replaced(edit.clip, rest)]
    removed = splice.isolated(edit.take, rest) if rest else None
    result = Result(take, f"kept only {edit.named(target, spans)}", held, changed or [take.clip.whole], removed)
    if has_words(target) and target != Target(each="speech") and not target.sound:  # Some speech is chosen over other.
        result = replace(result, hidden=hiding(None, rest))
    return replace(result, erased=rest, listening=ListeningChecks(edit, target, spans, take).alone(), drops_rest=True)


@tool({'Censor "damn"': {"target": {"words": "damn"}}}, erases=True)
def bleep(edit: Edit, target: Target, sound: Literal["tone", "noise"] | None = None) -> Result:
    """Censor a word by replacing it with a beep."""
    spans, clip = union(edit.spans(target)), edit.clip
    # A tone at the level of speech sounds much louder than it.
    rms = db_to_gain(max(measures.active_level_db(edit.mix) - 3, -42)) * edit.scale

    def wave(part: Span) -> Samples:
        if sound == "noise":
            return np.random.default_rng(edit.context.seed + part.start).standard_normal(part.frames)
        return np.asarray(np.sqrt(2) * np.sin(2 * np.pi * BLEEP_HZ * np.arange(*part) / clip.rate_hz))

    def cover(span: Span) -> Clip:
        return clip.silence(span.frames).remade(lambda part: np.tile(rms * wave(part), (clip.channels, 1)))

    take = splice.overwritten(edit.take, ((span, cover(span)) for span in spans))

    def claim(output: Clip) -> Check:
        alike = min(measures.likeness(cover(span), output[span]) for span in spans)
        return Check(name="covered", passed=alike > 0.9, evidence=f"the output is {alike:.0%} like the beep alone")

    result = Result(take, f"bleeped {edit.named(target, spans)}", [claim], spans, splice.isolated(edit.take, spans))
    result = replace(result, hidden=hiding(target, spans))
    return replace(result, erased=spans, listening=ListeningChecks(edit, target, spans, take).gone())


def _replaced(before: Clip, spans: Sequence[Span]) -> Claim:
    """Claim that the spans' audio is gone, judging by the waveform so as to cover what a recogniser never heard."""

    def claim(output: Clip) -> Check:
        edge = before.to_frames(EDGE_S)
        if not (cores := [Span(s.start + edge, s.end - edge) for s in spans if s.frames > 3 * edge]):
            return Check(name="taken out", passed=True, evidence="there was next to nothing to take out")
        old, new = before.gathered(cores), output.gathered(cores)
        fall_db, alike = level_db(old) - level_db(new), measures.likeness(old, new)
        passed = fall_db >= 20 or level_db(old) < -90 or (fall_db > -1 and abs(alike) < 0.3)
        return Check(name="taken out", passed=passed, evidence=f"the level there fell by {fall_db:.0f} dB")

    return claim
