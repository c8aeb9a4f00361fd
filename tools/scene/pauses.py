"""Find the pauses in a recording, and whose phrases lie between them."""

import re
from collections.abc import Sequence

import numpy as np

from tools.audio import bed, measures
from tools.audio.clip import Clip
from tools.audio.spans import Span, complement, intersection, overlapping, runs, union, with_edges
from tools.backends.capabilities import DIARIZER, EVENT_DETECTOR, VOICE_DETECTOR
from tools.scene.scene import Scene

GUARD_S = 0.06  # A voice detector is late for a soft consonant, and early at the end of one.
LINGERING_S = 0.25
OVER_BED_DB, INAUDIBLE_DB, MUSIC_DB = 5, 50, 30
DRONE_DB, IDLE_DB = 1, 20
LAUGHTER = re.compile("laugh|giggle|chuckle|snicker")  # among the labels of a detector
PHRASE_S = 0.5  # A shorter phrase says little about how loud its speaker is.


def speech_of(scene: Scene) -> list[Span]:
    return scene.speech if scene.has(VOICE_DETECTOR) else []


def pauses(scene: Scene, shortest_s: float, threshold_db: float | None = None) -> list[Span]:
    """Return where nobody speaks or laughs, and nothing rises above the bed, which spares a voice that was missed.

    With a threshold, every other sound under that level is part of a pause.
    """
    clip, speech = scene.clip, speech_of(scene)
    if threshold_db is not None:
        heard = runs(bed.levels_db(clip) > threshold_db, max(1, clip.to_frames(bed.HOP_S)))
    elif speech:
        heard = [*over_bed(clip), *music(scene)]
    else:
        return measures.silences(measures.centred(clip), shortest_s)
    spoken = [span.widened(clip.to_frames(GUARD_S), clip.frames) for span in speech]
    found = complement([*spoken, *heard, *laughter(scene)], clip.frames)
    return [span for span in found if span.frames >= clip.to_frames(shortest_s)]


def as_heard(clip: Clip, gaps: Sequence[Span]) -> list[Span]:
    """Extend each pause over the quiet that a voice detector and its guard still count as speech."""
    quiet, reach = complement(over_bed(clip), clip.frames), clip.to_frames(LINGERING_S)
    return [with_edges(gap, overlapping(quiet, gap), reach, reach) for gap in gaps]


def laughter(scene: Scene) -> list[Span]:
    return [tag.span for tag in scene.tags if LAUGHTER.search(tag.label)] if scene.has(EVENT_DETECTOR) else []


def busy(scene: Scene, beside: Clip) -> list[Span]:
    """Return where a track is heard. The noise of an idle microphone, far under the track `beside`, is not."""
    clip = scene.clip
    if not speech_of(scene) and measures.active_level_db(clip) < measures.active_level_db(beside) - IDLE_DB:
        return over_bed(clip)
    return complement(pauses(scene, 0), clip.frames)


def music(scene: Scene) -> list[Span]:
    """Return where music plays. It may be as quiet as noise, but is not to be cut or filtered like it."""
    tagged = [tag.span for tag in scene.tags if tag.label == "music"] if scene.has(EVENT_DETECTOR) else []
    if not tagged:
        return []
    levels, hop = bed.levels_db(scene.clip), max(1, scene.clip.to_frames(bed.HOP_S))
    played = [span for span in tagged if not _is_drone(scene, span)]
    return intersection(played, runs(levels > np.percentile(levels, 95) - MUSIC_DB, hop))


def _is_drone(scene: Scene, span: Span) -> bool:
    """Return whether the level between the words never moves. A detector takes mains hum for music."""
    clip = scene.clip
    spoken = (each.widened(clip.to_frames(2 * GUARD_S), clip.frames) for each in speech_of(scene))
    between = [clip[part] for part in intersection([span], complement(spoken, clip.frames))]
    # A tenth of a second holds a whole number of periods of either mains frequency.
    levels = [level for part in between for level in measures.envelope_db(part, 0.1)[:-1]]
    return bool(levels) and float(np.ptp(np.percentile(levels, [20, 80]))) < DRONE_DB


def over_bed(clip: Clip) -> list[Span]:
    levels = bed.levels_db(clip)
    least_db = max(bed.floor_db(levels) + OVER_BED_DB, float(np.percentile(levels, 95)) - INAUDIBLE_DB)
    found = runs(levels > least_db, max(1, clip.to_frames(bed.HOP_S)))
    return intersection((span for span in found if span.frames > clip.to_frames(1.5 * bed.HOP_S)), [clip.whole])


def voices(scene: Scene) -> list[list[Span]]:
    """Group the phrases by speaker. If speakers cannot be told apart, each phrase is a group of its own."""
    clip, speech = scene.clip, speech_of(scene)
    turns = scene.turns if speech and scene.has(DIARIZER) else []
    numbers = sorted({turn.speaker for turn in turns})
    groups = []
    for number in numbers:
        others = complement((turn.span for turn in turns if turn.speaker != number), clip.frames)
        own = intersection(intersection(speech, (turn.span for turn in turns if turn.speaker == number)), others)
        groups.append([span for span in own if span.frames > clip.to_frames(0.1)])
    if len(groups := [own for own in groups if sum(span.frames for span in own) > clip.to_frames(1)]) > 1:
        return groups
    return [[span] for span in union(speech, clip.to_frames(0.25)) if span.frames >= clip.to_frames(PHRASE_S)]
