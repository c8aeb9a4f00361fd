"""Find the sounds that lie over or under others: during speech, passing over a bed, and steady under music."""

from collections.abc import Sequence
from typing import NamedTuple

from tools.audio import passing_sounds, spectra
from tools.audio.levels import level_db
from tools.audio.measures import HOP_S, active_level_db, envelope_db
from tools.audio.spans import Span, complement, hull, intersection, runs, shared_frames, touching, union, with_edges
from tools.backends.capabilities import LAYERS, SOUND_SEPARATOR, STEADY
from tools.scene.alike import RUN_GAP_S
from tools.scene.detections import Detections

SECONDS_EACH = 2  # At most one passing sound is listened to for this much of a stretch.
PLAIN_DB = 2  # A sound with this excess over its bed is something, even if no detector can name it.
LOUD_DB, EDGE_DB = 7, 26  # A sound under speech peaks within the first of the speech, and ends at the second.
CLEAR_DB = 2  # Within this of the speech, it is more than a syllable that the separator mistook.
REACH_S = 0.6
FAINT_DB = 16
RECOGNISED = 0.2  # From this detector score up, a sound is what a description says.
FAINTLY = 0.02  # Below this score, a detector hears no trace of a sound.
MARGINS = (7, 2.7)  # The first keeps a sound clean of its bed, and the second keeps it whole.


class OverlaidSound(NamedTuple):
    span: Span
    # Separation and the mix each mislead a detector in their own way, so it is given both. The mix comes last.
    views: tuple[Detections, ...]
    plain: bool = True
    label: str | None = None  # the label by which it was found, if it was not found by its level

    def likeness(self, description: str) -> float:
        return max(view.likeness(description) for view in self.views)


def passing(scene: Detections, heard: Detections, stretch: Span) -> list[OverlaidSound]:
    """Return what stands out from the bed that fills the stretch. `heard` is the scene, with or without its speech."""
    clip = heard.clip[stretch]
    standouts = passing_sounds.standouts(clip)[: max(3, round(clip.duration_s / SECONDS_EACH))]
    seeds = {Span(*map(clip.to_frames, times)).shifted(stretch.start): db for *times, db in standouts}
    plain = [span for span, db in seeds.items() if db >= PLAIN_DB]
    bed, found = around(scene, stretch, plain or list(seeds)), list[OverlaidSound]()
    for seed in seeds:
        taken = [layer.span for layer in found]
        if touching([seed], taken):
            continue
        free = complement([*taken, *(span for span in plain if span != seed)], heard.clip.frames)
        span = hull([seed, *(heard.bands.grown([seed], bed, intersection(free, [stretch])) if seed in plain else ())])
        is_plain = seed in plain and is_loud(scene, heard, span)
        found.append(overlaid(scene, heard, span, bed)._replace(plain=is_plain))
    return found


def around(scene: Detections, stretch: Span, sounds: Sequence[Span]) -> list[Span]:
    """Return where a stretch has only its bed. A separator thins it under speech, so pauses are preferred."""
    rest = intersection(complement(sounds, scene.clip.frames), [stretch])
    pauses = intersection(rest, complement(scene.talk, scene.clip.frames))
    return pauses if sum(span.frames for span in pauses) > scene.clip.to_frames(1) else rest


def overlaid(scene: Detections, heard: Detections, span: Span, bed: Sequence[Span]) -> OverlaidSound:
    """Separate a sound from the bed that is heard alone at `bed`, well enough for a detector to name it."""
    near = span.widened(heard.clip.to_frames(passing_sounds.CONTEXT_S), heard.clip.frames)
    stems = [heard.clip[span].converted(16000, 1)]
    if samples := intersection(bed, [near]):
        powers = spectra.power(stems[0]), spectra.power(heard.clip.gathered(samples).converted(16000, 1))
        stems = [spectra.masked(stems[0], passing_sounds.passing_mask(*powers, margin)) for margin in MARGINS]
    return OverlaidSound(span, (*(Detections(stem, scene.backends) for stem in stems), scene.excerpt([span])))


def is_only_at(heard: Detections, description: str, spans: Sequence[Span], stretch: Span) -> bool:
    """Return whether the detector hears no trace of a sound in a good part of the stretch that lies off the spans."""
    second = heard.clip.to_frames(1)
    rest = intersection(complement((span.widened(second, stretch.end) for span in spans), stretch.end), [stretch])
    return shared_frames(rest, [stretch]) > 2 * second and heard.excerpt(rest).likeness(description) < FAINTLY


def is_loud(scene: Detections, heard: Detections, span: Span) -> bool:
    """Return whether a sound is loud enough beside the speech not to be a trace of it, or a swell of the bed."""
    if not scene.talk:
        return True
    return heard.edges.peak_db(span) > active_level_db(scene.clip.gathered(scene.speech)) - CLEAR_DB


def steady(scene: Detections, stretch: Span) -> OverlaidSound | None:
    """Return what may be ambience under the music in the stretch, unless it is too faint to matter."""
    if LAYERS not in scene.backends.modes(SOUND_SEPARATOR):
        return None
    clip = scene.clip[stretch]
    stem = scene.backends.separator(SOUND_SEPARATOR).separate(clip=clip, what=STEADY, spans=[], candidate=0)["target"]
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
        OverlaidSound(span, (behind.excerpt([span]), scene.excerpt([span])), is_loud(scene, behind, span))
        for span in intersection(union(found), [clip.whole])
    ]
