"""Resolve a name to the target that a plan stores for it."""

from tools.audio.spans import shared_frames
from tools.backends.capabilities import EVENT_DETECTOR
from tools.scene import names
from tools.scene.entries import NOISE, UNNAMED, Part
from tools.scene.scene import Scene
from tools.scene.sound_parts import BRIEF_S
from tools.scene.target import Target
from tools.text import descriptions


def target_for(scene: Scene, name: str) -> Target | None:
    """Return the target for a name, or None if nothing of that name is heard."""
    plain = name.lower().removeprefix("the ").strip()
    if descriptions.names_silence(plain):
        return Target(each="silence")
    if descriptions.names_everything(plain) and plain != "sound":
        return Target()
    if descriptions.names_speech(plain):
        return Target(each="speech")
    is_stem = descriptions.names_song_part(plain)
    if (is_stem and scene.may_be_song([scene.clip.whole])) or descriptions.names_background(plain):
        return Target(sound=plain)
    if parts := names.parts_named(scene.parts, plain):
        return _for_parts(scene, plain, parts)
    voice = names.voice_named(plain)
    if voice and len(scene.parts.speakers) > 1:
        return Target.model_validate({"speaker": voice})  # Of two like voices, one may be listed as the wrong sex.
    return Target(sound=plain) if not voice and is_heard(scene, plain) else None


def _for_parts(scene: Scene, name: str, parts: list[Part]) -> Target:
    first = parts[0]
    listed = first.name if len(parts) == 1 else name
    if first.kind != "sound":
        return Target(name=listed, each="speech" if first.kind == "speaker" else "sentence")
    if first.label == NOISE or (first.under and first.frames > 0.8 * scene.clip.frames):
        return Target(sound=first.label)
    fills = first.frames > 0.8 * scene.clip.frames
    others = [part for part in scene.parts.sounds if part is not first]
    if not descriptions.word_stems(first.label) & descriptions.word_stems(name):
        if not first.under and (fills or first.frames > scene.clip.to_frames(BRIEF_S)):
            return Target(sound=name)  # It is heard somewhere in that long stretch, and need not be all of it.
    elif fills and not first.under and not scene.parts.speakers and all(map(_may_belong, others)):
        return Target()
    return Target(name=listed, sound=name if first.label == UNNAMED else first.label)


def _may_belong(part: Part) -> bool:
    return part.label == UNNAMED and bool(part.views)


def is_heard(scene: Scene, description: str) -> bool:
    """Return whether a search by description finds a sound that is not already known by another name."""
    if names.counts_speakers(description):  # A detector cannot count, and would find whoever speaks.
        return False
    if not scene.has(EVENT_DETECTOR) or not (spans := scene.sound(description)):
        return False
    if scene.ambience(description):
        return True
    brief = [span for part in scene.parts.sounds if part.frames < scene.clip.frames / 2 for span in part.spans]
    if shared_frames(spans, brief) > sum(span.frames for span in spans) / 2:
        return False
    likeness = max(names.likeness(scene, spans, description, hidden) for hidden in (False, True))
    return likeness >= names.SEARCHED or bool(scene.standing_out(description))
