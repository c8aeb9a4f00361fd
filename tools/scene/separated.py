"""Find a described sound by asking a text-queried separator for it, whatever the event detector heard."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from weakref import WeakKeyDictionary

from tools.audio.clip import Clip
from tools.audio.measures import active_level_db, envelope_db
from tools.audio.spans import Span, complement, intersection, runs, shared_frames, touching, union
from tools.backends.capabilities import EVENT_DETECTOR, GENERATIVE, SOUND_SEPARATOR
from tools.backends.client import Backends
from tools.backends.llm.chat import Prompt, said
from tools.errors import BackendError
from tools.scene.detections import Detections
from tools.scene.progress import blocks, shown
from tools.text import descriptions

HOP_S = 0.05
SILENT_DB = 30  # A stem that never comes this close to the mix's level holds only traces of other sounds.
CORE_DB, EDGE_DB = 18, 33  # Below the stem's peak, an occurrence reaches the first of these, and ends at the second.
MARGIN_S, GAP_S = 0.1, 0.25
RECOGNISED = 0.03
OTHER_WORDINGS = 2
REWORD = (
    f"The user names a sound. Give {OTHER_WORDINGS} other names for that very sound, and not for a broader kind. "
    'Each is an English phrase of one to three lowercase words. Answer as JSON: {"names": [...]}.'
)
NAMES = {
    "type": "object",
    "properties": {"names": {"type": "array", "items": {"type": "string"}, "maxItems": OTHER_WORDINGS}},
    "required": ["names"],
    "additionalProperties": False,
}
_FOUND = WeakKeyDictionary[Detections, dict[str, list[Span]]]()


def heard(scene: Detections, description: str, detected: Sequence[Span] = ()) -> list[Span]:
    """Return the `detected` spans together with those in which the separator hears the sound."""
    is_known = list(detected) == [scene.clip.whole] or descriptions.names_background(description)
    if is_known or GENERATIVE not in scene.backends.modes(SOUND_SEPARATOR):
        return list(detected)
    found = _FOUND.setdefault(scene, {})
    try:
        if description not in found:
            found[description] = _occurrences(scene, description, detected)
    except BackendError:
        if not detected:  # The separator has not listened for it, so it cannot be called absent.
            raise
    return union([*detected, *found.get(description, ())], bridge=-1)


def wordings(backends: Backends, description: str) -> Iterator[str]:
    """Yield the description as a separator takes it, and then other names for the same sound."""
    yield (plain := descriptions.core(description))
    others = []
    if backends.translator:
        prompt = Prompt([said("system", REWORD)], [said("user", description)])
        with suppress(BackendError, ValueError, KeyError, TypeError):
            reply = backends.translator.ask(prompt, NAMES, seed=backends.seed, max_tokens=60, emit=backends.emit)
            others = [name.lower().strip() for name in json.loads(reply.text)["names"] if isinstance(name, str)]
    others = [name for name in dict.fromkeys([*others, f"{plain} sound"]) if name not in ("", plain)]
    yield from others[:OTHER_WORDINGS]


def is_silent(stem: Clip, mix: Clip) -> bool:
    return bool(envelope_db(stem, HOP_S).max(initial=-120) < max(active_level_db(mix) - SILENT_DB, -90))


def _occurrences(scene: Detections, description: str, detected: Sequence[Span]) -> list[Span]:
    for wording in wordings(scene.backends, description):
        parts = shown(blocks(scene.clip), "Separating", scene.clip)
        if found := [span for block in parts for span in _in_block(scene, block, wording, description, detected)]:
            return union(found)
    return []


def _in_block(
    scene: Detections, block: Span, wording: str, description: str, detected: Sequence[Span]
) -> Iterator[Span]:
    mix = scene.clip[block]
    # It is given no times, since it would then look for the sound only where the detector heard it.
    stem = scene.backends.separator(SOUND_SEPARATOR).separate(clip=mix, what=wording, spans=[], candidate=0)["target"]
    stem = stem.converted(mix.rate_hz, 1).fitted(mix.frames)
    if is_silent(stem, mix):
        return
    levels_db, hop = envelope_db(stem, HOP_S), max(1, mix.to_frames(HOP_S))
    inside = intersection(detected, [block])
    cores, edges = (runs(levels_db > levels_db.max() - depth_db, hop) for depth_db in (CORE_DB, EDGE_DB))
    for span in intersection(union(touching(edges, cores), mix.to_frames(GAP_S)), [mix.whole]):
        # Where the detector heard the sound, any stem would pass for it, so only what the separator adds is judged.
        added = intersection([span], complement((own.shifted(-block.start) for own in inside), mix.frames))
        if not (added and _is_something_else(Detections(stem.gathered(added), scene.backends), description)):
            yield span.widened(mix.to_frames(MARGIN_S), mix.frames).shifted(block.start)


def _is_something_else(stem: Detections, description: str) -> bool:
    """Return whether the stem is plainly another thing. Asked for what is not there, a separator may return that.

    A detector has no name for many sounds, and a wrong one for others, so it is believed only about speech and music.
    """
    if not stem.has(EVENT_DETECTOR) or stem.likeness(description) >= RECOGNISED:
        return False
    is_musical = descriptions.is_music(description) or descriptions.names_song_part(description)
    others = [] if is_musical else [tag.span for tag in stem.tags if descriptions.MAY_BE_SPEECH.search(tag.label)]
    return 2 * shared_frames(stem.edges.islands, others) > sum(span.frames for span in stem.edges.islands)
