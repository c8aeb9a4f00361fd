"""Find the sounds that lie over or under others: during speech, passing over a bed, and steady under music."""

from typing import NamedTuple

from tools.audio.clip import Clip
from tools.audio.levels import level_db
from tools.audio.measures import HOP_S, active_level_db, envelope_db
from tools.audio.spans import Span, intersection, runs, union, with_edges
from tools.backends.capabilities import BED, LAYERS, PASSING, SOUND_SEPARATOR, STEADY, Stems
from tools.scene.detections import SEPARATED_WHOLE_S, Detections

RUN_GAP_S = 0.8  # Similar sounds with a shorter gap are one occurrence, like the knocks of a run.
MOST_PASSING = 6
PLAIN_DB = 2  # A sound with this excess over its bed is something, even if no detector can name it.
LOUD_DB, EDGE_DB = 7, 26  # A sound under speech peaks within the first of the speech, and ends at the second.
CLEAR_DB = 2  # Within this of the speech, it is more than a syllable that the separator mistook.
REACH_S = 0.6
FAINT_DB = 16


class OverlaidSound(NamedTuple):
    span: Span
    # Separation and the mix each mislead a detector in their own way, so it is given both. The mix comes last.
    views: tuple[Detections, ...]
    plain: bool = True

    def likeness(self, description: str) -> float:
        return max(view.likeness(description) for view in self.views)


def finds_layers(scene: Detections) -> bool:
    return LAYERS in scene.backends.modes(SOUND_SEPARATOR) and scene.clip.duration_s <= SEPARATED_WHOLE_S


def passing(scene: Detections, stretch: Span) -> list[OverlaidSound]:
    """Return what stands out from the bed that fills the stretch."""
    clip, found = scene.clip[stretch], []
    standouts = scene.backends.layer_finder.standouts(clip=clip)[:MOST_PASSING]
    for each in standouts:
        span, times = Span(*map(clip.to_frames, (each["start_s"], each["end_s"]))), [(each["start_s"], each["end_s"])]
        stems = _separated(scene, clip, PASSING, times)["target"], _separated(scene, clip, BED, times)["rest"]
        views = tuple(Detections(own[span], scene.backends) for own in (*stems, clip))
        found.append(OverlaidSound(span.shifted(stretch.start), views, each["excess_db"] >= PLAIN_DB))
    return found


def steady(scene: Detections, stretch: Span) -> OverlaidSound | None:
    """Return what may be ambience under the music in the stretch, unless it is too faint to matter."""
    clip = scene.clip[stretch]
    stem = _separated(scene, clip, STEADY, [])["target"]
    if level_db(stem) < level_db(clip) - FAINT_DB:
        return None
    return OverlaidSound(stretch, (Detections(stem, scene.backends), Detections(clip, scene.backends)))


def during_speech(scene: Detections, behind: Detections) -> list[OverlaidSound]:
    """Return the loud sounds of the background. Their edges stay above the traces of speech that it holds."""
    clip, levels_db = scene.clip, envelope_db(behind.clip, 3 * HOP_S)
    hop, speech_db = max(1, clip.to_frames(3 * HOP_S)), active_level_db(clip.gathered(scene.speech))
    found = []
    for core in union(runs(levels_db > speech_db - LOUD_DB, hop), clip.to_frames(RUN_GAP_S)):
        edge_db = max(behind.edges.peak_db(core) - EDGE_DB, speech_db - EDGE_DB)
        heard, reach = union(runs(levels_db > edge_db, hop), 2 * hop), clip.to_frames(REACH_S)
        found.append(with_edges(core, heard, reach, reach).widened(2 * hop, clip.frames))
    return [
        OverlaidSound(
            span, (behind.excerpt([span]), scene.excerpt([span])), behind.edges.peak_db(span) > speech_db - CLEAR_DB
        )
        for span in intersection(union(found), [clip.whole])
    ]


def _separated(scene: Detections, clip: Clip, what: str, times: list[tuple[float, float]]) -> Stems:
    return scene.backends.separator(SOUND_SEPARATOR).separate(clip=clip, what=what, spans=times, candidate=0)
