"""Locate a described sound in a scene, even when speech hides it."""

from tools.audio.levels import level_db
from tools.audio.measures import active_level_db
from tools.audio.spans import Span, complement, hull, union
from tools.backends.capabilities import VOICE_DETECTOR
from tools.scene.detections import Detections
from tools.text import descriptions

STEADY_DB = 5


def located(scene: Detections, description: str) -> list[Span]:
    clip, bed = scene.clip, descriptions.is_bed(description)
    speech = scene.speech if scene.has(VOICE_DETECTOR) else []
    part = descriptions.names_song_part(description)
    if (speech and descriptions.names_background(description)) or (part and scene.may_be_song([clip.whole])):
        return [clip.whole]
    found = scene.edges.grown(scene.detected(description), 0.5, speech)
    if found and not scene.speech_with(found) and not (bed and speech and scene.has_backdrop):
        return found
    if not (behind := scene.behind_speech):
        # A long recording is not separated, so a bed is heard only between the words.
        lasts = found and bed and speech and scene.has_backdrop and hull(found).frames > 0.8 * clip.frames
        return [clip.whole] if lasts else found
    found = union([*found, *behind.edges.grown(behind.detected(description), 0.5)])
    if not found or not scene.has_backdrop or not (rest := complement(found, clip.frames)):
        return found
    # A background sound is recognised only here and there. A sound over a background stands out from it.
    found_db, rest_db = (level_db(behind.clip.gathered(spans)) for spans in (found, rest))
    steady = found_db < rest_db + STEADY_DB * (1 + 1.5 * bed)
    return [clip.whole] if steady or descriptions.is_music(description) else found


def guessed(scene: Detections, description: str) -> list[Span]:
    """Return the span of whatever lies behind the speech, if it could be the described sound."""
    if not (behind := scene.behind_speech):
        return []
    if scene.has_backdrop:
        return [scene.clip.whole] if descriptions.is_music(description) == behind.is_music([scene.clip.whole]) else []
    loudest = max(behind.edges.islands, key=behind.edges.peak_db, default=None)
    plain = loudest and behind.edges.peak_db(loudest) > active_level_db(scene.clip) - 3
    return [loudest] if loudest and plain and not descriptions.is_bed(description) else []
