"""Measure the lines about a source that overlaps another, so that its own level cannot be measured.

Listening again shows when the wrong one went, or nothing happened. Only for a voice against music can it also show
that nothing leaked through, so other such lines never hold by measurement alone.
"""

from collections.abc import Sequence

from agent.rubrics.comparison import Comparison, Region
from agent.rubrics.findings import Finding, worst
from agent.rubrics.lines import Line
from tools.audio.spans import shared_frames
from tools.backends.capabilities import VOICE_DETECTOR
from tools.sources.leaks import Separation
from tools.sources.overlaps import ANOTHER_VOICE, SPEECH, sound_of

LEFT_SHARE = 0.5  # Speech counts as still there if a voice detector finds this share of it.
EMPTY_DB = -35


def hides(line: Line, compared: Comparison) -> bool:
    return any(is_hidden(line, region, compared) for region in compared.regions(line))


def is_hidden(line: Line, region: Region, compared: Comparison) -> bool:
    """Return whether an overlap hides the line's effect. A few words stand out enough to be measured in the mix."""
    if not region.shared_with or line.kind in ("moved", "swapped", "in this order", "repeated"):
        return False
    if region.shared_with == ANOTHER_VOICE or region.target.step:
        return True
    whole = region.spans == [compared.tracks[region.track].clip.whole]
    return (
        bool(sound_of(region.target)) or whole or line.kind in ("removed", "muted", "isolated", "replaced", "bleeped")
    )


def was_separated(line: Line, compared: Comparison) -> bool:
    return any(region.shared_with for region in compared.found(line))


def separated(line: Line, compared: Comparison) -> Finding:
    return worst([_judged(line, region, compared) for region in compared.regions(line)])


def _judged(line: Line, region: Region, compared: Comparison) -> Finding:
    fate, is_speech = compared.fate(region.track, region.spans), _is_all_speech(region)
    if fate.is_untouched:
        return Finding(False, "it is unchanged")
    goes, is_left = line.kind in ("removed", "muted"), speech_left(region, compared)
    if is_speech and goes and is_left:
        return Finding(False, "it is still heard", 0.3)
    if not goes and line.kind not in ("replaced", "bleeped", "quieter"):
        if fate.gain_db < EMPTY_DB or (is_speech and is_left is False):
            return Finding(False, "it is gone")
        if line.kind == "isolated" and not is_speech and region.shared_with == SPEECH and is_left:
            return Finding(False, "the speech is still heard", 0.3)
    if (line.kind == "louder" and fate.gain_db <= 0) or (line.kind in ("quieter", "removed") and fate.gain_db > 0.5):
        return Finding(False, "the level there moved the wrong way")
    before, after = compared.tracks[region.track].clip, compared.output.clip
    is_whole = len(compared.rubric.lines) == 1 and region.spans == [before.whole] and after.frames == before.frames
    if is_whole and line.kind in ("removed", "muted", "isolated"):
        heard = Separation(compared.context, before, after, region.spans, region.target, str(region.shared_with), goes)
        if (check := heard.check()).passed is not None:
            return Finding(check.passed, check.evidence, 0.6)
    return Finding(
        None,
        f"it sounds together with {region.shared_with}, and only a listener can tell how cleanly they were separated",
    )


def _is_all_speech(region: Region) -> bool:
    return not (sound_of(region.target) or region.target.step or region.shared_with == ANOTHER_VOICE)


def losses(line: Line, regions: Sequence[Region], compared: Comparison) -> list[str]:
    """List the sounds that overlap the line's targets and should stay, but were lost."""
    lost = []
    for region in regions if line.kind != "isolated" else ():
        if region.shared_with == SPEECH and speech_left(region, compared) is False:
            lost.append(f"the speech that sounds with {region.target.described} is gone")
        elif sound_of(region.target) and compared.fate(region.track, region.spans).gain_db < EMPTY_DB:
            lost.append(f"the {region.shared_with} that sounds with {region.target.described} is gone")
    return lost


def speech_left(region: Region, compared: Comparison) -> bool | None:
    """Return whether the region's speech is still heard, or None if it had none or there is no voice detector."""
    context, before, output = compared.context, compared.tracks[region.track].clip, compared.output.clip
    if not context.backends.has(VOICE_DETECTOR):
        return None
    old_s = shared_frames(context.scene(before).speech, region.spans) / before.rate_hz
    if old_s < 0.2:
        return None
    places = compared.fate(region.track, region.spans).places
    return shared_frames(context.scene(output).speech, places) / output.rate_hz >= LEFT_SHARE * old_s
