"""Measure an outcome about a source that overlaps another, so that its own level cannot be measured.

Listening again shows when the wrong one went, or nothing happened. Only for a voice against music can it also show
that nothing leaked through, so other such outcomes never hold by measurement alone.
"""

from collections.abc import Callable
from contextlib import suppress

from agent.outcomes.comparison import SAME_LENGTH_S, Comparison
from agent.outcomes.kind import Outcome, seen, worst
from agent.outcomes.located import Located
from tools.audio.spans import Span, shared_frames
from tools.backends.capabilities import VOICE_DETECTOR
from tools.errors import ToolError
from tools.result import Check
from tools.scene.scene import Scene
from tools.sources.leaks import Separation, doubt
from tools.sources.overlaps import ANOTHER_VOICE, SPEECH, has_words
from tools.sources.rehearing import talk

LEFT_SHARE = 0.5  # Speech counts as still there if a voice detector finds this share of it.
EMPTY_DB = -35


def is_hidden(outcome: Outcome, part: Located, compared: Comparison) -> bool:
    """Return whether an overlap hides the effect. A few words stand out enough to be measured in the mix."""
    if not part.overlaps or outcome.in_the_mix:
        return False
    if outcome.presence == "goes" and not part.stem and compared.fate(part.track, part.spans).kept_s <= SAME_LENGTH_S:
        # A passage that goes together with its time needs no separating from the noise behind it.
        return not (part.target.about or part.target.each == "sentence" or getattr(outcome, "close_gap", False))
    if part.overlaps == ANOTHER_VOICE or part.is_layer:
        return True
    return bool(part.stem) or part.spans == [compared.tracks[part.track].clip.whole] or outcome.presence != "stays"


def loose_edges(outcome: Outcome, part: Located, compared: Comparison) -> str | None:
    """Return why a cut at the edge of a sound may be misplaced. Under another sound, no silence shows that edge."""
    sounds = [part] if outcome.in_the_mix and {"order", "copies"} & set(outcome.frees) else []
    if not (part.target.content or part.target.any_of):  # It is a stretch of time, which sounds may bound.
        with suppress(ToolError):
            sounds = [each for member in part.target.members if member.sound for each in compared.audio.locate(member)]
    for each in sounds:
        if each.stem and each.overlaps and each.spans != [compared.tracks[each.track].clip.whole]:
            return f"only a listener can tell where {each.target.described} begins and ends over the {each.overlaps}"
    return None


def separated(outcome: Outcome, compared: Comparison) -> Check:
    return worst([_judged(outcome, part, compared) for part in compared.located(outcome)])


def losses(outcome: Outcome, compared: Comparison) -> list[str]:
    """List the sounds that overlap the outcome's targets and should stay, but were lost."""
    lost = []
    for part in compared.found(outcome) if outcome.presence != "alone" else ():
        if not is_hidden(outcome, part, compared) or _is_taken_too(part, outcome, compared):
            continue
        if part.overlaps == SPEECH and _speech_left(part, compared) is False:
            lost.append(f"the speech that sounds with {part.target.described} is gone")
        elif part.stem and compared.fate(part.track, part.spans).gain_db < EMPTY_DB:
            lost.append(f"the {part.overlaps} that sounds with {part.target.described} is gone")
    return lost


def _is_taken_too(part: Located, outcome: Outcome, compared: Comparison) -> bool:
    """Return whether another outcome takes away most of what sounds there."""
    going = [each for other in compared.outcomes if other is not outcome for each in _going(other, compared)]
    frames = sum(span.frames for span in part.spans)
    return any(each.track == part.track and 2 * shared_frames(each.spans, part.spans) > frames for each in going)


def _going(outcome: Outcome, compared: Comparison) -> list[Located]:
    return compared.found(outcome) if outcome.presence == "goes" else []


def _judged(outcome: Outcome, part: Located, compared: Comparison) -> Check:
    fate, goes = compared.fate(part.track, part.spans), outcome.presence == "goes"
    is_speech = not (part.stem or part.is_layer or part.overlaps == ANOTHER_VOICE)
    if fate.is_untouched:
        return seen(False, "it is unchanged")
    if is_speech and goes and _is_talk_left(part, compared):
        return seen(False, "it is still heard", "amount")
    if outcome.presence in ("stays", "alone"):
        if fate.gain_db < EMPTY_DB or (is_speech and _speech_left(part, compared) is False and outcome.level_sign >= 0):
            return seen(False, "it is gone")
        if outcome.presence == "alone" and not is_speech and part.overlaps == SPEECH and _is_talk_left(part, compared):
            return seen(False, "the speech is still heard", "amount")
    is_only_level = sum("level" in each.frees for each in compared.outcomes) == 1
    if is_only_level and (fate.gain_db <= 0 if outcome.level_sign > 0 else outcome.level_sign and fate.gain_db > 0.5):
        return seen(False, "the level there moved the wrong way")
    before, after = compared.tracks[part.track].clip, compared.output.clip
    is_only = len(compared.outcomes) == len(outcome.targets) == 1 and not part.target.any_of
    is_whole = is_only and part.spans == [before.whole] and after.frames == before.frames
    if is_whole and outcome.presence in ("goes", "alone"):
        check = Separation(compared.context, before, after, part.spans, part.target, str(part.overlaps), goes).check()
        if check.passed is not None:
            return seen(check.passed, check.evidence, "amount")
    return seen(None, doubt(str(part.overlaps)))


def _is_talk_left(part: Located, compared: Comparison) -> bool:
    """Return whether speech that should go is still heard there. Laughter and singing are not taken for it."""
    kept = (each for other in compared.outcomes if other.presence == "alone" for each in compared.found(other))
    members = (member for each in kept for member in (each.target, *(each.target.any_of or [])) if member.content)
    return not any(map(has_words, members)) and bool(_speech_left(part, compared, talk))


def _speech_left(
    part: Located, compared: Comparison, heard: Callable[[Scene], list[Span]] = lambda scene: scene.speech
) -> bool | None:
    """Return whether the part's speech is still heard, or None if it had none or there is no voice detector."""
    context, before, output = compared.context, compared.tracks[part.track].clip, compared.output.clip
    if not context.backends.has(VOICE_DETECTOR):
        return None
    old_s = shared_frames(talk(context.scene(before)), part.spans) / before.rate_hz
    if old_s < 0.2:
        return None
    places = compared.fate(part.track, part.spans).places
    return shared_frames(heard(context.scene(output)), places) / output.rate_hz >= LEFT_SHARE * old_s
