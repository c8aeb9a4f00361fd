"""Turn a name into the typed target that a plan stores. From there on, the keys say what kind of thing it is."""

from typing import get_args

from tools.backends.capabilities import EVENT_DETECTOR
from tools.locate.finder import Finder
from tools.scene import names
from tools.scene.entries import Part
from tools.scene.scene import Scene
from tools.scene.target import Target, VoiceKind
from tools.text import descriptions


def target_for(scene: Scene, name: str) -> Target | None:
    """Return the target for a listed name or a description, or None if nothing of the kind is heard."""
    is_voice, name = name in get_args(VoiceKind), names.plain(name)
    if descriptions.names_background(name):
        return Target(sound=name)
    parts = names.parts_named(scene.parts, name)
    if parts and (names.is_numbered(name) or parts[0].kind != "sound" or parts[0].title == name):
        return _listed(scene, name, parts)
    if is_voice:
        return Target.model_validate({"speaker": name}) if scene.parts.speakers else None
    if names.is_numbered(name) or not scene.has(EVENT_DETECTOR):
        return Target(sound=name) if descriptions.names_song_part(name) else None
    return Target(sound=name) if Finder(scene, guesses=True).heard(name).spans else None


def _listed(scene: Scene, name: str, parts: list[Part]) -> Target:
    first = parts[0]
    name = first.name if len(parts) == 1 and first.label in name else name
    if first.kind != "sound":
        return Target(name=name, each="speech" if first.kind == "speaker" else "sentence")
    if first.frames > 0.8 * scene.clip.frames:
        others = [part for part in scene.parts.sounds if part is not first and (part.is_distinct or not part.views)]
        if first.under:
            return Target(sound=first.label)
        if not others and not scene.parts.speakers:
            return Target()
    return Target(name=name, sound=first.title)
